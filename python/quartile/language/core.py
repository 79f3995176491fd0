"""The language again, and the means to extend it, under the path that Triton gives them."""

from __future__ import annotations

from typing import Any

from ._constexpr import constexpr
from ._constexpr import for_python as _for_python
from ._constexpr import unwrap as _unwrap_if_constexpr
from ._extensions import BUILTIN_MARK as TRITON_BUILTIN
from ._extensions import aggregate as _aggregate
from ._extensions import builtin, is_builtin, must_use_result
from ._extensions import builtin as extern
from ._extern import extern_elementwise as _extern_elementwise
from ._shapes import item
from ._shapes import to_axis as _wrap_axis
from ._types import integer_type as get_int_dtype
from ._unsupported import find_in_language as _find_in_language
from ._views import tensor_descriptor as tensor_descriptor_base

__all__ = [
    "CONSTEXPR_0",
    "TRITON_BUILTIN",
    "_aggregate",
    "_constexpr_to_value",
    "_unwrap_if_constexpr",
    "_unwrap_shape",
    "_wrap_axis",
    "builtin",
    "extern",
    "extern_elementwise",
    "get_int_dtype",
    "is_builtin",
    "item",
    "must_use_result",
    "tensor_descriptor_base",
]

CONSTEXPR_0 = constexpr(0)

_constexpr_to_value = _unwrap_if_constexpr
extern_elementwise = _for_python(_extern_elementwise)


def _unwrap_shape(shape: Any) -> list[Any]:
    return list(_unwrap_if_constexpr(shape))


def __getattr__(name: str) -> object:
    return _find_in_language("tl.core", name)
