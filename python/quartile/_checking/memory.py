"""Where a check's arrays live: on the GPU, through the driver alone, or on the host."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._arrays import Array
from .._runtime.backend import simulate
from ..errors import Error
from .reference import POISON, WrongResult

_MARGIN = 1024
"""Poisoned bytes on each side of an array. It keeps the alignment of an allocation."""

_DLPACK_CUDA = 2
_DLPACK_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}
"""The types that NumPy cannot export."""

Bytes = NDArray[np.uint8]


def _inside(image: Bytes, like: NDArray[Any]) -> NDArray[Any]:
    return image[_MARGIN:-_MARGIN].view(like.dtype).reshape(like.shape)


class Memory(ABC):
    def __init__(self) -> None:
        self._placed: dict[int, tuple[Array, Bytes, NDArray[Any]]] = {}

    def put(self, values: NDArray[Any]) -> Array:
        """A contiguous copy that kernels can take."""
        storage = np.full(values.nbytes + 3 * _MARGIN, POISON, np.uint8)
        image = storage[-storage.ctypes.data % _MARGIN :][: values.nbytes + 2 * _MARGIN]
        host = _inside(image, values)
        host[...] = values
        array = self._upload(image, host)
        self._placed[id(array)] = array, image, host
        return array

    def poisoned(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        """An output in which every element is NaN."""
        size = np.dtype(dtype).itemsize
        return self.put(np.full((*shape[:-1], shape[-1] * size), POISON, np.uint8).view(dtype))

    def part(self, array: Array, select: Callable[[NDArray[Any]], NDArray[Any]]) -> Array:
        """What `select` makes of an array that was put, such as a slice. It shares the memory."""
        _, _, host = self._placed[id(array)]
        chosen = select(host)
        return self._locate(array, chosen, chosen.ctypes.data - host.ctypes.data)

    def get(self, array: Array) -> NDArray[Any]:
        """Waits for the kernels, and checks that they wrote nothing beside the array."""
        _, image, host = self._placed[id(array)]
        self._download(array, image)
        if (image[:_MARGIN] != POISON).any() or (image[-_MARGIN:] != POISON).any():
            raise WrongResult("memory just outside the result has been overwritten")
        return host

    @contextmanager
    def use(self, seed: int = 0) -> Iterator[None]:
        """The scope of one check's arrays and launches. `seed` is the simulator's."""
        try:
            yield
        finally:
            self._placed.clear()

    def is_usable(self) -> bool:
        return True

    @abstractmethod
    def _upload(self, image: Bytes, host: NDArray[Any]) -> Array: ...

    @abstractmethod
    def _locate(self, array: Array, host: NDArray[Any], offset: int) -> Array: ...

    @abstractmethod
    def _download(self, array: Array, image: Bytes) -> None: ...


class HostMemory(Memory):
    def __init__(self, target: str) -> None:
        super().__init__()
        self._target = target

    @contextmanager
    def use(self, seed: int = 0) -> Iterator[None]:
        with super().use(), simulate(self._target, seed, strict=True):
            yield

    def _upload(self, image: Bytes, host: NDArray[Any]) -> Array:
        return host

    def _locate(self, array: Array, host: NDArray[Any], offset: int) -> Array:
        return host

    def _download(self, array: Array, image: Bytes) -> None:
        """The simulator has written to the image itself."""


class _TensorHead(ctypes.Structure):
    """The first fields of a DLPack tensor."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


_open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(_TensorHead), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _GpuArray:
    def __init__(self, address: int, host: NDArray[Any]) -> None:
        self.address, self._host = address, host

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, 0

    def __dlpack__(self, **options: object) -> object:
        # NumPy describes the shape and most types; only the place differs.
        code = _DLPACK_CODES.get(self._host.dtype.name)
        capsule = (self._host.view(f"u{self._host.itemsize}") if code else self._host).__dlpack__()
        head = _open_capsule(capsule, b"dltensor").contents
        head.data = self.address
        head.device_type, head.device_id = self.__dlpack_device__()
        if code:
            head.type_code = code
        return capsule


class GpuMemory(Memory):
    """In the primary context of GPU 0, where Quartile launches."""

    def __init__(self) -> None:
        super().__init__()
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._allocations: list[ctypes.c_uint64] = []
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(device), 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self._call("cuCtxSetCurrent", context)

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            name = ctypes.c_char_p()
            self._driver.cuGetErrorName(status, ctypes.byref(name))
            raise Error(f"{function} gave {(name.value or b'CUDA error').decode()} ({status})")

    @contextmanager
    def use(self, seed: int = 0) -> Iterator[None]:
        try:
            with super().use():
                yield
        finally:
            while self._allocations:  # After a fault this fails, and the process is replaced.
                self._driver.cuMemFree_v2(self._allocations.pop())

    def is_usable(self) -> bool:
        """A fault spoils the context for good."""
        return bool(self._driver.cuCtxSynchronize() == 0)

    def _upload(self, image: Bytes, host: NDArray[Any]) -> Array:
        address, size = ctypes.c_uint64(), ctypes.c_size_t(image.nbytes)
        self._call("cuMemAlloc_v2", ctypes.byref(address), size)
        self._allocations.append(address)
        self._call("cuMemcpyHtoD_v2", address, ctypes.c_void_p(image.ctypes.data), size)
        return _GpuArray(address.value + _MARGIN, host)

    def _locate(self, array: Array, host: NDArray[Any], offset: int) -> Array:
        return _GpuArray(array.address + offset, host)

    def _download(self, array: Array, image: Bytes) -> None:
        self._call("cuCtxSynchronize")
        address, size = ctypes.c_uint64(array.address - _MARGIN), ctypes.c_size_t(image.nbytes)
        self._call("cuMemcpyDtoH_v2", ctypes.c_void_p(image.ctypes.data), address, size)
