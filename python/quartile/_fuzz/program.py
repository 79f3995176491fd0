"""A program as plain data: the text of a kernel, and how to launch it."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from .. import language as tl

_FILE = "<program>"


@dataclass(frozen=True)
class Storage:
    """A strided array in memory of its own. The gaps between its elements hold poison."""

    dtype: str
    """As `tl` names it."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    values: tuple[float, ...] = ()
    """Each element is drawn from these. With none, it is poison."""
    shift: int = 0
    """Elements between an aligned address and the lowest element."""
    is_output: bool = False

    @property
    def start(self) -> int:
        """Where the first element lies in the memory."""
        return self.shift - sum(min(reach, 0) for reach in self._reaches())

    @property
    def size(self) -> int:
        return self.shift + sum(map(abs, self._reaches())) + 1

    def _reaches(self) -> list[int]:
        axes = zip(self.shape, self.strides, strict=True)
        return [max(extent - 1, 0) * stride for extent, stride in axes]


@dataclass(frozen=True)
class Array:
    """An argument that is a storage, or a box cut out of one."""

    storage: str
    is_view: bool = False
    """Otherwise the kernel gets a pointer to the first element."""
    box: tuple[tuple[int, int], ...] = ()
    """The start and the stop on each of the first axes."""


@dataclass(frozen=True)
class Scaled:
    """An argument that is a block-scaled tensor. An output starts as poison."""

    format: str
    shape: tuple[int, ...]
    layout: str
    global_scale: float | None = None
    has_row_scales: bool = False
    """Whether each row has a global scale of its own."""
    is_output: bool = False


Argument = int | float | Array | Scaled


@dataclass(frozen=True)
class Launch:
    seed: int
    """Of the data, and of the simulator's order of warps."""
    grid: tuple[int, ...]
    storages: Mapping[str, Storage]
    arguments: Mapping[str, Argument]
    options: Mapping[str, int] = field(default_factory=dict)
    clusters: int = 1
    """The most that a persistent kernel starts, so that each runs several programs."""


@dataclass(frozen=True)
class Program:
    body: str
    launch: Launch
    features: frozenset[str] = frozenset()
    """Names for the notable things that the generator put in."""

    @property
    def source(self) -> str:
        lines = [f"def kernel({', '.join(self.launch.arguments)}):", *self.body.splitlines()]
        return "\n    ".join(lines) + "\n"

    def without_unused_arguments(self) -> Program:
        names = {node.id for node in ast.walk(ast.parse(self.body)) if isinstance(node, ast.Name)}
        arguments = {name: each for name, each in self.launch.arguments.items() if name in names}
        reached = {each.storage for each in arguments.values() if isinstance(each, Array)}
        storages = {name: each for name, each in self.launch.storages.items() if name in reached}
        return replace(self, launch=replace(self.launch, arguments=arguments, storages=storages))

    def define(self) -> Callable[..., None]:
        """The kernel as a function. Its source can be read until the next program is defined."""
        source = self.source
        linecache.cache[_FILE] = len(source), None, source.splitlines(keepends=True), _FILE
        defined: dict[str, Callable[..., None]] = {}
        exec(compile(source, _FILE, "exec"), {"tl": tl}, defined)
        return defined["kernel"]
