"""A file's host code, with its launches sent to the simulator. runtime.cpp is the other half."""

from __future__ import annotations

import ctypes
import numbers
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._native import simulator
from ...errors import ArgumentError, SimulationError
from .._launch import launch, list_parameters
from .._memory import host_array
from . import _nvcc

_ALIGNMENT = 256
_SWIZZLE_BYTES = (0, 32, 64, 128)

_ADDRESS, _INT, _SIZE = ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t
_WIDE, _NARROW = ctypes.POINTER(ctypes.c_uint64), ctypes.POINTER(ctypes.c_uint32)
_CALLBACKS = {
    "launch": ctypes.CFUNCTYPE(None, ctypes.c_char_p, _NARROW, _SIZE, ctypes.POINTER(_ADDRESS)),
    "allocate": ctypes.CFUNCTYPE(_ADDRESS, _SIZE),
    "release": ctypes.CFUNCTYPE(None, _ADDRESS),
    "encode": ctypes.CFUNCTYPE(
        None, _ADDRESS, _INT, _INT, _ADDRESS, _WIDE, _WIDE, _NARROW, _INT, _INT
    ),
}


class _Simulator(ctypes.Structure):
    _fields_ = (
        *_CALLBACKS.items(),
        *((name, _INT) for name in ("multiprocessors", "architecture", "shared_bytes")),
    )


class Host:
    def __init__(self, source: Path, target: str, flags: Sequence[str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path, self._ptx = _nvcc.compile_library(source, target, flags, Path(folder))
            self._functions = _nvcc.demangle(_nvcc.list_functions(path))
            self._library = ctypes.CDLL(str(path))
        self._allocations: dict[int, NDArray[np.uint8]] = {}
        self._arrays: list[NDArray[Any]] = []
        self._options: dict[str, Any] = {}
        self._error: BaseException | None = None

        methods: list[Any] = [self._launch, self._allocate, self._release, self._encode]
        callbacks = [
            kind(self._catching(method))
            for kind, method in zip(_CALLBACKS.values(), methods, strict=True)
        ]
        multiprocessors, shared_bytes = simulator.capacities(target)
        architecture = int(re.findall(r"\d+", target)[0])
        self._simulator = _Simulator(*callbacks, multiprocessors, architecture, shared_bytes)
        self._library.quartileConnect(ctypes.byref(self._simulator))

    def call(self, name: str, arguments: Iterable[object], options: dict[str, Any]) -> int:
        function = self._library[_nvcc.find(name, self._functions, "host function")]
        try:
            self._options = options
            values = [self._convert(each, f"argument {i}") for i, each in enumerate(arguments)]
            result: int = function(*values)
            if self._error is not None:
                raise self._error
            return result
        finally:
            self._arrays, self._error = [], None

    def _convert(self, value: object, name: str) -> object:
        if value is None or isinstance(value, ctypes._SimpleCData | ctypes.Structure):
            return value
        if isinstance(value, numbers.Integral):
            return ctypes.c_int64(int(value))
        if isinstance(value, numbers.Real):
            return ctypes.c_float(float(value))
        self._arrays.append(host_array(value, name))
        return _ADDRESS(self._arrays[-1].ctypes.data)

    def _catching(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """An exception cannot pass through the host code, so the first is kept for later."""

        def callback(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except BaseException as error:
                self._error = self._error or error
                return None

        return callback

    def _launch(self, entry: bytes | None, sizes: Any, shared_bytes: int, addresses: Any) -> None:
        if self._error is not None:
            return
        if entry is None:
            raise ArgumentError("the host code launches something that is not one of its kernels")
        name = entry.decode()
        values = [
            ctypes.string_at(addresses[index], size)
            for index, (_, _, size) in enumerate(list_parameters(self._ptx, name))
        ]
        launch(
            self._ptx,
            sizes[:3],
            sizes[3:6],
            values,
            shared_bytes=shared_bytes,
            cluster=sizes[6:9] if sizes[6] else None,
            entry=name,
            buffers=[*self._arrays, *self._allocations.values()],
            **self._options,
        )

    def _allocate(self, size: int) -> int:
        storage = np.zeros(size + _ALIGNMENT, np.uint8)
        start = -storage.ctypes.data % _ALIGNMENT
        address: int = storage.ctypes.data + start
        self._allocations[address] = storage[start : start + size]
        return address

    def _release(self, address: int | None) -> None:
        if address is not None and self._allocations.pop(address, None) is None:
            raise SimulationError(f"the host code frees {address:#x}, which is not an allocation")

    def _encode(self, to: int, element: int, rank: int, address: int | None, *rest: Any) -> None:
        extents, strides, box, swizzle, is_plain = rest
        if not is_plain or not 0 <= swizzle < len(_SWIZZLE_BYTES) or not 1 <= rank <= 5:
            raise SimulationError(
                "cuTensorMapEncodeTiled is simulated for one to five axes, without interleave, "
                "element strides, NaN fill or swizzles in atoms"
            )
        shape = extents[:rank], strides[: rank - 1] if rank > 1 else [], box[:rank]
        encoded = simulator.encode_tensor_map(
            address or 0, element, *shape, _SWIZZLE_BYTES[swizzle]
        )
        ctypes.memmove(to, encoded, len(encoded))
