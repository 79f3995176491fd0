"""Reductions and scans."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from . import _types
from ._casts import cast
from ._emitter import current, i32_attribute
from ._math import PropagateNan, exp, fdiv, pick
from ._operators import where
from ._program import device_assert
from ._settings import current_settings
from ._shapes import broadcast_to, positions, ravel, reshape, to_axis
from ._tensor import handles, method, tensor, to_tensor, wrap
from ._types import bfloat16, float16, float32, int32, integer_type


def _unpack(input: Any) -> list[tensor]:
    return [to_tensor(each) for each in (input if isinstance(input, tuple | list) else (input,))]


def _repack(input: Any, results: list[tensor]) -> Any:
    return tuple(results) if isinstance(input, tuple | list) else results[0]


def _combine(
    op: str, sources: list[tensor], axis: int, combiner: Any, attributes: dict[str, str]
) -> list[tensor]:
    """A combiner has no effects, so whether its assertions hold is combined as one more value."""
    emitter, count = current(), len(sources)
    fact = "asserts in", emitter.location
    if emitter.foresight.holds(fact):
        sources = [*sources, broadcast_to(True, sources[0].shape)]
    types = [source.dtype for source in sources] * 2
    block, arguments = emitter.add_block([each._ir for each in types])
    was_combining, emitter.is_combining = emitter.is_combining, True
    assertions = emitter.combiner_assertions[block] = []
    with emitter.inside(block):
        scalars = list(map(wrap, arguments, types))
        left, right = scalars[: len(sources)], scalars[len(sources) :]
        combined = _unpack(emitter.call(combiner, *left[:count], *right[:count]))
        if verdicts := left[count:] + right[count:]:
            verdicts += [holds for holds, _ in assertions]
            combined.append(functools.reduce(operator.and_, verdicts))
        emitter.create("tile.yield", handles(combined), [])
    emitter.is_combining = was_combining
    attributes = {"axis": i32_attribute(axis), **attributes}
    created = emitter.create(op, handles(sources), None, attributes, [block])
    results = list(map(wrap, created, types))
    if assertions:
        emitter.foresight.note(fact)
    for holds in results[count:]:
        device_assert(holds, " or ".join(dict.fromkeys(message for _, message in assertions)))
    return results[:count]


@method
def reduce(input: Any, axis: int | None, combine_fn: Any, keep_dims: bool = False) -> Any:
    """Combines the elements along `axis`, or all of them, of a tile or a tuple of tiles.

    `combine_fn` is a `jit` function of scalars that is associative and commutative.
    """
    sources = _unpack(input)
    shape = sources[0].shape
    if axis is None:
        sources, axis, kept = [ravel(source) for source in sources], 0, (1,) * len(shape)
    else:
        axis = to_axis(axis, len(shape))
        kept = (*shape[:axis], 1, *shape[axis + 1 :])
    results = _combine("tile.reduce", sources, axis, combine_fn, {})
    return _repack(input, [reshape(each, kept) for each in results] if keep_dims else results)


@method
def associative_scan(input: Any, axis: int, combine_fn: Any, reverse: bool = False) -> Any:
    """Combines each element with all before it along `axis`, or all after it."""
    sources = _unpack(input)
    axis = to_axis(axis, len(sources[0].shape))
    attributes = {"reverse": "unit"} if reverse else {}
    return _repack(input, _combine("tile.scan", sources, axis, combine_fn, attributes))


def _accumulate(value: Any, dtype: _types.dtype | None, run: Callable[[tensor], Any]) -> tensor:
    """Runs a sum in at least 32 bits. Small integers stay that wide, unless `dtype` is given."""
    value = to_tensor(value) if dtype is None else cast(value, dtype)
    element = value.dtype
    if element.primitive_bitwidth >= 32:
        return to_tensor(run(value))
    if element.is_floating():
        return cast(run(cast(value, float32)), element)
    total = to_tensor(run(cast(value, integer_type(32, element.is_int_signed()))))
    return total if dtype is None else cast(total & 1 if element.is_bool() else total, dtype)


@method
def sum(
    input: Any, axis: int | None = None, keep_dims: bool = False, dtype: _types.dtype | None = None
) -> tensor:
    """The sum along `axis`, or of all elements."""
    return _accumulate(input, dtype, lambda value: reduce(value, axis, operator.add, keep_dims))


@method
def xor_sum(input: Any, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """The exclusive or of integers along `axis`."""
    return to_tensor(reduce(input, axis, operator.xor, keep_dims))


@method
def reduce_or(input: Any, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """The inclusive or of integers along `axis`."""
    return to_tensor(reduce(input, axis, operator.or_, keep_dims))


def _widen_bfloat16(value: Any) -> tensor:
    """Triton did this until 3.6."""
    tile = to_tensor(value)
    widens = tile.dtype == bfloat16 and not current_settings().follows_triton
    return cast(tile, float32) if widens else tile


@method
def cumsum(
    input: Any, axis: int = 0, reverse: bool = False, dtype: _types.dtype | None = None
) -> tensor:
    """The running sum along `axis`."""
    return _accumulate(
        _widen_bfloat16(input), dtype, lambda x: associative_scan(x, axis, operator.add, reverse)
    )


@method
def cumprod(
    input: Any, axis: int = 0, reverse: bool = False, dtype: _types.dtype | None = None
) -> tensor:
    """The running product along `axis`."""

    def scan(value: tensor) -> tensor:
        return to_tensor(associative_scan(value, axis, operator.mul, reverse))

    if current_settings().follows_triton:
        return _accumulate(input, dtype, scan)
    return scan(_widen_bfloat16(input) if dtype is None else cast(input, dtype))


def _locate(name: str, input: Any, axis: int | None, keep_dims: bool) -> tuple[tensor, tensor]:
    """The "min" or "max" and its first index. Two plain reductions cost less than one of pairs."""
    value = to_tensor(input)
    shape = value.shape
    if axis is None:
        value, axis, kept = ravel(value), 0, (1,) * len(shape)
    else:
        axis = to_axis(axis, len(shape))
        kept = (*shape[:axis], 1, *shape[axis + 1 :])
    best, extent = find_extreme(name, value, axis, keep_dims=True), value.shape[axis]
    # A NaN loses to any number, so no element is equal only if all are NaN.
    places = where(value == cast(best, value.dtype), positions(value.shape, axis), extent)
    first = find_extreme("min", places, axis, keep_dims=True)
    element = _widen_bfloat16(value).dtype
    results = cast(best, element), where(first == extent, 0, first)
    reduced = kept if keep_dims else (*value.shape[:axis], *value.shape[axis + 1 :])
    return reshape(results[0], reduced), reshape(results[1], reduced)


def find_extreme(
    name: str,
    input: Any,
    axis: int | None,
    keep_dims: bool = False,
    propagate_nan: PropagateNan = PropagateNan.NONE,
) -> tensor:
    """The "min" or "max", in at least 32 bits. 16-bit floats widen last, as they go in pairs."""
    value = to_tensor(input)
    wide = value.dtype
    if wide.primitive_bitwidth < 32:
        wide = float32 if wide.is_floating() else int32
    if value.dtype not in (float16, bfloat16):
        value = cast(value, wide)
    return cast(reduce(value, axis, lambda a, b: pick(name, a, b, propagate_nan), keep_dims), wide)


@method
def max(
    input: Any,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The largest element along `axis`, and on request its first index. NaNs are ignored."""
    if return_indices:
        return _locate("max", input, axis, keep_dims)
    return find_extreme("max", input, axis, keep_dims)


@method
def min(
    input: Any,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The smallest element along `axis`, and on request its first index. NaNs are ignored."""
    if return_indices:
        return _locate("min", input, axis, keep_dims)
    return find_extreme("min", input, axis, keep_dims)


@method
def argmax(
    input: Any, axis: int | None, tie_break_left: bool = True, keep_dims: bool = False
) -> tensor:
    """The first index of the largest element along `axis`."""
    return to_tensor(_locate("max", input, axis, keep_dims)[1])


@method
def argmin(
    input: Any, axis: int | None, tie_break_left: bool = True, keep_dims: bool = False
) -> tensor:
    """The first index of the smallest element along `axis`."""
    return to_tensor(_locate("min", input, axis, keep_dims)[1])


@method
def softmax(
    x: tensor, dim: int | None = None, keep_dims: bool = False, ieee_rounding: bool = False
) -> tensor:
    """The softmax along `dim`, by default the first axis."""
    axis = 0 if dim is None else dim
    weights = exp(x - max(x, axis, keep_dims=True))
    return fdiv(weights, sum(weights, axis, keep_dims=True), ieee_rounding)
