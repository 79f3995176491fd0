"""What a product asks of the GPU, and one way to cut it up."""

from __future__ import annotations

from typing import NamedTuple

from .._math import cdiv
from .._native import cost


class Extent(NamedTuple):
    """`copies` results of the same size."""

    copies: int
    rows: int
    columns: int


class Work(NamedTuple):
    extents: tuple[Extent, ...]
    depth: int
    bits: tuple[int, ...]
    """Of an element of `a`, then of each `b`. Every `b` has an accumulator."""
    least_columns: int = 1
    has_mx_scales: bool = False
    has_partial_sums: bool = False
    """Whether scales apply to the sum over each block, which then has its own accumulator."""
    allows_clusters: bool = True
    """Whether the compiler can tell that CTAs which share a tile write apart."""
    ordered_splits: int = 0
    """Unless it is 0, sums are ordered, and K is split this many ways whatever the tile."""
    is_packed: bool = False
    multiplies_fp8: bool = False
    """Whether packed weights are decoded to FP8, for rows of FP8 that need no decoding."""
    stages_twice: bool = False
    """Whether threads make two bfloat16 factors of the float16 one, as unpacked MXFP4 needs."""

    @property
    def product(self) -> cost.Product:
        """As the cost model takes it."""
        extents = [cost.Extent(each.copies, (each.rows, each.columns)) for each in self.extents]
        switches = self.has_mx_scales, self.has_partial_sums, self.allows_clusters
        forms = self.ordered_splits, self.is_packed, self.multiplies_fp8
        return cost.Product(extents, self.depth, self.bits, *switches, *forms)

    @property
    def height(self) -> int:
        return max(each.rows for each in self.extents)

    @property
    def width(self) -> int:
        return max(each.columns for each in self.extents)

    def count_tiles(self, rows: int, columns: int) -> int:
        return sum(
            each.copies * cdiv(each.rows, rows) * cdiv(each.columns, columns)
            for each in self.extents
        )


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    copies: int
    """How many cover the work."""
    warps: int | None = None
    """None leaves their number to the compiler."""
    parts: int = 1
    splits: int = 1
    is_persistent: bool = False
    evictions: tuple[str, str] = ("", "")
    """The eviction policies of `a` and `b`."""
    is_ordered: bool = False
    residents: int = 1

    @property
    def schedule(self) -> tuple[int, ...]:
        """What the cost model chose."""
        spread = self.parts, self.splits, self.is_persistent, self.residents
        return self.rows, self.columns, self.depth, *spread

    @property
    def constants(self) -> tuple[object, ...]:
        """The last arguments of each of the library's kernels."""
        return self.rows, self.columns, self.depth, self.evictions

    @property
    def options(self) -> dict[str, object]:
        return {
            "num_warps": self.warps,
            "num_ctas": self.parts,
            "split_k": self.splits,
            "persistent": self.is_persistent,
            "ordered_sums": self.is_ordered or None,
            "residents": self.residents if self.residents > 1 or self.warps else None,
        }
