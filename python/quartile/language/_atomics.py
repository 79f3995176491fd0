"""Atomic accesses through pointers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..errors import CompileError
from ._casts import cast, convert, full
from ._emitter import choose, current
from ._math import pick
from ._memory import align, pointee, to_mask, to_stored, writable_pointee
from ._operators import where
from ._program import inline_asm_elementwise
from ._reductions import max as find_largest
from ._shapes import arange
from ._tensor import emit, handles, ir_types, method, tensor, to_tensor
from ._types import int1, int16, int32, integer_type, pointer_type, storage_type, uint64

_ORDER = {each: each or "acq_rel" for each in (None, "relaxed", "acquire", "release", "acq_rel")}
_SCOPE = {each: each or "gpu" for each in (None, "cta", "gpu", "sys")}

_MOST_THREADS = 1024


def _ordering(sem: str | None, scope: str | None) -> dict[str, str]:
    return {
        "order": f"#tile.order<{choose('sem', sem or None, _ORDER)}>",
        "scope": f"#tile.scope<{choose('scope', scope or None, _SCOPE)}>",
    }


def _update(kind: str, pointer: tensor, val: Any, mask: Any, *ordering: str | None) -> tensor:
    element = pointee(pointer) if kind == "load" else writable_pointee(pointer)
    operands = align(pointer, to_stored(val, element), *to_mask(mask))
    attributes = {"kind": f"#tile.atomic<{kind}>", **_ordering(*ordering)}
    return cast(emit("tile.atomic_rmw", operands, storage_type(element), None, attributes), element)


def _extremum(kind: str, pointer: tensor, val: Any, mask: Any, *ordering: str | None) -> tensor:
    element = writable_pointee(pointer)
    if not element.is_floating() or element.primitive_bitwidth < 32:
        unsigned = "u" if element.is_int_unsigned() else ""
        return _update(unsigned + kind, pointer, val, mask, *ordering)
    # Positive floats are ordered like signed integers, negative ones against unsigned ones.
    integer = integer_type(element.primitive_bitwidth, signed=True)
    bits = cast(convert(val, element), integer, bitcast=True)
    pointer = cast(pointer, pointer_type(integer))
    (active,) = to_mask(True if mask is None else mask)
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
    element = writable_pointee(pointer)
    operands = align(pointer, to_stored(cmp, element), to_stored(val, element))
    return emit("tile.atomic_cas", operands, element, None, _ordering(sem, scope))


@method
def atomic_load(
    pointer: tensor, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Reads what another program may be writing. `sem` is "acquire" or "relaxed"."""
    return _update("load", pointer, 0, mask, sem or "acquire", scope)


@method
def atomic_store(
    pointer: tensor, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> None:
    """Writes what another program may be reading. `sem` is "release" or "relaxed"."""
    _update("store", pointer, val, mask, sem or "release", scope)


def _read_clock() -> tensor:
    """Nanoseconds. Threads must agree on them, so each takes part in a reduction."""
    threads = [arange(0, _MOST_THREADS)]
    times = inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l,r", threads, uint64, False, 1)
    return to_tensor(find_largest(times))


@method
def atomic_poll(
    pointer: tensor,
    expected_value: Any,
    sem: str | None = None,
    scope: str | None = None,
    timeout_ns: Any = None,
) -> tensor:
    """Waits until memory holds `expected_value`, and says where it did so in time."""
    element = pointee(pointer)
    if not element.is_int():
        raise CompileError(f"atomic_poll waits for integers, not for {element}")
    if isinstance(timeout_ns, int) and timeout_ns < 0:
        raise CompileError(f"timeout_ns must not be negative, but is {timeout_ns}")
    start = None if timeout_ns is None else _read_clock()

    def poll(is_missing: tensor) -> list[tensor]:
        seen = atomic_load(pointer, is_missing, sem, scope)
        is_missing &= seen != convert(expected_value, element)
        if start is None:
            return [is_missing, is_missing]
        return [is_missing & (_read_clock() - start < cast(timeout_ns, uint64)), is_missing]

    return ~_repeat(poll, full(pointer.shape, True, int1))[0]


def _repeat(step: Callable[..., list[tensor]], *state: tensor) -> list[tensor]:
    """Loops over `goes_on, *state = step(*state)` while `goes_on` holds anywhere."""
    emitter, types = current(), ir_types(state)

    def name(values: list[int]) -> list[tensor]:
        return [tensor(new, old.dtype, old.shape) for new, old in zip(values, state, strict=True)]

    body, arguments = emitter.add_block(types)
    with emitter.inside(body):
        goes_on, *following = step(*name(arguments))
        repeats = find_largest(cast(goes_on, int32)) != 0
        emitter.create("scf.condition", handles([repeats, *following]), [])
    back, arguments = emitter.add_block(types)
    with emitter.inside(back):
        emitter.create("scf.yield", arguments, [])
    return name(emitter.create("scf.while", handles(state), types, regions=[body, back]))


def extremum_by_swaps(kind: str, pointer: tensor, val: Any, mask: tensor, spare: tensor) -> None:
    """A relaxed "min" or "max" of 16-bit floats. `spare` is an address that may be accessed."""
    element = writable_pointee(pointer)
    words = cast(where(mask, pointer, spare), pointer_type(int16))

    def swap(is_pending: tensor, old: tensor) -> list[tensor]:
        best = pick(kind, cast(old, element, bitcast=True), convert(val, element))
        new = where(is_pending, cast(best, int16, bitcast=True), old)
        seen = atomic_cas(words, old, new, "relaxed")
        is_pending &= seen != old
        return [is_pending, is_pending, seen]

    with current().only_if((find_largest(cast(mask, int32)) != 0)._handle):
        _repeat(swap, mask, atomic_load(words, mask, "relaxed"))
