"""The IR under construction, which every function of the language appends to."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from .._native import compiler as native
from ..errors import CompileError
from ._scale_flow import ScaleFlow

Result = TypeVar("Result")

MAX_OPERATIONS = 50_000
MAX_NESTING = 48


class Location(NamedTuple):
    """A range of source text. Lines and columns count from one, columns in UTF-8 bytes."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    caller: Location | None = None


class Rejected(CompileError):
    """A verifier refused an op."""

    def __init__(self, diagnostics: list[native.Diagnostic]) -> None:
        super().__init__(os.fsdecode(diagnostics[0].message))
        self.diagnostics = diagnostics


class Foresight:
    """Facts about the whole kernel, which an op may need before the source reveals them."""

    def __init__(self) -> None:
        self._facts: set[Hashable] = set()
        self._denied: set[Hashable] = set()

    def note(self, fact: Hashable) -> None:
        self._facts.add(fact)

    def holds(self, fact: Hashable) -> bool:
        if fact not in self._facts:
            self._denied.add(fact)
        return fact in self._facts

    def needs_another_pass(self) -> bool:
        """Whether the pass that has just ended was denied a fact that it found later."""
        denied, self._denied = self._denied, set()
        return not denied.isdisjoint(self._facts)


class Emitter:
    """Appends ops to the current block, at the current place in the source."""

    def __init__(self, location: Location, call: Callable[..., Any], foresight: Foresight) -> None:
        self.builder = native.Builder()
        self.location = location
        #: Inlines a `jit` function: `call(function, *arguments)`.
        self.call = call
        self.foresight = foresight
        self.has_ordered_sums = False
        #: Whether a combiner is being emitted, in which a tile of one element is a scalar.
        self.is_combining = False
        #: By the block of each combiner, what it asserts and with which message.
        self.combiner_assertions: dict[int, list[tuple[Any, str]]] = {}
        self.scale_flow = ScaleFlow()
        #: By the handle of its scales, each loaded tile that has a global scale.
        self.globally_scaled: dict[int, Any] = {}
        self._block = native.Builder.MODULE_BLOCK
        self._depth = 0
        self._operations = 0
        self._locations: dict[Location, int] = {}

    def _locate(self, location: Location, name: str = "") -> int:
        if location not in self._locations:
            caller = self._locate(location.caller) if location.caller else None
            text = native.SourceLocation(os.fsencode(location.file), *location[1:5])
            self._locations[location] = self.builder.add_location(text, caller)
        handle = self._locations[location]
        return self.builder.name_location(handle, name) if name else handle

    def create(
        self,
        op: str,
        operands: Sequence[int] = (),
        types: Sequence[str] | None = None,
        attributes: Mapping[str, str] | None = None,
        regions: Sequence[int] = (),
        name: str = "",
    ) -> list[int]:
        """Appends an op and verifies it. Without `types` its results are inferred."""
        self._operations += 1
        if self._operations > MAX_OPERATIONS:
            raise CompileError(
                f"the kernel grows beyond {MAX_OPERATIONS} operations; unroll less of it"
            )
        location = self._locate(self.location, name)
        created = self.builder.create(
            self._block, location, op, operands, types, dict(attributes or {}), regions
        )
        results = self._checked(created)
        self.scale_flow.follow(op, operands, results)
        for argument in self.scale_flow.written_by(op, operands):
            self.foresight.note(("writes scale", argument))
        return results

    def add_block(
        self, types: Sequence[str] = (), names: Sequence[str] = ()
    ) -> tuple[int, list[int]]:
        """A block that is in no region yet, and its arguments."""
        locations = [self._locate(self.location, name) for name in names or [""] * len(types)]
        block = self._checked(self.builder.add_block(types, locations))
        return block, self.builder.get_arguments(block)

    @contextlib.contextmanager
    def inside(self, block: int) -> Iterator[None]:
        if self._depth > MAX_NESTING:
            raise CompileError(f"branches and loops nest more than {MAX_NESTING} deep")
        outer, self._block = self._block, block
        self._depth += 1
        yield
        self._depth -= 1
        self._block = outer

    @property
    def deferred_assertions(self) -> list[tuple[Any, str]] | None:
        """Where an assertion goes if it cannot be emitted here."""
        return self.combiner_assertions.get(self._block)

    @property
    def is_conditional(self) -> bool:
        """Whether what is emitted now lies in a run-time branch or loop."""
        return self._depth > 1

    @contextlib.contextmanager
    def only_if(self, condition: int) -> Iterator[None]:
        """What is emitted meanwhile runs if the scalar `condition` holds, and has no results."""
        then, otherwise = (self.add_block()[0] for _ in range(2))
        with self.inside(then):
            yield
            self.create("scf.yield", [], [])
        with self.inside(otherwise):
            self.create("scf.yield", [], [])
        self.create("scf.if", [condition], [], regions=[then, otherwise])

    def format_float(self, value: float, type: str) -> str:
        return self._checked(self.builder.format_float(value, type))

    def finish(self) -> str:
        return self._checked(self.builder.finish())

    def _checked(self, result: Result | None) -> Result:
        if result is None:
            raise Rejected(self.builder.take_diagnostics())
        return result


_current: ContextVar[Emitter] = ContextVar("emitter")


def current() -> Emitter:
    emitter = _current.get(None)
    if emitter is None:
        raise CompileError("quartile.language can only be used inside a `jit` function")
    return emitter


@contextlib.contextmanager
def activate(emitter: Emitter) -> Iterator[None]:
    token = _current.set(emitter)
    try:
        yield
    finally:
        _current.reset(token)


def i32_attribute(value: int) -> str:
    if not -(2**31) <= value < 2**31:
        raise CompileError(f"{value} does not fit in 32 bits")
    return f"{value:d} : i32"


def array_attribute(element: str, values: Sequence[object]) -> str:
    return f"array<{element}: {', '.join(map(str, values))}>" if values else f"array<{element}>"


def string_attribute(text: object) -> str:
    if not isinstance(text, str):
        raise CompileError(f"expected a string, not {text!r}")
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode(errors="replace")) + '"'


def choose(what: str, choice: object, options: Mapping[Any, Any]) -> Any:
    """Looks up the value of a parameter that has a few legal ones."""
    for option, meaning in options.items():
        if type(option) is type(choice) and option == choice:
            return meaning
    legal = ", ".join(map(repr, options))
    raise CompileError(f"{what} must be one of {legal}, not {choice!r}")
