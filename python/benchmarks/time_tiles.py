"""Times the library's likeliest tiles on the layers of real models, for `fit_cost.py`.

    python python/benchmarks/time_tiles.py timings.jsonl

It needs a GPU, and takes about two minutes on 16 cores. Each line of the file is a product,
with the schedule of each tile and its microseconds.
"""

import argparse
import dataclasses
import functools
import json
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import quartile as qt
from harness import gpu, supervisor
from harness.precompile import precompile
from harness.timing import Bench
from problems import layers, operands
from problems.candidates import Candidate, Role, Row, Setting, close_to
from quartile.ops import _plans, _tiles
from quartile.ops._work import Tile, Work

TILES_PER_PRODUCT = 14
L2_FILLS = 12


def operation(setting: Setting, product: layers.Product) -> tuple[Callable, list[Any], Any]:
    """The library's function, its operands and its result."""
    kind, (left, right), rows, columns, depth = product
    a = [operands.matrix(setting, left, each, depth) for each in rows]
    b = [operands.matrix(setting, right, columns, depth) for _ in range(len(a) + (kind == "dual"))]
    out = operands.empty(setting, sum(rows), columns)
    if kind == "grouped":
        return functools.partial(qt.ops.grouped_gemm, out=list(out.split(rows))), [a, b], out
    function = qt.ops.dual_gemm_silu if kind == "dual" else qt.ops.gemm
    return functools.partial(function, out=out), a + b, out


def find_work(function: Callable, inputs: Sequence[Any]) -> Work:
    with (
        mock.patch.object(_plans.Plan, "choose_tile", autospec=True) as choose,
        mock.patch.object(qt.JITFunction, "__getitem__"),
    ):
        function(*inputs)
    return choose.call_args.args[0].work


def candidates(setting: Setting, product: layers.Product) -> list[Candidate]:
    function, inputs, out = operation(setting, product)
    work = find_work(function, inputs)
    tiles = _tiles.candidates(work, setting.target, setting.multiprocessors)[:TILES_PER_PRODUCT]

    def run(*inputs: Any, work: Work, tile: Tile) -> None:
        with mock.patch.object(_plans.Plan, "choose_tile", lambda _: tile):
            function(*inputs)

    # Every tile must agree with the first.
    check = close_to(out, lambda: out.to(torch.float64))
    configs = [{"work": work, "tile": tile} for tile in tiles]
    return [Candidate("Quartile", Role.OURS, run, inputs, check, configs)]


def make_row(setting: Setting, product: layers.Product) -> Row:
    return Row(str(product), "", functools.partial(candidates, setting, product), product.flops)


def time_product(setting: Setting, product: layers.Product) -> dict[str, Any]:
    row = make_row(setting, product)
    [candidate] = row.candidates()
    times = zip(candidate.configs, Bench(row, L2_FILLS).survey(candidate), strict=True)
    return {
        "target": setting.target,
        "multiprocessors": setting.multiprocessors,
        "formats": product.formats,
        "work": candidate.configs[0]["work"],
        "tiles": [
            (*config["tile"].schedule, float(f"{taken:.4g}")) for config, taken in times if taken
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("timings", type=Path, help="write them here, as they come")
    path = parser.parse_args().timings
    [[card]] = supervisor.messages(lambda send: send([gpu.describe()]), math.inf)
    if card is None:
        sys.exit("Timing needs a GPU: the simulator has no clock.")
    _, target, multiprocessors = card
    setting = Setting(target, path.parent, multiprocessors)
    sets = {"fitted": layers.FITTED, "held out": layers.HELD_OUT}
    products = [(key, each) for key, models in sets.items() for each in layers.products(models)]

    host = dataclasses.replace(setting, device="cpu", has_data=False)
    precompile([make_row(host, each) for _, each in products], target, math.inf, lambda: None)
    with path.open("w") as file:
        for key, product in products:
            record = {"set": key, **time_product(setting, product)}
            print(json.dumps(record, separators=(",", ":")), file=file, flush=True)


if __name__ == "__main__":
    main()
