"""Refusing a result whose memory is also read or written elsewhere in the same launch."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _arrays
from .._arrays import Array
from .._native import runtime
from ..errors import ArgumentError
from ._operands import Operand

_EFFORT = 100_000
"""Bounds NumPy's search for a common element, which is exponential at worst."""


class _Region(NamedTuple):
    name: str
    begin: int
    end: int
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    def as_numpy(self) -> NDArray[Any]:
        """Good for its addresses only: the memory may be a GPU's."""
        interface = {
            "version": 3,
            "shape": self.shape,
            "strides": tuple(stride * self.itemsize for stride in self.strides),
            "typestr": f"<u{self.itemsize}",
            "data": (self.address, True),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))


def _region(name: str, array: Array, is_written: bool) -> _Region:
    found = runtime.describe_array(array)
    assert found is not None
    shape, strides, dtype, _, address, is_read_only = found
    if 0 in shape:
        return _Region(name, 0, 0, address, shape, strides, 1)
    itemsize = _arrays.numpy_dtype(dtype).itemsize
    if is_written and is_read_only:
        raise ArgumentError(f"{name} must be writable")
    begin, end = address, address + itemsize
    for extent, stride in zip(shape, strides, strict=True):
        if stride > 0:
            end += (extent - 1) * stride * itemsize
        elif stride < 0:
            begin += (extent - 1) * stride * itemsize
        elif is_written and extent > 1:
            raise ArgumentError(f"{name} must not be broadcast, but has strides {strides}")
    return _Region(name, begin, end, address, shape, strides, itemsize)


def _share_elements(a: _Region, b: _Region) -> bool:
    try:
        return bool(np.shares_memory(a.as_numpy(), b.as_numpy(), _EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def check_disjoint(results: Sequence[Operand], inputs: Sequence[Operand]) -> bool:
    """Slices that interleave but share no element are allowed. Returns whether there are any."""
    is_interleaved = False
    others = [_region(each.name, array, False) for each in inputs for array in each.arrays]
    others += [
        _region(f"the global scale of {each.name}", each.value.global_scale, False)
        for each in (*inputs, *results)
        if each.is_scaled and each.value._global_strides
    ]
    for result in results:
        for array in result.arrays:
            written = _region(result.name, array, True)
            for other in others:
                meet = written.begin < other.end and other.begin < written.end
                if meet and _share_elements(written, other):
                    raise ArgumentError(f"{result.name} must not share memory with {other.name}")
                is_interleaved |= meet
            others.append(written)
    return is_interleaved
