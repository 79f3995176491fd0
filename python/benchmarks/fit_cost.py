"""Fits the cost model's constants to the times of `time_tiles.py` or `predict_tiles.py`.

    python python/benchmarks/fit_cost.py [timings.jsonl...]

It needs no GPU. It prints the constants of lib/Cost/Constants.cpp that each file bears on, and
the error with the built ones and with the new ones. Only the set "fitted" enters the fit.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quartile._native import cost
from quartile.ops import _tiles
from quartile.ops._work import Extent, Work

RECORDED = [
    Path(__file__).parent / "problems" / name
    for name in ("tiles_h100.jsonl", "mixed_h200.jsonl", "tiles_b200_predicted.jsonl")
]
NAMES = [name for name in vars(cost.Constants) if not name.startswith("_")]
RANKING_WEIGHT = 2
"""An error that differs between the tiles of a product counts this many times."""
ROUNDS = 30


class Timings:
    """Of one product. Tiles that the model does not offer count only towards the best time."""

    def __init__(self, line: str) -> None:
        record = json.loads(line)
        extents, depth, bits, *rest = record["work"]
        work = Work(tuple(Extent(*each) for each in extents), depth, tuple(bits), *rest)
        self.set, self._product = record["set"], work.product
        self._gpu = cost.TARGETS[record["target"]], record["multiprocessors"]
        times = {tuple(each[:-1]): each[-1] for each in record["tiles"]}
        offered = _tiles.candidates(work, record["target"], record["multiprocessors"])
        keys = [tile.schedule for tile in offered]
        self.has_first = keys[0] in times
        keys = [key for key in keys if key in times]
        self._schedules = [cost.Schedule(key[:2], *key[2:]) for key in keys]
        self.measured, self.best = np.array([times[key] for key in keys]), min(times.values())

    def estimate(self, constants: cost.Constants) -> NDArray:
        arguments = *self._gpu, self._product
        return np.array(
            [cost.estimate_microseconds(*arguments, each, constants) for each in self._schedules]
        )


class Error(NamedTuple):
    rms: float
    """Of the logarithm of estimated over measured time."""
    regrets: NDArray
    """For each product, how much slower than the best its first-ranked tile is."""


def load(path: Path) -> dict[str, list[Timings]]:
    sets: dict[str, list[Timings]] = {}
    for timings in map(Timings, path.read_text().splitlines()):
        sets.setdefault(timings.set, []).append(timings)
    return sets


def judge(products: Sequence[Timings], constants: cost.Constants) -> Error:
    pairs = [(each, each.estimate(constants)) for each in products]
    errors = np.concatenate([np.log(times / each.measured) for each, times in pairs])
    regrets = [each.measured[times.argmin()] / each.best - 1 for each, times in pairs]
    return Error(np.sqrt(np.mean(errors**2)), np.array(regrets))


def make_constants(values: Sequence[float]) -> cost.Constants:
    constants = cost.Constants()
    for name, value in zip(NAMES, values, strict=True):
        setattr(constants, name, value)
    return constants


def fit(products: Sequence[Timings]) -> cost.Constants:
    """Damped least squares, on the logarithms of the constants and from the built ones."""

    def residuals(point: NDArray) -> NDArray:
        constants = make_constants(np.exp(point))
        errors = [np.log(each.estimate(constants) / each.measured) for each in products]
        return np.concatenate(
            [each + (RANKING_WEIGHT - 1) * (each - each.mean()) for each in errors]
        )

    point, damping = np.log([getattr(cost.Constants(), name) for name in NAMES]), 1.0
    now, identity = residuals(point), np.eye(len(NAMES))
    for _ in range(ROUNDS):
        slopes = np.array([(residuals(point + 1e-5 * axis) - now) / 1e-5 for axis in identity])
        moved = point - np.linalg.solve(slopes @ slopes.T + damping * identity, slopes @ now)
        if (then := residuals(moved)) @ then < now @ now:
            point, now, damping = moved, then, damping / 2
        else:
            damping *= 4
    return make_constants([float(f"{value:.3g}") for value in np.exp(point)])


def report(path: Path) -> None:
    sets, built = load(path), cost.Constants()
    fitted = fit(sets["fitted"])
    print(f"{path.name}:")
    for name in NAMES:
        if getattr(fitted, name) != getattr(built, name):
            print(f"      .{name} = {getattr(fitted, name):g},")
    for title, constants in ("Built", built), ("New", fitted):
        print(f"{title} constants:")
        for name, products in sets.items():
            rms, regrets = judge(products, constants)
            print(
                f"  {name}: {len(products)} products, "
                f"{sum(len(each.measured) for each in products)} timings, rms {rms:.1%}; regret "
                f"{regrets.mean():.1%} on average, {np.median(regrets):.1%} in the median, "
                f"{regrets.max():.1%} at worst"
            )
    untimed = sum(not each.has_first for products in sets.values() for each in products)
    print(f"Products whose first-ranked tile was not timed, with the built constants: {untimed}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("timings", type=Path, nargs="*", default=RECORDED)
    for path in parser.parse_args().timings:
        report(path)


if __name__ == "__main__":
    main()
