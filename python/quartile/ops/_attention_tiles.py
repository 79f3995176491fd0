"""The tiles of attention's kernels, by the kind of GPU and the size of a head."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from .._math import cdiv, next_power_of_2
from .._native import cost

_CACHED_BYTES = 16 << 20
"""Of keys and values that the running programs share. Any GPU's L2 holds about as much."""
_DECODED_BITS = 8 << 14
"""Of the keys in a trip of decoding, so that two CTAs on an SM have three trips in flight."""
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
    target = cost.TARGETS[name]
    size = size if size in (80, 96, 160, 192) else _pad(size)
    if target.multiplies_by_warps:
        return Tile(128, 64, size, 8) if size <= 128 else Tile(64, 32, size, 4)
    if size > 128:
        return Tile(128, 64, size, 8)
    # Tensor memory holds the sums, scores and weights of two tiles of queries only by 64 keys.
    return Tile(256, 64, size, 8) if _has_tensor_memory(target) else Tile(128, 128, size, 8)


def for_scaled_attention(name: str, size: int, format: str) -> Tile:
    target, size = cost.TARGETS[name], max(_pad(size), 64)
    if target.multiplies_by_warps and size > 128:
        return Tile(64, 64, size, 4)
    is_long = _has_tensor_memory(target) or (target.has_block_scales and format == "nvfp4")
    return Tile(128, 128 if is_long else 64, size, 8)


def count_run(name: str, format: str) -> int:
    """How many neighbours along K a lane holds of a left factor that it has computed."""
    target = cost.TARGETS[name]
    if target.multiplies_by_warps and target.has_block_scales:
        return 8 if format == "nvfp4" else 4
    return 2


def for_query_gradients(name: str, size: int) -> Tile:
    target, size = cost.TARGETS[name], _pad(size)
    if target.multiplies_by_warps:
        return Tile(64, 32 if size <= 128 else 16, size, 4)
    if size <= 64 and not _has_tensor_memory(target):
        return Tile(64, 64, size, 4)
    return Tile(128, 64 if size <= 128 else 32, size, 8)


def for_key_gradients(name: str, size: int) -> Tile:
    target, size = cost.TARGETS[name], _pad(size)
    if target.multiplies_by_warps:
        return Tile(64, 32 if size <= 64 else 16, size, 4 if size <= 128 else 8)
    if size <= 64 and not _has_tensor_memory(target):
        return Tile(64, 64, size, 4)
    return Tile(128 if size <= 128 else 64, 64 if size <= 128 else 32, size, 8)


def for_decoding(name: str, size: int, group: int, bits: int) -> Tile:
    """`group` heads of queries share a head of keys, whose elements have at most `bits`."""
    target, size = cost.TARGETS[name], max(next_power_of_2(size), 64)
    rows = min(max(next_power_of_2(group), 8), 16)
    if target.multiplies_by_warps:
        return Tile(rows, 64 if size <= 128 else 32, size, 4)
    if _has_tensor_memory(target):
        return Tile(rows, 128, size, 4)
    longest = 256 if (rows, bits) == (8, 4) else 128
    return Tile(rows, min(max(_DECODED_BITS // (size * bits), 64), longest), size, 4, 2)


@functools.lru_cache(maxsize=1024)
def count_splits(
    tile: Tile, programs: int, keys: int, is_scaled: bool, multiprocessors: int | None
) -> int:
    """Among how many programs a sequence of at most `keys` is divided.

    Without `multiprocessors` the answer depends on nothing, as batch invariance needs.
    """
    if multiprocessors is None:
        return _INVARIANT_SPLITS
    residents, trips = tile.residents or 1, max(cdiv(keys, tile.step), 1)

    def estimate(splits: int) -> float:
        """In trips of a full GPU. Starting and merging each take about as long as a few."""
        waves, rest = divmod(programs * splits / (multiprocessors * residents), 1)
        if rest and residents == 1:
            rest = 1
        elif rest:
            # A program on each SM takes all that memory gives, but cannot decode as fast as two.
            rest = (0.62 if rest <= 0.5 else 1) if is_scaled else max(rest, 0.48)
        return (waves + rest) * (cdiv(trips, splits) + 2) + (2 if splits > 1 else 0)

    return min(range(1, min(trips, _MOST_SPLITS) + 1), key=estimate)


def count_heads_together(keys: int, size: int, group: int) -> int:
    """How many heads of queries run side by side."""
    return group * max(_CACHED_BYTES // max(4 * keys * size, 1), 1)
