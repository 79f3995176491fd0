"""Runs Quartile's side of some rows of the benchmark once, for `ncu --profile-from-start off`.

python python/benchmarks/profile_rows.py "Llama 70B output, MXFP4, 16 tokens"
"""

import argparse
import tempfile
from pathlib import Path

import torch

import run
from harness import gpu
from problems.candidates import Candidate, Role, Row, Setting


def profile(row: Row) -> None:
    ours = next(each for each in row.candidates() if each.role is Role.OURS)
    assert isinstance(ours, Candidate)
    ours.run(*ours.inputs, **ours.configs[0])
    with torch.cuda.profiler.profile(), torch.cuda.nvtx.range(row.name):
        ours.run(*ours.inputs, **ours.configs[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="+", help="of the serving suites, as run.py's tables name them"
    )
    names = parser.parse_args().rows
    if (card := gpu.describe()) is None:
        parser.error("there is no GPU")
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(card[1], Path(scratch), card[2])
        rows = {row.name: row for row in run.find_rows(run.SERVING, setting)}
        if unknown := set(names) - set(rows):
            parser.error(f"there is no row {unknown.pop()!r}")
        for name in names:
            profile(rows[name])


if __name__ == "__main__":
    main()
