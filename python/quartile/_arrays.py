"""One way to inspect, make and rearrange NumPy, PyTorch and DLPack arrays.

Only `to_torch` imports PyTorch: if a tensor arrives, its owner has done that.
"""

from __future__ import annotations

import math
import numbers
import operator
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._native import runtime
from .errors import ArgumentError, LaunchError

Array = Any
HOST = "cpu"

_DLPACK_CUDA_DEVICES = (2, 13)
_LEGACY_DEFAULT_STREAM = 1
_SECTOR_BYTES = 32


class Layout(NamedTuple):
    """An array but for its contents. Strides count elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    device: str

    def has_strides(self, strides: Sequence[int]) -> bool:
        """Compares the strides that lead to some element.

        An extent is looked at last, since a trace is valid only for the same answer.
        """
        if self.strides == strides:
            return True
        axes = zip(self.shape, self.strides, strides, strict=True)
        return all(have == want or size == 1 for size, have, want in axes) or 0 in self.shape

    def is_contiguous(self) -> bool:
        return self.has_strides(contiguous_strides(self.shape))


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides, step = [], 1
    for extent in shape[::-1]:
        strides.append(step)
        step = step * extent
    return tuple(strides[::-1])


def is_torch(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def is_extent(value: object) -> bool:
    """Whether `value` is a natural number, or stands for one while PyTorch traces."""
    if isinstance(value, numbers.Integral):
        return not value < 0
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].SymInt)


def untraced(shape: Sequence[Any]) -> tuple[int, ...]:
    """`torch.jit.trace` gives extents as tensors, and warns when one is compared."""
    return tuple(operator.index(each) if is_torch(each) else each for each in shape)


def varies_in_export(extent: int) -> bool:
    torch = sys.modules.get("torch")
    if torch is None or not torch.compiler.is_exporting():
        return False
    return not torch.fx.experimental.symbolic_shapes.has_static_value(extent)


def describe(array: Array, name: str) -> Layout:
    """The layout of the argument called `name`."""
    if is_torch(array):  # Also right for the tensors without memory that tracing passes.
        return _describe_tensor(array, name)
    try:
        found = runtime.describe_array(array)
    except LaunchError as error:
        raise ArgumentError(f"{name}: {error}") from None
    if found is None:
        raise ArgumentError(
            f"{name} must be a NumPy, PyTorch or DLPack array, not a {type(array).__name__}"
        )
    shape, strides, dtype, ordinal = found[:4]
    return Layout(shape, strides, dtype, HOST if ordinal < 0 else f"cuda:{ordinal}")


def _describe_tensor(tensor: Any, name: str) -> Layout:
    torch = sys.modules["torch"]
    if tensor.layout is not torch.strided or tensor.is_nested:
        kind = "nested" if tensor.is_nested else tensor.layout
        raise ArgumentError(f"{name} must be a dense tensor, but it is {kind}")
    shape = tuple(tensor.shape)
    if shape and type(shape[0]) is torch.Tensor:
        shape = untraced(shape)
    dtype = str(tensor.dtype).removeprefix("torch.")
    return Layout(shape, tensor.stride(), dtype, str(tensor.device))


def find_dtype_name(dtype: Any) -> str | None:
    """The name of a dtype of NumPy, PyTorch or the language, if arrays can have it."""
    if isinstance(dtype, type) and issubclass(dtype, np.generic):
        dtype = np.dtype(dtype)
    name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    return name if runtime.is_dtype(name) else None


def dtype_name(dtype: Any) -> str:
    name = find_dtype_name(dtype)
    if name is None:
        raise ArgumentError(f"{dtype!r} is not a supported dtype")
    return name


def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy has no type for a pair of FP4 values, so those are bytes."""
    return np.dtype("uint8" if name == "float4_e2m1fn_x2" else getattr(ml_dtypes, name, name))


def export_dlpack(array: Array, consumer: tuple[int, int] | None) -> tuple[object, int]:
    """A DLPack capsule, and the stream on which the array is ready.

    `consumer` is the GPU and the stream of the launch, once an earlier array has decided them.
    """
    stream = 0
    keywords = {}
    try:
        kind, ordinal = array.__dlpack_device__()
        if kind in _DLPACK_CUDA_DEVICES:
            stream = consumer[1] if consumer and consumer[0] == ordinal else _current_stream(array)
            keywords["stream"] = stream or _LEGACY_DEFAULT_STREAM
        if is_torch(array):
            array = array.detach()
        try:
            return array.__dlpack__(max_version=(1, 0), **keywords), stream
        except TypeError:
            return array.__dlpack__(**keywords), stream
    except BufferError as error:
        raise LaunchError(f"cannot reach the array's memory: {error}") from error


def _current_stream(array: Array) -> int:
    if is_torch(array):
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    return getattr(array, "__cuda_array_interface__", {}).get("stream") or 0


def to_numpy(array: Array) -> NDArray[Any]:
    """A NumPy array over the memory of a host array."""
    if isinstance(array, np.ndarray):
        return array
    found = runtime.describe_array(array)
    assert found is not None
    shape, strides, name, ordinal, address, read_only = found
    assert ordinal < 0
    dtype = numpy_dtype(name)
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {
        "version": 3,
        "shape": shape,
        "strides": tuple(stride * dtype.itemsize for stride in strides),
        "typestr": f"<u{dtype.itemsize}",
        "data": (address, read_only),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array)).view(dtype)


def to_host(array: Array) -> NDArray[Any]:
    """Like `to_numpy`, but copies a PyTorch tensor from its GPU."""
    if is_torch(array):
        return to_numpy(array.cpu())
    if describe(array, "array").device != HOST:
        raise ArgumentError(f"cannot copy a {type(array).__name__} from the GPU")
    return to_numpy(array)


def to_torch(array: Array) -> Array:
    """A tensor over the memory of a NumPy array, or else of a copy that PyTorch can take."""
    if is_torch(array):
        return array
    import torch

    _require_numpy(array)
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    return view_as(torch.from_numpy(array.view(f"u{array.itemsize}")), array.dtype.name)


def concatenate(arrays: Sequence[Array], axis: int) -> Array:
    if is_torch(arrays[0]):
        return sys.modules["torch"].cat(list(arrays), axis)
    return np.concatenate(arrays, axis)


def empty(shape: Sequence[int], dtype: str, like: Array) -> Array:
    """A new array of the same kind as `like`, on its device."""
    if is_torch(like):
        return like.new_empty(tuple(shape), dtype=getattr(sys.modules["torch"], dtype))
    _require_numpy(like)
    return np.empty(shape, numpy_dtype(dtype))


def empty_aligned_bytes(shape: Sequence[int], like: Array) -> Array:
    """Aligned to a sector, as on a GPU. NumPy's luck would otherwise choose a kernel's variant."""
    if is_torch(like) or 0 in shape:
        return empty(shape, "uint8", like)
    size = math.prod(shape)
    memory = empty((size + _SECTOR_BYTES,), "uint8", like)
    start = -memory.ctypes.data % _SECTOR_BYTES
    return np.frombuffer(memory.data[start : start + size], np.uint8).reshape(shape)


def zeros(shape: Sequence[int], dtype: str, like: Array) -> Array:
    array = empty(shape, dtype, like)
    assign(array, 0)
    return array


def assign(array: Array, contents: Array | int) -> None:
    """Overwrites every element, out of autograd's sight."""
    if not is_torch(array):
        array[...] = contents
    elif isinstance(contents, int):
        array.detach().fill_(contents)  # Indexing may copy from the host, which a graph cannot.
    else:
        array.detach()[...] = contents


def mark_written(array: Array) -> None:
    """Tells autograd of a write that it cannot see. A launch does so by itself."""
    if is_torch(array):
        sys.modules["torch"].autograd.graph.increment_version(array)


def view_as(array: Array, dtype: str) -> Array:
    """The same memory as another dtype of the same size."""
    if is_torch(array):
        wanted = getattr(sys.modules["torch"], dtype)
        return array.detach() if array.dtype == wanted else array.detach().view(wanted)
    _require_numpy(array)
    return array.view(numpy_dtype(dtype))


def can_slice(*arrays: Array) -> bool:
    """Whether parts of these arrays can be taken, and new ones made beside them."""
    return all(is_torch(each) or isinstance(each, np.ndarray) for each in arrays)


def permute(array: Array, axes: Sequence[int]) -> Array:
    return array.permute(*axes) if is_torch(array) else array.transpose(axes)


def maximum(array: Array) -> Array:
    """The largest along the last axis, which is kept."""
    return array.amax(-1, keepdim=True) if is_torch(array) else array.max(-1, keepdims=True)


def copy(array: Array) -> Array:
    """A contiguous copy."""
    if is_torch(array):
        return array.detach().clone(memory_format=sys.modules["torch"].contiguous_format)
    _require_numpy(array)
    return array.copy(order="C")


def _require_numpy(array: Array) -> None:
    if not isinstance(array, np.ndarray):
        raise ArgumentError(
            f"new arrays can be made for NumPy and PyTorch, but not for {type(array).__name__}; "
            "pass the result's memory as out="
        )
