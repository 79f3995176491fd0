"""The language again, and the helpers that libraries import from this path of Triton's."""

from __future__ import annotations

import operator
from collections.abc import Callable as _Callable
from typing import Any

from ._math import maximum as _elementwise_max
from ._math import minimum as _elementwise_min
from ._operators import add as _sum_combine
from ._operators import bitwise_or as _or_combine
from ._operators import bitwise_xor as _xor_combine
from ._operators import mul as _prod_combine
from ._operators import where as _where
from ._sorting import sort, topk
from ._tensor import tensor
from ._types import dtype, integer_type
from ._types import integer_type as _get_int_dtype
from ._unsupported import find_in_language as _find_in_language

__all__ = [
    "_argmax_combine_tie_break_fast",
    "_argmax_combine_tie_break_left",
    "_argmin_combine_tie_break_fast",
    "_argmin_combine_tie_break_left",
    "_elementwise_max",
    "_elementwise_min",
    "_get_int_dtype",
    "_is_power_of_two",
    "_log2",
    "_or_combine",
    "_pick_sum_dtype",
    "_prod_combine",
    "_sum_combine",
    "_xor_combine",
    "sort_impl",
]


def _prefer(beats: _Callable[..., Any]) -> _Callable[..., Any]:
    """The combiner of values and their indices that keeps the best, and of equals the first."""

    def combine(a: tensor, i: tensor, b: tensor, j: tensor) -> tuple[tensor, tensor]:
        wins, ties = beats(a, b), a == b
        if a.dtype.is_floating():
            wins, ties = wins | ((a == a) & (b != b)), ties | ((a != a) & (b != b))
        first = wins | (ties & (i < j))
        return _where(first, a, b), _where(first, i, j)

    return combine


_argmax_combine_tie_break_left = _argmax_combine_tie_break_fast = _prefer(operator.gt)
_argmin_combine_tie_break_left = _argmin_combine_tie_break_fast = _prefer(operator.lt)


def _log2(i: Any) -> int:
    return max(operator.index(i), 1).bit_length() - 1


def _is_power_of_two(i: Any) -> bool:
    return operator.index(i) == 1 << _log2(i)


def _pick_sum_dtype(in_dtype: dtype, dtype: dtype | None) -> dtype:
    is_small = in_dtype.is_int() and in_dtype.primitive_bitwidth < 32
    return dtype or (integer_type(32, in_dtype.is_int_signed()) if is_small else in_dtype)


def sort_impl(x: tensor, k: Any = None, dim: Any = None, descending: bool = False) -> tensor:
    return sort(x, dim, descending) if k is None else topk(x, k, dim, descending)


def __getattr__(name: str) -> object:
    return _find_in_language("tl.standard", name)
