"""Checks and times Quartile beside its peers, on the GPU of this machine.

    python python/benchmarks/run.py gemm --json results.json

A suite is a module `suite_<name>.py` here whose `run()` yields `harness.Result`s.
Progress goes to standard error, and a Markdown table to standard output.
"""

import argparse
import dataclasses
import importlib
import json
import sys
from pathlib import Path

import torch
import triton

import quartile as qt

HERE = Path(__file__).parent


def find_suites():
    """The host suite goes first, since it times a process's first compile."""
    names = [path.stem.removeprefix("suite_") for path in HERE.glob("suite_*.py")]
    return sorted(names, key=lambda name: (name != "host", name))


def table(results):
    """A problem's first candidate is ours, and the others are compared with it."""
    yield "| Problem | Candidate | Time (us) | Over ours | Error | Configuration |"
    yield "| --- | --- | ---: | ---: | ---: | --- |"
    problems = {}
    for result in results:
        problems.setdefault(result.problem, []).append(result)
    for group in problems.values():
        ours = group[0].microseconds
        for result in group:
            taken = result.microseconds
            cells = [
                result.problem,
                result.candidate,
                f"{taken:.1f}" if taken else "does not fit",
                f"{taken / ours:.2f}" if taken and ours else "",
                "" if result.error is None else f"{result.error:.0e}",
                " ".join(f"{name}={value}" for name, value in result.config.items()),
            ]
            yield f"| {' | '.join(cells)} |"


def main():
    suites = find_suites()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", default=suites, help=f"of {', '.join(suites)}")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"there is no suite {unknown.pop()!r}")
    if not torch.cuda.is_available():
        sys.exit("The benchmarks need a GPU: the simulator has no clock.")

    sys.path.append(str(HERE.parent / "examples"))
    torch.manual_seed(0)
    results = []
    for name in suites:
        if name in options.suites:
            results += importlib.import_module(f"suite_{name}").run()

    versions = {module.__name__: module.__version__ for module in (qt, torch, triton)}
    gpu = torch.cuda.get_device_name()
    print(gpu, *(f"{name} {version}" for name, version in versions.items()), sep=", ", end="\n\n")
    print(*table(results), sep="\n")
    if options.json:
        rows = [dataclasses.asdict(result) for result in results]
        record = {"gpu": gpu, "versions": versions, "results": rows}
        options.json.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main()
