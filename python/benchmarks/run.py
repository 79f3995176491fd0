"""Checks and times Quartile beside its peers, on the GPU of this machine.

    python python/benchmarks/run.py dense experts --json results.json --chart results.svg

A suite is a module `suites/<name>.py` whose `rows(setting)` yields `Row`s.
"serving" stands for those that give the headline: the layers of real models, and
the quantisers. Suites run in the order given, but `host` goes first: it times a
process's first compile.
Progress goes to standard error, and Markdown tables to standard output. The exit
status is 1 if something could not be measured; a missed target is not an error.
"""

import argparse
import contextlib
import dataclasses
import importlib
import math
import pkgutil
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch
import triton

import quartile as qt
from harness import gpu, supervisor
from harness.precompile import precompile
from peers import cuda, humming_layers
from problems.candidates import Row, Setting
from reports import chart, tables
from reports.results import Record

HERE = Path(__file__).parent
SUITES = sorted(module.name for module in pkgutil.iter_modules([str(HERE / "suites")]))
SERVING = ["dense", "experts", "fp8", "moe", "user", "unpacked", "quantize"]
COMPILING_SHARE = 0.5
"""Of a time limit, how much may go on compiling ahead."""
SAVING_SECONDS = 2


def source_and_function(text: str) -> tuple[Path, str]:
    path, _, function = text.rpartition(":")
    if not Path(path).is_file() or not function.isidentifier():
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an existing FILE, a colon and a FUNCTION"
        )
    return Path(path), function


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "suites", nargs="*", default=SUITES, help=f"of {', '.join(SUITES)}; or serving"
    )
    parser.add_argument("--json", type=Path, help="keep the results here, as they come")
    parser.add_argument("--chart", type=Path, help="draw them here, as SVG")
    parser.add_argument(
        "--gemm-source",
        type=source_and_function,
        metavar="FILE:FUNCTION",
        help="for the suite 'source': a Triton program, and its function that fills c in "
        "FUNCTION(a, b, c) with a @ b, for float16 a of [M, 4096] and b of [4096, 4096]",
    )
    parser.add_argument(
        "--seconds", type=float, default=math.inf, help="stop after this long, and report"
    )
    parser.add_argument(
        "--compile-for",
        choices=["sm_90a", "sm_100a"],
        help="only compile the candidates for this target, which needs no GPU",
    )
    options = parser.parse_args(arguments)
    options.suites = [
        each for name in options.suites for each in (SERVING if name == "serving" else [name])
    ]
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    for path in filter(None, (options.json, options.chart)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    options.suites = sorted(dict.fromkeys(options.suites), key=lambda name: name != "host")
    return options


def find_rows(suites: Sequence[str], setting: Setting) -> list[Row]:
    return [
        row for name in suites for row in importlib.import_module(f"suites.{name}").rows(setting)
    ]


def compile_ahead(suites: Sequence[str], setting: Setting, deadline: float) -> int:
    def build_cuda() -> None:
        if "gemv" in suites:
            with contextlib.suppress(cuda.CudaError):  # Its rows will say why.
                cuda.build(setting)

    rows = find_rows(suites, dataclasses.replace(setting, device="cpu", has_data=False))
    return precompile(rows, setting.target, deadline, build_cuda)


def run(options: argparse.Namespace, scratch: Path) -> int:
    start = time.monotonic()

    def log(text: str) -> None:
        print(f"[{time.monotonic() - start:5.1f} s] {text}", file=sys.stderr, flush=True)

    if options.compile_for:
        setting = Setting(options.compile_for, scratch, gemm_source=options.gemm_source)
        return min(compile_ahead(options.suites, setting, start + options.seconds), 1)

    try:
        [[card]] = supervisor.messages(lambda send: send([gpu.describe()]), math.inf)
    except supervisor.ChildFailed as error:
        sys.exit(f"Cannot query the GPU: {error}")
    if card is None:
        sys.exit("The benchmarks need a GPU.")
    name, target, multiprocessors = card
    humming = humming_layers.find_version()
    setting = Setting(
        target, scratch, multiprocessors, gemm_source=options.gemm_source, has_humming=bool(humming)
    )
    log(f"compiling for the {name}")
    compile_ahead(options.suites, setting, start + COMPILING_SHARE * options.seconds)

    log("measuring")
    rows = find_rows(options.suites, setting)
    versions = {module.__name__: str(module.__version__) for module in (qt, torch, triton)}
    record = Record(name, versions, {row.name: row.goal for row in rows})
    record.formats = {row.name: row.format for row in rows if row.format}
    if record.formats and humming:
        record.versions[humming_layers.PACKAGE] = humming
    elif record.formats:
        record.notes.append(f"Humming was skipped, as `{humming_layers.PACKAGE}` is not installed.")
    saved = -math.inf
    for result in supervisor.measure(rows, start + options.seconds):
        record.put(result)
        if result.failure != supervisor.NOT_REACHED:
            found = result.failure or f"{result.microseconds:.2f} us"
            log(f"{result.title}: {found}")
            if options.json and time.monotonic() > saved + SAVING_SECONDS:
                record.save(options.json)
                saved = time.monotonic()

    print(tables.markdown(record))
    if options.json:
        record.save(options.json)
    if options.chart:
        options.chart.write_text(chart.svg(record))
    return int(any(tables.failures(record)))


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    sys.path.append(str(HERE.parent / "examples"))
    with tempfile.TemporaryDirectory() as scratch:
        return run(options, Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
