"""CUTLASS's GEMMs, the only evidence for scales in a pair of CTAs and for padded ldmatrix."""

import ctypes
import importlib.metadata
import importlib.util
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from sim_support import PEER_CHECKS, aligned, block_scales, scaled_matrix

import quartile as qt
from other_compilers import cuda_peer

pytestmark = pytest.mark.slow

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


NVFP4, MXFP4, MXFP8 = (2 * (name,) for name in ("nvfp4", "mxfp4", "mxfp8"))


@pytest.mark.parametrize(
    ("architecture", "formats", "tile", "cluster", "forms"),
    [
        (100, NVFP4, (128, 192), (1, 1), ["tcgen05.mma.cta_group::1.kind::mxf4nvf4"]),
        (
            100,
            NVFP4,
            (256, 256),
            (2, 2),
            ["tcgen05.mma.cta_group::2.kind::mxf4nvf4", "multicast::cluster"],
        ),
        (120, NVFP4, (128, 128), (1, 1), ["mma.sync", "kind::mxf4nvf4", "scale_vec::4X"]),
        (120, MXFP4, (128, 128), (1, 1), ["mma.sync", "kind::mxf4nvf4", "scale_vec::2X"]),
        (120, MXFP8, (128, 128), (1, 1), ["mma.sync", "kind::mxf8f6f4", "scale_vec::1X"]),
        (120, ("mxfp8", "mxfp4"), (128, 128), (1, 1), ["e4m3.e2m1", "b8x16.b4x16_p64"]),
    ],
    ids=[
        "one CTA",
        "pairs with multicast",
        "sm_120a-nvfp4",
        "sm_120a-mxfp4",
        "sm_120a-mxfp8",
        "sm_120a-mixed",
    ],
)
def test_scaled_gemm(rng, architecture, formats, tile, cluster, forms):
    ptx, host = build(architecture, formats, tile, cluster)
    for form in forms:
        assert form in ptx

    m, n, k = 768, 768, 1280
    a, b = scaled_matrix(rng, formats[0], m, k), scaled_matrix(rng, formats[1], n, k)
    d = aligned(np.zeros((m, n), np.float32))
    arrays = [a.data, block_scales(a.scales), b.data, block_scales(b.scales), d]
    parameters, sizes = ctypes.create_string_buffer(8192), (ctypes.c_uint32 * 5)()
    addresses = [_ADDRESS(array.ctypes.data) for array in arrays]
    size = host.prepare(encode_tiled, m, n, k, *addresses, parameters, sizes)

    for seed in range(3):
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
        np.testing.assert_array_equal(d, a.values @ b.values.T)
