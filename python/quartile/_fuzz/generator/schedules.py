"""How tiles are dealt out to programs, and the launch options."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from .axes import Axis
from .draft import Draft
from .loops import condition

_OPTIONS = {
    "num_stages": (0.25, (1, 2, 2, 3, 4, 7)),
    "warp_specialize": (0.1, (False,)),
    "swap_operands": (0.12, (True, False)),
    "dependent_launch": (0.05, (False,)),
    "eviction_hints": (0.03, (False,)),
    "vector_dots": (0.04, (False,)),
    "async_stores": (0.4, (True, True, True, False)),
    "residents": (0.1, (2, 2, 3, 4)),
    "ordered_sums": (0.08, (True,)),
}
"""How often each is given, and its values."""


def draw_options(draft: Draft, elements: int, pair: float, split: float, persistent: float) -> None:
    """`elements` is the size of the accumulators; the rest are probabilities."""
    options = draft.options
    for name, (share, values) in _OPTIONS.items():
        if draft.maybe(share):
            options[name] = draft.one_of(*values)
    if elements >= 256 * 256 or draft.maybe(pair):
        options["num_ctas"] = draft.weighted({2: 15, 1: elements <= 128 * 128})
    if draft.maybe(split):
        most = 8 // options.get("num_ctas", 1)
        splits = {2: 4, 3: 2, 4: 2, 5: 0.5, 6: 0.7, 7: 0.3, 8: 1}
        options["split_k"] = draft.weighted({n: share for n, share in splits.items() if n <= most})
    if draft.maybe(persistent):
        options["persistent"] = True
        if way := draft.weighted({"": 2, "stream_k": 2, "launch_control": 1}):
            options[way] = True
    if draft.maybe(0.3):
        # Few warps on a large tile only spill, which takes ptxas long.
        counts = [each for each in (1, 2, 4, 8, 8, 16, 16) if elements <= each * 32 * 128]
        options["num_warps"] = draft.one_of(*counts)


def _number_tiles(draft: Draft, tile: str, down: str, across: str) -> None:
    """Sets `row` and `column` from one number."""
    match draft.one_of("by rows", "by columns", "bands", "backward"):
        case "by rows":
            draft.add(f"row, column = {tile} // {across}, {tile} % {across}")
        case "by columns":
            draft.add(f"row, column = {tile} % {down}, {tile} // {down}")
        case "backward":
            draft.add(f"row, column = {down} - 1 - {tile} // {across}, {tile} % {across}")
        case _:
            top = draft.let("top", f"{tile} // (2 * {across}) * 2")
            height = draft.let("height", f"tl.minimum({down} - {top}, 2)")
            inside = draft.let("inside", f"{tile} % (2 * {across})")
            draft.add(f"row, column = {top} + {inside} % {height}, {inside} // {height}")


@contextmanager
def deal(draft: Draft, rows: Axis, columns: Axis) -> Iterator[tuple[Axis, Axis]]:
    """Sets the grid and `batch`, `row` and `column`, and gives the axes of the program's tile."""
    tiles = rows.count * columns.count
    if draft.options.get("persistent"):  # Enough programs for a cluster's rings to wrap around.
        draft.batches = -(-draft.between(2, 5) // tiles)
    elif tiles <= 2 and draft.maybe(0.3):
        draft.batches = 2
    draft.tiles = rows.count + columns.count
    down, across = (f"tl.cdiv({each.bound}, {each.block})" for each in (rows, columns))
    draft.add("batch = tl.program_id(2)")
    with ExitStack() as scope:
        form = draft.weighted({"plane": 5, "mirrored": 1, "line": 3, "own loop": 1.2})
        if form == "own loop":
            draft.grid = draft.between(1, tiles + 1), 1, draft.batches
            bounds = f"tl.program_id(0), {down} * {across}, tl.num_programs(0)"
            scope.enter_context(draft.under(f"for tile in range({bounds}):"))
            _number_tiles(draft, "tile", down, across)
        elif form == "line":
            draft.grid = tiles, 1, draft.batches
            _number_tiles(draft, "tl.program_id(0)", down, across)
        elif form == "plane":
            draft.grid = rows.count, columns.count, draft.batches
            draft.add("row, column = tl.program_id(0), tl.program_id(1)")
        else:
            draft.grid = columns.count, rows.count, draft.batches
            draft.add("row, column = tl.program_id(1), tl.program_id(0)")
        draft.can_return = form != "own loop"
        draft.add(f"m, n = row * {rows.block}, column * {columns.block}")
        yield replace(rows, start="m"), replace(columns, start="n")


def maybe_return(draft: Draft, depth: Axis) -> None:
    """Lets some programs end here. It must be outside the loop over `depth`."""
    if draft.can_return and draft.maybe(0.04):
        with draft.under(f"if {condition(draft, depth)}:"):
            draft.add("return")
