"""How the conversions divide an array among programs.

With many elements a tile is shaped for the memory. With few, each thread gets one short run, so
that the work spreads over many SMs and ends soon.
"""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, index, assignment, misc"

from __future__ import annotations

import math
from typing import NamedTuple

from .. import language as tl
from .._math import cdiv, next_power_of_2
from .._runtime.jit import jit

MOST_HELD_DEPTH = 1 << 16
"""The longest row that the registers of one CTA hold."""

_FEW_ELEMENTS = 1 << 21
"""About a run for each thread that a GPU can have in flight."""
RUN = 16
"""The neighbours that a thread has of a row."""
_WARP, _USUAL_WARPS, _MOST_WARPS = 32, 4, 32
_USUAL_WIDTH, _MOST_WIDTH = (warps * _WARP * RUN for warps in (_USUAL_WARPS, _MOST_WARPS))
_LEAST_WIDTH = 64
_LEAST_HEIGHT = 16
"""Blocked scales of neighbouring rows share sectors, and flatter tiles write fewer at once."""
_MOST_PROGRAMS = 65535
"""Along the second axis of a grid."""


class Tiling(NamedTuple):
    tile: tuple[int, int]
    warps: int
    held: int = 1
    """How many tiles, side by side, a program holds."""


SQUARE = Tiling((128, 128), 8)
"""Whole atoms of blocked scales, in every format."""
TALL, LONG = Tiling((32, 256), 8), Tiling((1, 16384), 16)
"""For a walk along rows: those of a transposed array, or one that is very long."""


def is_few(shape: tuple[int, ...]) -> bool:
    return math.prod(shape) <= _FEW_ELEMENTS


def is_transposed(strides: tuple[int, ...]) -> bool:
    return strides[-2] == 1 and strides[-1] != 1


def by_tiles(shape: tuple[int, ...], strides: tuple[int, ...]) -> Tiling:
    if is_transposed(strides):
        return Tiling((32, 64) if is_few(shape) else (64, 128), _USUAL_WARPS)
    size = _USUAL_WIDTH * (1 if is_few(shape) else 2)
    width = min(max(next_power_of_2(shape[-1]), _LEAST_WIDTH), size // _LEAST_HEIGHT)
    return Tiling((size // width, width), _USUAL_WARPS)


def by_rows(depth: int, most_held: int) -> Tiling:
    """Whole rows, in up to `most_held` tiles of which each thread has one run.

    Small CTAs wait less for their slowest warp, and narrow tiles pad a row less.
    """
    width = min(max(next_power_of_2(cdiv(depth, most_held)), _LEAST_WIDTH), _MOST_WIDTH)
    # Fewer and wider tiles are cheaper, where they pad no more.
    while width < _USUAL_WIDTH and cdiv(depth, width) % 2 == 0 < depth:
        width *= 2
    height = max(_USUAL_WIDTH // width, 1)
    return Tiling((height, width), height * width // (_WARP * RUN), max(cdiv(depth, width), 1))


def grid(
    shape: tuple[int, ...], tile: tuple[int, int], across: int | None = None
) -> tuple[int, int, int]:
    """For `tile_offsets`. By default there are as many programs `across` as cover a row."""
    down = math.prod(shape[:-2]) * cdiv(shape[-2], tile[0])
    layers = max(cdiv(down, _MOST_PROGRAMS), 1)
    return cdiv(shape[-1], tile[1]) if across is None else across, cdiv(down, layers), layers


@jit
def tile_offsets(shape, TILE: tl.constexpr):
    """Where this program's tile starts. A matrix takes no division, which would delay its loads.

    The few programs that a grid may have too many lie beyond the first axis.
    """
    index = tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)
    extents = (*shape[:-2], tl.cdiv(shape[-2], TILE[0]))
    places = ()
    for axis in tl.static_range(len(extents) - 1, 0, -1):
        places = (index % extents[axis], *places)
        index = index // extents[axis]
    places = (index, *places)
    return (*places[:-1], places[-1] * TILE[0], tl.program_id(0) * TILE[1])
