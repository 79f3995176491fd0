"""Counts the work around each MMA of a large NVFP4 GEMM on sm_120a. Needs no GPU; times nothing.

    make peers
    python python/benchmarks/sm120_main_loop.py [--only quartile] [--loops FOLDER]

Instructions are those of the innermost SASS loop around the MMAs. The loop of a load warp is not
among them. One ptxas assembles all the kernels, since 13.0 puts padding between MMAs that follow
each other, and 13.4 does not. Wavefronts of shared memory, with those of TMA's writes, are what the
simulator counts for a longer K, less what it counts for a shorter one.

Fails if Quartile has more of either than the best peer. The peers are those of the simulator's
tests, and every result that is counted is checked against NumPy.
"""

import argparse
import collections
import functools
import itertools
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import ml_dtypes
import numpy as np

import quartile as qt
from quartile._runtime import ptxas

TESTS = Path(__file__).resolve().parents[1] / "test"
sys.path[:0] = [str(TESTS), str(TESTS / "sim")]

from launching import disassemble, innermost_loops  # noqa: E402
from other_compilers import sm120_packages  # noqa: E402
from sim_support import ScaledMatrix, aligned, block_scales, scaled_matrix  # noqa: E402

TARGET = "sm_120a"
MMA = "OMMA"
OURS = "quartile"
PTXAS = sm120_packages.FOLDER / "triton" / "backends" / "nvidia" / "bin" / "ptxas-blackwell"
LARGE, SMALL = 4096, 256
"""M and N. The library chooses its tile by them; the peers are told theirs."""

Gemm = Callable[[ScaledMatrix, ScaledMatrix], tuple[str, np.ndarray]]
"""Gives the PTX, and a result that is NaN wherever it was not computed."""


class Counts(NamedTuple):
    loop: list[str]
    wavefronts: float
    conflicts: float

    @property
    def mmas(self) -> int:
        return sum(MMA in each for each in self.loop)

    @property
    def instructions(self) -> float:
        return len(self.loop) / self.mmas


def run_quartile(a: ScaledMatrix, b: ScaledMatrix) -> tuple[str, np.ndarray]:
    kernels = []

    def recording(kernel, grid):
        return lambda *args, **options: kernels.append(kernel._call(grid, False, *args, **options))

    x, y = (
        qt.ScaledTensor(each.data, block_scales(each.scales), "nvfp4", scale_layout="blocked")
        for each in (a, b)
    )
    c = np.full((len(a.data), len(b.data)), np.nan, ml_dtypes.bfloat16)
    with (
        qt.simulate(TARGET),
        qt.sim.sample([0]),
        mock.patch.object(qt.JITFunction, "__getitem__", recording),
    ):
        qt.ops.gemm(x, y, out=c)
    (kernel,) = kernels
    return kernel.asm["ptx"], c


def run_triton(
    columns: int, depth: int, options: dict[str, int], a: ScaledMatrix, b: ScaledMatrix
) -> tuple[str, np.ndarray]:
    from other_compilers import triton_kernels, triton_peer

    constants = {"ELEMENT": "e2m1", "BLOCK": 16, "BN": columns, "BK": depth, "SPECIALIZE": False}
    c = aligned(np.full((SMALL, SMALL), np.nan, ml_dtypes.bfloat16))
    arguments = triton_peer.describe_scaled(a, b, c, constants)
    kernel = triton_kernels.scaled_tma
    compiled = triton_peer.build(kernel, 120, arguments, constants, newer=True, **options)
    triton_peer.launch(compiled, (SMALL // 128, SMALL // columns), arguments)
    return compiled.asm["ptx"], c


def run_cutlass(tile: tuple[int, int], a: ScaledMatrix, b: ScaledMatrix) -> tuple[str, np.ndarray]:
    from other_compilers import cutlass_peer

    ptx, host = cutlass_peer.build(120, ("nvfp4", "nvfp4"), tile, (1, 1))
    (c,) = cutlass_peer.multiply(ptx, host, a, b)
    return ptx, c


def run_cute(depth: int, a: ScaledMatrix, b: ScaledMatrix) -> tuple[str, np.ndarray]:
    from other_compilers import cute_peer

    ptx, (c,) = cute_peer.multiply("nvfp4", a, b, depth)
    return ptx, c


def list_gemms() -> Iterator[tuple[str, int, Gemm]]:
    """Each one's name, its M and N, and how to run it."""
    yield OURS, LARGE, run_quartile
    for columns, depth, warps, stages in (
        (128, 256, 4, 2),
        (128, 256, 8, 2),
        (128, 128, 4, 4),
        (256, 128, 8, 3),
    ):
        options = {"num_warps": warps, "num_stages": stages}
        name = f"Triton 3.9, 128x{columns}x{depth}, {warps} warps"
        yield name, SMALL, functools.partial(run_triton, columns, depth, options)
    for rows in (128, 256):
        yield f"CUTLASS 4.2, {rows}x128x128", SMALL, functools.partial(run_cutlass, (rows, 128))
    for depth in (128, 256):
        yield f"CuTe DSL 4.8 (b12x), 128x128x{depth}", SMALL, functools.partial(run_cute, depth)


def check(c: np.ndarray, a: ScaledMatrix, b: ScaledMatrix) -> None:
    is_written = ~np.isnan(c.astype(np.float32))
    rows, columns = (np.flatnonzero(is_written.any(axis)) for axis in (1, 0))
    expected = (a.values[rows] @ b.values[columns].T).astype(np.float32).astype(c.dtype)
    part = np.ix_(rows, columns)
    if not rows.size or (c[part] != expected)[is_written[part]].any():
        raise SystemExit("the result is wrong")


def count(gemm: Gemm, size: int) -> Counts:
    rng, totals = np.random.default_rng(0), []
    for depth in (2048, 4096):
        a, b = (scaled_matrix(rng, "nvfp4", size, depth) for _ in range(2))
        with qt.sim.profile() as launches:
            ptx, c = gemm(a, b)
        check(c, a, b)
        totals.append(launches[-1].total)
    cubin = ptxas.assemble(ptx, TARGET, "the GEMM").image
    with tempfile.TemporaryDirectory() as folder:
        sass = disassemble(SimpleNamespace(asm={"cubin": cubin}), Path(folder))
    short, long = totals
    mmas = long.mmas["f4"] - short.mmas["f4"]
    wavefronts = (long.shared_wavefronts - short.shared_wavefronts) / mmas
    conflicts = (long.bank_conflicts - short.bank_conflicts) / mmas
    # MMAs that are peeled from the main loop give the loop over tiles, too.
    loops = (Counts(loop, wavefronts, conflicts) for loop in innermost_loops(sass, MMA))
    return min(loops, key=lambda each: each.instructions)


def describe_mix(loop: list[str]) -> str:
    opcodes = collections.Counter(re.match(r"(?:@\S+\s+)?(\w+)", each)[1] for each in loop)
    return ", ".join(f"{number} {opcode}" for opcode, number in opcodes.most_common())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", metavar="TEXT", help="count those with such a name")
    parser.add_argument("--loops", type=Path, metavar="FOLDER", help="write each loop's SASS there")
    parser.add_argument("--ptxas", default=PTXAS, help="by default that of Triton 3.9")
    options = parser.parse_args()
    os.environ["QUARTILE_PTXAS"] = os.fspath(options.ptxas)
    print(f"{TARGET}, by ptxas {ptxas.spell(ptxas.find().release)}")

    results = {}
    print(f"{'for each MMA':<40}{'instructions':>14}{'wavefronts':>12}{'of them conflicts':>19}")
    for name, size, gemm in list_gemms():
        if options.only.lower() not in name.lower():
            continue
        found = results[name] = count(gemm, size)
        print(
            f"{name:<40}{found.instructions:14.3f}{found.wavefronts:12.3f}{found.conflicts:19.3f}"
        )
        print(f"    {describe_mix(found.loop)}", flush=True)
        if options.loops:
            options.loops.mkdir(parents=True, exist_ok=True)
            path = options.loops / (re.sub(r"\W+", "-", name) + ".sass")
            path.write_text("\n".join(found.loop) + "\n")

    ours = results.pop(OURS, None)
    losses = [
        f"{name} has fewer {measure}"
        for (name, peer), measure in itertools.product(
            results.items(), ("instructions", "wavefronts")
        )
        if ours and getattr(peer, measure) < getattr(ours, measure)
    ]
    print("\n".join(losses), end="\n" * bool(losses))
    return int(bool(losses))


if __name__ == "__main__":
    sys.exit(main())
