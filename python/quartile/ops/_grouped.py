"""Many products of differing sizes, in one launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._tracing import traceable
from . import _kernels, _operands
from ._operands import Matrix
from ._overlap import check_disjoint
from ._plans import Plan, argument, make_plan, remembered


def plan_groups(a_list: Any, b_list: Any, out: Any, dtype: Any) -> Plan:
    lefts, rights = _operands.factor_lists(a_list, b_list)
    pairs = list(zip(lefts, rights, strict=True))
    results = []
    for i, pair in enumerate(pairs):
        shape, given = _operands.product_shape(*pair), None if out is None else out[i]
        results.append(_operands.result(f"out[{i}]", given, dtype, shape, pair))
    _operands.check_alike(results)
    is_interleaved = out is not None and check_disjoint(results, lefts + rights)
    return make_plan(max(pairs, key=lambda pair: pair[0].shape[-1]), results, is_interleaved)


_plan_groups = remembered(plan_groups)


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
        lists = [[argument(each[i]) for i in live] for each in (a_list, b_list, c_list)]
        plan.launch(_kernels.grouped_gemm, lists)
    return c_list
