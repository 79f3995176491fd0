"""The source of a `jit` function, and the names that it can see."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import hashlib
import inspect
import linecache
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..errors import CompileError
from ..language import constexpr, dtype
from ..language._emitter import Location

#: Something that holds a value under a name: a dict's key, or any other object's attribute.
Slot = tuple[Any, str]


def read_slot(holder: Any, name: str) -> Any:
    return holder[name] if isinstance(holder, dict) else getattr(holder, name)


def is_constexpr(annotation: object) -> bool:
    """It may be a string, or a union such as `tl.constexpr | None`."""
    return re.search(r"\bconstexpr\b", str(annotation)) is not None


class KernelSource:
    """A Python function that is compiled, never run."""

    follows_triton = False
    """See `Settings`. A kernel decides for the functions that it calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.fn = function
        self.name = function.__name__
        self.signature = inspect.signature(function)
        self.parameters = tuple(self.signature.parameters)
        self.constexprs = frozenset(
            name
            for name, parameter in self.signature.parameters.items()
            if is_constexpr(parameter.annotation)
        )
        self._slots: dict[tuple[int, str], Slot] = {}
        # Read now: the file may be edited before the first launch.
        self._lines: list[str] = []
        self._file = function.__code__.co_filename
        # Libraries that make functions from strings may teach `inspect` only of the function.
        for known in (function.__code__, function):
            with contextlib.suppress(OSError):
                self._lines, self._first_line = inspect.getsourcelines(known)
                break

    def replace_source(self, text: str) -> None:
        """The signature and the globals stay those of the function."""
        self._lines, self._first_line = text.splitlines(keepends=True), 1
        self._file = f"<{self.name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}>"
        linecache.cache[self._file] = len(text), None, self._lines, self._file
        vars(self).pop("definition", None)

    @functools.cached_property
    def definition(self) -> ast.FunctionDef:
        """The syntax tree, with the lines and columns of the file."""
        if not self._lines:
            raise CompileError(
                f"cannot read the source of `{self.name}`; define it in a file or a notebook cell"
            )
        # Dedenting would move columns, and break on multi-line strings.
        is_indented = self._lines[0][0].isspace()
        definition = None
        with contextlib.suppress(SyntaxError):
            tree = ast.parse("if True:\n" * is_indented + "".join(self._lines))
            ast.increment_lineno(tree, self._first_line - 1 - is_indented)
            definition = tree.body[0].body[0] if is_indented else tree.body[0]  # type: ignore[attr-defined]
        if not isinstance(definition, ast.FunctionDef):
            place = f"{self._file}:{self._first_line}"
            raise CompileError(f"{place}: error: a `jit` function must be written with plain `def`")
        return definition

    def locate(self, node: ast.stmt | ast.expr | ast.arg, caller: Location | None) -> Location:
        end = node.end_lineno or node.lineno, (node.end_col_offset or node.col_offset) + 1
        return Location(self._file, node.lineno, node.col_offset + 1, *end, caller)

    def find(self, name: str) -> Slot | None:
        """Where a name that is not local is defined."""
        code = self.fn.__code__
        if self.fn.__closure__ and name in code.co_freevars:
            return self.fn.__closure__[code.co_freevars.index(name)], "cell_contents"
        for scope in (self.fn.__globals__, vars(builtins)):
            if name in scope:
                return scope, name
        return None

    def name_variant(self, arguments: Mapping[str, Any]) -> str:
        """What the kernel is called when it is compiled for these arguments."""
        return self.name

    def depend_on(self, slot: Slot) -> None:
        self._slots[id(slot[0]), slot[1]] = slot

    def bindings(self) -> list[tuple[Any, str, Any]]:
        """What compiling this kernel has read from outside, with the present values."""
        found = []
        for holder, name in list(self._slots.values()):
            with contextlib.suppress(KeyError, AttributeError, ValueError):
                found.append((holder, name, read_slot(holder, name)))
        return found

    def fingerprint(self) -> str:
        """A hash of the source, and of every helper and constant that it names."""
        text = "\0".join(_describe(self, set()))
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()

    def _resolve(self, node: ast.AST) -> Any:
        """What a name, or a chain of attributes of one, means outside the function."""
        if isinstance(node, ast.Attribute):
            return getattr(self._resolve(node.value), node.attr, None)
        if isinstance(node, ast.Name) and node.id not in self.fn.__code__.co_varnames:
            with contextlib.suppress(ValueError):  # A cell that is still empty.
                return (slot := self.find(node.id)) and read_slot(*slot)
        return None


def _describe(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, KernelSource) and id(value) not in seen:
        seen.add(id(value))
        yield from value._lines
        for node in ast.walk(value.definition):
            yield from _describe(value._resolve(node), seen)
    elif isinstance(value, tuple):
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, constexpr):
        yield from _describe(value.value, seen)
    elif isinstance(value, int | float | str | dtype):
        yield repr(value)
