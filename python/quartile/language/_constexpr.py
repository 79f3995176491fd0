"""Compile-time values, as plain Python sees them. Inside a kernel they are bare."""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any


def _on_values(apply: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def operate(*operands: Any) -> Any:
        values = [each.value if isinstance(each, constexpr) else each for each in operands]
        return apply(*values[:: -1 if reflected else 1])

    return operate


def _both_ways(apply: Callable[..., Any]) -> builtins.tuple[Any, Any]:
    return _on_values(apply), _on_values(apply, reflected=True)


@dataclass(frozen=True)
class constexpr_type:
    """The `type` of a `tl.constexpr`."""

    value: Any


@dataclass(frozen=True, eq=False)
class constexpr:
    """Marks a parameter or variable as known at compile time, or wraps a global constant."""

    value: Any

    def __post_init__(self) -> None:
        if isinstance(self.value, constexpr):
            object.__setattr__(self, "value", self.value.value)

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self.value)

    # On the host a constant stands in for its value, as when a grid is computed from it.
    __bool__, __float__, __int__, __hash__ = (_on_values(f) for f in (bool, float, int, hash))
    __neg__, __pos__ = _on_values(operator.neg), _on_values(operator.pos)
    __index__ = _on_values(operator.index)
    __invert__, __getitem__ = _on_values(operator.invert), _on_values(operator.getitem)
    __eq__ = _on_values(operator.eq)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    logical_and = _on_values(lambda a, b: a and b)
    logical_or = _on_values(lambda a, b: a or b)

    def __iter__(self) -> Iterator[Any]:
        values: Iterator[Any] = iter(self.value)
        return values

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)


@dataclass(frozen=True)
class tuple_type:
    """The `type` of a tuple."""

    types: list[Any]
    fields: Any = None

    def __getitem__(self, index: int) -> Any:
        return self.types[index]


class tuple(builtins.tuple[Any, ...]):
    """A tuple that equals and adds to lists too, as all tuples and lists in a kernel do."""

    def __new__(cls, args: Iterable[Any] = (), type: object = None) -> tuple:
        return super().__new__(cls, args)

    @property
    def values(self) -> list[Any]:
        return list(self)

    @property
    def type(self) -> tuple_type:
        return tuple_type([getattr(each, "type", constexpr_type(each)) for each in self])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, builtins.tuple | list) or len(self) != len(other):
            return False
        own = (tuple(each) if isinstance(each, builtins.tuple | list) else each for each in self)
        return all(a is b or a == b for a, b in zip(own, other, strict=True))

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = builtins.tuple.__hash__

    def __add__(self, other: Any) -> tuple:
        return tuple((*self, *other))

    def __radd__(self, other: Any) -> tuple:
        return tuple((*other, *self))

    def __getitem__(self, index: Any) -> Any:
        picked = super().__getitem__(index)
        return tuple(picked) if isinstance(index, slice) else picked


def like(sequence: Any, items: Iterable[Any]) -> Any:
    """`items` in the kind of tuple or list that `sequence` is."""
    return getattr(sequence, "_make", type(sequence))(items)


def unwrap(value: Any) -> Any:
    """Strips `constexpr` from a value that comes from the host."""
    if isinstance(value, constexpr):
        return unwrap(value.value)
    is_named = isinstance(value, builtins.tuple) and hasattr(value, "_fields")
    if isinstance(value, list) or type(value) in (builtins.tuple, tuple) or is_named:
        return like(value, map(unwrap, value))
    return value


CONTEXT_PARAMETERS = ("_semantic", "_generator", "_builder")
"""Plain Python passes these on to Triton's functions. Here the context is implicit."""


def for_python(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` for callers that are not compiled, and so may hold wrapped constants."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        named = {key: unwrap(each) for key, each in kwargs.items() if key not in CONTEXT_PARAMETERS}
        return function(*map(unwrap, args), **named)

    return call
