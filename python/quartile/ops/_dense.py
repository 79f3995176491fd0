"""Products of one matrix, or one batch of them, with another."""

from __future__ import annotations

import math
from typing import Any

from .._arrays import Array
from .._runtime import backend
from .._tracing import traceable
from ..errors import ArgumentError
from . import _kernels, _operands, _tiles
from ._operands import Matrix, Operand
from ._overlap import check_disjoint


def extent_of(c: Operand) -> _tiles.Extent:
    return _tiles.Extent(math.prod(c.shape[:-2]), *c.shape[-2:])


def choose_tile(
    extents: tuple[_tiles.Extent, ...], factors: tuple[Operand, ...], c: Operand
) -> _tiles.Tile:
    place = backend.for_device(c.device)
    kinds = {each.kind for each in factors}
    has_partial_sums = "float16" in kinds and not kinds.isdisjoint(("mxfp4", "mxfp8"))
    work = _tiles.Work(extents, tuple(each.bits for each in factors), c.block, has_partial_sums)
    return _tiles.choose(work, place.target, place.multiprocessors)


def _plan(factors: tuple[Operand, ...], c: Operand) -> tuple[tuple[int], _tiles.Tile]:
    extents = (extent_of(c),)
    tile = choose_tile(extents, factors, c)
    return (_tiles.count_tiles(extents, tile.rows, tile.columns),), tile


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
    factors = left, right = _operands.factor("a", a), _operands.factor("b", b)
    shape = _operands.product_shape(left, right)
    added = [] if bias is None else [_operands.bias(bias, shape[-1], left)]
    c = _operands.result("out", out, out_dtype, shape, factors)
    if out is not None:
        check_disjoint([c], [*factors, *added])
    if 0 not in shape:
        grid, tile = _plan(factors, c)
        addend = added[0].argument if added else None
        _kernels.gemm[grid](left.argument, right.argument, addend, c.argument, *tile)
    return c.value


@traceable
def gemv(a: Matrix, b: Matrix, *, out: Array | None = None, out_dtype: Any = None) -> Array:
    """`a @ b.T` for a `b` of one row, `[..., 1, K]`. The result is `[..., M, 1]`.

    The arguments are those of `gemm`.
    """
    shape = _operands.factor("b", b).shape
    if shape[-2] != 1:
        raise ArgumentError(f"b must have one row, but has shape {shape}; use gemm for more")
    return gemm(a, b, out=out, out_dtype=out_dtype)


@traceable
def dual_gemm_silu(
    a: Matrix, b1: Matrix, b2: Matrix, *, out: Matrix | None = None, out_dtype: Any = None
) -> Matrix:
    """`silu(a @ b1.T) * (a @ b2.T)`, in float32 until it is stored.

    `b1` and `b2` have the same shape. Otherwise the arguments are those of `gemm`.
    """
    factors = _operands.factor("a", a), _operands.factor("b1", b1), _operands.factor("b2", b2)
    shape = _operands.dual_shape(*factors)
    c = _operands.result("out", out, out_dtype, shape, factors)
    if out is not None:
        check_disjoint([c], factors)
    if 0 not in shape:
        grid, tile = _plan(factors, c)
        _kernels.dual_gemm_silu[grid](*(each.argument for each in factors), c.argument, *tile)
    return c.value
