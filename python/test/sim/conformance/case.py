"""A kernel and its inputs, which can be run in the simulator or on a card."""

import ctypes
import dataclasses
import hashlib
from collections.abc import Callable

import numpy as np
from sim_support import aligned, module

import quartile as qt

SHARED_BYTES = 49152


def noise(name, count, dtype=np.uint8):
    """Random bits that do not depend on the version of NumPy."""
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer(hashlib.shake_128(name.encode()).digest(size), dtype).copy()


@dataclasses.dataclass
class Map:
    """A tensor map, `%map`, over the start of `%out` or `%in`."""

    over: str
    itemsize: int
    shape: tuple
    strides: tuple
    box: tuple
    swizzle: int = 0


@dataclasses.dataclass
class Case:
    name: str
    body: str
    data: np.ndarray
    out_bytes: int
    threads: int = 32
    grid: tuple = (1, 1, 1)
    cluster: tuple | None = None
    map: Map | None = None
    # Removes from an output what PTX leaves undefined.
    normalize: Callable = np.asarray

    @property
    def ptx(self):
        text = module(self.body, pointers=("out", "in"), maps=("map",) if self.map else ())
        if self.cluster:
            shape = ", ".join(map(str, self.cluster))
            text = text.replace(") {", f") .explicitcluster .reqnctapercluster {shape} {{", 1)
        return text

    def blank_output(self):
        return aligned(np.full(self.out_bytes, 0x5A, np.uint8))

    def digest(self, output):
        return hashlib.sha256(self.normalize(output).tobytes()).hexdigest()[:16]

    def simulate(self):
        arrays = {"out": self.blank_output(), "in": aligned(self.data.view(np.uint8).ravel())}
        arguments = list(arrays.values())
        if m := self.map:
            strides = (*m.strides, m.itemsize)
            view = np.ndarray(m.shape, f"u{m.itemsize}", arrays[m.over], strides=strides)
            arguments.append(qt.sim.TensorMap(view, m.box, m.swizzle))
        qt.sim.launch(
            self.ptx, self.grid, self.threads, arguments, shared_bytes=SHARED_BYTES, strict=True
        )
        return arrays["out"]


class Card:
    """The first GPU, through the driver alone."""

    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        status = getattr(self.driver, name)(*arguments)
        assert status == 0, f"{name} failed with {status}"

    def capability(self):
        major, minor = ctypes.c_int(), ctypes.c_int()
        self.call("cuDeviceComputeCapability", ctypes.byref(major), ctypes.byref(minor), 0)
        return major.value, minor.value

    def upload(self, array):
        address, size = ctypes.c_uint64(), ctypes.c_size_t(array.nbytes)
        self.call("cuMemAlloc_v2", ctypes.byref(address), size)
        self.call("cuMemcpyHtoD_v2", address, ctypes.c_void_p(array.ctypes.data), size)
        return address

    def encode(self, m, address):
        def inner_first(kind, values):
            return (kind * 5)(*values[::-1])

        encoded = aligned(np.zeros(128, np.uint8))
        self.call(
            "cuTensorMapEncodeTiled",
            ctypes.c_void_p(encoded.ctypes.data),
            {1: 0, 2: 1, 4: 2, 8: 4}[m.itemsize],
            len(m.shape),
            address,
            inner_first(ctypes.c_uint64, m.shape),
            inner_first(ctypes.c_uint64, m.strides),
            inner_first(ctypes.c_uint32, m.box),
            inner_first(ctypes.c_uint32, [1] * 5),
            0,
            (0, 32, 64, 128).index(m.swizzle),
            0,
            0,
        )
        return encoded

    def run(self, case):
        image, kernel = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(image), case.ptx.encode())
        self.call("cuModuleGetFunction", ctypes.byref(kernel), image, b"test")
        output = case.blank_output()
        addresses = {"out": self.upload(output), "in": self.upload(np.ascontiguousarray(case.data))}
        parameters = [ctypes.addressof(address) for address in addresses.values()]
        if case.map:
            encoded = self.encode(case.map, addresses[case.map.over])
            parameters.append(encoded.ctypes.data)

        sizes = (*case.grid, case.threads, 1, 1, SHARED_BYTES)
        self.call("cuLaunchKernel", kernel, *sizes, None, (ctypes.c_void_p * 3)(*parameters), None)
        host, size = ctypes.c_void_p(output.ctypes.data), ctypes.c_size_t(output.nbytes)
        self.call("cuMemcpyDtoH_v2", host, addresses["out"], size)
        for address in addresses.values():
            self.call("cuMemFree_v2", address)
        self.call("cuModuleUnload", image)
        return output
