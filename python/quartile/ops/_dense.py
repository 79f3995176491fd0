"""Products of one matrix, or one batch of them, with another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _arrays
from .._arrays import Array
from .._formats.tensor import dequantize
from .._native import cost
from .._runtime import backend
from .._runtime.jit import JITFunction
from .._tracing import differentiable
from ..errors import ArgumentError
from . import _kernels, _near_kernels, _operands
from ._invariance import is_batch_invariant
from ._operands import Matrix, Operand
from ._overlap import check_disjoint
from ._plans import Decoding, Plan, argument, make_plan, remembered

_COPIED_TILE = 32, 128
_DECODED_ROWS = 1536
"""From here a pass over the weights costs less than decoding them for each tile of rows."""
_MOST_STAGED_ROWS = 256
"""Up to here a product takes no scratch memory, so threads decode scaled rows for each tile."""


def _plan(factors: Sequence[Operand], added: Sequence[Operand], c: Operand, is_given: bool) -> Plan:
    is_interleaved = is_given and check_disjoint([c], [*factors, *added])
    apart = make_plan(factors, [c], False)._replace(has_one_weight=True)
    if not is_interleaved:
        return apart
    return make_plan(factors, [c], True)._replace(apart=apart)


def _choose_decoded(a: Operand, b: Operand) -> tuple[int, str] | None:
    """Which factor's values should be written out for so many rows, and in which dtype."""
    if not b.is_scaled or len(b.shape) > 2 or 0 in b.shape:
        return None
    rows, dtype = math.prod(a.shape[:-1]), "float16" if b.kind == "nvfp4" else "bfloat16"
    if not b.value._is_packed:
        is_exact = a.kind in ("bfloat16", dtype)
        return (1, a.kind) if is_exact and rows >= _DECODED_ROWS else None
    has_blocks = a.is_scaled and a.value.scale_layout in ("natural", "blocked")
    # The copy is never larger than one of the weights would be.
    return (0, dtype) if has_blocks and _MOST_STAGED_ROWS < rows <= b.shape[0] else None


def _plan_decoding(factors: Sequence[Operand], c: Operand) -> Decoding | None:
    if (chosen := _choose_decoded(*factors)) is None:
        return None
    (side, dtype), plain = chosen, list(factors)
    data = factors[side].value.data
    if not isinstance(data, np.ndarray) and not _arrays.is_torch(data):
        return None
    plain[side] = factors[side]._replace(value=None, kind=dtype)
    return Decoding(side, dtype, make_plan(plain, [c], False))


def _assume_near_scales(plan: Plan) -> Plan:
    apart = plan.apart and _assume_near_scales(plan.apart)
    work = plan.work._replace(stages_twice=False)
    return plan._replace(work=work, apart=apart, assumes_near_scales=True)


def plan_gemm(a: Matrix, b: Matrix, bias: Array | None, out: Matrix | None, dtype: Any) -> Plan:
    factors = left, right = _operands.factor("a", a), _operands.factor("b", b)
    shape = _operands.product_shape(left, right)
    added = [] if bias is None else [_operands.bias(bias, shape[-1], left)]
    c = _operands.result("out", out, dtype, shape, factors)
    plan = _plan(factors, added, c, out is not None)
    if plan.work.stages_twice and right.is_scaled and not b._is_packed:
        return _assume_near_scales(plan)
    # A caller who gives `out` is promised that nothing is allocated.
    return plan if out is not None else plan._replace(decoding=_plan_decoding(factors, c))


_plan_gemm = remembered(plan_gemm)


@remembered
def _plan_gemv(a: Matrix, b: Matrix, out: Array | None, dtype: Any) -> Plan:
    shape = _operands.factor("b", b).shape
    if shape[-2] != 1:
        raise ArgumentError(f"b must have one row, but has shape {shape}; use gemm for more")
    return _plan_gemm(a, b, None, out, dtype)


@remembered
def _plan_dual(a: Matrix, b1: Matrix, b2: Matrix, out: Matrix | None, dtype: Any) -> Plan:
    factors = _operands.factor("a", a), _operands.factor("b1", b1), _operands.factor("b2", b2)
    c = _operands.result("out", out, dtype, _operands.dual_shape(*factors), factors)
    return _plan(factors, [], c, out is not None)


def _redo_far_strips(plan: Plan, arguments: Sequence[object]) -> None:
    # The width of a strip decides which columns are computed again, and so their last bits.
    work, target = plan.work, backend.for_device(plan.device).target
    is_low = work.height <= _near_kernels.LOW_STRIP.rows and not is_batch_invariant()
    strip = _near_kernels.LOW_STRIP if is_low else _near_kernels.TALL_STRIP
    if cost.TARGETS[target].multiplies_by_warps:
        strip = _near_kernels.WARP_STRIP
    _near_kernels.redo_far_strips[(work.count_tiles(strip.rows, strip.columns),)](
        *arguments,
        strip,
        num_warps=strip.warps,
        residents=strip.residents,
        warp_specialize=False,  # Each role would have to look at the scales.
        dependent_launch=True,
        ordered_sums=is_batch_invariant() or None,
    )


def _run(kernel: JITFunction, plan: Plan, inputs: tuple[Any, ...], out: Matrix | None) -> Matrix:
    c = plan.results[0].provide(out, like=inputs[0])
    if not plan.work.extents:
        return c
    if plan.apart and is_batch_invariant() and plan.apart.choose_tile().splits > 1:
        # One row never interleaves, so K is split for it. These rows need the same split.
        sums = plan.results[0]._replace(kind="float32").provide(None, like=inputs[0])
        _run(kernel, plan.apart, inputs, sums)
        tiles = plan.work.count_tiles(*_COPIED_TILE)
        _kernels.copy[(tiles,)](argument(sums), argument(c), *_COPIED_TILE)
        return c
    arguments = [*map(argument, (*inputs, c))]
    plan.launch(kernel, arguments)
    if plan.assumes_near_scales:
        _redo_far_strips(plan, arguments)
    return c


def multiply(plan: Plan, a: Matrix, b: Matrix, bias: Array | None, out: Matrix | None) -> Matrix:
    if not plan.decoding or is_batch_invariant():
        kernel = _near_kernels.near_gemm if plan.assumes_near_scales else _kernels.gemm
        return _run(kernel, plan, (a, b, bias), out)
    (side, dtype, decoded), factors = plan.decoding, [a, b]
    source = factors[side]
    factors[side] = dequantize(source._with_global_scale(None), dtype)
    return _run(_kernels.decoded_gemm, decoded, (*factors, source, side, bias), out)


@differentiable
def gemm(
    a: Matrix,
    b: Matrix,
    bias: Array | None = None,
    *,
    out: Matrix | None = None,
    out_dtype: Any = None,
) -> Matrix:
    """`a @ b.T + bias`, summed in float32 and rounded once.

    Args:
        a: `[..., M, K]`, a `ScaledTensor` or a float16 or bfloat16 array.
        b: `[..., N, K]`, likewise. The batch axes of `a` and `b` broadcast.
        bias: `[N]`, in float16, bfloat16 or float32.
        out: Where to put the result, `[..., M, N]`. Into a `ScaledTensor` it is
            quantised, with the global scale that the tensor has.
        out_dtype: float16, bfloat16 or float32. By default that of `out`, or else
            float16 unless an operand is bfloat16.
    """
    return multiply(_plan_gemm(a, b, bias, out, out_dtype), a, b, bias, out)


@differentiable
def gemv(a: Matrix, b: Matrix, *, out: Array | None = None, out_dtype: Any = None) -> Array:
    """`a @ b.T` for a `b` of one row, `[..., 1, K]`. The result is `[..., M, 1]`.

    The arguments are those of `gemm`.
    """
    return multiply(_plan_gemv(a, b, out, out_dtype), a, b, None, out)


@differentiable
def dual_gemm_silu(
    a: Matrix, b1: Matrix, b2: Matrix, *, out: Matrix | None = None, out_dtype: Any = None
) -> Matrix:
    """`silu(a @ b1.T) * (a @ b2.T)`, in float32 until it is stored.

    `b1` and `b2` have the same shape. Otherwise the arguments are those of `gemm`.
    """
    return _run(_kernels.dual_gemm_silu, _plan_dual(a, b1, b2, out, out_dtype), (a, b1, b2), out)
