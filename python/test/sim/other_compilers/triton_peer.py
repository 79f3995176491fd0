"""Compiles Triton kernels without a GPU and runs their PTX through `qt.sim.launch`."""

import dataclasses

import numpy as np
import triton
from sim_support import PEER_CHECKS
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import quartile as qt

_TRITON_TYPES = {
    "uint8": "u8",
    "int32": "i32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
}
_SWIZZLE_BYTES = {0: 0, 1: 32, 2: 64, 3: 128}


@dataclasses.dataclass
class Descriptor:
    """An array that the kernel receives as a tensor descriptor."""

    array: np.ndarray
    block: tuple


def compile_kernel(kernel, capability, arguments, constants, **options):
    signature, attributes = {}, {}
    for index, (name, value) in enumerate(zip(kernel.arg_names, arguments, strict=False)):
        if isinstance(value, Descriptor):
            block = ", ".join(map(str, value.block))
            signature[name] = f"tensordesc<{_TRITON_TYPES[value.array.dtype.name]}[{block}]>"
            continue
        is_array = isinstance(value, np.ndarray)
        signature[name] = "*" + _TRITON_TYPES[value.dtype.name] if is_array else "i32"
        if (value.ctypes.data if is_array else value) % 16 == 0:
            attributes[(index,)] = [["tt.divisibility", 16]]
    signature |= dict.fromkeys(constants, "constexpr")
    source = ASTSource(kernel, signature, constants, attributes)
    return triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)


def _expand(descriptor, metadata):
    array = descriptor.array
    box, fp4 = list(metadata["block_size"]), None
    if metadata["fp4_padded"]:
        box[-1], fp4 = 128, "padded"
    tensor_map = qt.sim.TensorMap(array, box, _SWIZZLE_BYTES[metadata["swizzle"]], fp4=fp4)
    return [tensor_map, *array.shape, *(stride // array.itemsize for stride in array.strides)]


def run(kernel, capability, grid, arguments, constants, *, seed=0, **options):
    """Runs the kernel in the simulator and returns its PTX."""
    compiled = compile_kernel(kernel, capability, arguments, constants, **options)
    metadata = compiled.metadata
    descriptors = iter(metadata.tensordesc_meta or ())
    parameters = []
    for value in arguments:
        is_descriptor = isinstance(value, Descriptor)
        parameters += _expand(value, next(descriptors)) if is_descriptor else [value]
    scratch = np.zeros(int(np.prod(grid)) * metadata.global_scratch_size + 128, np.uint8)
    parameters += [scratch[-scratch.ctypes.data % 128 :], None]
    qt.sim.launch(
        compiled.asm["ptx"],
        (grid[0] * metadata.num_ctas, *grid[1:]),
        32 * metadata.num_warps,
        parameters,
        shared_bytes=metadata.shared,
        cluster=metadata.num_ctas,
        seed=seed,
        **PEER_CHECKS,
    )
    return compiled.asm["ptx"]
