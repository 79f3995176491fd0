"""Products of one matrix, or one batch of them, with another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _arrays
from .._arrays import Array
from .._formats.tensor import dequantize
from .._runtime.jit import JITFunction
from .._tracing import traceable
from ..errors import ArgumentError
from . import _kernels, _operands
from ._invariance import is_batch_invariant
from ._operands import Matrix, Operand
from ._overlap import check_disjoint
from ._plans import Plan, argument, make_plan, remembered

_COPIED_TILE = 32, 128
_DECODED_ROWS = 1536
"""From here a pass over the weights costs less than decoding them for each tile of rows."""


def _plan(factors: Sequence[Operand], added: Sequence[Operand], c: Operand, is_given: bool) -> Plan:
    is_interleaved = is_given and check_disjoint([c], [*factors, *added])
    apart = make_plan(factors, [c], False)._replace(has_one_weight=True)
    if not is_interleaved:
        return apart
    return make_plan(factors, [c], True)._replace(apart=apart)


def _repays_decoding(a: Operand, b: Operand) -> bool:
    """Whether so many rows meet `b` that its values should be written out, in the type of `a`."""
    if a.is_scaled or not b.is_scaled or b.value._is_packed or len(b.shape) > 2 or 0 in b.shape:
        return False
    is_exact = a.kind == "bfloat16" or b.kind == "nvfp4"
    can_allocate = isinstance(b.value.data, np.ndarray) or _arrays.is_torch(b.value.data)
    return is_exact and can_allocate and math.prod(a.shape[:-1]) >= _DECODED_ROWS


@remembered
def _plan_gemm(a: Matrix, b: Matrix, bias: Array | None, out: Matrix | None, dtype: Any) -> Plan:
    factors = left, right = _operands.factor("a", a), _operands.factor("b", b)
    shape = _operands.product_shape(left, right)
    added = [] if bias is None else [_operands.bias(bias, shape[-1], left)]
    c = _operands.result("out", out, dtype, shape, factors)
    plan = _plan(factors, added, c, out is not None)
    # A caller who gives `out` is promised that nothing is allocated.
    if out is not None or not _repays_decoding(left, right):
        return plan
    values = right._replace(value=a, kind=left.kind)
    return plan._replace(decoded=make_plan((left, values), [c], False))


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
    tile = plan.choose_tile()
    kernel[(tile.copies,)](*map(argument, (*inputs, c)), *tile.constants, **tile.options)
    return c


@traceable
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
    plan = _plan_gemm(a, b, bias, out, out_dtype)
    if plan.decoded and not is_batch_invariant():
        values = dequantize(b._with_global_scale(None), a.dtype)
        return _run(_kernels.decoded_gemm, plan.decoded, (a, values, b, bias), out)
    return _run(_kernels.gemm, plan, (a, b, bias), out)


@traceable
def gemv(a: Matrix, b: Matrix, *, out: Array | None = None, out_dtype: Any = None) -> Array:
    """`a @ b.T` for a `b` of one row, `[..., 1, K]`. The result is `[..., M, 1]`.

    The arguments are those of `gemm`.
    """
    return _run(_kernels.gemm, _plan_gemv(a, b, out, out_dtype), (a, b, None), out)


@traceable
def dual_gemm_silu(
    a: Matrix, b1: Matrix, b2: Matrix, *, out: Matrix | None = None, out_dtype: Any = None
) -> Matrix:
    """`silu(a @ b1.T) * (a @ b2.T)`, in float32 until it is stored.

    `b1` and `b2` have the same shape. Otherwise the arguments are those of `gemm`.
    """
    return _run(_kernels.dual_gemm_silu, _plan_dual(a, b1, b2, out, out_dtype), (a, b1, b2), out)
