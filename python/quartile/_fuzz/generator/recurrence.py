"""Loops that read what their last trip wrote, through different slices of one array."""

from __future__ import annotations

from ..program import Array, Storage
from . import schedules
from .arrays import SMALL
from .axes import draw_axis, single_tile
from .draft import Draft
from .factors import Factor, load_factor
from .products import multiply, shrink


def _by_views(draft: Draft, states: str, steps: int, shape: tuple[int, int]) -> tuple[str, str]:
    """The load of the state at `t`, and the store of the next with `{}` for its value."""
    if draft.maybe(0.3):
        whole = draft.argument("states", Array(states, True))
        return f"{whole}.load((t, m, 0), {shape})", f"{whole}.store((t + 1, m, 0), {{}})"
    old, new = (draft.argument("states", Array(states, True, ((i, i + steps),))) for i in (0, 1))
    return f"{old}.load((t, m, 0), {shape})", f"{new}.store((t, m, 0), {{}})"


def _by_pointers(
    draft: Draft, states: str, storage: Storage, shape: tuple[int, int]
) -> tuple[str, str]:
    """The same. The slices may be single states, which the pointers then step past."""
    length = draft.one_of(1, storage.shape[0] - 1)
    old, new = (draft.argument("states", Array(states, False, ((i, i + length),))) for i in (0, 1))
    i = draft.let("i", f"m + tl.arange(0, {shape[0]})[:, None]")
    at = draft.let("at", f"{i} * {draft.number(storage.strides[1])} + tl.arange(0, {shape[1]})")
    offsets = f"t * {draft.number(storage.strides[0])} + {at}"
    mask = f"{i} < {draft.number(storage.shape[1])}"
    return (
        f"tl.load({old} + {offsets}, {mask}, 0.0)",
        f"tl.store({new} + {offsets}, {{}}, {mask})",
    )


def write_recurrence(draft: Draft) -> None:
    draft.features.add("aliasing slices")
    dtype = draft.weighted({"float16": 4, "bfloat16": 1, "float32": 1, "float8e4nv": 1})
    shape = draft.one_of(16, 64, 64, 128), draft.one_of(32, 64)
    schedules.draw_options(draft, shape[0] * shape[1], pair=0.25, split=0.1, persistent=0.3)
    steps, side = draft.between(2, 5), single_tile(shape[1])
    height = draw_axis(draft, shape[0], 2 if draft.options.get("persistent") else 1)
    # The states lie one after another, or side by side in each row.
    strides = draft.one_of((height.size * shape[1], shape[1], 1), (shape[1], 8 * shape[1], 1))
    storage = Storage(dtype, (steps + 1, height.size, shape[1]), strides, SMALL, is_output=True)
    states = draft.store(storage)

    draft.grid, draft.tiles = (height.count,), height.count
    draft.add("row, column = tl.program_id(0), 0")
    draft.add(f"m = row * {shape[0]}")
    if draft.maybe(0.4):
        load, store = _by_views(draft, states, steps, shape)
    else:
        load, store = _by_pointers(draft, states, storage, shape)
    w = load_factor(draft, dtype, side, side) if draft.maybe(0.5) else None
    with draft.under(f"for t in range({draft.number(steps)}):"):
        x = Factor(draft.let("x", load), dtype, shape[0])
        product = multiply(draft, x, w or load_factor(draft, dtype, side, side))
        draft.add(store.format(shrink(draft, product)))
        if draft.maybe(0.7):
            draft.add("tl.debug_barrier()")
