"""Fits the constants that python/quartile/sim/_gpus.py marks FIT, and prints them.

    python python/benchmarks/fit_clock.py [timings.jsonl] [--rounds N]

It needs no GPU, and takes a minute or two for each round. It sees only the fitted kernels. An error
counts twice: as it is, and against the mean of its problem's, since that is what spoils a ranking.
"""

import argparse
import dataclasses
import inspect
import json
import re
from pathlib import Path
from unittest import mock

import numpy as np

import judge_clock
from clock import cases
from quartile.sim import _gpus

STEP, RESTRAINT, OUTLIER = 0.1, 0.1, 0.05
"""The logarithm of a trial change; the cost of moving a constant; where an error counts less."""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("timings", type=Path, nargs="?", default=judge_clock.TIMINGS)
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    records = list(map(json.loads, options.timings.read_text().splitlines()))
    kernels = [each for each in judge_clock.simulate(records, cases.FITTED) if each]
    names = re.findall(r"(\w+)=.*# FIT$", inspect.getsource(_gpus), re.MULTILINE)
    card = _gpus.GPUS[kernels[0].gpu]
    start = np.array([getattr(card, name) for name in names])

    problems = np.unique([each.problem.title for each in kernels], return_inverse=True)[1]

    def errors(logarithms: np.ndarray) -> np.ndarray:
        values = dict(zip(names, start * np.exp(logarithms), strict=True))
        with mock.patch.dict(_gpus.GPUS, {card.name: dataclasses.replace(card, **values)}):
            own = np.log([each.predict(knows_rate=True) / each.measured for each in kernels])
        means = np.bincount(problems, own) / np.bincount(problems)
        return np.concatenate([own, own - means[problems]])

    def loss(residuals: np.ndarray) -> float:
        return np.hypot(residuals, OUTLIER).mean()

    # Gauss-Newton, with weights that make it minimise absolute errors.
    identity, moves = np.eye(len(names)), np.zeros(len(names))
    residuals = errors(moves)
    for turn in range(options.rounds):
        step = STEP * (-1) ** turn
        slopes = np.stack(
            [(errors(moves + step * axis) - residuals) / step for axis in identity], 1
        )
        weighted = slopes.T * OUTLIER / np.hypot(residuals, OUTLIER)
        change = np.linalg.solve(
            weighted @ slopes + RESTRAINT**2 * identity,
            -weighted @ residuals - RESTRAINT**2 * moves,
        )
        trials = [(moves + share * change) for share in (0.4, 1, 1.6)]
        outcomes = [(moves, residuals), *((trial, errors(trial)) for trial in trials)]
        moves, residuals = min(outcomes, key=lambda outcome: loss(outcome[1]))
        print(f"The median error is {np.median(abs(residuals[: len(kernels)])):.1%}.", flush=True)
    for name, value in zip(names, start * np.exp(moves), strict=True):
        print(f"    {name}={value:.3g},  # FIT")


if __name__ == "__main__":
    main()
