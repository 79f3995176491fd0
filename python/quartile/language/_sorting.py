"""Bitonic sorting networks.

They order integer keys, so that equal values and NaNs are moved like any others. A run of `size`
keys ascends or descends by turns, which makes each pair of runs bitonic.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from ..errors import CompileError
from ._casts import cast
from ._math import maximum, minimum
from ._operators import where
from ._reductions import reduce, xor_sum
from ._shapes import positions, reshape, to_axis
from ._tensor import Shape, method, tensor, to_tensor
from ._types import float8e8m0, float16, int32, integer_type


def _mirror_negatives(bits: tensor) -> tensor:
    """Turns a sign and a magnitude into an integer of the same order, and back."""
    return bits ^ ((bits >> (bits.dtype.primitive_bitwidth - 1)) & bits.dtype.get_int_max_value())


def _by_keys(
    x: tensor, dim: int | None, descending: bool, arrange: Callable[[tensor, int], tensor]
) -> tensor:
    """Rearranges `x` as `arrange(keys, axis)` does keys that are to ascend."""
    x = to_tensor(x)
    element, axis = x.dtype, to_axis(-1 if dim is None else dim, len(x.shape))
    if element.is_ptr() or element == float8e8m0 or x.shape[axis].bit_count() != 1:
        raise CompileError(f"cannot sort {x.type} along axis {axis}")
    if element.is_floating() and element.primitive_bitwidth < 8:
        return cast(_by_keys(cast(x, float16), dim, descending, arrange), element)
    integer = integer_type(element.primitive_bitwidth, not element.is_int_unsigned())
    keys = cast(x, integer, bitcast=True)
    keys = _mirror_negatives(keys) if element.is_floating() else keys
    keys = cast(keys, int32) if integer.primitive_bitwidth < 32 else keys
    keys = cast(~arrange(~keys, axis) if descending else arrange(keys, axis), integer)
    return cast(_mirror_negatives(keys) if element.is_floating() else keys, element, bitcast=True)


def _replace_axis(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def _pair_up(keys: tensor, axis: int, distance: int) -> tensor:
    """Keys that lie `distance` apart meet along the axis after `axis`."""
    groups = keys.shape[axis] // (2 * distance)
    return reshape(keys, _replace_axis(keys.shape, axis, groups, 2, distance))


def _merge_runs(keys: tensor, axis: int, size: int) -> tensor:
    """Sorts each bitonic run of `size` keys."""
    position = positions(keys.shape, axis)
    descends = (position & size) != 0
    distance = size
    while distance := distance // 2:
        pairs = _pair_up(keys, axis, distance)
        partners = reshape(pairs ^ xor_sum(pairs, axis + 1, keep_dims=True), keys.shape)
        takes_larger = ((position & distance) != 0) ^ descends
        keys = where(takes_larger, maximum(keys, partners), minimum(keys, partners))
    return keys


def _find_least(keys: tensor, axis: int, count: int) -> tensor:
    """The `count` least keys, in order."""
    for power in range(1, count.bit_length()):
        keys = _merge_runs(keys, axis, 1 << power)
    while keys.shape[axis] > count:
        lesser = reduce(_pair_up(keys, axis, count), axis + 1, minimum)
        halved = _replace_axis(keys.shape, axis, keys.shape[axis] // 2)
        keys = _merge_runs(reshape(lesser, halved), axis, count)
    return keys


@method
def sort(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """Sorts along `dim`, by default the last axis. A NaN lies beyond the infinity of its sign."""
    return _by_keys(x, dim, descending, lambda keys, at: _find_least(keys, at, keys.shape[at]))


@method
def topk(x: tensor, k: int, dim: int | None = None, descending: bool = True) -> tensor:
    """The first `k` elements that `sort` would give. `k` is a power of two."""
    count = operator.index(k)

    def arrange(keys: tensor, axis: int) -> tensor:
        if count.bit_count() != 1 or not 0 < count <= keys.shape[axis]:
            raise CompileError(f"k must be a power of two up to {keys.shape[axis]}, not {count}")
        return _find_least(keys, axis, count)

    return _by_keys(x, dim, descending, arrange)


def bitonic_merge(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """As `sort`, in fewer steps, for values that rise and then fall, or the reverse."""
    return _by_keys(x, dim, descending, lambda keys, at: _merge_runs(keys, at, keys.shape[at]))
