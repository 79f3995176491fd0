"""The gradient of the rows of `moe_gemm`. It sums across the blocks of the weights."""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, attr-defined, misc"

from __future__ import annotations

from .. import _arrays
from .. import language as tl
from .._arrays import Array
from .._math import cdiv
from .._runtime.jit import jit
from ._expert_kernels import run_tiles, store_rows
from ._expert_tiles import Schedule
from ._operands import Matrix
from ._plans import argument

_HEIGHTS, _COLUMNS, _DEPTH = (32, 128), 128, 64


@jit
def _gradient_tile(d_out, b, d_a, place, SCHEDULE: tl.constexpr, BM: tl.constexpr):
    expert, _, _, m, k = place
    acc = tl.zeros((BM, SCHEDULE.columns), tl.float32)
    for n in range(0, tl.where(expert < b.shape[0], d_out.shape[1], 0), SCHEDULE.depth):
        weights = b.load((expert, n, k), (SCHEDULE.depth, SCHEDULE.columns))
        if hasattr(b, "format"):
            weights = weights.dequantize(d_out.dtype)
        acc = tl.dot(d_out.load((m, n), (BM, SCHEDULE.depth)), weights, acc)
    store_rows(d_a, place, acc)


@jit
def _kernel(d_out, b, counts, d_a, SCHEDULE: tl.constexpr):
    run_tiles(_gradient_tile, (d_out, b, d_a), counts, d_a, SCHEDULE.columns, SCHEDULE)


def moe_gemm_backward(d_out: Array, b: Matrix, counts: Array) -> Array:
    """Each run of rows of `d_out` by its own `b[e]`, for arguments that `moe_gemm` has checked."""
    (rows, _), (experts, _, depth) = d_out.shape, b.shape
    d_a = _arrays.zeros((rows, depth), _arrays.describe(d_out, "d_out").dtype, like=d_out)
    if rows and 0 not in b.shape:
        height = _HEIGHTS[rows > _HEIGHTS[0] * experts]
        schedule = Schedule((height,), _COLUMNS, _DEPTH, "", False, experts, False, False)
        visits = min(cdiv(rows, height) + experts, rows)
        _kernel[(visits * cdiv(depth, _COLUMNS),)](
            *map(argument, (d_out, b, counts, d_a)), schedule
        )
    return d_a
