"""Loads, stores and atomics through pointers."""

from __future__ import annotations

from typing import Any

from ..errors import CompileError
from ._casts import cast, convert
from ._emitter import array_attribute, choose, current
from ._operators import where
from ._shapes import broadcast_to, common_shape
from ._tensor import emit, handles, method, tensor, to_tensor
from ._types import dtype, int1, integer_type, pointer_type, storage_type

_CACHE = {"": "none", **{f".{each}": each for each in ("ca", "cg", "cs", "cv", "wb", "wt")}}
EVICTION_POLICIES = {"": "normal", "evict_first": "first", "evict_last": "last"}
_ORDER = {each: each or "acq_rel" for each in (None, "relaxed", "acquire", "release", "acq_rel")}
_SCOPE = {each: each or "gpu" for each in (None, "cta", "gpu", "sys")}


def pointee(pointer: Any) -> dtype:
    if not isinstance(pointer, tensor) or not isinstance(pointer.dtype, pointer_type):
        raise CompileError(f"expected a pointer or a tile of pointers, not {pointer!r}")
    return pointer.dtype.element_ty


def to_stored(value: Any, element: dtype) -> tensor:
    return cast(convert(value, element), storage_type(element))


def _to_mask(mask: Any) -> list[tensor]:
    """The optional mask operand."""
    if mask is None:
        return []
    if (mask := to_tensor(mask)).dtype != int1:
        raise CompileError(f"a mask must be boolean, not {mask.type}")
    return [mask]


def _align(pointer: tensor, *others: tensor) -> list[tensor]:
    """Broadcasts the operands of one access."""
    shape = common_shape(pointer.shape, *(other.shape for other in others))
    if shape and not pointer.shape:
        raise CompileError(
            f"a single pointer cannot take a mask or value of shape {list(shape)}; "
            "add a tile of offsets to it"
        )
    return [broadcast_to(each, shape) for each in (pointer, *others)]


def _hints(cache_modifier: str, eviction_policy: str) -> dict[str, str]:
    return {
        "cache": f"#tile.cache<{choose('cache_modifier', cache_modifier, _CACHE)}>",
        "evict": f"#tile.evict<{choose('eviction_policy', eviction_policy, EVICTION_POLICIES)}>",
    }


def _refuse_block_pointer_options(*options: Any) -> None:
    if any(options):
        raise CompileError(
            "boundary_check and padding_option belong to tl.make_block_ptr, which is not "
            "supported; use a mask or tl.make_tensor_descriptor"
        )


def load(
    pointer: tensor,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> tensor:
    """Reads through pointers. Where `mask` is false the result is `other`, or zero."""
    _refuse_block_pointer_options(boundary_check, padding_option)
    element = pointee(pointer)
    masks = _to_mask(mask)
    others = [] if other is None else [to_stored(other, element)]
    attributes = _hints(cache_modifier, eviction_policy)
    attributes["operandSegmentSizes"] = array_attribute("i32", [1, len(masks), len(others)])
    if volatile:
        attributes["is_volatile"] = "unit"
    operands = _align(pointer, *masks, *others)
    return cast(emit("tile.load", operands, storage_type(element), None, attributes), element)


@method
def store(
    pointer: tensor,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Converts `value` to the type pointed to, and writes it where `mask` is true."""
    _refuse_block_pointer_options(boundary_check)
    write(pointer, value, mask, _hints(cache_modifier, eviction_policy))


def write(pointer: tensor, value: Any, mask: Any, attributes: dict[str, str]) -> None:
    operands = _align(pointer, to_stored(value, pointee(pointer)), *_to_mask(mask))
    if operands[0].numel != pointer.numel:
        raise CompileError(
            f"cannot store a tile of shape {list(operands[0].shape)} "
            f"through pointers of shape {list(pointer.shape)}"
        )
    current().create("tile.store", handles(operands), [], attributes)


def _ordering(sem: str | None, scope: str | None) -> dict[str, str]:
    return {
        "order": f"#tile.order<{choose('sem', sem, _ORDER)}>",
        "scope": f"#tile.scope<{choose('scope', scope, _SCOPE)}>",
    }


def _update(kind: str, pointer: tensor, val: Any, mask: Any, *ordering: str | None) -> tensor:
    element = pointee(pointer)
    operands = _align(pointer, to_stored(val, element), *_to_mask(mask))
    attributes = {"kind": f"#tile.atomic<{kind}>", **_ordering(*ordering)}
    return emit("tile.atomic_rmw", operands, element, None, attributes)


def _extremum(kind: str, pointer: tensor, val: Any, mask: Any, *ordering: str | None) -> tensor:
    element = pointee(pointer)
    if not element.is_floating() or element.primitive_bitwidth < 32:
        unsigned = "u" if element.is_int_unsigned() else ""
        return _update(unsigned + kind, pointer, val, mask, *ordering)
    # Positive floats are ordered like signed integers, negative ones against unsigned ones.
    integer = integer_type(element.primitive_bitwidth, signed=True)
    bits = cast(convert(val, element), integer, bitcast=True)
    pointer = cast(pointer, pointer_type(integer))
    (active,) = _to_mask(True if mask is None else mask)
    opposite = "umin" if kind == "max" else "umax"
    positive = _update(kind, pointer, bits, active & (bits >= 0), *ordering)
    negative = _update(opposite, pointer, bits, active & (bits < 0), *ordering)
    return cast(where(bits < 0, negative, positive), element, bitcast=True)


@method
def atomic_add(
    pointer: tensor, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Adds `val` to memory and returns what was there.

    In all atomics `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed", and
    `scope` is "gpu" (the default), "cta" or "sys".
    """
    kind = "fadd" if pointee(pointer).is_floating() else "add"
    return _update(kind, pointer, val, mask, sem, scope)


@method
def atomic_max(
    pointer: tensor, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Raises memory to `val` and returns what was there."""
    return _extremum("max", pointer, val, mask, sem, scope)


@method
def atomic_min(
    pointer: tensor, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Lowers memory to `val` and returns what was there."""
    return _extremum("min", pointer, val, mask, sem, scope)


@method
def atomic_and(
    pointer: tensor, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Applies `& val` to memory and returns what was there."""
    return _update("and", pointer, val, mask, sem, scope)


@method
def atomic_or(
    pointer: tensor, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Applies `| val` to memory and returns what was there."""
    return _update("or", pointer, val, mask, sem, scope)


@method
def atomic_xor(
    pointer: tensor, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Applies `^ val` to memory and returns what was there."""
    return _update("xor", pointer, val, mask, sem, scope)


@method
def atomic_xchg(
    pointer: tensor, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Writes `val` and returns what was there."""
    return _update("xchg", pointer, val, mask, sem, scope)


@method
def atomic_cas(
    pointer: tensor, cmp: Any, val: Any, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Writes `val` where memory holds `cmp`, and returns what was there."""
    element = pointee(pointer)
    operands = _align(pointer, to_stored(cmp, element), to_stored(val, element))
    return emit("tile.atomic_cas", operands, element, None, _ordering(sem, scope))
