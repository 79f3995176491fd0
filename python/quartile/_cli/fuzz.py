"""`quartile fuzz`."""

from __future__ import annotations

import argparse
import itertools
import math
import os
import secrets
import sys
import textwrap
import time

from .._frontend import TARGETS
from .._fuzz import campaign, generator, reducer, script
from .._fuzz.check import FAULTS, RIGHT
from .._fuzz.places import GPU, PLACES
from .._runtime import ptxas
from ..errors import Error
from .option_types import natural_number, positive_count, positive_seconds
from .selftest.report import describe_machine

SUMMARY = "Generate random kernels, run them, and check them against NumPy."
EPILOG = """\
A seed names one program. The run goes on after a kernel hangs or crashes, and
prints the tally at the end or on Ctrl-C.

The exit status is 0 if no fault was found, 1 if one was or nothing could run,
and 2 for a command line that cannot be read.

examples:
  quartile fuzz --count 10000
  quartile fuzz --on gpu sm_90a sm_100a --budget 600
  quartile fuzz --simulate sm_90a --reduce 1234 > fault.py
"""

_DEFAULT_COUNT = 1000
_LINES_OF_A_FAULT = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--on",
        metavar="PLACE",
        nargs="+",
        choices=PLACES,
        default=[GPU],
        help=f"where to run each program: {GPU} (the default), or a target to simulate",
    )
    where.add_argument(
        "--simulate",
        metavar="TARGET",
        choices=TARGETS,
        help=f"run in the simulator instead, as one of {', '.join(TARGETS)}",
    )
    parser.add_argument(
        "--first", metavar="SEED", type=natural_number, help="the first seed (default: a fresh one)"
    )
    parser.add_argument(
        "--count",
        metavar="N",
        type=positive_count,
        help=f"how many programs (default: {_DEFAULT_COUNT}, or as many as --budget allows)",
    )
    parser.add_argument(
        "--budget", metavar="SECONDS", type=positive_seconds, help="start no program after this"
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=positive_seconds,
        default=60,
        help="for one program in one place, with its compilation (default: %(default)s)",
    )
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=positive_count,
        default=len(os.sched_getaffinity(0)),
        help="programs to run at once (default: %(default)s)",
    )
    parser.add_argument("--assemble", action="store_true", help="give simulated kernels to ptxas")
    single = parser.add_mutually_exclusive_group()
    single.add_argument(
        "--show", metavar="SEED", type=natural_number, help="print a program as a script, and stop"
    )
    single.add_argument(
        "--reduce",
        metavar="SEED",
        type=natural_number,
        help="shrink a program while its fault stays, and print it as a script",
    )


def _reduce(seed: int, places: list[str], options: argparse.Namespace) -> None:
    if len(places) > 1:
        raise Error("--reduce takes one place, the one where the program fails")
    (place,), (whole, _) = places, generator.generate(seed)
    program, verdict = reducer.reduce(whole, place, options.timeout, options.assemble)
    if verdict.status == RIGHT:
        raise Error(f"program {seed} is right on {place}, so there is nothing to reduce")
    notes = f"Reduced from program {seed}. On {place}, {verdict.status}:\n{verdict.message}"
    print(script.write(program, place, notes), end="")


def _check_many(places: list[str], options: argparse.Namespace) -> int:
    first = secrets.randbelow(10**9) if options.first is None else options.first
    count = options.count or (sys.maxsize if options.budget else _DEFAULT_COUNT)
    start = time.monotonic()
    deadline = start + (options.budget or math.inf)
    seeds = itertools.takewhile(lambda _: time.monotonic() < deadline, range(first, first + count))
    tallies = {place: campaign.Tally() for place in places}
    try:
        print(f"programs from seed {first}", flush=True)
        verdicts = campaign.run(seeds, places, options.jobs, options.timeout, options.assemble)
        for seed, place, verdict in verdicts:
            tallies[place].add(seed, verdict)
            if verdict.status in FAULTS:
                message = "\n".join(verdict.message.splitlines()[:_LINES_OF_A_FAULT])
                print(f"{seed} on {place}: {verdict.status}")
                print(textwrap.indent(message, "    "), flush=True)
    except KeyboardInterrupt:
        print("interrupted")
    finally:
        print(f"after {time.monotonic() - start:.0f} s")
        for place, tally in tallies.items():
            print(f"{place}: {tally}", flush=True)
    return int(any(tally.has_faults() or not tally.statuses for tally in tallies.values()))


def run(options: argparse.Namespace) -> int:
    places = [options.simulate] if options.simulate else list(dict.fromkeys(options.on))
    if options.show is not None:
        program, _ = generator.generate(options.show)
        print(script.write(program, places[0], f"Program {options.show}."), end="")
        return 0
    if GPU in places:
        print(f"{GPU} is: {describe_machine(None)['device']}", file=sys.stderr, flush=True)
    if options.assemble:
        ptxas.find()
    if options.reduce is not None:
        _reduce(options.reduce, places, options)
        return 0
    return _check_many(places, options)
