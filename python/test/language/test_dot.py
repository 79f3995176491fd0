"""`tl.dot` and `tl.dot_scaled` on each kind of operand."""

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product, small_integers
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from reference import BLOCK, blocked, decode, random_bytes, relative_error

import quartile as qt
import quartile.language as tl


@qt.jit
def plain(a, b, c, A: tl.constexpr, B: tl.constexpr, PRECISION: tl.constexpr = None):
    origin = (0,) * len(A)
    acc = c.load(origin, (*A[:-1], B[-1]))
    c.store(origin, tl.dot(a.load(origin, A), b.load(origin, B), acc, PRECISION))


@pytest.mark.parametrize(
    ("left", "right", "result", "lhs_shape", "width"),
    [
        (np.float16, np.float16, np.float16, (16, 16), 16),
        (bfloat16, bfloat16, np.float32, (32, 64), 128),
        (float8_e4m3fn, float8_e5m2, np.float32, (64, 32), 32),
        (np.float32, np.float32, np.float32, (64, 16), 32),
        (np.int8, np.int8, np.int32, (16, 512), 16),
        (np.float16, np.float16, np.float32, (2, 16, 32), 16),
    ],
)
def test_types(device, rng, left, right, result, lhs_shape, width):
    a = small_integers(rng, lhs_shape, left)
    b = small_integers(rng, (*lhs_shape[:-2], lhs_shape[-1], width), right)
    if left is np.int8:
        a, b = a * 31, b * 31
    c = small_integers(rng, (*lhs_shape[:-1], width), result)
    expected = product(a, b) + c
    launch(device, plain, (1,), AsView(a), AsView(b), AsView(c), a.shape, b.shape)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(("precision", "error"), [("tf32", 2e-3), ("tf32x3", 2e-6), ("ieee", 2e-7)])
def test_precision(device, rng, precision, error):
    a, b = rng.standard_normal((2, 32, 32), np.float32)
    a[0, 0] = np.inf
    c = np.zeros((32, 32), np.float32)
    launch(device, plain, (1,), AsView(a), AsView(b), AsView(c), a.shape, b.shape, precision)
    np.testing.assert_array_equal(c[0], np.sign(b[0]) * np.inf)
    assert relative_error(c[1:], product(a[1:], b)) < error


@qt.jit
def unscramble(scales, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    atoms = scales.reshape(ROWS // 128, COLUMNS // 4, 32, 4, 4)
    return atoms.trans(0, 3, 2, 1, 4).reshape(ROWS, COLUMNS)


@qt.jit
def from_descriptors(a, a_scales, b, b_scales, c, K, FORMATS: tl.constexpr, J: tl.constexpr):
    acc = tl.zeros((128, 128), tl.float32)
    down = tl.program_id(0)
    for step in range(K):
        x = a.load([down * 128, step * a.block_shape[1]])
        y = b.load([0, step * b.block_shape[1]])
        x_scales = unscramble(a_scales.load([0, down, step * (J // 4), 0, 0]), 128, J)
        y_scales = unscramble(b_scales.load([0, 0, step * (J // 4), 0, 0]), 128, J)
        acc = tl.dot_scaled(x, x_scales, FORMATS[0], y.T, y_scales, FORMATS[1], acc)
    c.store((down * 128, 0), acc)


@qt.jit
def from_pointers(a, a_scales, b, b_scales, c, K, FORMATS: tl.constexpr, J: tl.constexpr):
    span, down = tl.arange(0, 128), tl.program_id(0)
    A: tl.constexpr = 64 if FORMATS[0] == "e2m1" else 128
    a += (down * 128 + span[:, None]) * (K * A) + tl.arange(0, A)[None, :]
    b += span[None, :] * (K * 64) + tl.arange(0, 64)[:, None]
    atoms = (
        tl.arange(0, J // 4)[:, None, None] * 512
        + tl.arange(0, 32)[:, None] * 16
        + tl.arange(0, 16)
    )
    a_scales += down * (K * J * 128) + atoms
    b_scales += atoms
    acc = tl.zeros((128, 128), tl.float32)
    for _ in range(K):
        x_scales, y_scales = (
            unscramble(tl.load(a_scales), 128, J),
            unscramble(tl.load(b_scales), 128, J),
        )
        acc = tl.dot_scaled(tl.load(a), x_scales, FORMATS[0], tl.load(b), y_scales, FORMATS[1], acc)
        a, b, a_scales, b_scales = a + A, b + 64, a_scales + J * 128, b_scales + J * 128
    c.store((down * 128, 0), acc)


@pytest.mark.parametrize("formats", [("nvfp4", "nvfp4"), ("mxfp4", "mxfp4"), ("mxfp8", "mxfp4")])
@pytest.mark.parametrize("kernel", [from_descriptors, from_pointers], ids=lambda each: each.name)
def test_block_scaled_matmul(device, rng, kernel, formats):
    per_step, arguments, real = 128 // BLOCK[formats[0]], [], []
    for rows, format in zip((256, 128), formats, strict=True):
        data, scales = random_bytes(rng, (rows, 384), format)
        real.append(decode(data, scales, format))
        atoms = blocked(scales).reshape(1, rows // 128, -1, 2, 256)
        atoms = atoms.view(float8_e4m3fn) if format == "nvfp4" else atoms
        if kernel is from_descriptors:
            data = AsView(data, (128, data.shape[1] // 3))
            atoms = AsView(atoms, (1, 1, per_step // 4, 2, 256))
        arguments += [data, atoms]
    c = poisoned((256, 128))
    names = tuple("e4m3" if format == "mxfp8" else "e2m1" for format in formats)
    compiled = launch(device, kernel, (2,), *arguments, AsView(c), 3, names, per_step)
    assert relative_error(c, real[0] @ real[1].T) < 1e-5
    assert any("blocked layout" in line for line in compiled.remarks)


@qt.jit
def weights_only(a, b, b_scales, c, FORMAT: tl.constexpr, ALONG_K: tl.constexpr):
    codes = b.load((0, 0), (32, 64) if ALONG_K else (64, 32))
    x, scales = a.load((0, 0), (16, 64)), b_scales.load((0, 0), (64, 2))
    c.store((0, 0), tl.dot_scaled(x, None, FORMAT, codes, scales, "e2m1", rhs_k_pack=ALONG_K))


@pytest.mark.parametrize(
    ("dtype", "name", "along_k"),
    [(bfloat16, "bf16", True), (np.float16, "fp16", False), (float8_e4m3fn, "e4m3", True)],
)
def test_unscaled_times_mxfp4(device, rng, dtype, name, along_k):
    a = small_integers(rng, (16, 64), dtype)
    data, scales = random_bytes(rng, (64, 64), "mxfp4")
    codes = np.stack([data & 15, data >> 4], -1).reshape(64, 64).T
    packed = data.T if along_k else codes[:, ::2] | codes[:, 1::2] << 4
    c = poisoned((16, 64))
    arguments = map(AsView, (a, np.ascontiguousarray(packed), scales, c))
    launch(device, weights_only, (1,), *arguments, name, along_k)
    np.testing.assert_array_equal(c, product(a, decode(data, scales, "mxfp4").T))
