"""Loads and stores through pointers."""

from __future__ import annotations

from typing import Any

from ..errors import CompileError
from ._casts import cast, convert
from ._emitter import array_attribute, choose, current
from ._shapes import broadcast_to, common_shape
from ._tensor import Structure, emit, handles, method, tensor, to_tensor
from ._types import dtype, int1, pointer_type, storage_type

_CACHE = {"": "none", **{f".{each}": each for each in ("ca", "cg", "cs", "cv", "wb", "wt")}}
EVICTION_POLICIES = {
    "": "normal",
    **{f"evict_{each}": each for each in ("first", "last", "normal")},
}


class Block(Structure):
    """What `load` and `store` take besides pointers: a whole tile of a strided array."""

    def _load(self, boundary_check: Any, padding_option: Any, **hints: Any) -> tensor:
        raise NotImplementedError

    def _store(self, value: Any, boundary_check: Any, **hints: Any) -> None:
        raise NotImplementedError


def pointee(pointer: Any) -> dtype:
    if not isinstance(pointer, tensor) or not isinstance(pointer.dtype, pointer_type):
        raise CompileError(f"expected a pointer or a tile of pointers, not {pointer!r}")
    element: dtype = pointer.dtype.element_ty
    return element


def writable_pointee(pointer: Any) -> dtype:
    element = pointee(pointer)
    if pointer.dtype.is_const():
        raise CompileError("cannot store through a pointer that is marked tl.const")
    return element


def to_stored(value: Any, element: dtype) -> tensor:
    return cast(convert(value, element), storage_type(element))


def to_mask(mask: Any) -> list[tensor]:
    """The optional mask operand."""
    if mask is None:
        return []
    if (mask := to_tensor(mask)).dtype != int1:
        raise CompileError(f"a mask must be boolean, not {mask.type}")
    return [mask]


def align(pointer: tensor, *others: tensor) -> list[tensor]:
    """Broadcasts the operands of one access."""
    shape = common_shape(pointer.shape, *(other.shape for other in others))
    if shape and not pointer.shape:
        raise CompileError(
            f"a single pointer cannot take a mask or value of shape {list(shape)}; "
            "add a tile of offsets to it"
        )
    return [broadcast_to(each, shape) for each in (pointer, *others)]


def _hints(cache_modifier: str | None, eviction_policy: str | None) -> dict[str, str]:
    modifier = f".{cache_modifier}" if f".{cache_modifier}" in _CACHE else cache_modifier
    cache = choose("cache_modifier", modifier or "", _CACHE)
    evict = choose("eviction_policy", eviction_policy or "", EVICTION_POLICIES)
    return {"cache": f"#tile.cache<{cache}>", "evict": f"#tile.evict<{evict}>"}


def _check_bounds(pointer: Any, masks: list[Any], block_options: list[Any]) -> None:
    if isinstance(pointer, Block):
        if any(each is not None for each in masks):
            raise CompileError("a block pointer takes boundary_check, not `mask` or `other`")
    elif any(block_options):
        raise CompileError("boundary_check and padding_option are for block pointers; use a mask")


def load(
    pointer: tensor | Block,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str | None = "",
    cache_modifier: str | None = "",
    eviction_policy: str | None = "",
    volatile: bool = False,
) -> tensor:
    """Reads through pointers. Where `mask` is false the result is `other`, or zero.

    A block pointer gives "zero" or "nan" past the edges of the axes in `boundary_check`.
    """
    _check_bounds(pointer, [mask, other], [boundary_check, padding_option])
    if isinstance(pointer, Block):
        hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy}
        return pointer._load(boundary_check, padding_option, volatile=volatile, **hints)
    element = pointee(pointer)
    masks = to_mask(mask)
    others = [] if other is None else [to_stored(other, element)]
    attributes = _hints(cache_modifier, eviction_policy)
    attributes["operandSegmentSizes"] = array_attribute("i32", [1, len(masks), len(others)])
    if volatile:
        attributes["is_volatile"] = "unit"
    operands = align(pointer, *masks, *others)
    return cast(emit("tile.load", operands, storage_type(element), None, attributes), element)


@method
def store(
    pointer: tensor | Block,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str | None = "",
    eviction_policy: str | None = "",
) -> None:
    """Converts `value` to the type pointed to, and writes it where `mask` is true.

    A block pointer drops what lies past the edges of the axes in `boundary_check`.
    """
    _check_bounds(pointer, [mask], [boundary_check])
    if isinstance(pointer, Block):
        hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy}
        pointer._store(value, boundary_check, **hints)
    else:
        write(pointer, value, mask, _hints(cache_modifier, eviction_policy))


def write(pointer: tensor, value: Any, mask: Any, attributes: dict[str, str]) -> None:
    operands = align(pointer, to_stored(value, writable_pointee(pointer)), *to_mask(mask))
    if operands[0].numel != pointer.numel:
        raise CompileError(
            f"cannot store a tile of shape {list(operands[0].shape)} "
            f"through pointers of shape {list(pointer.shape)}"
        )
    current().create("tile.store", handles(operands), [], attributes)
