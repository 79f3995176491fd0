"""One side of a tile: where it starts, how long it is, and how long the array is."""

from __future__ import annotations

from dataclasses import dataclass, field

from .draft import Block, Draft

PADDED_BLOCKS = (24, 40, 48, 56, 72, 80, 96, 112, 136, 160, 176, 192, 224, 248)


@dataclass(frozen=True)
class Loop:
    """What lets a value be carried from trip to trip."""

    first: str
    step: str
    before: Block
    """Just ahead of the loop."""
    end: Block = field(default_factory=Block)
    """The last statements of each trip."""
    factor: str | None = None
    """A power of two, which is infinite if the loop has no trips."""


@dataclass(frozen=True)
class Axis:
    start: str
    """A multiple of the block, below the size unless that is 0."""
    block: int
    size: int
    bound: str
    """The size, as the kernel names it."""
    loop: Loop | None = None
    """The one that moves the start."""

    @property
    def is_padded(self) -> bool:
        """Then there is no `tl.arange` for it, and nothing can be reduced along it."""
        return self.block in PADDED_BLOCKS

    @property
    def is_whole(self) -> bool:
        """Whether no tile reaches past the array."""
        return self.size > 0 and self.size % self.block == 0

    @property
    def count(self) -> int:
        return -(-self.size // self.block)

    @property
    def positions(self) -> str:
        steps = f"tl.arange(0, {self.block})"
        return steps if self.start == "0" else f"({self.start} + {steps})"


def draw_axis(draft: Draft, block: int, tiles: int, unit: int = 1) -> Axis:
    """That many tiles, of which the last may be ragged. The size is a multiple of `unit`."""
    grain = max(unit, draft.weighted({block: 4, 32: 1.5, 16: 2, 8: 1, 1: 1.5}))
    missing = draft.between(0, block - 1) // grain * grain
    size = block * tiles - missing
    return Axis("0", block, size, draft.number(size))


def single_tile(block: int) -> Axis:
    return Axis("0", block, block, str(block))
