"""Kernels without a dot, written as people write them for Triton."""

import numpy as np
import pytest
from launching import launch, poisoned
from ml_dtypes import bfloat16

import quartile as triton
import quartile.language as tl


@triton.jit
def gated_gelu(x_ptr, gate_ptr, out_ptr, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    x = tl.load(x_ptr + offsets, mask=inside).to(tl.float32)
    gate = tl.load(gate_ptr + offsets, mask=inside, eviction_policy="evict_first")
    inner = 0.7978845608 * (x + 0.044715 * x * x * x)
    tl.store(out_ptr + offsets, x * tl.sigmoid(2 * inner) * gate, mask=inside)


@pytest.mark.parametrize(
    ("count", "dtype"), [(1, np.float32), (1000, np.float16), (2048, bfloat16)]
)
def test_elementwise(device, rng, count, dtype):
    x, gate = rng.standard_normal((2, count)).astype(dtype)
    out = poisoned(count + 8)
    grid = lambda meta: (triton.cdiv(count, meta["BLOCK"]),)  # noqa: E731
    launch(device, gated_gelu, grid, x, gate, out, count, BLOCK=512)
    x, gate = x.astype(np.float64), gate.astype(np.float64)
    expected = 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))) * gate
    np.testing.assert_allclose(out[:count], expected, rtol=1e-4, atol=1e-6)
    assert np.isnan(out[count:]).all()


@triton.jit
def softmax(out_ptr, x_ptr, stride, rows, columns, BLOCK: tl.constexpr):
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        offsets = tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * stride + offsets, offsets < columns, other=-float("inf"))
        weights = tl.exp(x - tl.max(x, axis=0))
        tl.store(out_ptr + row * stride + offsets, weights / tl.sum(weights), offsets < columns)


@pytest.mark.parametrize(("columns", "num_warps"), [(5, 1), (781, 4), (1024, 8)])
def test_softmax(device, rng, columns, num_warps):
    x = 8 * rng.standard_normal((7, columns), np.float32)
    out = poisoned(x.shape)
    block = triton.next_power_of_2(columns)
    launch(device, softmax, (3,), out, x, columns, 7, columns, BLOCK=block, num_warps=num_warps)
    weights = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True), rtol=1e-4)


@triton.jit
def norm(x_ptr, out_ptr, weight_ptr, bias_ptr, width, eps, BLOCK: tl.constexpr):
    """A layer norm, or without a bias an RMS norm."""
    x_ptr += tl.program_id(0) * width
    out_ptr += tl.program_id(0) * width
    mean = 0.0
    if bias_ptr is not None:
        total = tl.zeros([BLOCK], dtype=tl.float32)
        for start in range(0, width, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            total += tl.load(x_ptr + columns, mask=columns < width, other=0.0)
        mean = tl.sum(total, axis=0) / width
    squares = tl.zeros([BLOCK], dtype=tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + columns, mask=columns < width).to(tl.float32)
        centred = tl.where(columns < width, x - mean, 0.0)
        squares += centred * centred
    inverse = tl.rsqrt(squares.sum() / width + eps)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        inside = columns < width
        y = (
            (tl.load(x_ptr + columns, inside) - mean)
            * inverse
            * tl.load(weight_ptr + columns, inside)
        )
        if bias_ptr is not None:
            y += tl.load(bias_ptr + columns, inside)
        tl.store(out_ptr + columns, y, inside)


@pytest.mark.parametrize("is_layer_norm", [True, False])
def test_norm(device, rng, is_layer_norm):
    x = (rng.standard_normal((5, 600)) + 1).astype(np.float16)
    weight, bias = rng.standard_normal((2, 600), np.float32)
    out = poisoned(x.shape)
    launch(
        device, norm, (5,), x, out, weight, bias if is_layer_norm else None, 600, 1e-5, BLOCK=256
    )
    centred = x.astype(np.float64) - is_layer_norm * x.mean(1, np.float64, keepdims=True)
    expected = centred / np.sqrt((centred**2).mean(1, keepdims=True) + 1e-5) * weight
    np.testing.assert_allclose(out, expected + is_layer_norm * bias, rtol=1e-4, atol=1e-5)


@triton.jit
def transpose(x_ptr, out_ptr, height, width, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    x = tl.load(x_ptr + rows[:, None] * width + columns[None, :], inside)
    tl.store(out_ptr + columns[:, None] * height + rows[None, :], tl.trans(x), inside.T)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int64])
@pytest.mark.parametrize("shape", [(64, 128), (37, 70)])
def test_transpose(device, rng, shape, dtype):
    x = rng.integers(0, 200, shape).astype(dtype)
    out = poisoned(shape[::-1], dtype)
    launch(device, transpose, (2, 2), x, out, *shape, BM=32, BN=64)
    np.testing.assert_array_equal(out, x.T)
