"""Tensor maps for hand-launched PTX."""

import operator
from collections.abc import Sequence
from typing import Literal

from .. import _arrays
from .._native import simulator
from ..errors import ArgumentError, SimulationError
from ._memory import host_array

# The type codes of cuTensorMapEncodeTiled. Other types are moved as unsigned integers.
_CODES = {"int32": 3, "int64": 5, "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}
_CODES_BY_SIZE = {1: 0, 2: 1, 4: 2, 8: 4}
_FP4_CODES = {"packed": 13, "padded": 14}


class TensorMap:
    """A tiled tensor map over a host array, for a 128-byte parameter of a kernel.

    `box` is in the array's axis order, and `swizzle` is 0, 32, 64 or 128 bytes. A map that
    the driver would refuse raises `SimulationError`. `bytes()` of a map gives its 128 bytes,
    which only the simulator understands.

    With `fp4`, each byte of the array is two values, which the box and the coordinates count.
    In shared memory they stay "packed", or are "padded" to 16 values in 16 bytes.
    """

    def __init__(
        self,
        array: _arrays.Array,
        box: Sequence[int],
        swizzle: int = 0,
        *,
        fp4: Literal["packed", "padded"] | None = None,
    ) -> None:
        self._array = host = host_array(array, "the array of a tensor map")
        try:
            extents = [operator.index(extent) for extent in box]
        except TypeError:
            raise ArgumentError(f"box must be a sequence of integers, not {box!r}") from None
        if len(extents) != host.ndim:
            raise ArgumentError(f"the box {tuple(extents)} does not have {host.ndim} axes")
        code, shape = _CODES.get(host.dtype.name, _CODES_BY_SIZE[host.itemsize]), host.shape
        if fp4 is not None:
            if fp4 not in _FP4_CODES or host.itemsize != 1 or not shape:
                raise ArgumentError("fp4 must be 'packed' or 'padded', on an array of bytes")
            code, shape = _FP4_CODES[fp4], (*shape[:-1], 2 * shape[-1])

        refusal = "the driver would refuse this tensor map"
        if swizzle not in (0, 32, 64, 128):
            raise SimulationError(f"{refusal}: its swizzle is {swizzle!r}, not 0, 32, 64 or 128")
        if host.ndim and host.shape[-1] > 1 and host.strides[-1] != host.itemsize:
            raise SimulationError(f"{refusal}: its last axis is not contiguous")
        if any(not 0 < extent < 2**32 for extent in extents):
            raise SimulationError(f"{refusal}: its box {tuple(extents)} is outside 1..256")
        self._bytes = simulator.encode_tensor_map(
            host.ctypes.data,
            code,
            shape[::-1],
            [stride % 2**64 for stride in host.strides[-2::-1]],
            extents[::-1],
            int(swizzle),
        )

    def __bytes__(self) -> bytes:
        return self._bytes
