"""Runs the example of a GEMM on the GPU if there is one, and else in the simulator.

It has the least GPU array that Quartile can take, and so needs no PyTorch or CuPy.
"""

import ctypes
import os
import runpy
import sys
import weakref
from pathlib import Path

import quartile as qt

DLPACK_CUDA = 2


def call(function, *arguments):
    if status := getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments):
        raise OSError(f"{function} failed with CUDA error {status}")


def is_available():
    try:
        call("cuInit", 0)
    except OSError:
        return False
    return True


class TensorHead(ctypes.Structure):
    """The first fields of a DLPack tensor."""

    _fields_ = (("data", ctypes.c_void_p), ("device_type", ctypes.c_int32))


open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(TensorHead), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class GpuArray:
    """A copy of a NumPy array on GPU 0."""

    def __init__(self, array):
        self.host = array.copy()
        self.size = ctypes.c_size_t(array.nbytes)
        self.address, context = ctypes.c_void_p(), ctypes.c_void_p()
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        call("cuCtxSetCurrent", context)
        call("cuMemAlloc_v2", ctypes.byref(self.address), self.size)
        weakref.finalize(self, call, "cuMemFree_v2", self.address)
        call("cuMemcpyHtoD_v2", self.address, self.host.ctypes, self.size)

    def to_host(self):
        call("cuMemcpyDtoH_v2", self.host.ctypes, self.address, self.size)
        return self.host

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, **options):
        # NumPy describes the shape and type; only the place differs.
        capsule = self.host.__dlpack__()
        head = open_capsule(capsule, b"dltensor").contents
        head.data, head.device_type = self.address, DLPACK_CUDA
        return capsule


def copy_scaled(tensor):
    return qt.ScaledTensor(
        GpuArray(tensor.data),
        GpuArray(tensor.scales),
        tensor.format,
        scale_layout=tensor.scale_layout,
        global_scale=tensor.global_scale,
    )


def run_on_gpu(launch, a, b, c):
    result = GpuArray(c)
    kernel = launch(copy_scaled(a), copy_scaled(b), result)
    c[...] = result.to_host()
    return kernel


if __name__ == "__main__":
    main = runpy.run_path(str(Path(__file__).parents[1] / "python/examples/nvfp4_gemm.py"))["main"]
    uses_gpu = is_available() and not os.environ.get("QUARTILE_SIMULATE")
    sys.exit(main(run_on_gpu, "on the GPU") if uses_gpu else main())
