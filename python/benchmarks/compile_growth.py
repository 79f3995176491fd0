"""How the time and memory from Python to PTX grow when a kernel is unrolled ten times as far."""

import multiprocessing
import os
import resource
import tempfile
import time

import numpy as np

import quartile as qt
import quartile.language as tl


@qt.jit
def arithmetic(p, q, matrix, n, TRIPS: tl.constexpr):
    i = tl.arange(0, 1024)
    x = tl.load(p + i)
    for trip in tl.static_range(TRIPS):
        x = x * x + trip
    tl.store(q + i, x)


@qt.jit
def copies(p, q, matrix, n, TRIPS: tl.constexpr):
    i = tl.arange(0, 1024)
    for trip in tl.static_range(TRIPS):
        tl.store(q + i + trip * n, tl.load(p + i + trip * n, i < n), i < n)


@qt.jit
def branches(p, q, matrix, n, TRIPS: tl.constexpr):
    i = tl.arange(0, 1024)
    x = tl.load(p + i)
    for trip in tl.static_range(TRIPS):
        if n > trip:
            x += tl.load(p + i + trip)
    tl.store(q + i, x)


@qt.jit
def loops(p, q, matrix, n, TRIPS: tl.constexpr):
    i = tl.arange(0, 1024)
    x = tl.load(p + i)
    for _ in tl.static_range(TRIPS):
        for k in range(n):
            x += tl.load(p + i + k)
    tl.store(q + i, x)


@qt.jit
def dots(p, q, matrix, n, TRIPS: tl.constexpr):
    acc = tl.zeros((128, 64), tl.float32)
    for start in range(0, n, 16 * TRIPS):
        for trip in tl.static_range(TRIPS):
            k = start + 16 * trip
            acc = tl.dot(matrix.load((0, k), (128, 16)), matrix.load((128, k), (64, 16)).T, acc)
    matrix.store((0, 0), acc)


USUAL_TRIPS = {"arithmetic": 100, "copies": 20, "branches": 20, "loops": 10, "dots": 2}


def measure(name: str, trips: int) -> tuple[float, float]:
    """CPU seconds, and the MiB by which the peak rises, in a process that compiles nothing else."""
    array = np.zeros((64, 64), np.float32)
    arguments = array, array, qt.view(array.astype(np.float16)), 32, trips
    with tempfile.TemporaryDirectory() as folder, qt.simulate("sm_100a"):
        os.environ["QUARTILE_CACHE_DIR"] = folder
        peak, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        globals()[name].warmup(*arguments)
        seconds = time.process_time() - start
        return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024


def main() -> None:
    print("| Kernel | Trips | Time | Memory | Time at 10x | Memory at 10x |\n" + "| --- " * 6 + "|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, trips in USUAL_TRIPS.items():
            cells = [name, str(trips)]
            for count in (trips, 10 * trips):
                seconds, mebibytes = min(pool.apply(measure, (name, count)) for _ in range(3))
                cells += [f"{seconds * 1e3:.0f} ms", f"{mebibytes:.0f} MiB"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
