"""Times the library's likeliest tiles on the layers of real models, for `fit_cost.py`.

    python python/benchmarks/time_tiles.py timings.jsonl [--mixed]

It needs a GPU, and takes about two minutes on 16 cores. Each line of the file is a product,
with the schedule of each tile and its microseconds. A small kernel precedes each call, as a norm
would in a model, and its time is subtracted.
"""

import argparse
import contextlib
import dataclasses
import functools
import itertools
import json
import multiprocessing
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import quartile as qt
from harness import gpu
from problems import layers, operands
from problems.candidates import Setting, relative_error
from quartile.ops import _dense, _plans, _tiles
from quartile.ops._work import Tile, Work

FIRST_TILES, OTHER_TILES, LIKELY_TILES = 10, 5, 40
"""The first in the ranking are timed, and a sample of the other likely ones."""
L2_FILLS, LEAST_CALLS, MOST_CALLS, REPLAYS = 6, 3, 40, 3
FLOPS_PER_GRAPH = 2e11
TOLERANCE = 1e-2
"""Sums of FP8 products are short, so they depend on the splits."""


def matrix(setting: Setting, name: str, *shape: int) -> Any:
    layout, _, format = name.rpartition(" ")
    if not layout:
        return operands.matrix(setting, format, *shape)
    if layout == "row":
        data = operands.matrix(setting, format, *shape).data
        scales = operands.random_bytes(setting, shape[0], 1, among=range(121, 125))
        return qt.ScaledTensor(data, scales, format, scale_layout=layout)
    return operands.packed(setting, operands.weights(setting, format, *shape))


def clone(weight: Any) -> Any:
    if not isinstance(weight, qt.ScaledTensor):
        return weight.clone()
    parts = weight.data.clone(), weight.scales.clone()
    return qt.ScaledTensor(*parts, weight.format, scale_layout=weight.scale_layout)


class Operation:
    """A product with its operands, which can run on any tile and any copy of its weights."""

    def __init__(self, setting: Setting, product: layers.Product) -> None:
        self._kind, (left, right), self._rows, columns, depth = product
        self._a = [matrix(setting, left, each, depth) for each in self._rows]
        count = len(self._a) + (self._kind == "dual")
        self.weights = [matrix(setting, right, columns, depth) for _ in range(count)]
        self.out = operands.empty(setting, sum(self._rows), columns, dtype=torch.bfloat16)
        self.work = self._find_work()
        ranked = _tiles.candidates(self.work, setting.target, setting.multiprocessors)
        others = ranked[FIRST_TILES:LIKELY_TILES]
        sample = random.Random(0).sample(others, min(OTHER_TILES, len(others)))
        self.tiles = ranked[:FIRST_TILES] + sample

    def run(self, weights: Sequence[Any]) -> None:
        if self._kind == "grouped":
            qt.ops.grouped_gemm(self._a, weights, out=list(self.out.split(self._rows)))
        else:
            function = qt.ops.dual_gemm_silu if self._kind == "dual" else qt.ops.gemm
            function(*self._a, *weights, out=self.out)

    def _find_work(self) -> Work:
        with (
            mock.patch.object(
                _plans.Plan, "list_tiles", autospec=True, return_value=[mock.MagicMock()]
            ) as choose,
            mock.patch.object(qt.JITFunction, "__getitem__"),
        ):
            self.run(self.weights)
        return choose.call_args.args[0].work


def choosing(tile: Tile) -> Any:
    return mock.patch.object(_plans.Plan, "list_tiles", lambda _: (tile,))


def compile_tiles(setting: Setting, product: layers.Product) -> None:
    """Fills the disk cache, without the GPU."""

    def bind(kernel: qt.JITFunction, grid: Any) -> Callable[..., Any]:
        return lambda *args, **options: kernel.warmup(*args, grid=grid, **options).assemble()

    with qt.simulate(setting.target), mock.patch.object(qt.JITFunction, "__getitem__", bind):
        operation = Operation(dataclasses.replace(setting, device="cpu", has_data=False), product)
        for tile in operation.tiles:
            with choosing(tile), contextlib.suppress(qt.OutOfResources):
                operation.run(operation.weights)


def microseconds(calls: Sequence[Callable[[], None]]) -> float:
    """Of each call with the kernel before it."""

    def launch() -> None:
        for call in calls:
            gpu.launch_spacer()
            call()

    times = gpu.replay(gpu.capture(launch), 1 + REPLAYS)
    # A card that works without rest lowers its clock.
    time.sleep(sum(times) * 1e-6)
    return statistics.median(times[1:]) / len(calls)


def time_product(setting: Setting, product: layers.Product, idle: float) -> dict[str, Any]:
    operation = Operation(setting, product)
    size = sum(each.data.nbytes for each in operation.weights)
    count = min(L2_FILLS * gpu.cache_bytes() / size, FLOPS_PER_GRAPH / product.flops, MOST_CALLS)
    copies = [list(map(clone, operation.weights)) for _ in range(max(int(count), LEAST_CALLS))]
    calls = [functools.partial(operation.run, each) for each in copies]
    first, tiles = None, []
    for tile in operation.tiles:
        with choosing(tile), contextlib.suppress(qt.OutOfResources):
            operation.out.fill_(torch.nan)
            calls[0]()
            first = operation.out.double() if first is None else first
            if not relative_error(operation.out, first) < TOLERANCE:
                sys.exit(f"{product}: {tile} disagrees with the first tile")
            tiles.append((*tile.schedule, float(f"{microseconds(calls) - idle:.4g}")))
    return {
        "target": setting.target,
        "multiprocessors": setting.multiprocessors,
        "formats": product.formats,
        "work": operation.work,
        "tiles": tiles,
    }


def list_products(is_mixed: bool) -> list[tuple[str, layers.Product]]:
    """The sets take turns, so that a run which is cut short has some of both."""
    if is_mixed:
        choices = layers.MIXED_TOKENS, layers.MIXED_FORMATS
        sets = {"fitted": layers.MIXED_FITTED, "held out": layers.MIXED_HELD_OUT}
    else:
        choices = layers.TOKENS, layers.FORMATS
        sets = {"fitted": layers.FITTED, "held out": layers.HELD_OUT}
    lists = [[(key, each) for each in layers.products(sets[key], *choices)] for key in sets]
    return [each for turn in itertools.zip_longest(*lists) for each in turn if each]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("timings", type=Path, help="write them here, as they come")
    parser.add_argument("--mixed", action="store_true", help="products that decode only weights")
    options = parser.parse_args()
    products = list_products(options.mixed)
    _dense._DECODED_ROWS = sys.maxsize
    # The workers are forked before this process touches the GPU, and compile ahead of it.
    context = multiprocessing.get_context("fork")
    with context.Pool(max(context.cpu_count() - 1, 1)) as pool, options.timings.open("w") as file:
        if (card := gpu.describe()) is None:
            sys.exit("Timing needs a GPU.")
        setting = Setting(card[1], options.timings.parent, card[2])
        compiled = pool.imap(functools.partial(compile_tiles, setting), [p for _, p in products])
        idle = microseconds([lambda: None] * 200)
        for (key, product), _ in zip(products, compiled, strict=True):
            record = {"set": key, **time_product(setting, product, idle)}
            print(json.dumps(record, separators=(",", ":")), file=file, flush=True)


if __name__ == "__main__":
    main()
