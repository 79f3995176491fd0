"""How the products of experts are cut up. The counts are on the device, so they are guessed."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from .._math import cdiv, next_power_of_2
from .._native import cost
from . import _tiles
from ._work import Extent, Work


class Product(NamedTuple):
    """Rows that are each multiplied by one of `experts` matrices."""

    work: Work
    """As if all rows went to one expert."""
    experts: int
    is_sorted: bool = True
    is_gathered: bool = False
    is_aligned: bool = False
    """Whether tiles must start at multiples of their height."""
    zeroes_rest: bool = False
    """Whether rows that no expert takes are written."""
    is_packed: bool = False
    """Whether the weights are, and the rows go to the tensor core as they are."""

    @property
    def rows(self) -> int:
        return self.work.height

    @property
    def matrices(self) -> int:
        """Of each expert. A tile has as many columns of each."""
        return len(self.work.bits) - 1

    @property
    def busy_experts(self) -> int:
        return max(min(self.experts, self.rows), 1) if self.is_sorted else self.rows

    @property
    def usual_rows(self) -> int:
        """Few experts take more, if the router favours none."""
        mean = self.rows / self.busy_experts
        return min(math.ceil(mean + 2 * math.sqrt(mean)), self.rows) if self.is_sorted else 1


class Schedule(NamedTuple):
    """What the kernels know at compile time."""

    heights: tuple[int, ...]
    """Rising. An expert's rows are cut by the last, and each tile takes the first that holds it."""
    columns: int
    """Of all matrices together."""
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


def _make_launch(
    product: Product,
    heights: tuple[int, ...],
    columns: int,
    depth: int,
    most_programs: int | None,
    options: dict[str, object],
) -> Launch:
    """Without `most_programs`, there is a program for each tile that any counts could give."""
    schedule = Schedule(
        heights,
        columns,
        depth,
        "evict_first" if product.usual_rows <= heights[-1] else "",
        most_programs is not None,
        product.experts,
        product.is_aligned,
        product.zeroes_rest,
    )
    visits = product.rows
    if product.is_sorted:  # Each boundary between experts may add one.
        visits = min(visits, cdiv(product.rows, heights[-1]) + product.experts)
    tiles = visits * cdiv(product.work.width * product.matrices, columns)
    ordered = {"ordered_sums": bool(product.work.ordered_splits) or None}
    return Launch(schedule, min(tiles, most_programs or tiles), options | ordered)


def _choose_as_dense(product: Product, target: str, multiprocessors: int) -> Launch:
    """The cost model's tile, for experts that all have the usual rows."""
    # One row or column would get a tile for vectors, which has no room for a gate.
    even = Extent(product.busy_experts, max(product.usual_rows, 2), max(product.work.width, 2))
    allows_clusters = product.work.allows_clusters and not product.is_gathered
    work = product.work._replace(extents=(even,), allows_clusters=allows_clusters)
    tile = _tiles.choose(work, target, multiprocessors)
    # Only the compiler's own loop over programs can overlap accumulators in tensor memory.
    takes_turns = (
        tile.is_persistent and tile.parts == 1 and not cost.TARGETS[target].has_block_scales
    )
    return _make_launch(
        product,
        (tile.rows,),
        tile.columns * product.matrices,
        tile.depth,
        multiprocessors if takes_turns else None,
        tile.options | ({"persistent": False} if takes_turns else {}),
    )


def _choose_for_packed(product: Product, multiprocessors: int) -> Launch:
    usual = product.usual_rows
    if usual <= 32:
        heights, columns, depth, warps, residents = (cdiv(usual, 8) * 8,), 128, 256, 4, 2
    else:
        heights, columns, depth, warps, residents = (
            (min(cdiv(usual, 16) * 16, 128),),
            256,
            128,
            8,
            1,
        )
    options: dict[str, object] = {
        "num_warps": warps,
        "residents": residents,
        "dependent_launch": True,
    }
    return _make_launch(product, heights, columns, depth, multiprocessors * residents, options)


@functools.lru_cache(maxsize=4096)
def choose(product: Product, target: str, multiprocessors: int) -> Launch:
    if product.is_packed and not cost.TARGETS[target].has_block_scales:
        return _choose_for_packed(product, multiprocessors)
    return _choose_as_dense(product, target, multiprocessors)


def is_worth_sorting(tokens: int, choices: int, experts: int) -> bool:
    """A launch costs more than to read again the few experts that two tokens share."""
    return tokens > 1 and tokens * choices > experts // 8
