"""Integer helpers for grids and tile sizes."""

from __future__ import annotations

import operator


def cdiv(numerator: int, denominator: int) -> int:
    """The quotient, rounded up."""
    # Negating twice would round down in a kernel, where division truncates.
    return (numerator + denominator - 1) // denominator


def next_power_of_2(n: int) -> int:
    """The least power of two that is at least `n`; as in Triton, 0 for 0."""
    return 1 << (operator.index(n) - 1).bit_length() if n > 0 else 0
