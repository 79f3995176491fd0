"""Running a function of scalars on each element of a tile."""

from __future__ import annotations

import operator
from typing import Any

from ..errors import CompileError
from ._casts import full
from ._emitter import current
from ._reductions import reduce
from ._shapes import broadcast, interleave, join, ravel, reshape, split
from ._tensor import tensor, to_tensor


def _deal(tile: tensor, hands: int) -> list[tensor]:
    """The elements of a vector, dealt out in turn."""
    if hands == 1:
        return [tile]
    even, odd = (_deal(half, hands // 2) for half in split(reshape(tile, tile.numel // 2, 2)))
    return [hand for pair in zip(even, odd, strict=True) for hand in pair]


def _collect(hands: list[tensor]) -> tensor:
    """The inverse of `_deal`."""
    if len(hands) == 1:
        return hands[0]
    return interleave(_collect(hands[::2]), _collect(hands[1::2]))


def _to_scalars(result: Any) -> list[tensor]:
    return [to_tensor(each) for each in (result if isinstance(result, tuple | list) else [result])]


def map_elementwise(scalar_fn: Any, *args: Any, pack: int = 1) -> Any:
    """Calls a `jit` function on each element of the broadcast `args`. It may branch and loop.

    It takes `pack` scalars of each argument, and gives as many of each result. It cannot access
    memory.
    """
    if not args:
        raise CompileError("map_elementwise needs a tile to map")
    emitter, tiles, pack = current(), broadcast(*args), operator.index(pack)
    if pack < 1 or tiles[0].numel % pack or pack & (pack - 1):
        raise CompileError(f"pack must be a power of two that divides the tile's size, not {pack}")
    inputs = [hand for tile in tiles for hand in _deal(ravel(tile), pack)]
    # A call that never runs tells the types of the results.
    with emitter.only_if(to_tensor(False)._handle):
        sample = emitter.call(scalar_fn, *(each[0] for each in inputs))
    outputs = [full(inputs[0].shape, 0, each.dtype) for each in _to_scalars(sample)]
    if len(outputs) % pack:
        raise CompileError(f"with pack={pack} the function cannot give {len(outputs)} results")

    def combine(*scalars: tensor) -> list[tensor]:
        own = scalars[: len(inputs)]
        return [*own, *_to_scalars(emitter.call(scalar_fn, *own))]

    # A combiner is code for one thread, and combining an element with its copy runs it once.
    hands = reduce([join(each, each) for each in inputs + outputs], 1, combine)[len(inputs) :]
    results = [
        reshape(_collect(list(hands[first : first + pack])), tiles[0].shape)
        for first in range(0, len(hands), pack)
    ]
    return tuple(results) if len(results) > 1 else results[0]
