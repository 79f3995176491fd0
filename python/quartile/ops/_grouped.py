"""Many products of differing sizes, in one launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._arrays import Array
from .._math import cdiv, next_power_of_2
from .._tracing import traceable
from . import _kernels, _operands, _tiles
from ._dense import choose_tile, extent_of
from ._operands import Matrix
from ._overlap import check_disjoint


@traceable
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
    lefts, rights = _operands.factor_lists(a_list, b_list, out)
    results = []
    for i, pair in enumerate(zip(lefts, rights, strict=True)):
        shape, given = _operands.product_shape(*pair), None if out is None else out[i]
        results.append(_operands.result(f"out[{i}]", given, out_dtype, shape, pair))
    _operands.check_alike(results)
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


@traceable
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
        arguments = (each.argument for each in (left, right, sizes, c))
        _kernels.moe_gemm[grid](*arguments, next_power_of_2(experts + 1), *tile)
    return c.value
