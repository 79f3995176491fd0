"""`quartile selftest`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from ..._frontend import TARGETS
from ...errors import Error
from ..option_types import positive_count, positive_seconds
from . import report
from .cases import CASES
from .results import NOT_RUN, PASSED, Result
from .results import run as run_cases

SUMMARY = "Run Quartile's kernels on this GPU, check them against NumPy, and write a report."
EPILOG = """\
The test uses the first GPU that CUDA_VISIBLE_DEVICES allows. It goes on after
a kernel hangs or crashes. The report holds no paths or names of yours.

The exit status is 0 if every case passed, 1 if one did not or none could run,
and 2 for a command line that cannot be read.

examples:
  quartile selftest
  quartile selftest --simulate sm_100a --only gemv --report gemv.json
"""

_MOST_DEFAULT_JOBS = 6
"""Compiling takes most of the time, but each process also has to open the GPU."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--simulate",
        metavar="TARGET",
        choices=TARGETS,
        help=f"run in the simulator instead, as one of {', '.join(TARGETS)}",
    )
    parser.add_argument(
        "--report",
        metavar="FILE",
        type=Path,
        default="quartile-selftest.json",
        help="where to write the report (default: %(default)s)",
    )
    parser.add_argument(
        "--only", metavar="TEXT", action="append", help="run the cases whose names contain this"
    )
    parser.add_argument("--list", action="store_true", help="print the cases' names and stop")
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=positive_seconds,
        default=60,
        help="for one case, with its compilation (default: %(default)s)",
    )
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=positive_count,
        default=min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS),
        help="cases to run at once (default: %(default)s)",
    )


def run(options: argparse.Namespace) -> int:
    for text in options.only or ():
        if not any(text in case.name for case in CASES):
            raise Error(f"no case has {text!r} in its name; --list prints the names")
    cases = [case for case in CASES if any(text in case.name for text in options.only or [""])]
    if options.list:
        print("\n".join(case.name for case in cases))
        return 0

    machine = report.describe_machine(options.simulate)
    cases = [case for case in cases if case.suits(str(machine["target"]))]
    if not cases:
        raise Error(f"those cases need clusters, which {machine['target']} lacks")
    results = {case.name: Result(NOT_RUN) for case in cases}
    # Written first and then after each case, in case a kernel takes the machine down.
    report.write(options.report, machine, results)
    print(f"{len(cases)} cases on: {machine['device']}", flush=True)
    try:
        for case, result in run_cases(cases, options.simulate, options.jobs, options.timeout):
            results[case.name] = result
            report.write(options.report, machine, results)
            print(report.format_line(case.name, result), flush=True)
    except KeyboardInterrupt:
        print("interrupted")
    finally:
        print(f"{report.summarise(results)}; the report is in {options.report}")
    return int(any(result.status != PASSED for result in results.values()))
