"""A file's host code, with its launches sent to the simulator. runtime.cpp is the other half."""

from __future__ import annotations

import ctypes
import numbers
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._native import simulator
from ...errors import ArgumentError, SimulationError
from .._launch import launch, load
from .._memory import host_array
from . import _nvcc

_ALIGNMENT = 256
_SWIZZLE_BYTES = (0, 32, 64, 128)
_FLOATS: dict[str, Callable[[float], object]] = {"float": ctypes.c_float, "double": ctypes.c_double}

_ADDRESS, _INT, _SIZE = ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t
_WIDE, _NARROW = ctypes.POINTER(ctypes.c_uint64), ctypes.POINTER(ctypes.c_uint32)
_CALLBACKS = {
    "launch": ctypes.CFUNCTYPE(None, ctypes.c_char_p, _NARROW, _SIZE, ctypes.POINTER(_ADDRESS)),
    "allocate": ctypes.CFUNCTYPE(_ADDRESS, _SIZE),
    "release": ctypes.CFUNCTYPE(None, _ADDRESS),
    "encode": ctypes.CFUNCTYPE(
        None, _ADDRESS, _INT, _INT, _ADDRESS, _WIDE, _WIDE, _NARROW, _INT, _INT
    ),
    "count_clusters": ctypes.CFUNCTYPE(_INT, ctypes.c_char_p, _INT, _INT, _SIZE),
}


class _Simulator(ctypes.Structure):
    _fields_ = (
        *_CALLBACKS.items(),
        *((name, _INT) for name in ("multiprocessors", "architecture", "shared_bytes")),
    )


def _name_kernel(entry: bytes | None) -> str:
    if entry is None:
        raise ArgumentError("the host code names something that is not one of its kernels")
    return entry.decode()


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
        self._program_name = os.fsencode(source.stem)

        callbacks = [
            kind(self._catching(getattr(self, f"_{name}"))) for name, kind in _CALLBACKS.items()
        ]
        multiprocessors, shared_bytes = simulator.capacities(target)
        architecture = int(re.findall(r"\d+", target)[0])
        self._simulator = _Simulator(*callbacks, multiprocessors, architecture, shared_bytes)
        self._library.quartileConnect(ctypes.byref(self._simulator))

    def call(self, name: str, arguments: Iterable[object], options: dict[str, Any]) -> int:
        symbol = _nvcc.find(name, self._functions, "host function")
        function = self._library[symbol]
        try:
            self._options = options
            values = self._convert_all(symbol, list(arguments))
            result: int = function(*values)
            if self._error is not None:
                raise self._error
            return result
        finally:
            self._arrays, self._error = [], None

    def _convert_all(self, symbol: str, arguments: list[object]) -> list[object]:
        if symbol == "main":
            words = [self._program_name, *(os.fsencode(str(each)) for each in arguments)]
            return [len(words), (ctypes.c_char_p * (len(words) + 1))(*words)]
        if (types := _nvcc.list_parameter_types(symbol)) is None:
            types = [""] * len(arguments)
        if len(types) != len(arguments):
            name = self._functions[symbol]
            raise ArgumentError(f"{name} takes {len(types)} arguments, not {len(arguments)}")
        pairs = enumerate(zip(arguments, types, strict=True))
        return [self._convert(value, kind, f"argument {i}") for i, (value, kind) in pairs]

    def _convert(self, value: object, kind: str, name: str) -> object:
        """`kind` is the parameter's type in C++, or empty if that is not known."""
        if value is None or isinstance(value, ctypes._SimpleCData | ctypes.Structure):
            return value
        if isinstance(value, numbers.Real) and kind in _FLOATS:
            return _FLOATS[kind](float(value))
        if isinstance(value, numbers.Integral):
            return ctypes.c_int64(int(value))
        if isinstance(value, numbers.Real) and not kind:
            return ctypes.c_float(float(value))
        if isinstance(value, numbers.Real) or kind in _FLOATS:
            raise ArgumentError(f"{name} has the type {kind}, but is given {type(value).__name__}")
        self._arrays.append(host_array(value, name))
        return _ADDRESS(self._arrays[-1].ctypes.data)

    def _catching(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """An exception cannot pass through the host code, so the first is kept for later."""

        def callback(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except BaseException as error:
                self._error = self._error or error
                return 0

        return callback

    def _launch(self, entry: bytes | None, sizes: Any, shared_bytes: int, addresses: Any) -> None:
        if self._error is not None:
            return
        name = _name_kernel(entry)
        values = [
            ctypes.string_at(addresses[index], size)
            for index, (_, _, size) in enumerate(load(self._ptx, name).parameters)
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

    def _count_clusters(self, entry: bytes | None, *sizes: int) -> int:
        return load(self._ptx, _name_kernel(entry)).count_resident_clusters(*sizes)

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
