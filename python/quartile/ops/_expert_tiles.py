"""How the products of experts are cut up. The counts are on the device, so they are guessed."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from .._math import cdiv, next_power_of_2
from . import _tiles
from ._work import Extent, Work


class Product(NamedTuple):
    """`rows` in all, each by one of `experts` matrices."""

    work: Work
    """As if all rows went to one expert."""
    experts: int
    is_sorted: bool = True
    is_aligned: bool = False
    """Whether tiles must start at multiples of their height."""
    zeroes_rest: bool = False
    """Whether rows that no expert takes are written."""
    is_packed: bool = False


class Schedule(NamedTuple):
    """What the kernels know at compile time."""

    heights: tuple[int, ...]
    """Rising. An expert's rows are cut by the last, and each tile takes the first that holds it."""
    columns: int
    depth: int
    eviction: str
    """Of the weights."""
    takes_turns: bool
    """Whether a program runs one tile after another."""
    experts: int
    is_aligned: bool
    zeroes_rest: bool

    @property
    def padded_experts(self) -> int:
        return next_power_of_2(self.experts)


class Launch(NamedTuple):
    schedule: Schedule
    programs: int
    options: dict[str, object]


def _count_tiles(product: Product, height: int, columns: int) -> int:
    """The most that any counts can give: each expert may end, and start, within a tile."""
    rows = product.work.height
    visits = min(cdiv(rows, height) + product.experts, rows) if product.is_sorted else rows
    return visits * cdiv(product.work.width, columns)


def make_launch(
    product: Product,
    heights: tuple[int, ...],
    columns: int,
    depth: int,
    most_programs: int | None,
    options: dict[str, object],
) -> Launch:
    is_read_once = product.work.height <= product.experts * heights[-1]
    schedule = Schedule(
        heights,
        columns,
        depth,
        "evict_first" if is_read_once else "",
        most_programs is not None,
        product.experts,
        product.is_aligned,
        product.zeroes_rest,
    )
    tiles = _count_tiles(product, heights[-1], columns)
    if product.work.ordered_splits:
        options = options | {"ordered_sums": True}
    return Launch(schedule, min(tiles, most_programs or tiles), options)


@functools.lru_cache(maxsize=4096)
def choose(product: Product, target: str, multiprocessors: int) -> Launch:
    rows = product.work.height
    busy = max(min(product.experts, rows), 1)
    mean = cdiv(rows, busy)
    even = Extent(busy, max(mean + int(math.sqrt(mean)), 2), max(product.work.width, 2))
    work = product.work._replace(extents=(even,), allows_clusters=False)
    tile = _tiles.choose(work, target, multiprocessors)
    return make_launch(product, (tile.rows,), tile.columns, tile.depth, multiprocessors, {})


def is_worth_sorting(tokens: int, choices: int, experts: int) -> bool:
    """A launch costs more than to read again the few experts that two tokens share."""
    return tokens > 1 and tokens * choices > experts // 8


def with_gate(product: Product, is_interleaved: bool) -> Product:
    """A tile's columns are those of the gate and of "up" together."""
    least = 2 * product.work.least_columns
    return product._replace(work=product.work._replace(least_columns=least))
