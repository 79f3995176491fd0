"""Quartile's own GEMMs, set up so that edited PTX can run in their place."""

import dataclasses
from collections.abc import Callable
from unittest import mock

import numpy as np
from reference import random_scaled

import quartile as qt
import quartile.language as tl
from quartile._native import simulator
from quartile._runtime import backend


def gemm(a, b, c, BN: tl.constexpr):
    """Each program takes every other tile, so that all buffers are used again."""
    for m in range(tl.program_id(0) * 128, c.shape[0], tl.num_programs(0) * 128):
        acc = tl.zeros((128, BN), tl.float32)
        for k in range(0, a.shape[1], 128):
            acc = tl.dot(a.load((m, k), (128, 128)), b.load((0, k), (BN, 128)).T, acc)
        c.store((m, 0), acc)


@dataclasses.dataclass
class Problem:
    ptx: str
    run: Callable
    """Runs some PTX under a seed, and checks the result."""


def prepare(target, format="nvfp4", layout="blocked", *, columns=64, depth=1312, **options):
    rng = np.random.default_rng(0)

    def operand(count):
        if format != "float16":
            return random_scaled(rng, (count, depth), format, layout, exact=True)
        values = rng.integers(-4, 5, (count, depth)).astype(np.float16)
        return qt.view(values), values.astype(np.float64)

    (a, a_values), (b, b_values) = operand(384), operand(columns)
    c = np.empty((384, columns), np.float32)

    def launch(seed, **checks):
        c[...] = np.nan
        with qt.simulate(target, seed=seed, **checks):
            compiled = qt.jit(gemm)[(1,)](a, b, qt.view(c), columns, **options)
        np.testing.assert_array_equal(c, a_values @ b_values.T)
        return compiled

    def run(text, seed, strict=True, **checks):
        def load(self, compiled, launcher):
            assert not launcher.load(simulator.device(), text)

        with mock.patch.object(backend.Simulator, "load", load):
            launch(seed, strict=strict, **checks)

    return Problem(launch(0).asm["ptx"], run)
