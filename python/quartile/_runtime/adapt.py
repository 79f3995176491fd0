"""The arguments that the native launcher does not know."""

from __future__ import annotations

import ctypes
import numbers
from typing import Any

import numpy as np

from .. import _arrays
from .. import language as tl
from .._arguments import Address
from .._frontend import KernelSource
from .._signature import Constant, Retyped
from ..errors import CompileError, LaunchError
from . import backend, storage


def adapt(value: Any, compile_only: bool, is_pointer: bool) -> object:
    """Something that the launcher knows, to pass in place of `value`, or None.

    `is_pointer` says that an annotation makes the parameter a pointer, and gives its type.
    """
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return _point_at(int(value), "uint8", None, compile_only) if is_pointer else int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, tl.constexpr):
        return Constant(value.value)
    if isinstance(value, (str, tl.dtype, KernelSource)):
        return Constant(value)
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        return _adapt_pointer(value, compile_only)
    if compile_only and (dtype := _arrays.find_dtype_name(value)):
        return np.empty(0, _arrays.numpy_dtype(dtype))
    return None


def _adapt_pointer(value: Any, compile_only: bool) -> object:
    dtype = _arrays.find_dtype_name(value.dtype)
    if dtype is None and value.dtype == tl.float8e4b15:
        return Retyped(_view_memory(value, "uint8", compile_only), value.dtype)
    if dtype is None and isinstance(value.dtype, tl.dtype):
        raise CompileError(f"values of type {value.dtype.codegen_name()} are not supported")
    if dtype is None:
        raise LaunchError(f"pointers to {value.dtype} are not supported")
    return _view_memory(value, dtype, compile_only)


def _view_memory(value: Any, dtype: str, compile_only: bool) -> object:
    address = int(value.data_ptr())
    # An array tells more than its address does: its extent, its device and its stream.
    base: Any = getattr(value, "base", None)
    size = _arrays.numpy_dtype(dtype).itemsize
    if _arrays.is_torch(base) and (base.data_ptr(), base.element_size()) == (address, size):
        return _arrays.view_as(base, dtype)
    return _point_at(address, dtype, getattr(value, "device", None), compile_only)


def _point_at(address: int, dtype: str, device: object, compile_only: bool) -> object:
    if not 0 <= address < 2**64:
        raise LaunchError(f"{address} is not an address")
    place = None if str(device) == _arrays.HOST else backend.select(_ordinal(device), compile_only)
    if isinstance(place, backend.Gpu):
        return Address(address, dtype, place.key, place.current_stream())
    if compile_only or address == 0 or backend.is_rehearsing():
        return Address(address, dtype)
    element = _arrays.numpy_dtype(dtype)
    # The simulator must not touch what the process cannot.
    end, is_writable = storage.find_mapping(address)
    memory = (ctypes.c_char * (end - address)).from_address(address)
    array = np.frombuffer(memoryview(memory), element, (end - address) // element.itemsize)
    array.flags.writeable = is_writable
    return array


def _ordinal(device: object) -> int | None:
    ordinal = str(device).removeprefix("cuda:")
    return int(ordinal) if ordinal.isdigit() else None
