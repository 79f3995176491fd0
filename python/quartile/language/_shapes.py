"""Rearranging tiles."""

from __future__ import annotations

import math
import operator
from typing import Any

from ..errors import CompileError
from ._emitter import array_attribute, current, i32_attribute
from ._settings import current_settings
from ._tensor import Shape, emit, method, tensor, to_shape, to_tensor, wrap
from ._types import int32


def _spread(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Lets `f(x, 1, 2)` and `f(x, (1, 2))` mean the same."""
    if len(arguments) == 1 and isinstance(arguments[0], tuple | list):
        return tuple(arguments[0])
    return arguments


def to_axis(axis: Any, rank: int) -> int:
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise CompileError(f"axis {axis} is out of range for a tile of rank {rank}")
    return int(axis % rank)


def arange(start: int, end: int) -> tensor:
    """The int32 values from `start` up to `end`, of which there must be a power of two."""
    start, end = operator.index(start), operator.index(end)
    if (count := end - start) <= 0 or count & (count - 1):
        raise CompileError(f"the extents of an arange must be powers of two, not [{count}]")
    return indices(count, start)


def indices(count: int, start: int = 0) -> tensor:
    """Like `arange`, for any extent that a tile may have."""
    return emit("tile.arange", (), int32, to_shape(count, 1), {"start": i32_attribute(start)})


def positions(shape: Shape, axis: int) -> tensor:
    """Each element's position along `axis`, in a tile that broadcasts to `shape`."""
    along = [extent if each == axis else 1 for each, extent in enumerate(shape)]
    return reshape(indices(shape[axis]), along)


def _stays_scalar(shape: Shape) -> bool:
    return current().is_combining and math.prod(shape) == 1


@method
def broadcast_to(input: Any, *shape: Any) -> tensor:
    """Repeats `input` along new leading axes and along axes of extent one."""
    value, target = to_tensor(input), to_shape(_spread(shape), 1)
    if value.shape == target or _stays_scalar(target):
        return value
    if not value.shape:
        return emit("tile.splat", [value], value.dtype, target)
    if len(value.shape) > len(target):
        raise CompileError(f"cannot broadcast {value.type} to the shape {list(target)}")
    value = reshape(value, (1,) * (len(target) - len(value.shape)) + value.shape)
    return value if value.shape == target else emit("tile.broadcast", [value], value.dtype, target)


def common_shape(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    if any(len(set(extents) - {1}) > 1 for extents in zip(*padded, strict=True)):
        listed = " and ".join("x".join(map(str, shape)) for shape in shapes if shape)
        raise CompileError(f"the shapes {listed} cannot be broadcast together")
    return tuple(max(extents) for extents in zip(*padded, strict=True))


def broadcast(input: Any, other: Any = None, *more: Any) -> tuple[tensor, ...]:
    """Broadcasts its arguments to one shape."""
    inputs = (input,) if other is None and not more else (input, other, *more)
    values = [to_tensor(each) for each in inputs]
    shape = common_shape(*(value.shape for value in values))
    return tuple(broadcast_to(value, shape) for value in values)


@method
def reshape(input: tensor, *shape: Any, can_reorder: bool = False) -> tensor:
    """The same elements, in row-major order, with another shape."""
    value, target = to_tensor(input), to_shape(_spread(shape), 1)
    if value.shape == target or _stays_scalar(target):
        return value
    if not target:
        return item(value)
    if not value.shape:
        value = broadcast_to(value, 1)
    return emit("tile.reshape", [value], value.dtype, target)


@method
def view(input: tensor, *shape: Any) -> tensor:
    """The same as `reshape`."""
    return reshape(input, *shape)


@method
def ravel(x: tensor, can_reorder: bool = False) -> tensor:
    """The elements of `x` along one axis."""
    return reshape(x, to_tensor(x).numel)


@method
def item(input: tensor) -> tensor:
    """The scalar in a tile of one element."""
    if input.numel != 1:
        raise CompileError(f"only a tile of one element is a scalar, not {input.type}")
    return input.reduce(None, lambda first, _: first) if input.shape else input


@method
def expand_dims(input: tensor, axis: Any) -> tensor:
    """Inserts axes of extent one; `axis` gives their positions in the result."""
    value, wanted = to_tensor(input), _spread((axis,))
    rank = len(value.shape) + len(wanted)
    axes = {to_axis(each, rank) for each in wanted}
    if len(axes) != len(wanted):
        raise CompileError(f"expand_dims names an axis twice: {[to_axis(x, rank) for x in wanted]}")
    extents = iter(value.shape)
    return reshape(value, [1 if each in axes else next(extents) for each in range(rank)])


@method
def unsqueeze(x: tensor, dim: int) -> tensor:
    """Inserts an axis of extent one."""
    return expand_dims(x, dim)


@method
def squeeze(x: tensor, dim: int) -> tensor:
    """Removes an axis of extent one."""
    axis = to_axis(dim, len(x.shape))
    if x.shape[axis] != 1:
        raise CompileError(f"cannot squeeze axis {dim} of {x.type}: its extent is not 1")
    return reshape(x, x.shape[:axis] + x.shape[axis + 1 :])


def to_run(index: Any, extent: int) -> range:
    """What a slice or an integer picks from an axis: an aligned run, as `tile.slice` takes."""
    try:
        picked = range(extent)[index]
    except IndexError:
        raise CompileError(f"index {index} is out of range for an axis of {extent}") from None
    except (TypeError, ValueError, CompileError):
        raise CompileError(
            f"a tile is indexed with None, and integers and slices that are known at compile time, "
            f"not {index!r}"
        ) from None
    run = picked if isinstance(picked, range) else range(picked, picked + 1)
    if run.step != 1 or not run or run.start % len(run):
        raise CompileError(
            f"a slice of a tile has a step of 1 and starts at a multiple of its length, "
            f"but this one is {run.start}:{run.stop}:{run.step}"
        )
    return run


def _is_whole(index: Any) -> bool:
    return isinstance(index, slice) and index.start is index.stop is index.step is None


def spell_out(index: Any, rank: int) -> list[Any]:
    """A subscript with an entry for each axis, and with its Nones."""
    indices = list(index) if isinstance(index, tuple) else [index]
    rest = rank - sum(each is not None and each is not ... for each in indices)
    # Triton passes over every `:`, so one may stand for an axis that is not there.
    whole = [at for at, each in enumerate(indices) if _is_whole(each)]
    while rest < 0 and whole and current_settings().follows_triton:
        del indices[whole.pop()]
        rest += 1
    if rest < 0:
        raise CompileError(f"too many indices for a tile of rank {rank}")
    place = next((at for at, each in enumerate(indices) if each is ...), len(indices))
    indices[place : place + 1] = [slice(None)] * rest
    return indices


@method
def subscript(value: tensor, index: Any) -> tensor:
    indices = spell_out(index, len(value.shape))
    along = [each for each in indices if each is not None]
    runs = [to_run(each, extent) for each, extent in zip(along, value.shape, strict=True)]
    if (shape := tuple(map(len, runs))) != value.shape:
        value = part(value, tuple(run.start for run in runs), to_shape(shape, 1))
    kept = [extent for each, extent in zip(along, shape, strict=True) if isinstance(each, slice)]
    remaining = [each for each in indices if each is None or isinstance(each, slice)]
    added = [axis for axis, each in enumerate(remaining) if each is None]
    return expand_dims(reshape(value, kept), added)


@method
def permute(input: tensor, *dims: Any) -> tensor:
    """Reorders the axes: axis `i` of the result is axis `dims[i]` of `input`."""
    value = to_tensor(input)
    order = [to_axis(axis, len(value.shape)) for axis in _spread(dims)]
    return emit("tile.trans", [value], value.dtype, None, {"order": array_attribute("i32", order)})


@method
def trans(input: Any, *dims: Any) -> Any:
    """As `permute`, but swaps the last two axes by default. It takes scaled tiles too."""
    if dims:
        return permute(input, *dims)
    if not isinstance(input, tensor):
        return input.T
    rank = len(input.shape)
    if rank < 2:
        raise CompileError(f"cannot transpose {input.type}: it has fewer than two axes")
    return permute(input, *range(rank - 2), rank - 1, rank - 2)


def join(a: tensor, b: tensor) -> tensor:
    """Stacks two values along a new last axis."""
    a, b = broadcast(a, b)
    if a.dtype != b.dtype:
        raise CompileError(f"cannot join {a.type} and {b.type}: their types differ")
    if not a.shape:
        return reshape(join(reshape(a, 1), reshape(b, 1)), 2)
    return emit("tile.join", [a, b], a.dtype)


@method
def split(a: tensor) -> tuple[tensor, tensor]:
    """The two halves of a tile whose last axis has extent two."""
    a = to_tensor(a)
    if a.shape == (2,):
        first, second = split(reshape(a, 1, 2))
        return item(first), item(second)
    lhs, rhs = current().create("tile.split", [a._handle])
    return wrap(lhs, a.dtype), wrap(rhs, a.dtype)


def interleave(a: tensor, b: tensor) -> tensor:
    """Alternates the elements of `a` and `b` along the last axis."""
    pairs = join(a, b)
    if len(pairs.shape) == 1:
        return pairs
    return reshape(pairs, *pairs.shape[:-2], 2 * pairs.shape[-2])


def cat(input: tensor, other: tensor, dim: int = 0) -> tensor:
    if not input.shape or input.shape != other.shape:
        raise CompileError(f"cat needs two tiles of one shape, not {input.type} and {other.type}")
    shape, axis = input.shape, to_axis(dim, len(input.shape))
    stacked = permute(join(input, other), *range(axis), len(shape), *range(axis, len(shape)))
    return reshape(stacked, *shape[:axis], 2 * shape[axis], *shape[axis + 1 :])


def part(value: tensor, offsets: Shape, shape: Shape) -> tensor:
    attributes = {"offsets": array_attribute("i64", offsets)}
    return emit("tile.slice", [value], value.dtype, shape, attributes)
