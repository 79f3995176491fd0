"""Compiles Triton kernels without a GPU and runs their PTX through `qt.sim.launch`."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import triton
from sim_support import PEER_CHECKS, block_scales
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import quartile as qt
from other_compilers import sm120_packages, triton_kernels

_TRITON_TYPES = {
    "int8": "i8",
    "uint8": "u8",
    "int32": "i32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float64": "fp64",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
}
_SWIZZLE_BYTES = {0: 0, 1: 32, 2: 64, 3: 128}


@dataclasses.dataclass
class Descriptor:
    """An array that the kernel receives as a tensor descriptor."""

    array: np.ndarray
    block: tuple


def describe_scaled(a, b, c, constants):
    """The arguments of `scaled_tma`."""
    depth, columns = constants["BK"], constants["BN"]
    row_bytes = depth // 2 if constants["ELEMENT"] == "e2m1" else depth
    atoms = depth // constants["BLOCK"] // 4

    def describe(matrix, rows):
        scales = block_scales(matrix.scales)
        return [
            Descriptor(matrix.data, (rows, row_bytes)),
            Descriptor(scales.reshape(*scales.shape[:2], 2, 256), (-(-rows // 128), atoms, 2, 256)),
        ]

    result = Descriptor(c, (128, columns))
    return [*describe(a, 128), *describe(b, columns), result, a.values.shape[1]]


def _compile(name, capability, specialization, options):
    source = ASTSource(getattr(triton_kernels, name), *specialization)
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)
    fields = ("tensordesc_meta", "global_scratch_size", "num_ctas", "num_warps", "shared")
    return SimpleNamespace(
        release=triton.__version__,
        asm={stage: compiled.asm[stage] for stage in ("ptx", "cubin")},
        **{field: getattr(compiled.metadata, field) for field in fields},
    )


def build(kernel, capability, arguments, constants, *, newer=False, **options):
    """Compiles one of `triton_kernels`. With `newer`, the Triton of `make peers` does."""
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
    request = kernel.__name__, capability, (signature, constants, attributes), options
    return sm120_packages.call(_compile, *request) if newer else _compile(*request)


def _expand(descriptor, metadata):
    array = descriptor.array
    box, fp4 = list(metadata["block_size"]), None
    if metadata["fp4_padded"]:
        box[-1], fp4 = 128, "padded"
    tensor_map = qt.sim.TensorMap(array, box, _SWIZZLE_BYTES[metadata["swizzle"]], fp4=fp4)
    return [tensor_map, *array.shape, *(stride // array.itemsize for stride in array.strides)]


def launch(compiled, grid, arguments, seed=0):
    descriptors = iter(compiled.tensordesc_meta or ())
    parameters = []
    for value in arguments:
        is_descriptor = isinstance(value, Descriptor)
        parameters += _expand(value, next(descriptors)) if is_descriptor else [value]
    scratch = np.zeros(int(np.prod(grid)) * compiled.global_scratch_size + 128, np.uint8)
    parameters += [scratch[-scratch.ctypes.data % 128 :], None]
    qt.sim.launch(
        compiled.asm["ptx"],
        (grid[0] * compiled.num_ctas, *grid[1:]),
        32 * compiled.num_warps,
        parameters,
        shared_bytes=compiled.shared,
        cluster=compiled.num_ctas,
        seed=seed,
        **PEER_CHECKS,
    )


def run(kernel, capability, grid, arguments, constants, *, seed=0, **options):
    """Runs the kernel in the simulator and returns its PTX."""
    compiled = build(kernel, capability, arguments, constants, **options)
    launch(compiled, grid, arguments, seed)
    return compiled.asm["ptx"]
