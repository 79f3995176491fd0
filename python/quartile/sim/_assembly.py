"""The decisions of `ptxas` that the clock cannot tell well from the PTX."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from ..errors import CompileError

Assembler = Callable[[str, str, str], str]
"""Gives what `ptxas --verbose` prints for some PTX, its target and a kernel's name."""

_assembler: Assembler | None = None


class Spills(NamedTuple):
    """The bytes of a thread. Each instruction counts once, however often it runs."""

    frame: int = 0
    stored: int = 0
    loaded: int = 0


class Assembly(NamedTuple):
    registers: int | None = None
    """Of a thread. None leaves them to the clock's estimate."""
    serializes_wgmma: bool = False
    spills: Spills = Spills()


def use(assembler: Assembler) -> None:
    """The runtime, which depends on this folder, lends it the assembler and its cache."""
    global _assembler
    _assembler = assembler


def read(report: str, entry: str) -> Assembly:
    name = re.escape(entry)
    used = re.search(rf"entry function '{name}'.*?Used (\d+) registers", report, re.DOTALL)
    serializes = re.search(rf"instructions are serialized.*'{name}'", report)
    stack = re.search(rf"properties for {name}\s+(\d+) bytes stack\D+(\d+)\D+(\d+)", report)
    frame, stored, loaded = map(int, stack.groups()) if stack else Spills()
    # The frame also holds the kernel's own local arrays.
    spills = Spills(min(frame, stored), stored, loaded)
    return Assembly(int(used[1]) if used else None, bool(serializes), spills)


@functools.lru_cache(maxsize=256)
def ask(ptx: str, target: str, entry: str) -> Assembly:
    """Nothing is known if there is no `ptxas`, or if it refuses the PTX."""
    try:
        return read(_assembler(ptx, target, entry), entry) if _assembler else Assembly()
    except CompileError:
        return Assembly()
