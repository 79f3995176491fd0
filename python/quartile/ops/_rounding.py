"""The few numbers of rows that a model's layers choose their tiles for.

The best tile differs from one number of tokens to the next, and each tile is a kernel to compile.
"""

from __future__ import annotations

import bisect

_STEPS = (1, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512, 1024, 2048, 4096, 8192, 16384)


def round_rows(rows: int) -> int:
    """The next step up, or the last one."""
    return _STEPS[min(bisect.bisect_left(_STEPS, rows), len(_STEPS) - 1)] if rows else 0


def list_samples() -> list[list[int]]:
    """For each step, numbers of rows that need every kernel which any of its rows need.

    Those are its two ends, each with and without whatever a launch finds them divisible by.
    """
    samples = []
    for before, last in zip((0, *_STEPS), _STEPS, strict=False):
        round_numbers = [(before // multiple + 1) * multiple for multiple in (1, 4, 128)]
        samples.append(sorted({n for n in (*round_numbers, last - 1, last) if before < n <= last}))
    return samples
