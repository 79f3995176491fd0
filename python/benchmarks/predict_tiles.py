"""Has the simulator's clock time the library's likeliest tiles on a B200, for `fit_cost.py`.

    python python/benchmarks/predict_tiles.py predictions.jsonl

It needs no GPU, and takes about two minutes on 16 cores. The file has the form of those that
`time_tiles.py` writes, but nothing in it is measured.
"""

import argparse
import contextlib
import json
import multiprocessing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

import quartile as qt
from problems import layers
from problems.candidates import Setting
from quartile._native import cost
from quartile.ops import _dense
from time_tiles import Operation, choosing

TARGET = "sm_100a"
FORMATS = [
    *[("nvfp4", "nvfp4"), ("bfloat16", "nvfp4")] * 2,
    *[("nvfp4", "nvfp4"), ("float16", "float16"), ("mxfp4", "mxfp4"), ("mxfp8", "mxfp4")],
    *[("bfloat16", "mxfp4"), ("mxfp8", "mxfp8"), ("float16", "mxfp8")],
]
FIRST_TILES, OTHER_TILES = 5, 3


def predict(product: layers.Product) -> dict[str, Any]:
    setting = Setting(TARGET, Path(), cost.TARGETS[TARGET].rates.multiprocessors, "cpu")
    with qt.simulate(TARGET):
        operation = Operation(setting, product)
    tiles = []
    for tile in dict.fromkeys(operation.tiles[:FIRST_TILES] + operation.tiles[-OTHER_TILES:]):
        with (
            qt.simulate(TARGET),
            qt.sim.sample(1),
            qt.sim.profile(clock=True) as launches,
            choosing(tile),
            contextlib.suppress(qt.OutOfResources),
        ):
            operation.run(operation.weights)
            tiles.append((*tile.schedule, float(f"{launches[-1].predicted_seconds * 1e6:.4g}")))
    return {
        "target": TARGET,
        "multiprocessors": setting.multiprocessors,
        "formats": product.formats,
        "work": operation.work,
        "tiles": tiles,
    }


def list_products() -> Iterator[tuple[str, layers.Product]]:
    for name, models in {"fitted": layers.FITTED, "held out": layers.HELD_OUT}.items():
        for product in layers.products(models, layers.TOKENS, FORMATS):
            yield name, product


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("predictions", type=Path, help="write them here, as they come")
    path = parser.parse_args().predictions
    _dense._DECODED_ROWS = 2**31
    torch.set_num_threads(1)
    names, products = zip(*list_products(), strict=True)
    with multiprocessing.get_context("fork").Pool() as pool, path.open("w") as file:
        for name, record in zip(names, pool.imap(predict, products), strict=True):
            print(json.dumps({"set": name, **record}, separators=(",", ":")), file=file, flush=True)


if __name__ == "__main__":
    main()
