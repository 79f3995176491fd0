"""The tiles of attention's kernels, by the kind of GPU and the size of a head."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._math import cdiv, next_power_of_2
from .._native import cost

_CACHED_BYTES = 16 << 20
"""Of keys and values that the running programs share. Any GPU's L2 holds about as much."""
_MOST_SPLITS = 64
_INVARIANT_SPLITS = 8


class Tile(NamedTuple):
    rows: int
    """What a program keeps: queries, or keys when it sums their gradients."""
    step: int
    """What each trip of its loop takes."""
    size: int
    warps: int
    residents: int | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows, self.step, self.size

    @property
    def options(self) -> dict[str, Any]:
        return {"num_warps": self.warps, "residents": self.residents}


def _has_tensor_memory(target: cost.Target) -> bool:
    return target.has_block_scales and not target.multiplies_by_warps


def _pad(size: int) -> int:
    return max(next_power_of_2(size), 32)


def for_attention(name: str, size: int) -> Tile:
    target, size = cost.TARGETS[name], _pad(size)
    if target.multiplies_by_warps:
        return Tile(128, 64, size, 8) if size <= 128 else Tile(64, 32, size, 4)
    if size > 128:
        return Tile(128, 64, size, 8)
    if size > 64 or _has_tensor_memory(target):
        return Tile(128, 128, size, 8)
    return Tile(64, 128, size, 4)


def for_scaled_attention(name: str, size: int) -> Tile:
    size = max(_pad(size), 64)
    if cost.TARGETS[name].multiplies_by_warps and size > 128:
        return Tile(64, 64, size, 4)
    return Tile(128, 128 if _has_tensor_memory(cost.TARGETS[name]) else 64, size, 8)


def for_query_gradients(name: str, size: int) -> Tile:
    target, size = cost.TARGETS[name], _pad(size)
    if target.multiplies_by_warps:
        return Tile(64, 32 if size <= 128 else 16, size, 4)
    return Tile(128, 64 if size <= 128 else 32, size, 8)


def for_key_gradients(name: str, size: int) -> Tile:
    target, size = cost.TARGETS[name], _pad(size)
    if target.multiplies_by_warps:
        return Tile(64, 32 if size <= 64 else 16, size, 4 if size <= 128 else 8)
    return Tile(128 if size <= 128 else 64, 64 if size <= 128 else 32, size, 8)


def for_decoding(name: str, size: int, group: int, is_scaled: bool) -> Tile:
    """`group` heads of queries share a head of keys."""
    target, size = cost.TARGETS[name], max(next_power_of_2(size), 64)
    rows = min(max(next_power_of_2(group), 8), 16)
    if target.multiplies_by_warps:
        return Tile(rows, 64 if size <= 128 else 32, size, 4)
    if _has_tensor_memory(target):
        return Tile(rows, 128 if size <= 128 else 64, size, 4)
    return Tile(rows, 128 if is_scaled and size <= 128 else 64, size, 4, 2)


def count_splits(tile: Tile, programs: int, keys: int, multiprocessors: int | None) -> int:
    """Among how many programs a sequence of at most `keys` is divided.

    Without `multiprocessors` the answer depends on nothing, as batch invariance needs.
    """
    if multiprocessors is None:
        return _INVARIANT_SPLITS
    places = multiprocessors * (tile.residents or 1)
    # A program's start and end take about as long as this many trips.
    trips, overhead = max(cdiv(keys, tile.step), 1), 3

    def estimate(splits: int) -> int:
        merging = overhead if splits > 1 else 0
        return cdiv(programs * splits, places) * (cdiv(trips, splits) + overhead) + merging

    return min(range(1, min(trips, _MOST_SPLITS) + 1), key=estimate)


def count_heads_together(keys: int, size: int, group: int) -> int:
    """How many heads of queries run side by side."""
    return group * max(_CACHED_BYTES // max(4 * keys * size, 1), 1)
