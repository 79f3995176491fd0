"""Holds the simulator's clock against published times of one CTA's main loop on a B200.

    python python/benchmarks/judge_clock_b200.py

It needs nvcc but no GPU. SemiAnalysis's microbench-blackwell timed CUTLASS on one tile with
K = 131072; `clock/main_loop.cu` has the same loop. The source gives no clock rate, so that alone
is taken from its times.
"""

import statistics
from pathlib import Path

import numpy as np

import quartile as qt

DEPTH, ROWS, CLOCK_RATE = 131072, 128, 1.3e9
SHARED_BYTES, MOST_STAGES = 220 * 1024, 32

PUBLISHED = {
    ("bf16", 256, 64): (1537, 1038, 821),
    ("bf16", 128, 64): (1164, 786, 600, 492, 429, 422),
    ("bf16", 64, 64): (762, 508, 385, 318, 317, 317),
    ("bf16", 16, 64): (669, 448, 338, 274, 252, 252),
    ("bf16", 128, 16): (3333, 2380, 1988, 1643, 1619, 1618),
    ("FP8", 128, 128): (444, 297, 227, 217, 217, 217),
}
"""By type, N and K of the tile: microseconds with 2 to 6 stages, and with the most that fit."""


def predict(loop: qt.sim.CudaFile, kind: str, columns: int, depth: int, place: int) -> float:
    size = 1 if kind == "FP8" else 2
    most = min(SHARED_BYTES // ((ROWS + columns) * depth * size), MOST_STAGES)
    stages = (2, 3, 4, 5, 6, most)[place]
    a, b = (np.zeros((rows, DEPTH * size), np.uint8) for rows in (ROWS, columns))
    with qt.sim.profile(clock=True, clock_rate=CLOCK_RATE, warm=True) as launches:
        loop.call("run", a, b, columns, DEPTH * size, depth * size, kind == "FP8", stages)
    return launches[0].predicted_seconds * 1e6


def main() -> None:
    loop = qt.sim.load_cuda(Path(__file__).parent / "clock" / "main_loop.cu", "sm_100a")
    print("Microseconds, predicted / published, by the number of stages\n")
    print("| Tile | 2 | 3 | 4 | 5 | 6 | Most |\n| --- |" + 6 * " ---: |")
    errors = []
    for tile, times in PUBLISHED.items():
        pairs = [(predict(loop, *tile, place), time) for place, time in enumerate(times)]
        errors += [abs(predicted / time - 1) for predicted, time in pairs]
        cells = [f"{predicted:.0f} / {time}" for predicted, time in pairs] + [""] * (6 - len(times))
        print(f"| {tile[0]} {ROWS} x {tile[1]} x {tile[2]} | {' | '.join(cells)} |", flush=True)
    print(f"\nThe median error is {statistics.median(errors):.1%}, the worst {max(errors):.1%}.")


if __name__ == "__main__":
    main()
