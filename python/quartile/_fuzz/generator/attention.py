"""Loops like attention's: a dot of an invariant factor, whose product is a factor of the next."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..._checking.reference import BLOCKS
from . import outputs, schedules
from .axes import Axis, draw_axis, single_tile
from .draft import Draft
from .factors import (
    Factor,
    Kinds,
    bits,
    compute,
    depth_unit,
    draw_kinds,
    least_depth,
    load_factor,
)
from .loops import condition, sweep
from .products import Frame, as_factor, multiply, open_frame, shrink


@dataclass(frozen=True)
class _Plan:
    scores: Kinds
    """Of the queries and the keys."""
    values: Kinds
    """Of the weights and the values."""
    head: Axis
    is_transposed: bool
    """Then the invariant factor is the right one, and the accumulator has a query a column."""

    def ordered(self, query_side: Factor, other: Factor) -> tuple[Factor, Factor]:
        return (other, query_side) if self.is_transposed else (query_side, other)

    @property
    def per_query(self) -> str:
        return "[None, :]" if self.is_transposed else "[:, None]"

    @property
    def key_axis(self) -> int:
        return int(not self.is_transposed)


def _load_queries(draft: Draft, plan: _Plan, rows: Axis) -> Factor:
    kind = plan.scores[0]
    form = draft.weighted({"plain": 3, "computed": 5, "loaded offset": 3, "projected": 1})
    if form == "plain":
        return load_factor(draft, kind, rows, plan.head)
    draft.features.add("invariant register factor")
    if form == "computed":
        return Factor(draft.let("x", compute(draft, kind, rows, plan.head)), kind, rows.block)
    if form == "loaded offset":
        start = draft.let("start", f"{draft.loaded(*range(rows.count))} * {rows.block}")
        return load_factor(draft, kind, replace(rows, start=start), plan.head)
    x, w = (load_factor(draft, "float16", each, single_tile(32)) for each in (rows, plan.head))
    return as_factor(draft, shrink(draft, multiply(draft, x, w)), kind, rows.block, False)


def _score(draft: Draft, plan: _Plan, q: Factor, rows: Axis, keys: Axis) -> tuple[str, Factor]:
    k = load_factor(draft, plan.scores[1], keys, plan.head)
    scores = draft.let("s", multiply(draft, *plan.ordered(q, k)))
    if draft.maybe(0.3):
        per_key = "[:, None]" if plan.is_transposed else "[None, :]"
        is_seen = f"{rows.positions}{plan.per_query} + 40 >= {keys.positions}{per_key}"
        draft.add(f"{scores} = tl.where({is_seen}, {scores}, -500.0)")
    return scores, k


def _weigh(draft: Draft, plan: _Plan, scores: str, top: str, total: str) -> tuple[str, str]:
    """An online softmax with a step in place of `exp`. Gives the weights and the sum's factor."""
    new = draft.let("top", f"tl.maximum({top}, tl.max({scores}, {plan.key_axis}))")
    decay = draft.let("decay", f"tl.where({new} > {top}, 0.5, 1.0)")
    weights = shrink(draft, f"{scores} - {new}{plan.per_query}")
    draft.add(f"{total} = {total} * {decay} + tl.sum({weights}, {plan.key_axis})")
    draft.add(f"{top} = {new}")
    return weights, f" * {decay}{plan.per_query}"


def _load_values(draft: Draft, plan: _Plan, k: Factor, columns: Axis, keys: Axis) -> Factor:
    fits = k.kind == plan.values[1] and k.kind not in BLOCKS and columns.block == plan.head.block
    if fits and draft.maybe(0.3):
        draft.features.add("tile on both sides")
        return Factor(k.name, k.kind, columns.block, not k.is_transposed)
    return load_factor(draft, plan.values[1], columns, keys)


def _touch_sum(draft: Draft, plan: _Plan, acc: str, total: str, p: Factor, v: Factor) -> None:
    """What threads may do with the sum after a trip's product."""
    lines = {
        f"{acc} = 1.0 - {acc}": 2,
        f"{total} += tl.max({acc}, {plan.key_axis})": 2,
        f"{acc} = {multiply(draft, *plan.ordered(p, v), f'tl.abs({acc})')}": 1,
    }
    draft.add(draft.weighted(lines))


def _write_loop(draft: Draft, plan: _Plan, frame: Frame, sequence: Axis, has_two: bool) -> str:
    rows, columns = frame.rows, frame.columns
    queries = [_load_queries(draft, plan, rows) for _ in range(1 + has_two)]
    shape = frame.shape[::-1] if plan.is_transposed else frame.shape
    acc = draft.let("acc", f"tl.full({shape}, {draft.one_of(0.0, 0.0, 3.0)}, tl.float32)")
    top = draft.let("top", f"tl.full({(rows.block,)}, -1000.0, tl.float32)")
    total = draft.let("total", f"tl.zeros({(rows.block,)}, tl.float32)")
    is_online = draft.maybe(0.5)
    for _ in range(draft.weighted({1: 12, 2: not has_two})):
        with sweep(draft, sequence) as keys:
            scores, k = _score(draft, plan, queries[0], rows, keys)
            if has_two:  # As in the backward pass.
                scores = f"({scores} - {_score(draft, plan, queries[1], rows, keys)[0]})"
            if is_online:
                weights, decay = _weigh(draft, plan, scores, top, total)
            else:
                weights, decay = shrink(draft, scores), ""
            p = as_factor(draft, weights, plan.values[0], rows.block, plan.is_transposed)
            v = _load_values(draft, plan, k, columns, keys)
            inside = f"{acc} = {multiply(draft, *plan.ordered(p, v), acc + decay)}"
            outside = f"{acc} = {acc}{decay} + {multiply(draft, *plan.ordered(p, v))}"
            if draft.maybe(0.08):
                with draft.under(f"if {condition(draft, keys)}:"):
                    draft.add(inside)
            else:
                draft.add(draft.weighted({inside: 3, outside: 1}))
            if draft.maybe(0.25 if is_online else 0.6):
                _touch_sum(draft, plan, acc, total, p, v)
    result = acc + ".T" * plan.is_transposed
    return draft.let("result", f"{result} + {total}[:, None]")


def _draw_block(draft: Draft, kinds: Kinds, weights: dict[int, float]) -> int:
    most = 32 if max(map(bits, kinds)) == 32 else 128
    return min(max(draft.weighted(weights), least_depth(kinds)), most)


def write_attention(draft: Draft) -> None:
    scores = draw_kinds(draft) if draft.maybe(0.6) else ("float16", "float16")
    values = draft.weighted({scores: 6, ("float16", "float16"): 1, draw_kinds(draft): 1})
    height = draft.weighted({16: 1, 32: 1, 64: 7, 128: 9, 256: 1.5})
    depth = _draw_block(draft, scores, {16: 1, 32: 3, 64: 6, 128: 1.5 * (height <= 128)})
    step = _draw_block(draft, values, {16: 2, 32: 4, 64: 6, 128: height <= 64})
    width = draft.weighted({depth: 3, draft.one_of(16, 32, 64): 1})
    has_two = height * (depth + step) <= 64 * 128 and draft.maybe(0.2)
    pair = 1.0 if height == 256 else 0.2
    schedules.draw_options(draft, height * (width + step), pair, split=0.05, persistent=0.3)

    head = draw_axis(draft, depth, 1, depth_unit(scores))
    plan = _Plan(scores, values, head, is_transposed=draft.maybe(0.2))
    sequence = draw_axis(draft, step, draft.between(2, 4), depth_unit(values))
    sides = draw_axis(draft, height, draft.one_of(1, 1, 2)), draw_axis(draft, width, 1)
    with schedules.deal(draft, *sides) as (rows, columns):
        frame = open_frame(draft, rows, columns)
        schedules.maybe_return(draft, sequence)
        outputs.write(draft, frame, _write_loop(draft, plan, frame, sequence, has_two))
