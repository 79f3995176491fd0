"""Types and signatures, as Triton spells them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import _signature as spec
from ..language._types import BY_NAME, str_to_ty

type_canonicalisation_dict = {
    name: each.mangle()
    for each in BY_NAME.values()
    for name in (str(each), each.codegen_name(), each.mangle())
} | {"half": "fp16", "float": "fp32", "double": "fp64", "i1": "u1"}


def canonicalize_dtype(dtype: object) -> str:
    return type_canonicalisation_dict[str(dtype).rpartition(".")[2]]


def get_primitive_bitwidth(dtype: str) -> int:
    return str_to_ty(dtype).primitive_bitwidth


class Specialization(NamedTuple):
    """By the name of each parameter, its type, and its value if that is compiled in."""

    signature: dict[str, Any]
    constants: dict[str, Any]


def _is_constant(argument: object) -> bool:
    is_known = isinstance(argument, spec.Scalar) and argument.value is not None
    return is_known or isinstance(argument, spec.Constant)


def _spell(argument: spec.Argument) -> Any:
    if _is_constant(argument):
        return "constexpr"
    match argument:
        case spec.Scalar(dtype):
            return canonicalize_dtype(dtype)
        case spec.Pointer(dtype):
            return f"*{type_canonicalisation_dict.get(dtype, dtype)}"
        case spec.Descriptor(view, block_shape):
            return f"tensordesc<{_spell(view.base)[1:]}{list(block_shape)}>"
        case spec.Group(items):
            return tuple(map(_spell, items))
    return type(argument).__name__.lower()


def specialize(arguments: Mapping[str, Any]) -> Specialization:
    return Specialization(
        {name: _spell(each) for name, each in arguments.items()},
        {name: each.value for name, each in arguments.items() if _is_constant(each)},
    )
