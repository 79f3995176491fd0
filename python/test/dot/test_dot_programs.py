"""Programs around a dot: roles and rings are derived, not matched."""

import numpy as np
import pytest
from gemm_kernels import product, run, wide_gemm
from reference import random_scaled

import quartile as qt
import quartile.language as tl

M, N, K = 200, 136, 608


@pytest.fixture
def problem(rng):
    a, a_values = random_scaled(rng, (M, K), exact=True)
    b, b_values = random_scaled(rng, (N, K), exact=True)
    return a, b, a_values @ b_values.T


@qt.jit
def dual(a, b1, b2, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    first = tl.zeros((BM, BN), tl.float32)
    second = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], BK):
        x = a.load((m, k), (BM, BK))
        first = tl.dot(x, b1.load((n, k), (BN, BK)).T, first)
        second = tl.dot(x, b2.load((n, k), (BN, BK)).T, second)
    c.store((m, n), tl.maximum(first, 0.0) - 2 * second)


@pytest.mark.parametrize("tile", [(128, 128, 256), (128, 64, 64)], ids=str)
def test_two_dots_sharing_a(device, rng, tile):
    (a, x), (b1, y1), (b2, y2) = (random_scaled(rng, (rows, K), exact=True) for rows in (M, N, N))
    found, _ = run(device, dual, (a, b1, b2), (M, N), tile)
    np.testing.assert_array_equal(found, np.maximum(x @ y1.T, 0) - 2 * x @ y2.T)


@qt.jit
def persistent(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    across = tl.cdiv(c.shape[1], BN)
    for tile in range(tl.program_id(0), tl.cdiv(c.shape[0], BM) * across, tl.num_programs(0)):
        m, n = tile // across * BM, tile % across * BN
        c.store((m, n), product(a, b, m, n, tl.zeros((BM, BN), tl.float32), BK))


@pytest.mark.parametrize("programs", [1, 4, 7])
def test_a_k_loop_inside_a_loop_over_tiles(device, problem, programs):
    *inputs, expected = problem
    found, _ = run(device, persistent, inputs, (M, N), (128, 64, 256), grid=(programs,))
    np.testing.assert_array_equal(found, expected)


@qt.jit
def accumulating(a, b, start, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    c.store((m, n), product(a, b, m, n, start.load((m, n), (BM, BN)), BK))


def test_a_loaded_initial_accumulator(device, rng, problem):
    a, b, expected = problem
    start = rng.integers(-99, 99, (M, N)).astype(np.float32)
    found, _ = run(device, accumulating, (a, b, start), (M, N))
    np.testing.assert_array_equal(found, start + expected)


def test_accumulating_in_place(device, rng, problem):
    a, b, expected = problem
    start = rng.integers(-99, 99, (M, N)).astype(np.float32)
    c = device.put(start.copy())
    accumulating[(2, 2)](device.put(a), device.put(b), qt.view(c), qt.view(c), 128, 128, 128)
    np.testing.assert_array_equal(device.get(c), start + expected)


@qt.jit
def biased(a, b, bias, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = product(a, b, m, n, tl.zeros((BM, BN), tl.float32), BK)
    c.store((m, n), acc + bias.load((n,), (BN,))[None, :])


def test_a_bias_in_the_epilogue(device, rng, problem):
    a, b, expected = problem
    bias = rng.integers(-99, 99, N).astype(np.float16)
    found, _ = run(device, biased, (a, b, bias), (M, N))
    np.testing.assert_array_equal(found, expected + bias)


@qt.jit
def triangular(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    for row in range(4):
        acc = tl.full((BM, BN), 3.0, tl.float32)
        for k in range(0, row % 2 * row * BK, BK):
            acc = tl.dot(a.load((0, k), (BM, BK)), b.load((0, k), (BN, BK)).T, acc)
        c.store((row * BM, 0), acc)


def test_loops_of_zero_trips_among_others(device, rng):
    (a, x), (b, y) = (random_scaled(rng, (128, 384), exact=True) for _ in range(2))
    found, _ = run(device, triangular, (a, b), (512, 128), (128, 128, 128), grid=(1,))
    expected = [3 + x[:, :depth] @ y[:, :depth].T for depth in (0, 128, 0, 384)]
    np.testing.assert_array_equal(found, np.vstack(expected))


def test_no_depth_at_all(device, rng):
    inputs = [random_scaled(rng, (rows, 0))[0] for rows in (M, N)]
    found, _ = run(device, wide_gemm, inputs, (M, N))
    np.testing.assert_array_equal(found, 0)


@qt.jit
def dequantize(a, c, BM: tl.constexpr, BK: tl.constexpr):
    m, k = tl.program_id(0) * BM, tl.program_id(1) * BK
    c.store((m, k), a.load((m, k), (BM, BK)).dequantize(tl.float32))


def test_a_kernel_with_no_dot(device, rng):
    a, values = random_scaled(rng, (M, K))
    found, _ = run(device, dequantize, (a,), (M, K), (32, 128))
    np.testing.assert_array_equal(found, values)


@qt.jit
def decaying(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], BK):
        acc = tl.dot(a.load((m, k), (BM, BK)), b.load((n, k), (BN, BK)).T, acc * 0.5)
    c.store((m, n), acc)


def test_an_accumulator_rewritten_in_the_loop(device, rng):
    (a, x), (b, y) = (random_scaled(rng, (rows, 768), exact=True) for rows in (M, N))
    found, _ = run(device, decaying, (a, b), (M, N))
    np.testing.assert_array_equal(found, (x * np.repeat([0.25, 0.5, 1], 256)) @ y.T)


@qt.jit
def stopping(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    acc, k = tl.zeros((BM, BN), tl.float32), 0
    while tl.max(tl.abs(acc)) < 1000 and k < a.shape[1]:
        acc = tl.dot(a.load((0, k), (BM, BK)), b.load((0, k), (BN, BK)).T, acc)
        k += BK
    c.store((0, 0), acc)


def test_control_flow_that_depends_on_a_product(device, rng):
    (a, x), (b, y) = (random_scaled(rng, (128, 1024), exact=True) for _ in range(2))
    found, _ = run(device, stopping, (a, b), (128, 128), (128, 128, 64))
    sums = (x[:, :depth] @ y[:, :depth].T for depth in range(64, 1024, 64))
    np.testing.assert_array_equal(found, next(each for each in sums if abs(each).max() >= 1000))


@qt.jit
def power(x, c, BM: tl.constexpr, BN: tl.constexpr):
    for _ in range(2):
        tile = x.load((0, 0), (BM, BN))
        x.store((0, 0), tl.dot(tile, tile).to(tl.float16))
    c.store((0, 0), x.load((0, 0), (BM, BN)).to(tl.float32))


def test_a_load_stays_behind_a_store_to_it(device, rng):
    x = np.eye(64, dtype=np.float16)[rng.permutation(64)] * 2
    found, _ = run(device, power, (x.copy(),), (64, 64), (64, 64))
    np.testing.assert_array_equal(found, np.linalg.matrix_power(x.astype(np.float64), 4))
