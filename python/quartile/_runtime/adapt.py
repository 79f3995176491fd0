"""The arguments that the native launcher does not know."""

from __future__ import annotations

import numbers

import numpy as np

from .. import _arrays
from .. import language as tl
from .._frontend import KernelSource
from .._signature import Constant


def adapt(value: object, compile_only: bool) -> object:
    """Something that the launcher knows, to pass in place of `value`, or None."""
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, tl.constexpr):
        return Constant(value.value)
    if isinstance(value, (str, tl.dtype, KernelSource)):
        return Constant(value)
    if compile_only and (dtype := _arrays.find_dtype_name(value)):
        return np.empty(0, _arrays.numpy_dtype(dtype))
    return None
