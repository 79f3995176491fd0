"""Ordinary CUDA through nvcc: divergence, calls, local memory, the maths library, printf."""

import ctypes
import math

import numpy as np
import pytest

import quartile as qt
from other_compilers import cuda_peer

SOURCE = r"""
#include <cassert>
#include <cstdio>

__constant__ int weights[4] = {3, 5, 7, 11};

__noinline__ __device__ unsigned collatz(unsigned long long n) {
  unsigned steps = 0;
  for (; n != 1; ++steps)
    n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}

extern "C" __global__ void diverge(unsigned *out) {
  __shared__ unsigned total;
  if (threadIdx.x == 0)
    total = 0;
  __syncthreads();
  if (threadIdx.x % 7 == 6)
    return;
  unsigned counts[4] = {};
  for (unsigned i = 0; i <= threadIdx.x % 5; ++i)
    counts[collatz(threadIdx.x + i + 1) % 4] += weights[i % 4];
  atomicAdd(&total, counts[threadIdx.x % 4]);
  __syncthreads();
  out[threadIdx.x] = 1000 * total + counts[threadIdx.x % 4];
}

extern "C" __global__ void functions(const float *x, float *single, double *wide) {
  int i = threadIdx.x;
  single[i] = sinf(x[i]) + erff(x[i]) + logf(fabsf(x[i])) + expf(-fabsf(x[i]));
  wide[i] = cos((double)x[i]) + pow(fabs((double)x[i]), 0.3);
}

extern "C" __global__ void speak(int limit) {
  printf("%d%% %5.2f %s %llx\n", -int(threadIdx.x), 0.5 + threadIdx.x, "text", 1ULL << 40);
  assert(threadIdx.x < limit);
}
"""


@pytest.fixture(scope="module", params=["sm_90a", "sm_100a"])
def ptx(request):
    return (cuda_peer.build(SOURCE, request.param, "-lineinfo") / "kernel.ptx").read_text()


def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


def test_divergence_and_calls(ptx):
    def own(t):
        return sum(
            (3, 5, 7, 11)[i % 4] for i in range(t % 5 + 1) if collatz(t + i + 1) % 4 == t % 4
        )

    out = np.zeros(100, np.uint32)
    qt.sim.launch(ptx, 1, 100, [out], entry="diverge", strict=True)
    total = sum(own(t) for t in range(100) if t % 7 != 6)
    assert list(out) == [0 if t % 7 == 6 else 1000 * total + own(t) for t in range(100)]


def test_maths_library(ptx, rng):
    x = (rng.standard_normal(256) * 10.0 ** rng.integers(-3, 14, 256)).astype(np.float32)
    single, wide = np.zeros(256, np.float32), np.zeros(256)
    qt.sim.launch(ptx, 1, 256, [x, single, wide], entry="functions")
    x = x.astype(np.float64)
    expected = np.sin(x) + np.vectorize(math.erf)(x) + np.log(abs(x)) + np.exp(-abs(x))
    np.testing.assert_allclose(single, expected, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(wide, np.cos(x) + abs(x) ** 0.3, rtol=1e-14)


def test_printf_and_assert(ptx, capsys):
    qt.sim.launch(ptx, 1, 2, [2], entry="speak")
    assert capsys.readouterr().out == "0%  0.50 text 10000000000\n-1%  1.50 text 10000000000\n"
    with pytest.raises(
        qt.SimulationError, match=r"lane 1, at .*kernel.cu:\d+: threadIdx.x < limit"
    ):
        qt.sim.launch(ptx, 1, 2, [1], entry="speak")


NARROW_SOURCE = r"""
#include <cuda_fp4.h>
#include <cuda_fp8.h>

// For the host these are software; for Blackwell each is one `cvt`.
__host__ __device__ void convert(const float2 *pairs, unsigned *out, unsigned i) {
  __half2_raw halves = __nv_cvt_fp4x2_to_halfraw2(i, __NV_E2M1);
  __nv_bfloat162_raw scales = __nv_cvt_e8m0x2_to_bf162raw(i % 255 | (254 - i % 255) << 8);
  out[4 * i] = halves.x | halves.y << 16;
  out[4 * i + 1] = scales.x | scales.y << 16;
  out[4 * i + 2] = __nv_cvt_float2_to_fp4x2(pairs[i], __NV_E2M1, cudaRoundNearest);
  out[4 * i + 3] = __nv_cvt_float2_to_e8m0x2(pairs[i], __NV_SATFINITE, cudaRoundPosInf);
}

extern "C" __global__ void on_device(const float2 *pairs, unsigned *out) {
  convert(pairs, out, threadIdx.x);
}

extern "C" void on_host(const float2 *pairs, unsigned *out) {
  for (unsigned i = 0; i < 256; ++i)
    convert(pairs, out, i);
}
"""


def test_narrow_conversions_agree_with_cuda_on_the_host(rng):
    folder = cuda_peer.build(NARROW_SOURCE, "sm_100a", library=True)
    ptx = (folder / "kernel.ptx").read_text()
    for form in ("f16x2.e2m1x2", "e2m1x2.f32", "bf16x2.ue8m0x2", "ue8m0x2.f32"):
        assert form in ptx
    pairs = rng.permutation(np.arange(-256, 256) / 32).astype(np.float32)  # Every tie too.
    found, expected = np.zeros((2, 1024), np.uint32)
    qt.sim.launch(ptx, 1, 256, [pairs, found])
    ctypes.CDLL(str(folder / "kernel.so")).on_host(pairs.ctypes, expected.ctypes)
    np.testing.assert_array_equal(found, expected)
