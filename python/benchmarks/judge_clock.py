"""Holds the simulator's clock against the times that `time_for_clock.py` measured.

    python python/benchmarks/judge_clock.py [timings.jsonl] [--fitted] [--each]

It needs no GPU, and takes about a minute. A kernel whose PTX has changed since it was timed is
left out, and counted.
"""

import argparse
import itertools
import json
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import quartile as qt
from clock import cases, launches
from problems.candidates import Setting

TIMINGS = Path(__file__).parent / "clock" / "h200.jsonl"
SAMPLE, UNEVEN_SAMPLE = 2, 12
"""How many clusters are simulated. Those of causal attention differ in their work."""


class Kernel(NamedTuple):
    problem: cases.Problem
    record: dict[str, Any]
    profiles: list[qt.sim.Profile]

    @property
    def measured(self) -> float:
        return self.record["microseconds"]

    @property
    def gpu(self) -> str:
        return "H200" if "H200" in self.record["card"] else "H100"

    def predict(self, knows_rate: bool) -> float:
        rate = self.record["megahertz"] * 1e6 if knows_rate and self.record["megahertz"] else None
        conditions = {"gpu": self.gpu, "clock_rate": rate, "warm": self.problem.is_warm}
        return sum(each.predict(**conditions).seconds for each in self.profiles) * 1e6


def simulate(records: Sequence[dict[str, Any]], wanted: str) -> Iterator[Kernel | None]:
    """None for a kernel that has changed."""
    setting = Setting(launches.TARGET, Path(), device="cpu", has_data=False)
    problems = {each.title: each for each in cases.list_problems() if each.set == wanted}
    for record in records:
        if (problem := problems.get(record["problem"])) is None:
            continue
        with (
            launches.on_host(simulates=True) as kernels,
            qt.sim.sample(UNEVEN_SAMPLE if "causal" in problem.name else SAMPLE),
            qt.sim.profile(clock=True) as profiles,
        ):
            problem.run(*problem.arrays(setting), **record["config"])
        is_same = [kernel["ptx"] for kernel in kernels] == record["ptx"]
        yield Kernel(problem, record, profiles) if is_same else None


def summarize(label: str, pairs: Sequence[tuple[Kernel, float]]) -> str:
    errors = sorted(abs(predicted / kernel.measured - 1) for kernel, predicted in pairs)
    losses = []
    for _, group in itertools.groupby(pairs, lambda pair: pair[0].problem.title):
        times = [(predicted, kernel.measured) for kernel, predicted in group]
        # Among equal predictions the first is taken, as `autotune` does.
        chosen = min(times, key=lambda pair: pair[0])[1]
        losses.append(chosen / min(measured for _, measured in times) - 1)
    figures = statistics.median(errors), errors[len(errors) * 9 // 10], errors[-1]
    cells = [len(pairs), *(f"{each:.1%}" for each in figures), len(losses)]
    cells += [f"{statistics.mean(losses):.1%}", f"{max(losses):.1%}"]
    return f"| {label} | {' | '.join(map(str, cells))} |"


def report(kernels: Sequence[Kernel], lists_each: bool) -> None:
    pairs = [(kernel, kernel.predict(knows_rate=True)) for kernel in kernels]
    for kernel, predicted in pairs if lists_each else ():
        times = f"{kernel.measured:8.2f} measured {predicted:8.2f} predicted"
        error, config = predicted / kernel.measured - 1, tuple(kernel.record["config"].values())
        print(f"{times} {error:+5.0%}  {kernel.problem.title} {config}")
    print("| Kernels | Count | Median error | 90th percentile | Worst | Problems |", end="")
    print(" Mean loss | Worst loss |\n| --- |" + 7 * " ---: |")
    print(summarize("All", pairs))
    for field in ("family", "compiler"):
        for name in dict.fromkeys(getattr(kernel.problem, field) for kernel in kernels):
            print(summarize(name, [p for p in pairs if getattr(p[0].problem, field) == name]))
    unaware = [(kernel, kernel.predict(knows_rate=False)) for kernel in kernels]
    print(summarize("All, at the default clock rate", unaware))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("timings", type=Path, nargs="?", default=TIMINGS)
    parser.add_argument("--fitted", action="store_true", help="in place of those held out")
    parser.add_argument("--each", action="store_true", help="list every kernel")
    options = parser.parse_args()
    records = list(map(json.loads, options.timings.read_text().splitlines()))
    kernels = list(simulate(records, cases.FITTED if options.fitted else cases.HELD_OUT))
    report([kernel for kernel in kernels if kernel], options.each)
    print(f"{kernels.count(None)} kernels have changed since they were timed, and are left out.")


if __name__ == "__main__":
    main()
