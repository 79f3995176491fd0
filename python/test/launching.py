"""Launching a kernel on NumPy arrays, wherever the `device` fixture runs it."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import quartile as qt
from quartile.tools.tensor_descriptor import TensorDescriptor

once = pytest.mark.parametrize(
    "device", ["sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
"""Limits `device` to one target and the GPU, for what is the same on all targets."""


class AsView:
    """Marks an array to be passed as a view, or with a block shape as a descriptor."""

    def __init__(self, array, block_shape=None):
        self.array, self.block_shape = array, block_shape


def poisoned(shape, dtype=np.float32):
    """An output in which any element that is not written stands out."""
    array = np.empty(shape, dtype)
    array.view(np.uint8).fill(0xFF)
    return array


def launch(device, kernel, grid, *args, **options):
    """Moves the arrays to the device, launches, and copies them back."""
    moved = []

    def track(array, there):
        if there is not array:
            moved.append((array, there))
        return there

    def put(value):
        if isinstance(value, list):
            return [put(item) for item in value]
        if isinstance(value, AsView):
            there = put(value.array)
            if value.block_shape is None:
                return qt.view(there)
            return TensorDescriptor.from_tensor(there, list(value.block_shape))
        if isinstance(value, qt.ScaledTensor):
            there = device.put(value)
            track(value.data, there.data)
            track(value.scales, there.scales)
            return there
        return track(value, device.put(value)) if isinstance(value, np.ndarray) else value

    compiled = kernel[grid](*map(put, args), **options)
    for array, there in moved:
        array[...] = device.get(there).view(array.dtype)
    return compiled


def small_integers(rng, shape, dtype=np.float16):
    """Values whose products and sums are exact, so that results can be compared bit for bit."""
    return rng.integers(-4, 5, shape).astype(dtype)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def strides(*arrays):
    return [stride // array.itemsize for array in arrays for stride in array.strides]


def disassemble(compiled, folder):
    """The SASS of a kernel."""
    packaged = [os.path.join(each, "nvidia", "cu13", "bin") for each in sys.path]
    nvdisasm = shutil.which("nvdisasm", path=os.pathsep.join([*packaged, *os.get_exec_path()]))
    cubin = folder / "kernel.cubin"
    cubin.write_bytes(compiled.asm["cubin"])
    return subprocess.check_output([nvdisasm, "--print-code", cubin], text=True)


def innermost_loops(sass, opcode):
    """The instructions of the shortest loop around each instruction that has `opcode`."""
    labels, code = {}, []
    for line in sass.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(code)
        elif instruction := re.match(r"\s*/\*\w+\*/\s*(.*?)\s*;", line):
            code.append(instruction[1])
    # A wait that fails branches to the end of the kernel, and from there straight back.
    end = max(index for index, text in enumerate(code) if "EXIT" in text)
    branches = [re.search(r"BRA.*`\((\S+)\)", text) for text in code[:end]]
    loops = [range(labels[to[1]], index + 1) for index, to in enumerate(branches) if to]
    found = {
        min((loop for loop in loops if index in loop), key=len, default=range(0))
        for index, text in enumerate(code)
        if opcode in text
    }
    return [code[loop.start : loop.stop] for loop in found if loop]
