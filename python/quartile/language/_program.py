"""The grid, loops, hints, assertions and inline assembly."""

from __future__ import annotations

import builtins
import itertools
import operator
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from ..errors import CompileError, StaticAssertionError
from . import _types
from ._casts import cast
from ._constexpr import for_python
from ._emitter import array_attribute, current, i32_attribute, string_attribute
from ._settings import current_settings
from ._shapes import broadcast
from ._tensor import emit, handles, known_integer, tensor, to_tensor
from ._types import int1, int32, ir_type, require_dtype

Function = TypeVar("Function", bound=Callable[..., Any])

MAX_UNROLL = 4096


def program_id(axis: int) -> tensor:
    """The position of this program along axis 0, 1 or 2 of the grid."""
    return emit("tile.program_id", (), int32, (), {"axis": i32_attribute(operator.index(axis))})


def num_programs(axis: int) -> tensor:
    """The extent of the grid along `axis`."""
    return emit("tile.num_programs", (), int32, (), {"axis": i32_attribute(operator.index(axis))})


def debug_barrier() -> None:
    """Makes the program's threads meet. Its accesses are kept in order without this too."""
    current().create("tile.barrier", (), [])


class range:
    """A run-time loop, like Python's `range`. The options are hints that change no result."""

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
    ) -> None:
        self.start = 0 if arg2 is None else arg1
        self.end = arg1 if arg2 is None else arg2
        self.step = 1 if step is None else step
        self.num_stages = num_stages


def condition(arg1: Any, disable_licm: bool = False) -> Any:
    """The condition of a `while` loop. The option is a hint that changes no result."""
    return arg1


def unroll(iterable: Any) -> list[Any]:
    """The items of a compile-time loop."""
    if isinstance(iterable, range):
        iterable = builtins.range(iterable.start, iterable.end, iterable.step)
    items = list(itertools.islice(iterable, MAX_UNROLL + 1))
    if len(items) > MAX_UNROLL:
        raise CompileError(f"a loop is unrolled at most {MAX_UNROLL} times; use `range`")
    return items


def static_range(arg1: int, arg2: int | None = None, step: int | None = None) -> list[int]:
    """A loop that is unrolled, so that its variable is a compile-time constant."""
    return unroll(range(arg1, arg2, step))


def _hint(kind: str, input: Any, values: Any) -> Any:
    if not isinstance(input, tensor) or known_integer(input) is not None:
        return input
    values = values if isinstance(values, tuple | list) else (values,)
    # Only a power of two says anything about alignment or vector width.
    powers = [min(each & -each, 1 << 30) if each > 0 else each for each in map(int, values)]
    return emit("tile.hint", [input], input.dtype, None, {kind: array_attribute("i32", powers)})


def multiple_of(input: Any, values: Any) -> Any:
    """Promises that contiguous runs of `input` start at multiples of `values`, one per axis."""
    return _hint("divisibility", input, values)


def max_contiguous(input: Any, values: Any) -> Any:
    """Promises that aligned runs of `values` elements count up by one."""
    return _hint("contiguity", input, values)


def max_constancy(input: Any, values: Any) -> Any:
    """Promises that aligned runs of `values` elements are equal."""
    return _hint("constancy", input, values)


def assume(cond: Any) -> None:
    """Promises that `cond` holds. The compiler derives nothing from it."""
    cast(cond, int1)


def expect_zero(x: Any, mask: Any) -> Any:
    """Returns `x`, and promises that it is zero where `mask` holds."""
    if current_settings().follows_triton and current_settings().asserts:
        device_assert(to_tensor(x) == 0, "expect_zero was given a value that is not zero", mask)
    return x


def static_assert(cond: Any, msg: str = "") -> None:
    """Stops compilation unless the compile-time condition holds."""
    if not cond:
        raise StaticAssertionError(
            f"static assertion failed: {msg}" if msg else "static assertion failed"
        )


def static_print(*values: Any, **options: Any) -> None:
    """Prints while the kernel compiles. A run-time value shows as its type."""
    print(*values, **options)


def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    """Stops the kernel unless `cond` holds wherever `mask` does."""
    holds = cast(cond, int1) if mask is None else cast(cond, int1) | ~cast(mask, int1)
    if not current_settings().asserts or known_integer(holds):
        return
    if (deferred := current().deferred_assertions) is not None:
        deferred.append((holds, msg))
    else:
        current().create("tile.assert", [holds._handle], [], {"message": string_attribute(msg)})


def device_print(prefix: str, *args: Any, hex: bool = False) -> None:
    """Prints a line for each element of each argument while the kernel runs."""
    values = [to_tensor(each) for each in args]
    values = [cast(each, _types.float16) if each.dtype.is_fp8e4b15() else each for each in values]
    if values and current_settings().follows_triton:
        prefix = prefix.removesuffix(" ").removesuffix(":").removeprefix(" ") + ":"
    signs = ["true" if value.dtype.is_int_signed() else "false" for value in values]
    attributes = {"prefix": string_attribute(prefix), "is_signed": array_attribute("i1", signs)}
    if hex:
        attributes["hex"] = "unit"
    current().create("tile.print", handles(values), [], attributes)


def inline_asm_elementwise(
    asm: str, constraints: str, args: Any, dtype: Any, is_pure: bool, pack: int
) -> Any:
    """Runs a piece of PTX on each `pack` elements of the broadcast `args`.

    `dtype` is the type of the result, or a tuple of types for a tuple of results.
    """
    values = broadcast(*args) if args else ()
    shape = values[0].shape if values else ()
    several = isinstance(dtype, tuple | list)
    types: list[_types.dtype] = [require_dtype(each) for each in (dtype if several else (dtype,))]
    attributes = {
        "assembly": string_attribute(asm),
        "constraints": string_attribute(constraints),
        "pack": i32_attribute(operator.index(pack)),
    }
    if is_pure:
        attributes["pure"] = "unit"
    results = current().create(
        "tile.inline_asm", handles(values), [ir_type(each, shape) for each in types], attributes
    )
    tiles = tuple(tensor(result, each, shape) for result, each in zip(results, types, strict=True))
    return tiles if several else tiles[0]


def constexpr_function(function: Function) -> Function:
    """Lets kernels call a plain Python function on compile-time values."""
    marked = for_python(function)
    marked.__dict__["_is_constexpr_function"] = True
    return typing.cast(Function, marked)
