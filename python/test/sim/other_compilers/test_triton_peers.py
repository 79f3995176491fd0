"""The simulator must get right what Triton compiles, since that runs on real GPUs."""

import re

import ml_dtypes
import numpy as np
import pytest

pytest.importorskip("triton")

from sim_support import SCALED_FORMATS, aligned, scaled_matrix, small_integers

from other_compilers import triton_kernels as kernels
from other_compilers.triton_peer import Descriptor, build, describe_scaled, launch, run

BLACKWELL, HOPPER, GEFORCE = 100, 90, 120


def unwritten(*shape):
    return aligned(np.full(shape, np.nan, np.float32))


def scaled_constants(name, tile_n, specialize):
    element, block = SCALED_FORMATS[name]
    depth = 256 if element == "e2m1" else 128
    return {"ELEMENT": element, "BLOCK": block, "BN": tile_n, "BK": depth, "SPECIALIZE": specialize}


@pytest.mark.parametrize("specialize", [False, True])
@pytest.mark.parametrize("tile_n", [64, 128, 256])
@pytest.mark.parametrize("name", SCALED_FORMATS)
def test_scaled_dot_through_tma(rng, name, tile_n, specialize):
    constants = scaled_constants(name, tile_n, specialize)
    m, n, k = 256, 256, 5 * constants["BK"]
    a, b = scaled_matrix(rng, name, m, k), scaled_matrix(rng, name, n, k)
    c = unwritten(m, n)
    arguments = describe_scaled(a, b, c, constants)
    ptx = run(kernels.scaled_tma, BLACKWELL, (2, n // tile_n), arguments, constants)
    assert "block_scale" in ptx
    np.testing.assert_array_equal(c, a.values @ b.values.T)


@pytest.mark.parametrize(("tile_n", "specialize"), [(64, False), (128, True), (256, False)])
@pytest.mark.parametrize("name", SCALED_FORMATS)
def test_scaled_dot_through_pointers(rng, name, tile_n, specialize):
    constants = scaled_constants(name, tile_n, specialize)
    m, n, k = 128, 256, 5 * constants["BK"]
    a, b = scaled_matrix(rng, name, m, k), scaled_matrix(rng, name, n, k)
    c = unwritten(m, n)
    arguments = [a.data, a.scales, b.data, b.scales, c, n, k]
    ptx = run(kernels.scaled_pointers, BLACKWELL, (1, n // tile_n), arguments, constants)
    assert "block_scale" in ptx
    np.testing.assert_array_equal(c, a.values @ b.values.T)


@pytest.mark.parametrize("name", SCALED_FORMATS)
def test_scaled_mma_sync(rng, name):
    constants = scaled_constants(name, 64, specialize=False)
    m, n, k = 128, 128, 3 * constants["BK"]
    a, b = scaled_matrix(rng, name, m, k), scaled_matrix(rng, name, n, k)
    c = unwritten(m, n)
    arguments = [a.data, a.scales, b.data, b.scales, c, n, k]
    ptx = run(kernels.scaled_pointers, GEFORCE, (1, 2), arguments, constants, num_stages=2)
    assert re.search(r"mma\.sync\S*block_scale", ptx)
    np.testing.assert_array_equal(c, a.values @ b.values.T)


def test_scaled_mma_sync_of_e5m2(rng):
    constants = scaled_constants("mxfp8", 64, specialize=False) | {"ELEMENT": "e5m2"}
    a, b = (scaled_matrix(rng, "mxfp8", 128, 384) for _ in range(2))
    x, y = (aligned(each.data.astype(np.float32).astype(ml_dtypes.float8_e5m2)) for each in (a, b))
    c = unwritten(128, 128)
    arguments = [x, a.scales, y, b.scales, c, 128, 384]
    ptx = run(kernels.scaled_pointers, GEFORCE, (1, 2), arguments, constants, num_stages=2)
    assert "scale_vec::1X.f32.e5m2.e5m2" in ptx
    np.testing.assert_array_equal(c, a.values @ b.values.T)


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [
        (80, np.float16),
        (80, np.float32),
        (86, ml_dtypes.bfloat16),
        (89, ml_dtypes.float8_e4m3fn),
        (89, ml_dtypes.float8_e5m2),
    ],
)
def test_dot_before_hopper(rng, capability, dtype):
    m, n, k = 144, 48, 208
    a, b = small_integers(rng, (m, k), dtype), small_integers(rng, (n, k), dtype)
    c = unwritten(m, n)
    constants = {"BM": 64, "BN": 32, "BK": 64, "DOUBLE_A": False}
    ptx = run(kernels.dense_pointers, capability, (3, 2), [a, b, c, m, n, k], constants)
    assert "mma.sync" in ptx
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T)


@pytest.mark.parametrize(
    ("capability", "tile", "majors", "ctas", "specialize"),
    [
        (BLACKWELL, (128, 128, 64), "KK", 1, True),
        (BLACKWELL, (128, 64, 32), "KN", 1, False),
        (BLACKWELL, (64, 64, 16), "MK", 1, False),
        (BLACKWELL, (64, 16, 64), "MN", 1, False),
        (BLACKWELL, (256, 128, 64), "KN", 2, False),
        (BLACKWELL, (256, 64, 32), "KN", 2, False),
        (BLACKWELL, (256, 256, 64), "KN", 2, False),
        (HOPPER, (128, 128, 64), "KK", 1, False),
        (HOPPER, (64, 32, 32), "MN", 1, False),
        (HOPPER, (64, 16, 16), "KN", 1, False),
    ],
)
def test_half_dot_through_tma(rng, capability, tile, majors, ctas, specialize):
    m, n, k = 264, 136, 328
    tile_m, tile_n, tile_k = tile
    a, b = small_integers(rng, (m, k), np.float16), small_integers(rng, (n, k), np.float16)
    c = unwritten(m, n)

    def describe(matrix, rows, major):
        if major == "K":
            return Descriptor(matrix, (rows, tile_k))
        return Descriptor(aligned(matrix.T), (tile_k, rows))

    arguments = [describe(a, tile_m, majors[0]), describe(b, tile_n, majors[1])]
    arguments += [Descriptor(c, (tile_m, tile_n)), k]
    constants = dict(zip(("BM", "BN", "BK"), tile, strict=True))
    constants |= {"A_K_MAJOR": majors[0] == "K", "B_K_MAJOR": majors[1] == "K"}
    constants |= {"SPECIALIZE": specialize}
    grid = (-(-m // tile_m), -(-n // tile_n))
    ptx = run(kernels.dense_tma, capability, grid, arguments, constants, num_ctas=ctas)
    assert ("tcgen05.mma" if capability == BLACKWELL else "wgmma.mma_async") in ptx
    if ctas == 2:
        assert "tcgen05.mma.cta_group::2" in ptx
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T)


@pytest.mark.parametrize(
    ("capability", "rows", "double_a", "instruction"),
    [
        (BLACKWELL, 128, True, "tcgen05.mma"),
        (HOPPER, 64, False, "wgmma.mma_async"),
        (HOPPER, 64, True, "wgmma.mma_async"),
        (HOPPER, 32, False, "mma.sync"),
    ],
)
@pytest.mark.parametrize(
    "dtype", [np.float16, ml_dtypes.bfloat16, np.float32, ml_dtypes.float8_e4m3fn]
)
def test_dot_through_pointers(rng, capability, rows, double_a, instruction, dtype):
    m, n, k = 144, 48, 208
    a, b = small_integers(rng, (m, k), dtype), small_integers(rng, (n, k), dtype)
    c = unwritten(m, n)
    constants = {"BM": rows, "BN": 32, "BK": 64, "DOUBLE_A": double_a}
    ptx = run(kernels.dense_pointers, capability, (-(-m // rows), 2), [a, b, c, m, n, k], constants)
    assert instruction in ptx
    # Triton then has threads write the left factor to tensor memory.
    if capability == BLACKWELL and a.itemsize > 1:
        assert re.search(r"tcgen05\.mma\S* +\[[^]]*\], *\[", ptx)
    expected = a.astype(np.float32) @ b.astype(np.float32).T
    np.testing.assert_array_equal(c, expected * (1 + double_a))


@pytest.mark.parametrize("order", [("e4m3", "e5m2"), ("e5m2", "e4m3")])
@pytest.mark.parametrize("capability", [HOPPER, 89])
def test_two_kinds_of_fp8(rng, capability, order):
    dtypes = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
    a, b = (small_integers(rng, (64, 128), dtypes[kind]) for kind in order)
    c = unwritten(64, 64)
    constants = {"BM": 64, "BN": 64, "BK": 64, "DOUBLE_A": False}
    ptx = run(kernels.dense_pointers, capability, (1, 1), [a, b, c, 64, 64, 128], constants)
    assert re.search(r"k32(\.row\.col)?\.f32\.{}\.{}".format(*order), ptx)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T)


@pytest.mark.parametrize(
    ("capability", "double_a", "form"),
    [
        (80, False, "m16n8k32.row.col.satfinite.s32.s8.s8.s32"),
        (HOPPER, False, "m64n32k32.s32.s8.s8"),
        (HOPPER, True, "m64n32k32.s32.s8.s8"),
        pytest.param(BLACKWELL, False, "kind::i8", marks=pytest.mark.slow),
    ],
)
def test_dot_of_bytes(rng, capability, double_a, form):
    m, n, k = 144, 48, 208
    a, b = (aligned(rng.integers(-128, 128, (rows, k), np.int8)) for rows in (m, n))
    a >>= double_a
    c = aligned(np.full((m, n), -1, np.int32))
    arguments = [a, b, c, m, n, k]
    constants = {"BM": 128, "BN": 32, "BK": 64, "DOUBLE_A": double_a}
    # Triton 3.6 keeps integers on `mma.sync` there.
    newer = capability == BLACKWELL
    compiled = build(kernels.dense_pointers, capability, arguments, constants, newer=newer)
    launch(compiled, (2, 2), arguments)
    assert form in compiled.asm["ptx"]
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b.astype(np.int32).T * (1 + double_a))


@pytest.mark.parametrize(("capability", "shape"), [(80, "m8n8k4"), (HOPPER, "m16n8k16")])
def test_dot_of_doubles(rng, capability, shape):
    m, n, k = 48, 48, 80
    a, b = (aligned(rng.integers(-(2**22), 2**22, (rows, k)).astype(float)) for rows in (m, n))
    c = aligned(np.full((m, n), np.nan))
    constants = {"BM": 32, "BN": 32, "BK": 32, "DOUBLE_A": False}
    ptx = run(kernels.dense_pointers, capability, (2, 2), [a, b, c, m, n, k], constants)
    assert f"{shape}.row.col.f64.f64.f64.f64" in ptx
    np.testing.assert_array_equal(c, a @ b.T)


def test_fp8_times_padded_fp4(rng):
    a, b = scaled_matrix(rng, "mxfp8", 128, 512), scaled_matrix(rng, "mxfp4", 128, 512)
    c = unwritten(128, 128)
    arguments = [Descriptor(a.data, (128, 128)), a.scales, Descriptor(b.data, (128, 64)), b.scales]
    ptx = run(kernels.scaled_mixed, BLACKWELL, (1,), [*arguments, c], {"K": 512})
    assert "kind::mxf8f6f4" in ptx
    np.testing.assert_array_equal(c, a.values @ b.values.T)


def test_tensor_maps_built_on_the_device(rng):
    m, n, k = 144, 80, 208
    a, b = small_integers(rng, (m, k), np.float16), small_integers(rng, (n, k), np.float16)
    c = unwritten(m, n)
    ptx = run(kernels.dense_device_descriptors, HOPPER, (2, 2), [a, b, c, m, n, k], {})
    assert "tensormap.replace" in ptx
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T)


@pytest.mark.parametrize("capability", [BLACKWELL, HOPPER])
def test_reductions_scans_and_atomics(rng, capability):
    x = rng.standard_normal((9, 700), np.float32)
    y, prefix, totals = unwritten(9, 700), unwritten(9, 700), np.zeros(700, np.float32)
    run(kernels.softmax_and_totals, capability, (9,), [x, y, prefix, totals, 700], {"BLOCK": 1024})
    expected = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(y, expected, rtol=1e-5)
    np.testing.assert_allclose(prefix, expected.cumsum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(totals, expected.sum(axis=0), rtol=1e-5)
