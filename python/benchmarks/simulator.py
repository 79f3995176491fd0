"""Times the simulator on an NVFP4 GEMM beside NumPy's float32 matmul. Needs no GPU.

    python python/benchmarks/simulator.py

Fails if a run takes over 30 times NumPy's time or over 1 GB beyond its arrays, or if ten times
the grid takes more memory or much more than ten times the time.
"""

import argparse
import multiprocessing
import os
import sys
import time
from pathlib import Path

import numpy as np

import quartile as qt
import quartile.language as tl

M, N, K = 128, 7168, 16384
MEGABYTE = 2**20


@qt.jit
def gemm(a, b, c):
    m, n = tl.program_id(0) * 128, tl.program_id(1) * 128
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, a.shape[1], 256):
        acc = tl.dot(a.load((m, k), (128, 256)), b.load((n, k), (128, 256)).T, acc)
    c.store((m, n), acc)


def random_operand(rng, rows, depth):
    data = rng.integers(0, 256, (rows, depth // 2), np.uint8)
    scales = rng.integers(0x20, 0x40, rows * depth // 16, np.uint8)
    return qt.ScaledTensor(data, scales, "nvfp4", scale_layout="blocked")


def best_time(function):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def resident_bytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024


def measure(target, columns, depth):
    """Seconds in the simulator, seconds in NumPy, and the simulator's peak of memory."""
    rng = np.random.default_rng(0)
    a, b = random_operand(rng, M, depth), random_operand(rng, columns, depth)
    c = np.full((M, columns), np.nan, np.float32)
    with qt.simulate(target, strict=True):
        gemm.warmup(a, b, qt.view(c), grid=(1, columns // 128))
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
        before = resident_bytes("VmRSS")
        simulated = best_time(lambda: gemm[1, columns // 128](a, b, qt.view(c)))
        memory = resident_bytes("VmHWM") - before

    x, y = a.dequantize(), b.dequantize()
    native = best_time(lambda: x @ y.T)
    expected = x @ y.T
    if not np.linalg.norm(c - expected) < 1e-5 * np.linalg.norm(expected):
        raise ValueError(f"the result on {target} is wrong")
    return simulated, native, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", default=["sm_100a", "sm_90a"])
    targets = parser.parse_args().targets

    print(f"{len(os.sched_getaffinity(0))} cores\n")
    print("| Target | M x N x K | Simulator (s) | NumPy (s) | Ratio | Memory (MB) |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    misses = []
    for target in targets:
        rows = []
        for columns, depth in ((N, K), (2048, 2048), (20480, 2048)):
            # A process of its own, so that freed memory does not hide the peak.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                simulated, native, memory = pool.apply(measure, (target, columns, depth))
            rows.append((simulated, native, memory))
            cells = f"{simulated:.2f} | {native:.3f} | {simulated / native:.0f}"
            print(f"| {target} | {M} x {columns} x {depth} | {cells} | {memory // MEGABYTE} |")

        (simulated, native, memory), small, large = rows
        if simulated > 30 * native or memory > 1024 * MEGABYTE:
            misses.append(f"{target} is too slow or too large")
        if large[0] > 13 * small[0] or large[2] > small[2] + 16 * MEGABYTE:
            misses.append(f"{target} does not scale with the grid")
    sys.exit("\n".join(misses) or None)


if __name__ == "__main__":
    main()
