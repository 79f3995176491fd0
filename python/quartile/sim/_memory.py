"""Host arrays as global memory."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from .. import _arrays
from ..errors import ArgumentError


class Buffer(NamedTuple):
    address: int
    size: int
    writable: bool
    name: str
    origin: int
    """The address of element 0."""
    itemsize: int


def host_array(array: _arrays.Array, name: str) -> NDArray[Any]:
    """A NumPy array over the memory of the argument called `name`."""
    device = _arrays.describe(array, name).device
    if device != _arrays.HOST:
        raise ArgumentError(f"the simulator runs on host arrays, but {name} is on {device}")
    return _arrays.to_numpy(array)


def span(array: NDArray[Any], name: str) -> Buffer:
    """From the array's lowest byte to its highest."""
    for_reports = name, array.ctypes.data, array.itemsize
    if array.size == 0:
        return Buffer(array.ctypes.data, 0, False, *for_reports)
    reach = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    lowest = array.ctypes.data + sum(step for step in reach if step < 0)
    return Buffer(
        lowest, sum(map(abs, reach)) + array.itemsize, array.flags.writeable, *for_reports
    )
