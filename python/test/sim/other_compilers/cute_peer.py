"""Runs b12x's block-scaled GEMM for sm_120a, a port of the one among CuTe DSL's examples."""

import os
import re
import struct
import tempfile

import ml_dtypes
import numpy as np
from sim_support import PEER_CHECKS, SCALED_FORMATS, aligned, block_scales

import quartile as qt
from other_compilers import sm120_packages

_TILE = 128
_THREADS = 288
_SHARED_BYTES = 99 * 1024


def _compile(name, size, depth, tile_k, ctas):
    folder = tempfile.TemporaryDirectory()
    os.environ["CUTE_DSL_ARCH"], os.environ["CUTE_DSL_KEEP"] = "sm_120a", "ptx"
    os.environ["CUTE_DSL_DUMP_DIR"] = os.environ["CUTE_DSL_CACHE_DIR"] = folder.name
    import cutlass
    from b12x._lib.dense_gemm import DenseGemmKernel
    from cutlass import cute
    from cutlass.cute.runtime import make_fake_stream, make_ptr

    element, block = SCALED_FORMATS[name]
    values = cutlass.Float4E2M1FN if element == "e2m1" else cutlass.Float8E4M3FN
    scales = cutlass.Float8E4M3FN if name == "nvfp4" else cutlass.Float8E8M0FNU
    kernel = DenseGemmKernel(block, (_TILE, _TILE), (1, 1), 256 // values.width, tile_k)

    @cute.jit
    def launch(a, b, a_scales, b_scales, c, factor, stream):
        operand = cute.make_ordered_layout((size, depth, 1), order=(1, 0, 2))
        result = cute.make_ordered_layout((size, size, 1), order=(1, 0, 2))
        x, y = cute.make_tensor(a, operand), cute.make_tensor(b, operand)
        x_scales = cute.make_tensor(a_scales, cute.make_layout(1))
        y_scales = cute.make_tensor(b_scales, cute.make_layout(1))
        # The factor also stands for the arguments of fusions that are turned off.
        one = cute.make_tensor(factor, cute.make_layout(1))
        z = cute.make_tensor(c, result)
        kernel(x, x, one, one, y, x_scales, y_scales, z, one, one, one, one, ctas, stream)

    types = values, values, scales, scales, cutlass.BFloat16, cutlass.Float32
    pointers = (make_ptr(each, 16, cute.AddressSpace.gmem, assumed_align=16) for each in types)
    with folder:
        compiled = cute.compile(launch, *pointers, make_fake_stream())
    return compiled.__ptx__.rstrip("\0"), tuple(map(int, kernel.epi_tile))


def _divisor(value):
    """CuTe's `FastDivmodDivisor`: the value, its reciprocal and two shifts."""
    bits = (value - 1).bit_length()
    reciprocal = 2**32 * (2**bits - value) // value + 1
    return struct.pack("IIBBxx", value, reciprocal, min(bits, 1), max(bits - 1, 0))


def multiply(name, a, b, tile_k=128, ctas=3, seeds=(0,)):
    """The PTX and a result for each seed. `a` and `b` have the same shape."""
    size, depth = a.values.shape
    ptx, stored = sm120_packages.call(_compile, name, size, depth, tile_k, ctas)
    element, block = SCALED_FORMATS[name]
    c = aligned(np.zeros((size, size), ml_dtypes.bfloat16))

    # The DSL's host code writes a GPU's own encoding of tensor maps, so they are made anew here.
    fp4, row_bytes = ("packed", tile_k // 2) if element == "e2m1" else (None, tile_k)
    maps = [qt.sim.TensorMap(each.data, (_TILE, tile_k), row_bytes, fp4=fp4) for each in (a, b)]
    count = tile_k // block // 4
    for each in (a, b):
        atoms = block_scales(each.scales).view(np.uint16).reshape(size // _TILE, -1, 256)
        # CuTe puts K before the rows only if a box takes several atoms along it.
        atoms = atoms if count > 1 else atoms.swapaxes(0, 1)
        maps.append(qt.sim.TensorMap(atoms, (1, count, 256), 0))
    columns = min(stored[1], 64)
    maps.append(qt.sim.TensorMap(c, (stored[0], columns), 2 * columns))

    # Of the rest it reads only the factor, and the divisors by which it finds a tile.
    factor = np.ones(1, np.float32)
    address = struct.pack("Q", factor.ctypes.data)
    by_size = {8: address, 12: _divisor(size // _TILE), 16: bytes(16)}
    sizes = map(int, re.findall(r"^\s*\.param \.align .*\[(\d+)\]", ptx, re.MULTILINE))
    remaining = iter(maps)
    arguments = [next(remaining) if each == 128 else by_size[each] for each in sizes]

    results = []
    for seed in seeds:
        c[...] = np.nan
        qt.sim.launch(
            ptx,
            (1, 1, min(ctas, (size // _TILE) ** 2)),
            _THREADS,
            arguments,
            shared_bytes=_SHARED_BYTES,
            buffers=[factor],
            seed=seed,
            **PEER_CHECKS,
        )
        results.append(c.copy())
    return ptx, results
