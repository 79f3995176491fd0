"""A program while it is being written: its lines, its arguments and the dice."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from ..program import Argument, Array, Launch, Program, Storage

T = TypeVar("T")

INT32_MAX = 2**31 - 1


@dataclass
class Block:
    """Lines and further blocks. A block can be added to after later lines have been written."""

    indent: str = ""
    items: list[str | Block] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        for item in self.items:
            for line in [item] if isinstance(item, str) else item.lines():
                yield self.indent + line


class Draft:
    def __init__(self, seed: int, attempt: int) -> None:
        self._seed = seed
        self._random = random.Random(f"{seed} {attempt}")
        self._numbers = itertools.count()
        self._root = self._block = Block()
        self._storages: dict[str, Storage] = {}
        self._arguments: dict[str, Argument] = {}
        self._oddity = self.one_of(0.0, 0.1, 0.2, 0.45)
        self.grid: tuple[int, ...] = (1,)
        self.options: dict[str, int] = {}
        self.features: set[str] = set()
        self.batches = 1
        """The variable `batch` counts them."""
        self.tiles = 1
        """No fewer than the variables `row` and `column` can add up to."""
        self.can_return = True

    def maybe(self, probability: float) -> bool:
        return self._random.random() < probability

    def oddly(self, weight: float = 1.0) -> bool:
        """Whether to leave the fast path. Some programs often do, and some never."""
        return self.maybe(self._oddity * weight)

    def avoids_split_obstacle(self) -> bool:
        """Whether to leave out something that would keep K whole, though a split is asked for."""
        return self.options.get("split_k", 1) > 1 and self.maybe(0.8)

    def one_of(self, *choices: T) -> T:
        return self._random.choice(choices)

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self._random.choices(list(weights), list(weights.values()))[0]

    def between(self, least: int, most: int) -> int:
        return self._random.randint(least, most)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self._random.sample(items, len(items))

    def name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def add(self, line: str) -> None:
        self._block.items.append(line)

    def let(self, stem: str, value: str) -> str:
        """Assigns to a new variable, and returns its name."""
        name = self.name(stem)
        self.add(f"{name} = {value}")
        return name

    def place(self, block: Block) -> Block:
        self._block.items.append(block)
        return block

    @contextmanager
    def within(self, block: Block) -> Iterator[None]:
        outer, self._block = self._block, block
        yield
        self._block = outer

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.add(header)
        with self.within(self.place(Block("    "))):
            yield

    def argument(self, stem: str, value: Argument) -> str:
        name = self.name(stem)
        self._arguments[name] = value
        return name

    def store(self, storage: Storage) -> str:
        name = self.name("memory")
        self._storages[name] = storage
        return name

    def number(self, value: float) -> str:
        """A literal, or an argument that the compiler cannot fold."""
        if abs(value) <= INT32_MAX and self.maybe(0.3):
            return repr(value) if value >= 0 else f"({value})"
        return self.argument("n", value)

    def table(self, values: Sequence[float], size: int, dtype: str = "int32") -> str:
        """A pointer to `size` elements, each one of `values`."""
        return self.argument("table", Array(self.store(Storage(dtype, (size,), (1,), (*values,)))))

    def loaded(self, *values: int) -> str:
        """A scalar from memory, which is one of `values` and may differ between programs."""
        index = self.one_of("", " + row", " + column", " + (row + column)")
        return f"tl.load({self.table(values, self.tiles + 1)}{index})"

    def finish(self) -> Program:
        clusters = min(self.one_of(1, 1, 2, 3), max(math.prod(self.grid) // 2, 1))
        launch = Launch(
            self._seed, self.grid, self._storages, self._arguments, self.options, clusters
        )
        body = "\n".join(self._root.lines())
        return Program(body, launch, frozenset(self.features)).without_unused_arguments()
