"""From a seed to a program."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable

from ..check import Check
from ..program import Program
from ..reference import Ambiguous
from .attention import write_attention
from .draft import Draft
from .gemm import write_gemm
from .products import CHAINED
from .recurrence import write_recurrence
from .tangle import write_tangle

__all__ = ["CHAINED", "generate", "write"]

_FAMILIES: dict[Callable[[Draft], None], float] = {
    write_gemm: 42,
    write_tangle: 31,
    write_attention: 23,
    write_recurrence: 4,
}


def write(seed: int, attempt: int = 0) -> Program:
    draft = Draft(seed, attempt)
    draft.weighted(_FAMILIES)(draft)
    return draft.finish()


def generate(seed: int) -> tuple[Program, Check]:
    """The seed's first draft that has a dot, and exactly one right result."""
    attempts = itertools.count()
    while True:
        program = write(seed, next(attempts))
        if "tl.dot" in program.body:
            with contextlib.suppress(Ambiguous):
                return program, Check(program.define(), program.launch)
