"""Builds a block-scaled GEMM of CUTLASS, and runs it in the simulator."""

import ctypes
import importlib.metadata
import importlib.util
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from sim_support import PEER_CHECKS, aligned, block_scales

import quartile as qt
from other_compilers import cuda_peer

_WIDE, _NARROW = ctypes.POINTER(ctypes.c_uint64), ctypes.POINTER(ctypes.c_uint32)
_ADDRESS, _INT = ctypes.c_void_p, ctypes.c_int
_DTYPES = {0: np.uint8, 1: np.uint16, 7: np.float32, 13: np.uint8, 14: np.uint8}
_FP4_LAYOUTS = {13: "packed", 14: "padded"}


@ctypes.CFUNCTYPE(None, _ADDRESS, _INT, _INT, _ADDRESS, _WIDE, _WIDE, _NARROW, _INT)
def encode_tiled(destination, code, rank, address, extents, strides, box, swizzle):
    """Stands in for the driver's cuTensorMapEncodeTiled."""
    first = np.frombuffer((ctypes.c_uint8 * 16).from_address(address), _DTYPES[code])
    fp4 = _FP4_LAYOUTS.get(code)
    shape = [extents[0] // 2 if fp4 else extents[0], *extents[1:rank]]
    array = as_strided(first, shape[::-1], [first.itemsize, *strides[: rank - 1]][::-1])
    tensor_map = qt.sim.TensorMap(array, box[:rank][::-1], (0, 32, 64, 128)[swizzle], fp4=fp4)
    ctypes.memmove(destination, bytes(tensor_map), 128)


def build(architecture, formats, tile, cluster):
    package = importlib.util.find_spec("cutlass_library")
    if package is None:
        pytest.skip("needs the nvidia-cutlass package")
    include = Path(package.submodule_search_locations[0]) / "source" / "include"
    source = Path(__file__).with_name("cutlass_gemm.cu").read_text()
    source += f"// CUTLASS {importlib.metadata.version('nvidia-cutlass')}\n"
    names = ("ARCHITECTURE", "FORMAT_A", "FORMAT_B", "TILE_M", "TILE_N", "CLUSTER_M", "CLUSTER_N")
    values = (architecture, *formats, *tile, *cluster)
    flags = [f"-D{name}={value}" for name, value in zip(names, values, strict=True)]
    flags += [f"-I{include}", "-DNDEBUG", "--expt-relaxed-constexpr"]
    folder = cuda_peer.build(source, f"sm_{architecture}a", *flags, library=True)
    return (folder / "kernel.ptx").read_text(), ctypes.CDLL(str(folder / "kernel.so"))


def multiply(ptx, host, a, b, cluster=(1, 1), seeds=(0,)):
    """A result for each seed, from what `build` has returned."""
    (m, k), n = a.values.shape, len(b.values)
    d = aligned(np.zeros((m, n), np.float32))
    arrays = [a.data, block_scales(a.scales), b.data, block_scales(b.scales), d]
    parameters, sizes = ctypes.create_string_buffer(8192), (ctypes.c_uint32 * 5)()
    addresses = [_ADDRESS(array.ctypes.data) for array in arrays]
    size = host.prepare(encode_tiled, m, n, k, *addresses, parameters, sizes)

    results = []
    for seed in seeds:
        d[...] = np.nan
        qt.sim.launch(
            ptx,
            sizes[:3],
            sizes[3],
            [parameters.raw[:size]],
            shared_bytes=sizes[4],
            cluster=cluster,
            buffers=arrays,
            seed=seed,
            **PEER_CHECKS,
        )
        results.append(d.copy())
    return results
