"""Products in one K loop, with the tiles and options that the schedules apply to."""

from __future__ import annotations

from . import outputs, schedules
from .axes import PADDED_BLOCKS, Axis, draw_axis
from .draft import Draft
from .factors import (
    Kinds,
    bits,
    depth_unit,
    draw_kinds,
    go_together,
    least_depth,
    load_factor,
    load_factors,
)
from .loops import sweep
from .products import (
    Frame,
    add_product,
    can_chain,
    chain,
    multiply,
    open_frame,
    start_accumulator,
)

_TILES = {
    (256, 256): 2,
    (256, 128): 6,
    (256, 64): 8,
    (256, 32): 5,
    (256, 16): 4,
    (128, 128): 5,
    (128, 64): 6,
    (128, 32): 3,
    (128, 8): 2,
    (64, 64): 4,
    (64, 16): 3,
    (16, 16): 2,
    (128, 1): 1,
    (16, 1): 2,
    (32, 4): 1,
}

_STEP_BYTES = 40 * 1024
"""Of the factors in one trip, so that their rings fit in shared memory."""


def draw_depth(draft: Draft, kinds: Kinds, rows: int, columns: int, trips: int) -> Axis:
    """K, for a loop that loads so many rows of each kind in a trip."""
    # Hopper decodes scaled factors to 16 bits, and stages one of them again.
    weights = [bits(kind) + 8 * (depth_unit((kind, kind)) > 1) for kind in kinds]
    room = 8 * _STEP_BYTES // (rows * weights[0] + columns * weights[1])
    least = least_depth(kinds)
    blocks = {16: 1, 32: 3, 64: 6, 128: 4, 256: 1.5 * (max(map(bits, kinds)) == 4)}
    fitting = {each: share for each, share in blocks.items() if least <= each <= max(room, least)}
    block, unit = draft.weighted(fitting), depth_unit(kinds)
    if draft.maybe(0.015):
        return Axis("0", block, 0, draft.argument("n", 0))
    return draw_axis(draft, block, trips, min(unit * draft.one_of(1, 4), block) if unit > 1 else 1)


def _draw_tile(draft: Draft) -> tuple[int, int]:
    height, width = draft.weighted(_TILES)
    if draft.maybe(0.1):
        height, width = draft.one_of(*PADDED_BLOCKS), min(width, 128)
    return (width, height) if draft.maybe(0.4) else (height, width)


def _write_long_sum(draft: Draft, frame: Frame, kinds: Kinds, depth: Axis) -> str:
    """A sum that is too large for the short accumulator of an FP8 MMA."""
    draft.features.add("promoted FP8 sum")
    acc = draft.let("acc", f"tl.full({frame.shape}, {draft.number(2.0**18 + 1)}, tl.float32)")
    with sweep(draft, depth) as k:
        x, y = load_factors(draft, kinds, frame.rows, frame.columns, k)
        draft.add(f"{acc} += {multiply(draft, x, y)}")
    return draft.let("result", f"{acc} - {2.0**18}")


def _write_sum(draft: Draft, frame: Frame, kinds: Kinds, depth: Axis, sums: int, dots: int) -> str:
    rows, columns = frame.rows, frame.columns
    accumulators = [start_accumulator(draft, frame) for _ in range(sums)]
    with sweep(draft, depth) as k:
        x, y = load_factors(draft, kinds, rows, columns, k)
        add_product(draft, frame, accumulators[0], x, y, k)
        if dots > 1:
            if rows.block == columns.block and go_together(y.kind, y.kind) and draft.maybe(0.5):
                draft.features.add("tile on both sides")
                x = y
            elif draft.maybe(0.5):
                x = load_factor(draft, kinds[0], rows, k)
            else:
                y = load_factor(draft, kinds[1], columns, k)
            add_product(draft, frame, accumulators[-1], x, y, k)
    total = " - ".join(accumulators)
    finish = ["{}"] * 4 + [f"({{}}) * {frame.by_row} + {frame.by_column}", "tl.maximum({}, 0.0)"]
    return draft.let("result", draft.one_of(*finish).format(total))


def write_gemm(draft: Draft) -> None:
    kinds, (height, width) = draw_kinds(draft), _draw_tile(draft)
    # Few rows by decoded weights leave warps to spare, which then share each step along K.
    has_teams = draft.maybe(0.12)
    if has_teams:
        kinds = draft.one_of("float16", "bfloat16"), draft.one_of("nvfp4", "mxfp4")
        height, width = draft.one_of(1, 8, 16, 24), draft.one_of(64, 64, 128)
    area = height * width
    dots = draft.weighted({1: 4, 2: area <= 128 * 128})
    sums = draft.between(1, dots)
    pair = 0.85 if max(height, width) == 256 else 0.3
    schedules.draw_options(draft, area * sums, pair, split=0.45, persistent=0.4)

    counts = draft.one_of((1, 1), (2, 1), (1, 2), *[(2, 2), (3, 1), (3, 2)] * (area <= 64 * 64))
    depth = draw_depth(draft, kinds, height * dots, width * dots, draft.between(1, 5))
    if has_teams:
        draft.features.add("spare warps")
        for name in ("swap_operands", "num_ctas", "warp_specialize", "ordered_sums"):
            draft.options.pop(name, None)
        draft.options["num_warps"] = draft.one_of(8, 16, 16)
        depth = draw_axis(draft, draft.one_of(128, 256), depth.count or 1, depth_unit(kinds))
    if area <= 64 * 16 and draft.maybe(0.1):
        # The launcher chooses a schedule by itself for a long K, or for more programs than SMs.
        draft.options.clear()
        counts, trips = ((1, 1), 2100 // depth.block) if draft.maybe(0.7) else ((15, 10), 1)
        depth = draw_axis(draft, depth.block, trips + (trips > 1), depth_unit(kinds))
    sides = draw_axis(draft, height, counts[0]), draw_axis(draft, width, counts[1])

    with schedules.deal(draft, *sides) as (rows, columns):
        frame = open_frame(draft, rows, columns)
        schedules.maybe_return(draft, depth)
        if all(kind.startswith("float8") for kind in kinds) and draft.maybe(0.3):
            result = _write_long_sum(draft, frame, kinds, depth)
        else:
            result = _write_sum(draft, frame, kinds, depth, sums, dots)
        if can_chain(frame) and draft.maybe(0.1):
            chain(draft, frame, kinds, result, result)
        schedules.maybe_return(draft, depth)
        for _ in range(draft.weighted({1: 5, 2: area <= 128 * 64})):
            outputs.write(draft, frame, result)
