"""Values with structure (tuples, views, scaled tiles), as flat lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..errors import CompileError
from ..language._casts import common_type, convert
from ..language._constexpr import like
from ..language._tensor import Structure, tensor, to_tensor


class Mismatch(CompileError):
    """Two values cannot be alternatives at run time."""

    def __init__(self, a: object, b: object) -> None:
        super().__init__(f"{a!r} and {b!r}")


def map_tensors(function: Callable[[tensor], tensor], value: Any) -> Any:
    if isinstance(value, tensor):
        return function(value)
    if isinstance(value, tuple | list):
        return like(value, (map_tensors(function, each) for each in value))
    if isinstance(value, Structure):
        parts = value._get_parts().items()
        return value._with_parts({name: map_tensors(function, part) for name, part in parts})
    return value


def flatten(value: Any) -> list[tensor]:
    leaves: list[tensor] = []

    def collect(leaf: tensor) -> tensor:
        leaves.append(leaf)
        return leaf

    map_tensors(collect, value)
    return leaves


def rebuild(template: Any, handles: Iterable[int]) -> Any:
    """`template` with other values of the same types."""
    remaining = iter(handles)
    return map_tensors(lambda leaf: tensor(next(remaining), leaf.dtype, leaf.shape), template)


def materialize(value: Any) -> Any:
    """Turns numbers into scalars, so that they can change at run time."""
    if isinstance(value, tuple | list):
        return like(value, map(materialize, value))
    return to_tensor(value) if type(value) in (bool, int, float) else value


def merge(a: Any, b: Any, combine: Callable[[tensor, tensor], tensor]) -> Any:
    """Walks two values of one structure, and combines the tensors in which they differ."""
    if a is b:
        return a
    if isinstance(a, tuple | list) and isinstance(b, tuple | list) and len(a) == len(b):
        return like(a, (merge(x, y, combine) for x, y in zip(a, b, strict=True)))
    if isinstance(a, Structure) and type(a) is type(b):
        own, others = a._get_parts(), b._get_parts()
        return a._with_parts({name: _merge_field(own[name], others[name], combine) for name in own})
    if not isinstance(a, tensor) and type(a) is type(b) and a == b:
        return a
    if not isinstance(a, tensor | int | float) or not isinstance(b, tensor | int | float):
        raise Mismatch(a, b)
    if not isinstance(a, tensor) or not isinstance(b, tensor):
        common = common_type(a, b)
        a, b = (each if isinstance(each, tensor) else convert(each, common) for each in (a, b))
    if a.type != b.type:
        raise Mismatch(a, b)
    return combine(a, b)


def _merge_field(a: Any, b: Any, combine: Callable[[tensor, tensor], tensor]) -> Any:
    """What an aggregate knows at compile time is part of its type."""
    if not isinstance(a, Structure) and not flatten(a) and not flatten(b) and a != b:
        raise Mismatch(a, b)
    return merge(a, b, combine)
