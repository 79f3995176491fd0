"""The library on the benchmark shapes, for Blackwell: a sample of tiles, and the machine code."""

import functools
import re
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from launching import disassemble, innermost_loops
from reference import blocked, decode, random_bytes

import quartile as qt
from problems import shapes

SHAPES = {
    "gemm": [*shapes.GEMM, (8192, 8192, 8192)],
    "gemv": shapes.GEMV,
    "dual": shapes.DUAL,
    "grouped": shapes.GROUPED,
}
PROBLEMS = [
    pytest.param(kind, shape, id=f"{kind} {shape}") for kind in SHAPES for shape in SHAPES[kind]
]


class Factor:
    """Random NVFP4 whose values are decoded only where they are needed."""

    def __init__(self, rng, *shape, layout="blocked"):
        self._bytes = data, scales = random_bytes(rng, shape, "nvfp4", exact=True)
        stored = blocked(scales) if layout == "blocked" else scales
        self.tensor = qt.ScaledTensor(data, stored, "nvfp4", scale_layout=layout)

    def rows(self, *index):
        # Sums of these stay exact in float32.
        return decode(*(each[index] for each in self._bytes), "nvfp4").astype(np.float32)


def unwritten(*shape):
    return np.full(shape, np.nan, np.float32)


def pose(rng, kind, shape):
    """A call, and its results, each with a function for the values at some rows and columns."""
    if kind == "gemv":
        M, K, L = shape
        a, b = (Factor(rng, L, rows, K, layout="natural") for rows in (M, 1))
        c = unwritten(L, M, 1)
        results = [
            (c[batch], lambda i, j, batch=batch: a.rows(batch, i) @ b.rows(batch, j).T)
            for batch in range(L)
        ]
        return functools.partial(qt.ops.gemv, a.tensor, b.tensor, out=c), results

    heights, N, K = shape
    lefts = [Factor(rng, M, K) for M in (heights if kind == "grouped" else [heights])]
    rights = [Factor(rng, N, K) for _ in range(2 if kind == "dual" else len(lefts))]
    a, b = ([each.tensor for each in side] for side in (lefts, rights))
    c = [unwritten(each.shape[0], N) for each in a]

    def product(left, right):
        return lambda i, j: left.rows(i) @ right.rows(j).T

    if kind == "dual":
        gate, up = (product(lefts[0], right) for right in rights)

        def gated(i, j):
            x = gate(i, j).astype(np.float64)
            return x / (1 + np.exp(-np.maximum(x, -700))) * up(i, j)

        return functools.partial(qt.ops.dual_gemm_silu, *a, *b, out=c[0]), [(c[0], gated)]
    results = list(zip(c, map(product, lefts, rights), strict=True))
    if kind == "gemm":
        return functools.partial(qt.ops.gemm, *a, *b, out=c[0]), results
    return functools.partial(qt.ops.grouped_gemm, a, b, out=c), results


def launch(call, seed, clusters):
    """Runs a sample of the call's one launch. Returns its kernel and its profile."""
    kernels = []

    def recording(kernel, grid):
        return lambda *args, **options: kernels.append(kernel._call(grid, False, *args, **options))

    with (
        qt.simulate("sm_100a", seed=seed),
        qt.sim.sample(clusters),
        qt.sim.profile() as launches,
        mock.patch.object(qt.JITFunction, "__getitem__", recording),
    ):
        call()
    (kernel,), (profile,) = kernels, launches
    return kernel, profile


def check_sample(results, is_exact):
    written = 0
    for found, expected in results:
        is_written = ~np.isnan(found)
        patterns, numbers = np.unique(np.packbits(is_written, 1), axis=0, return_inverse=True)
        for number in np.flatnonzero(patterns.any(1)):
            rows = np.flatnonzero(numbers == number)
            columns = np.flatnonzero(is_written[rows[0]])
            tolerance = {"rtol": 0} if is_exact else {"rtol": 1e-5, "atol": 1e-3}
            np.testing.assert_allclose(
                found[np.ix_(rows, columns)], expected(rows, columns), **tolerance
            )
        written += is_written.sum()
        found[...] = np.nan
    assert written >= 8


@functools.cache
def triton_instructions_per_mma(columns, folder):
    """In the issuing warp of Triton's warp-specialised NVFP4 GEMM, with tiles as wide."""
    pytest.importorskip("triton")
    from other_compilers.triton_kernels import scaled_tma
    from other_compilers.triton_peer import Descriptor, build

    def describe(rows):
        scales = np.zeros((2, 4, 2, 256), ml_dtypes.float8_e4m3fn)
        return [
            Descriptor(np.zeros((256, 128), np.uint8), (rows, 128)),
            Descriptor(scales, (qt.cdiv(rows, 128), 4, 2, 256)),
        ]

    c = Descriptor(np.zeros((256, 256), np.float32), (128, columns))
    constants = {"ELEMENT": "e2m1", "BLOCK": 16, "BN": columns, "BK": 256, "SPECIALIZE": True}
    arguments = [*describe(128), *describe(columns), c, 1024]
    compiled = build(scaled_tma, 100, arguments, constants, num_stages=3)
    return min(map(instructions_per_mma, innermost_loops(disassemble(compiled, folder), "UTCOMMA")))


def instructions_per_mma(loop):
    return len(loop) / sum("UTCOMMA" in each for each in loop)


@pytest.mark.parametrize(("kind", "shape"), PROBLEMS)
def test_a_sample_is_right_and_the_code_is_tight(rng, tmp_path_factory, kind, shape):
    call, results = pose(rng, kind, shape)
    samples = [[0, 1, 2, 3], [-4, -3, -2, -1]] if kind == "gemv" else [[0], [-1]]
    for seed, clusters in enumerate(samples):
        kernel, profile = launch(call, seed, clusters)
        check_sample(results, is_exact=kind != "dual")

    assert kernel.n_spills == 0
    folder = tmp_path_factory.getbasetemp()
    sass, schedule = disassemble(kernel, folder), kernel.explain()
    main = "LDG.E.NA" if kind == "gemv" else "UTCOMMA"
    (loop,) = innermost_loops(sass, main)
    for each in [loop, *innermost_loops(sass, "UTMALDG")]:
        assert not any(re.search(r"\bBAR\.|UCGABAR", instruction) for instruction in each)
    if kind == "gemv":
        assert any("F2FP.F16.E2M1" in instruction for instruction in loop)
        # All of a trip's loads are in flight before its first product.
        first = next(index for index, text in enumerate(loop) if "HMUL2" in text)
        assert not any(main in instruction for instruction in loop[first:])
        return
    assert "transform" not in schedule
    columns = int(re.search(r"tcgen05.mma \d+x(\d+)", schedule)[1])
    columns = 1 << columns.bit_length() - 1  # Triton's tiles are powers of two.
    assert instructions_per_mma(loop) <= triton_instructions_per_mma(columns, folder)
    if shape[0] == 128:
        assert profile.busy_sms >= 110
    if shape[0] == 8192:
        assert "a CTA pair" in schedule and "persistent" in schedule
        assert "tcgen05.mma 256x256x64" in schedule and "overlap by 64 columns" in schedule


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "shape"), PROBLEMS)
def test_more_tiles_under_more_seeds(rng, kind, shape):
    call, results = pose(rng, kind, shape)
    for seed in range(2, 6):
        launch(call, seed, clusters=4)
        check_sample(results, is_exact=kind != "dual")
