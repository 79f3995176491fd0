"""The factors of dots: their kinds of number, and where they come from.

A kind is a dtype as `tl` names it, or a block-scaled format.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..._checking.reference import BLOCKS
from ..data import DTYPES, scale_codes, value_codes
from .arrays import draw_matrix
from .axes import Axis
from .draft import Draft
from .pointers import load_by_pointers
from .views import load_by_descriptor, load_by_view, load_scaled

Kinds = tuple[str, str]

_KINDS: dict[Kinds, float] = {
    ("float16", "float16"): 22,
    ("bfloat16", "bfloat16"): 8,
    ("float32", "float32"): 4,
    ("float8e4nv", "float8e4nv"): 7,
    ("float8e5", "float8e5"): 1.5,
    ("float8e4nv", "float8e5"): 1.5,
    ("int8", "int8"): 1.5,
    ("nvfp4", "nvfp4"): 15,
    ("mxfp4", "mxfp4"): 6,
    ("mxfp8", "mxfp8"): 6,
    ("mxfp8", "mxfp4"): 5,
    ("float16", "nvfp4"): 4,
    ("bfloat16", "nvfp4"): 2,
    ("bfloat16", "mxfp4"): 3,
    ("bfloat16", "mxfp8"): 1,
    ("float16", "mxfp4"): 1,
    ("float16", "mxfp8"): 1.5,
    ("float8e4nv", "mxfp4"): 1,
    ("float8e4nv", "mxfp8"): 1,
}


def draw_kinds(draft: Draft) -> Kinds:
    left, right = draft.weighted(_KINDS)
    return (right, left) if draft.maybe(0.35) else (left, right)


def go_together(left: str, right: str) -> bool:
    return (left, right) in _KINDS or (right, left) in _KINDS


def bits(kind: str) -> int:
    return {"nvfp4": 4, "mxfp4": 4, "mxfp8": 8}.get(kind) or 8 * DTYPES[kind].itemsize


def least_depth(kinds: Kinds) -> int:
    return 32 if min(map(bits, kinds)) <= 8 else 16


def depth_unit(kinds: Kinds) -> int:
    """What the length of K must be a multiple of."""
    return max(BLOCKS.get(kind, 1) for kind in kinds)


@dataclass(frozen=True)
class Factor:
    """A variable that holds a tile of `[rows, K]`, or its transpose."""

    name: str
    kind: str
    rows: int
    is_transposed: bool = False
    codes: tuple[str, str] | None = None
    """The variables with its bytes and scales, if it was put together from them."""

    @property
    def as_left(self) -> str:
        return self.name + ".T" * self.is_transposed

    @property
    def as_right(self) -> str:
        return self.name + ".T" * (not self.is_transposed)


def load_plain(draft: Draft, dtype: str, rows: Axis, columns: Axis) -> str:
    """The text of a load, from a new array."""
    matrix = draw_matrix(draft, dtype, (rows.size, columns.size))
    is_padded = rows.is_padded or columns.is_padded
    match draft.weighted({"view": 4, "descriptor": 1, "pointers": 0 if is_padded else 5}):
        case "view":
            return load_by_view(draft, matrix, rows, columns)
        case "descriptor":
            return load_by_descriptor(draft, matrix, rows, columns)
        case _:
            return load_by_pointers(draft, matrix, rows, columns, 0 if dtype == "int8" else 0.0)


def convert(value: str, kind: str) -> str:
    return f"tl.quantize({value}, '{kind}')" if kind in BLOCKS else f"({value}).to(tl.{kind})"


def compute(draft: Draft, kind: str, rows: Axis, depth: Axis) -> str:
    """The text of a tile that has been through the threads' registers."""
    draft.features.add("computed factor")
    can_decode = depth.block % 32 == depth.size % 32 == 0 and not depth.is_padded
    if can_decode and kind in ("float16", "bfloat16") and draft.maybe(0.25):
        scaled = load_scaled(draft, draft.one_of(*BLOCKS), rows, depth)
        return f"{scaled}.dequantize(tl.{kind})"
    if kind in BLOCKS or draft.maybe(0.4):
        others = [each for each in ("float16", "float32", "int8", "float8e4nv") if each != kind]
        loaded = load_plain(draft, draft.one_of(*others), rows, depth)
        return convert(loaded + ".to(tl.float32)" * (kind in BLOCKS or draft.maybe(0.5)), kind)
    loaded = load_plain(draft, kind, rows, depth) + ".to(tl.float32)" * (bits(kind) == 8)
    change = draft.one_of("* 2", "* -1", "+ 1", f"* {draft.number(2.0)}", f"* {draft.loaded(1, 2)}")
    return convert(f"{loaded} {change}", kind)


def _load_codes(
    draft: Draft, dtype: str, values: list[float], rows: Axis, depth: Axis, per: int
) -> str:
    """A tile with an element for every `per` of K. Past the edge it is the first of `values`."""
    matrix = draw_matrix(draft, dtype, (rows.size, depth.size // per), values)
    base, down, across = matrix.as_pointer(draft)
    i = draft.let("i", f"{rows.positions}[:, None]")
    j = draft.let("j", f"{depth.start} // {per} + tl.arange(0, {depth.block // per})[None, :]")
    mask = f"({i} < {rows.bound}) & ({j} < {depth.bound} // {per})"
    pointers = f"{base} + {i} * {down} + {j} * {across}"
    return draft.let("codes", f"tl.load({pointers}, {mask}, {values[0]})")


def assemble(draft: Draft, format: str, rows: Axis, depth: Axis) -> Factor:
    """Bytes and scales that come through pointers, as in Triton's kernels."""
    draft.features.add("codes")
    drawn = [0, *(draft.one_of(*value_codes(format).tolist()) for _ in range(12))]
    values = _load_codes(draft, "uint8", drawn, rows, depth, 8 // bits(format))
    dtype = "float8e4nv" if format == "nvfp4" else "uint8"
    factors = scale_codes(format).view(DTYPES[dtype]).tolist()
    scales = _load_codes(draft, dtype, factors, rows, depth, BLOCKS[format])
    name = draft.let("x", f"tl.scaled({values}, {scales}, '{format}')")
    return Factor(name, format, rows.block, codes=(values, scales))


def load_factor(draft: Draft, kind: str, rows: Axis, depth: Axis) -> Factor:
    is_transposed = kind not in BLOCKS and draft.maybe(0.3)
    axes = (depth, rows) if is_transposed else (rows, depth)
    if draft.oddly(0.4):
        text = compute(draft, kind, *axes)
    else:
        text = (load_scaled if kind in BLOCKS else load_plain)(draft, kind, *axes)
    return Factor(draft.let("x", text), kind, rows.block, is_transposed)


def load_factors(
    draft: Draft, kinds: Kinds, rows: Axis, columns: Axis, depth: Axis
) -> tuple[Factor, Factor]:
    has_codes = {*kinds} <= {*BLOCKS} and not (rows.is_padded or columns.is_padded)
    load = assemble if has_codes and draft.maybe(0.17) else load_factor
    return load(draft, kinds[0], rows, depth), load(draft, kinds[1], columns, depth)
