"""Dots of bytes and of float64, the precisions of float32, and batches of any rank."""

import re

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product, small_integers
from ml_dtypes import bfloat16
from reference import decode, random_bytes, relative_error

import quartile as qt
import quartile.language as tl

#: Targets that differ in their instructions for bytes or for float64.
OTHER_TARGETS = ["sm_80", "sm_103a", "sm_120a"]
BYTE_FORMS = {
    "sm_90a": r"wgmma\S*s32\.s8\.s8",
    "sm_100a": "kind::i8",
    "sm_100f": "kind::f16",
    "sm_103a": "kind::f16",
}
ON_ALL = pytest.mark.parametrize(
    "device",
    ["sm_90a", "sm_100a", *OTHER_TARGETS, pytest.param("gpu", marks=pytest.mark.gpu)],
    indirect=True,
)


@qt.jit
def gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = c.load((m, n), (BM, BN))
    for k in range(0, a.shape[1], BK):
        acc += tl.dot(a.load((m, k), (BM, BK)), b.load((k, n), (BK, BN)))
    c.store((m, n), acc)


def accumulate(device, a, b, c, tile, **options):
    grid = qt.cdiv(c.shape[0], tile[0]), qt.cdiv(c.shape[1], tile[1])
    return launch(device, gemm, grid, AsView(a), AsView(b), AsView(c), *tile, **options)


def any_integers(rng, shape, dtype, order="C"):
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, True), order=order)


def check_bytes(device, rng, tile, dtypes=(np.int8, np.int8), order="F", **options):
    m, n, k = tile[0] + 16, tile[1] + 16, 2 * tile[2] + 16
    a, b = any_integers(rng, (m, k), dtypes[0]), any_integers(rng, (k, n), dtypes[1], order)
    # About half of the sums wrap.
    c = rng.choice([-(2**31), 2**31 - 1], (m, n)).astype(np.int32)
    expected = (a.astype(np.int64) @ b + c).astype(np.int32)
    compiled = accumulate(device, a, b, c, tile, **options)
    np.testing.assert_array_equal(c, expected)
    return compiled


@ON_ALL
def test_bytes_run_on_integer_tensor_cores_where_there_are_any(device, rng):
    compiled = check_bytes(device, rng, (128, 64, 128))
    form = BYTE_FORMS.get(device.target, r"mma\.sync\S*s32\.s8\.s8")
    assert re.search(form, compiled.asm["ptx"])
    assert compiled.n_spills == 0 or "f16" in form


@pytest.mark.parametrize(
    ("tile", "order", "options"),
    [((2, 4, 16), "C", {}), ((64, 40, 32), "C", {}), ((256, 64, 64), "F", {"num_ctas": 2})],
    ids=str,
)
def test_bytes_in_other_shapes(device, rng, tile, order, options):
    check_bytes(device, rng, tile, order=order, **options)


@pytest.mark.parametrize("dtypes", [("u1", "u1"), ("u1", "i1"), ("i1", "u1")], ids="-".join)
def test_unsigned_bytes(device, rng, dtypes):
    check_bytes(device, rng, (32, 16, 64), tuple(map(np.dtype, dtypes)))


@pytest.mark.parametrize("device", ["sm_103a"], indirect=True)
def test_deep_sums_of_bytes_stay_exact_in_float16(device, rng):
    a, b = (rng.integers(120, 128, shape, np.int8) for shape in ((16, 2048), (2048, 16)))
    c = np.zeros((16, 16), np.int32)
    accumulate(device, a, b, c, (16, 16, 2048))
    np.testing.assert_array_equal(c, a.astype(np.int64) @ b)


@ON_ALL
@pytest.mark.parametrize(("tile", "order"), [((64, 32, 32), "C"), ((4, 2, 2), "F")], ids=str)
def test_float64(device, rng, tile, order):
    m, n, k = tile[0] + 2, tile[1] + 2, 3 * tile[2] + 2
    a, c = rng.standard_normal((m, k)), rng.standard_normal((m, n))
    b = np.asarray(rng.standard_normal((k, n)), order=order)
    expected = a @ b + c
    compiled = accumulate(device, a, b, c, tile)
    assert relative_error(c, expected) < 1e-14
    assert re.search(r"mma\.sync\S*f64", compiled.asm["ptx"]) and compiled.n_spills == 0


@qt.jit
def chain(a, b, c, SIZE: tl.constexpr):
    offsets = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)
    x, y = tl.load(a + offsets), tl.load(b + offsets)
    tl.store(c + offsets, tl.dot(tl.dot(x, x).to(y.dtype), y))


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [(np.float16, np.float64, np.float64), (np.int8, np.int8, np.int32)],
)
def test_a_product_as_a_factor(device, rng, first, second, result):
    a, b = small_integers(rng, (128, 128), first), small_integers(rng, (128, 128), second)
    a, b = (np.ascontiguousarray(x[:32, :32]) if result is np.float64 else x for x in (a, b))
    c = poisoned(a.shape, result)
    launch(device, chain, (1,), a, b, c, len(a))
    np.testing.assert_array_equal(c, product(product(a, a).astype(int).astype(second), b))


@qt.jit
def single(a, b, c, A: tl.constexpr, B: tl.constexpr, PRECISION: tl.constexpr = None):
    origin = (0,) * len(A)
    c.store(origin, tl.dot(a.load(origin, A), b.load(origin, B), input_precision=PRECISION))


def measure_error(device, rng, kernel, precision=None):
    a, b = rng.standard_normal((2, 32, 32), np.float32)
    a[0, 0] = np.inf
    c = poisoned((32, 32))
    launch(device, kernel, (1,), AsView(a), AsView(b), AsView(c), a.shape, b.shape, precision)
    np.testing.assert_array_equal(c[0], np.sign(b[0]) * np.inf)
    return relative_error(c[1:], product(a[1:], b))


@pytest.mark.parametrize(("precision", "error"), [("bf16x3", 2e-5), ("bf16x6", 5e-7)])
def test_float32_as_terms_of_bfloat16(device, rng, precision, error):
    assert measure_error(device, rng, single, precision) < error


def test_the_variable_sets_the_default_precision(device, rng, monkeypatch):
    assert measure_error(device, rng, qt.jit(single.fn)) > 1e-4
    monkeypatch.setenv("TRITON_F32_DEFAULT", "tf32x3")
    assert measure_error(device, rng, qt.jit(single.fn)) < 2e-6
    assert measure_error(device, rng, qt.jit(single.fn), "tf32") > 1e-4
    monkeypatch.setenv("TRITON_F32_DEFAULT", "fast")
    with pytest.raises(qt.CompileError, match="TRITON_F32_DEFAULT must be one of"):
        measure_error(device, rng, qt.jit(single.fn))


@pytest.mark.parametrize(
    ("batch", "dtype", "result"),
    [((2, 1, 2), bfloat16, np.float32), ((2,), np.int8, np.int32), ((2,), float, float)],
    ids=str,
)
def test_batches(device, rng, batch, dtype, result):
    a, b = small_integers(rng, (*batch, 8, 32), dtype), small_integers(rng, (*batch, 32, 16), dtype)
    c = poisoned((*batch, 8, 16), result)
    launch(device, single, (1,), AsView(a), AsView(b), AsView(c), a.shape, b.shape)
    np.testing.assert_array_equal(c, product(a, b))


@qt.jit
def short_blocks(a, a_scales, b, b_scales, c):
    x, y = a.load((0, 0), (32, 32)), b.load((0, 0), (32, 32))
    x_scales, y_scales = a_scales.load((0, 0), (32, 4)), b_scales.load((0, 0), (32, 4))
    c.store((0, 0), tl.dot_scaled(x, x_scales, "e2m1", y.T, y_scales, "e2m1"))


def test_e8m0_scales_for_blocks_of_16(device, rng):
    arguments, real = [], []
    for _ in range(2):
        data, _ = random_bytes(rng, (32, 64), "mxfp4")
        scales = rng.integers(125, 130, (32, 4), np.uint8)
        values = decode(data, np.full((32, 2), 127, np.uint8), "mxfp4")
        real.append(values * np.repeat(2.0 ** (scales - 127.0), 16, axis=1))
        arguments += [AsView(data), AsView(scales)]
    c = poisoned((32, 32))
    launch(device, short_blocks, (1,), *arguments, AsView(c))
    np.testing.assert_array_equal(c, real[0] @ real[1].T)
