"""Follows global scales through a kernel, to learn which of them it looks after itself."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence

_CHOICES = ("scf.", "arith.cmp")
"""A scale that only decides between values is no part of them."""
_READS = ("tile.load", "tile.view_load")
_WRITES = ("tile.store", "tile.view_store", "tile.atomic_rmw", "tile.atomic_cas")


class Relation(enum.Enum):
    """How a value was computed from a global scale."""

    ADDRESS = enum.auto()
    VALUE = enum.auto()
    QUOTIENT = enum.auto()


Mark = tuple[Relation, str]
"""A relation, and the argument whose global scale it is."""


class ScaleFlow:
    """Values are given by their handles."""

    def __init__(self) -> None:
        self._marks: dict[int, set[Mark]] = {}

    def mark(self, value: int, relation: Relation, argument: str) -> None:
        self._marks.setdefault(value, set()).add((relation, argument))

    def is_divided(self, values: Iterable[int], argument: str) -> bool:
        return argument in self._arguments(values, Relation.QUOTIENT)

    def written_by(self, op: str, operands: Sequence[int]) -> set[str]:
        """The arguments whose global scales an op writes."""
        return self._arguments(operands[:1], Relation.ADDRESS) if op in _WRITES else set()

    def carry(self, targets: Sequence[int], sources: Sequence[int]) -> None:
        """Each target is its source, on the other side of a branch's or a loop's edge."""
        for target, source in zip(targets, sources, strict=True):
            self._add([target], self._union([source]))

    def equate(self, targets: Iterable[int], source: int) -> None:
        """The targets stand for `source`, whatever was computed on the way."""
        for target in targets:
            self._marks[target] = self._union([source])

    def follow(self, op: str, operands: Sequence[int], results: Sequence[int]) -> None:
        if op.startswith(_CHOICES) or not (marks := self._union(operands)):
            return
        if op in _READS:
            marks = {(Relation.VALUE, argument) for _, argument in marks}
        # Assembly is opaque, and the usual way to a fast reciprocal.
        divisors = {"arith.divf": operands[1:], "tile.inline_asm": operands}.get(op, ())
        marks |= {(Relation.QUOTIENT, each) for each in self._arguments(divisors, Relation.VALUE)}
        self._add(results, marks)

    def _union(self, values: Iterable[int]) -> set[Mark]:
        return {mark for value in values for mark in self._marks.get(value, ())}

    def _arguments(self, values: Iterable[int], wanted: Relation) -> set[str]:
        return {argument for relation, argument in self._union(values) if relation is wanted}

    def _add(self, values: Iterable[int], marks: set[Mark]) -> None:
        for value in values if marks else ():
            self._marks.setdefault(value, set()).update(marks)
