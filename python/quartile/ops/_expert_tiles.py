"""How the products of experts are cut up. The counts are on the device, so they are guessed."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from .._math import cdiv, next_power_of_2
from .._native import cost
from . import _tiles
from ._work import Extent, Tile, Work

_LEAST_ROWS = 8
_MOST_STREAMED = 32
"""Up to this many rows, a tile waits for its weights and their decoding, not the tensor core."""
_MOST_ROWS = 160
"""A thread then has 160 sums, and just enough registers to decode beside them."""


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

    @property
    def rows(self) -> int:
        return self.work.height

    @property
    def decodes_only_packed_weights(self) -> bool:
        return self.work.is_packed and (self.work.bits[0] == 16 or self.work.multiplies_fp8)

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
    def listed_experts(self) -> int:
        """How many experts' counts a program holds at one time."""
        padded = next_power_of_2(self.experts)
        if not self.takes_turns:
            return padded
        # The load warp holds them too, and tall tiles leave it few registers.
        return min(padded, 256 if self.heights[-1] <= _MOST_STREAMED else 64)


class Launch(NamedTuple):
    schedule: Schedule
    programs: int
    options: dict[str, Any]


def count_tiles(product: Product, schedule: Schedule, rows: int) -> int:
    """The most that any counts could give."""
    visits = rows
    if product.is_sorted:  # Each boundary between experts may add one.
        visits = min(visits, cdiv(rows, schedule.heights[-1]) + product.experts)
    return visits * cdiv(product.work.width * product.matrices, schedule.columns)


def _make_launch(
    product: Product,
    heights: tuple[int, ...],
    columns: int,
    depth: int,
    most_programs: int | None,
    options: dict[str, Any],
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
    tiles = count_tiles(product, schedule, product.rows)
    ordered = {"ordered_sums": bool(product.work.ordered_splits) or None}
    return Launch(schedule, min(tiles, most_programs or tiles), options | ordered)


def _list_as_dense(product: Product, target: str, multiprocessors: int) -> tuple[Launch, ...]:
    """The cost model's tiles, for experts that all have the usual rows."""
    # One row or column would get a tile for vectors, which has no room for a gate.
    even = Extent(product.busy_experts, max(product.usual_rows, 2), max(product.work.width, 2))
    allows_clusters = product.work.allows_clusters and not product.is_gathered
    work = product.work._replace(extents=(even,), allows_clusters=allows_clusters)
    tiles = _tiles.list_choices(work, target, multiprocessors)
    return tuple(_launch_as_dense(product, tile, target, multiprocessors) for tile in tiles)


def _launch_as_dense(product: Product, tile: Tile, target: str, multiprocessors: int) -> Launch:
    # Only the compiler's own loop over programs can overlap accumulators in tensor memory.
    takes_turns = (
        tile.is_persistent and tile.parts == 1 and not cost.TARGETS[target].has_block_scales
    )
    return _make_launch(
        product,
        (tile.rows,),
        tile.columns * product.matrices,
        tile.depth,
        multiprocessors * tile.residents if takes_turns else None,
        tile.options | ({"persistent": False} if takes_turns else {}),
    )


def _list_heights(product: Product) -> list[tuple[int, ...]]:
    """From the heights that waste least where counts are uneven, down to a single one."""
    usual, fitted = product.usual_rows, cdiv(product.usual_rows, 16) * 16
    # A router's favourites take several times the mean.
    if min(4 * product.rows / product.busy_experts, product.rows) <= _LEAST_ROWS:
        return [(_LEAST_ROWS,)]
    if usual <= _MOST_STREAMED:
        return [(_LEAST_ROWS if usual <= _LEAST_ROWS else 16, _MOST_STREAMED), (fitted,)]
    if usual <= 64:
        return [(_MOST_STREAMED, 64), (fitted,)]
    if usual <= 128:
        return [(64, fitted), (fitted,)]
    if usual <= _MOST_ROWS:
        # A gate has no registers to spare.
        return [(64, 128, fitted), (128 if product.is_gathered else fitted,)]
    # The tallest tiles decode least, but no other CTA hides their epilogue. They also pad most,
    # unless one holds all the rows.
    if not 256 < usual < 4 * 256 and product.work.depth >= 2048 and not product.is_gathered:
        return [(128, 192, 256), (256,)]
    return [(64, 128), (128,)]


def _shape_packed(product: Product, height: int, multiprocessors: int) -> tuple[int, int, int, int]:
    """Columns, depth, warps and residents. One resident's epilogue runs beside the other's loop."""
    if height > _MOST_ROWS:
        return 128, 64, 8, 1
    if height > _MOST_STREAMED and product.is_gathered:
        # Two roles of four warps leave two residents too few registers.
        return 256, 64 if height > 128 else 128, 8, 1
    if height > _MOST_STREAMED:
        return 128, 64 if height > 64 else 128, 4, 2
    if height == _LEAST_ROWS:
        # So few tiles should all run at once, on as many warps as there is room for.
        tiles = product.busy_experts * cdiv(product.work.width * product.matrices, 128)
        waves = cdiv(tiles, multiprocessors)
        if 2 * tiles <= multiprocessors and product.matrices == 1:
            return 64, 256, 8, 2
        if waves <= 2 and product.matrices == 1:
            return 64, 256, 4, 4
        if waves == 1:
            return 128, 256, 8, 1
        if waves == 3:
            return 128, 256, 4, 3
    return 128, 256, 4, 2


def _launch_packed(
    product: Product, heights: tuple[int, ...], multiprocessors: int, is_shallow: bool = False
) -> Launch:
    columns, depth, warps, residents = _shape_packed(product, heights[-1], multiprocessors)
    depth = 64 if is_shallow else depth
    if product.work.ordered_splits and product.work.multiplies_fp8:
        depth = _tiles.ORDERED_FP8_DEPTH
    options = {"num_warps": warps, "residents": residents, "dependent_launch": True}
    return _make_launch(product, heights, columns, depth, multiprocessors * residents, options)


@functools.lru_cache(maxsize=4096)
def list_launches(product: Product, target: str, multiprocessors: int) -> tuple[Launch, ...]:
    """The best first. Each later one needs fewer registers."""
    gpu = cost.TARGETS[target]
    if not product.decodes_only_packed_weights or gpu.has_block_scales or gpu.multiplies_by_warps:
        return _list_as_dense(product, target, multiprocessors)
    heights = _list_heights(product)
    launches = [_launch_packed(product, each, multiprocessors) for each in heights]
    (height,) = heights[-1]
    if product.is_gathered and height > 96:
        # A gate's two sums can crowd even one height. Fewer rows help, unless they cost a tile.
        is_shallow = cdiv(product.usual_rows, height - 16) > cdiv(product.usual_rows, height)
        last = height if is_shallow else height - 16
        launches.append(_launch_packed(product, (last,), multiprocessors, is_shallow))
    return tuple(launches)


def is_worth_sorting(tokens: int, choices: int, experts: int) -> bool:
    """A launch costs more than to read again the few experts that two tokens share."""
    return tokens > 1 and tokens * choices > experts // 8
