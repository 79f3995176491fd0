"""Time on the host: to launch a kernel, and to compile one. Both get the same source."""

import importlib
import os
import statistics
import sys
import tempfile
import time
import timeit
from pathlib import Path
from unittest import mock

import torch
from harness import Result, WrongResult

LIBRARIES = {"Quartile": "quartile", "Triton": "triton"}

SOURCE = """
import {library} as triton
import {library}.language as tl

@triton.jit
def nothing(a, b, c, m, n, k, stride_a, stride_b, stride_c, BLOCK: tl.constexpr):
    pass

@triton.jit
def matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        x = tl.load(a + m * K + k[None, :], m < M, 0.0)
        acc = tl.dot(x, tl.load(b + k[:, None] * N + n), acc)
    tl.store(c + m * N + n, acc.to(tl.float16), m < M)
"""


def seconds(function, *args, **kwargs):
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def time_compiling(name, kernels):
    M, N, K = 128, 4096, 4096
    a, b, c = (torch.randn(shape, device="cuda").half() for shape in ((M, K), (K, N), (M, N)))
    expected = a.double() @ b.double()
    times = []
    for stages in (2, 3, 4, 5):
        c.fill_(torch.nan)
        launch = kernels.matmul[1, N // 128]
        times.append(
            seconds(launch, a, b, c, M, N, K, 128, 128, 32, num_warps=8, num_stages=stages)
        )
        if not (c - expected).norm() < 1e-3 * expected.norm():
            raise WrongResult(f"{name}, float16 GEMM with {stages} stages")
    yield Result("first compile in a process", name, times[0] * 1e6)
    yield Result("later cold compile", name, statistics.median(times[1:]) * 1e6)


def time_launching(name, launch, count=500):
    times = timeit.repeat(launch, setup=torch.cuda.synchronize, repeat=21, number=count)
    return Result("launch, ten arguments", name, statistics.median(times) / count * 1e6)


def time_library(name, library):
    kernels = importlib.import_module(f"in_{library}")
    yield from time_compiling(name, kernels)
    a, b, c = torch.empty(3, 64, device="cuda")
    yield time_launching(
        name, lambda: kernels.nothing[(1,)](a, b, c, 128, 4096, 4096, 4096, 4096, 4096, 64)
    )


def run():
    """Run this suite first, or its first compile is not the process's."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {f"{library.upper()}_CACHE_DIR": folder for library in LIBRARIES.values()}
        with mock.patch.dict(os.environ, caches), mock.patch("sys.path", [folder, *sys.path]):
            for library in LIBRARIES.values():
                Path(folder, f"in_{library}.py").write_text(SOURCE.format(library=library))
            for name, library in LIBRARIES.items():
                yield from time_library(name, library)
    yield time_launching("for scale: Tensor.neg_", torch.zeros(8, device="cuda").neg_)
