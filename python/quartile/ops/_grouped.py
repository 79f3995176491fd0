"""Many products of differing sizes, in one launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._arrays import Array
from .._math import cdiv
from ..errors import ArgumentError
from . import _kernels, _operands, _tiles
from ._dense import choose_tile, extent_of
from ._operands import Matrix, Operand
from ._overlap import check_disjoint


def _check_list(name: str, values: object, length: int | None = None) -> None:
    if not isinstance(values, (list, tuple)):
        raise ArgumentError(
            f"{name} must be a list with an entry for each group, not a {type(values).__name__}; "
            "for stacked weights, use moe_gemm"
        )
    if length is not None and len(values) != length:
        raise ArgumentError(f"{name} must have {length} entries like a_list, not {len(values)}")


def _type_of(operand: Operand) -> str:
    """What a kernel must know of a list's entries before it picks one."""
    text = f"{operand.kind} of rank {len(operand.shape)}"
    if not operand.is_scaled:
        return text
    tensor = operand.value
    if tensor.global_scale is None:
        factor = "no global scale"
    else:
        factor = "global scales by row" if any(tensor._global_strides) else "one global scale"
    return f"{text} with {tensor.scale_layout} scales and {factor}"


def _check_alike(operands: Sequence[Operand]) -> None:
    first = operands[0]
    expected = _type_of(first)
    for operand in operands[1:]:
        _operands.check_same_device(operand, first)
        if (found := _type_of(operand)) != expected:
            raise ArgumentError(
                f"{operand.name} must be like {first.name}, {expected}, not {found}"
            )


def grouped_gemm(
    a_list: Sequence[Matrix],
    b_list: Sequence[Matrix],
    *,
    out: Sequence[Matrix] | None = None,
    out_dtype: Any = None,
) -> list[Matrix]:
    """`[a @ b.T for a, b in zip(a_list, b_list)]`, in one launch.

    Each pair is as for `gemm`, and has its own M, N and K, any of which may be 0.
    The entries of a list agree in format or dtype, scale layout and rank.
    `out` is a list too.
    """
    _check_list("a_list", a_list)
    _check_list("b_list", b_list, len(a_list))
    if out is not None:
        _check_list("out", out, len(a_list))
    if not a_list:
        return []
    lefts = [_operands.factor(f"a_list[{i}]", a) for i, a in enumerate(a_list)]
    rights = [_operands.factor(f"b_list[{i}]", b) for i, b in enumerate(b_list)]
    results = []
    for i, pair in enumerate(zip(lefts, rights, strict=True)):
        shape, given = _operands.product_shape(*pair), None if out is None else out[i]
        results.append(_operands.result(f"out[{i}]", given, out_dtype, shape, pair))
    for operands in (lefts, rights, results):
        _check_alike(operands)
    if out is not None:
        check_disjoint(results, lefts + rights)

    # An empty operand has no tensor map, and would cost the other groups theirs.
    live = [i for i, c in enumerate(results) if 0 not in c.shape]
    if live:
        extents = tuple(extent_of(results[i]) for i in live)
        tile = choose_tile(extents, (lefts[0], rights[0]), results[0])
        grid = (_tiles.count_tiles(extents, tile.rows, tile.columns),)
        lists = ([operands[i].argument for i in live] for operands in (lefts, rights, results))
        _kernels.grouped_gemm[grid](*lists, *tile)
    return [c.value for c in results]


def moe_gemm(
    a: Matrix, b: Matrix, counts: Array, *, out: Matrix | None = None, out_dtype: Any = None
) -> Matrix:
    """The grouped product of a mixture of experts: each run of rows of `a` by its own `b[e].T`.

    Args:
        a: `[rows, K]`, sorted by expert.
        b: `[experts, N, K]`.
        counts: `[experts]`, int32 or int64: how many rows each expert takes. Only
            the kernel reads them. A negative count is 0, counts end where the rows
            do, and rows that no expert takes give zeros.
        out: As for `gemm`, of shape `[rows, N]`.
        out_dtype: As for `gemm`.
    """
    factors = left, right = _operands.factor("a", a), _operands.factor("b", b)
    shape = rows, columns = _operands.moe_shape(left, right)
    experts = right.shape[0]
    sizes = _operands.vector("counts", counts, experts, ("int32", "int64"), left)
    c = _operands.result("out", out, out_dtype, shape, factors)
    if out is not None:
        check_disjoint([c], [*factors, sizes])
    if 0 not in shape:
        # The counts are unknown here, so the tile is chosen as if they were even.
        busy = max(min(experts, rows), 1)
        tile = choose_tile((_tiles.Extent(busy, cdiv(rows, busy), columns),), factors, c)
        # Each boundary between experts may put one more visit on a tile.
        visits = min(cdiv(rows, tile.rows) + experts, rows)
        grid = (visits * cdiv(columns, tile.columns),)
        _kernels.moe_gemm[grid](left.argument, right.argument, sizes.argument, c.argument, *tile)
    return c.value
