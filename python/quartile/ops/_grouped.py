"""Many products of differing sizes, in one launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _arrays
from .._arrays import Array
from .._math import cdiv, next_power_of_2
from .._tracing import traceable
from . import _kernels, _operands
from ._operands import Matrix
from ._overlap import check_disjoint
from ._plans import Plan, argument, make_plan, remembered
from ._work import Extent


@remembered
def _plan_groups(a_list: Any, b_list: Any, out: Any, dtype: Any) -> Plan:
    lefts, rights = _operands.factor_lists(a_list, b_list)
    pairs = list(zip(lefts, rights, strict=True))
    results = []
    for i, pair in enumerate(pairs):
        shape, given = _operands.product_shape(*pair), None if out is None else out[i]
        results.append(_operands.result(f"out[{i}]", given, dtype, shape, pair))
    _operands.check_alike(results)
    is_interleaved = out is not None and check_disjoint(results, lefts + rights)
    return make_plan(max(pairs, key=lambda pair: pair[0].shape[-1]), results, is_interleaved)


@remembered
def _plan_experts(a: Matrix, b: Matrix, counts: Array, out: Matrix | None, dtype: Any) -> Plan:
    factors = left, right = _operands.factor("a", a), _operands.factor("b", b)
    shape = rows, columns = _operands.moe_shape(left, right)
    experts = right.shape[0]
    sizes = _operands.vector("counts", counts, experts, ("int32", "int64"), left)
    c = _operands.result("out", out, dtype, shape, factors)
    is_interleaved = out is not None and check_disjoint([c], [*factors, sizes])
    # The counts are unknown here, so the tile is chosen as if they were even.
    busy = max(min(experts, rows), 1)
    return make_plan(factors, [c], is_interleaved, [Extent(busy, cdiv(rows, busy), columns)])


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
    if _operands.count_groups(a_list, b_list, out) == 0:
        return []
    plan = _plan_groups(a_list, b_list, out, out_dtype)
    outs = zip(plan.results, out or [None] * len(a_list), a_list, strict=True)
    c_list = [result.provide(given, like=a) for result, given, a in outs]
    if plan.work.extents:
        # An empty operand has no tensor map, and would cost the other groups theirs.
        live = [i for i, result in enumerate(plan.results) if 0 not in result.shape]
        lists = ([argument(each[i]) for i in live] for each in (a_list, b_list, c_list))
        tile = plan.choose_tile()
        _kernels.grouped_gemm[(tile.copies,)](*lists, *tile.constants, **tile.options)
    return c_list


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
    plan = _plan_experts(a, b, counts, out, out_dtype)
    c = plan.results[0].provide(out, like=a)
    if plan.work.extents:
        rows, columns = plan.results[0].shape
        experts, tile = _arrays.describe(counts, "counts").shape[0], plan.choose_tile()
        # Each boundary between experts may put one more visit on a tile.
        visits = min(cdiv(rows, tile.rows) + experts, rows)
        _kernels.moe_gemm[(visits * cdiv(columns, tile.columns),)](
            *map(argument, (a, b, counts, c)),
            next_power_of_2(experts + 1),
            *tile.constants,
            **tile.options,
        )
    return c
