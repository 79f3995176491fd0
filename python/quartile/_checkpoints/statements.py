"""What a checkpoint's settings say about its layers, in terms that no writer owns."""

from __future__ import annotations

import fnmatch
import re
import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import CheckpointError

OTHER = "other"
"""Stands for every format that a `ScaledTensor` cannot hold, such as FP8 by rows, or INT4."""
EVERY_FORMAT = ("nvfp4", "mxfp4", "mxfp8", OTHER)

Vocabulary = Mapping[str, tuple[Any, ...] | None]
"""The keys that a section may have, each with its permitted values or None for any."""

_short = reprlib.Repr()
_short.maxstring, _short.maxlevel = 80, 2


def any_value(keys: str) -> Vocabulary:
    return dict.fromkeys(keys.split())


@dataclass(frozen=True)
class Rotation:
    """A stored matrix that a layer's input is multiplied by."""

    matrix: str
    """The ending of its tensor, after the layer's name."""
    size: int | None = None
    """By default that of a whole row."""
    is_hadamard: bool = False
    """Then its entries are stored without their scale, and its inverse is its transpose."""
    is_inverse: bool = False
    order: str | None = None
    """The ending of a permutation of its rows and columns, which counts only if `is_permuted`."""
    is_permuted: bool = False
    spares: tuple[str, ...] | None = None
    """Tensors that serve a layer which has none of its own. By default those of other layers."""


@dataclass(frozen=True)
class Statement:
    source: str
    quote: str
    """The setting, in words for a message."""
    targets: tuple[str, ...] = ()
    """Modules, by name, wildcard or `re:` and an expression. Without any, every layer."""
    excepted: tuple[str, ...] = ()
    """Layers that the targets do not mean after all. To except a module spares none within it."""

    refusal: str | None = None
    """Why the layers cannot be loaded."""
    rotation: Rotation | None = None
    """It lifts the refusal for a caller who applies rotations."""
    may_be_rotated: bool = False
    """Then the file does not say if the weights are, and a caller who does lifts the refusal."""
    exempts: bool = False
    """Whether the source says nothing of these layers' format."""
    formats: tuple[str, ...] = ()
    block: int | None = None
    inputs: str | None = None
    """The format of the activations, if the source says. OTHER also stands for 16 bits."""
    fp8_inputs: bool = False
    """Whether a stored activation scale is the largest magnitude over 448."""
    amax_divisor: float | None = None
    scale_layout: str | None = None
    nibble_order: str | None = None
    requires: tuple[str, ...] = ()
    """Tensors that the layer must have."""
    is_exact: bool = False
    """Whether the targets are spelled as in the file, so that they can mean no other layer."""

    @property
    def meaning(self) -> Statement:
        return replace(self, quote="", targets=())


@dataclass(frozen=True)
class Section:
    """A JSON object of settings. Reading it adds to a list of statements."""

    source: str
    values: Mapping[str, Any]
    statements: list[Statement] = field(default_factory=list)
    tensors: Collection[str] = ()
    path: str = ""
    targets: tuple[str, ...] = ()
    excepted: tuple[str, ...] = ()

    def get(self, key: str, default: Any = None) -> Any:
        value = self.values.get(key)
        return default if value is None else value

    def word(self, key: str, default: str = "") -> str:
        """A value in lower case, since loaders differ in which case they ask for."""
        return str(self.get(key, default)).lower()

    def count(self, key: str) -> int | None:
        if self.get(key) is not None and not re.fullmatch(r"-?[0-9]{1,9}(\.0)?", self.word(key)):
            raise self._malformed(key, "an integer")
        return None if self.get(key) is None else int(float(self.get(key)))

    def names(self, key: str) -> tuple[str, ...]:
        names = self.get(key, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise self._malformed(key, "a list of names")
        return tuple(names)

    def section(self, key: str) -> Section:
        values = self.get(key) or {}
        if not isinstance(values, dict):
            raise self._malformed(key, "an object")
        return replace(self, values=values, path=f"{self.path}{key}.")

    def sections(self, key: str) -> Iterator[tuple[str, Section]]:
        """The objects of a list or of an object."""
        items = self.get(key)
        if isinstance(items, list):
            numbered = {str(position): item for position, item in enumerate(items)}
            parent = replace(self, values=numbered, path=f"{self.path}{key}.")
        else:
            parent = self.section(key)
        return ((name, parent.section(name)) for name in parent.values)

    def about(self, targets: Iterable[str], excepted: Iterable[str] = ()) -> Section:
        return replace(self, targets=tuple(targets), excepted=tuple(excepted))

    def expect(self, *vocabularies: Vocabulary) -> None:
        """Refuses every other key and value. An empty setting says nothing."""
        known = {key: values for each in vocabularies for key, values in each.items()}
        for key, value in self.values.items():
            if value in (None, {}, []):
                continue
            if key not in known:
                self.refuse(key, "which is an unknown setting")
            elif (permitted := known[key]) is not None and _fold(value) not in permitted:
                choices = ", ".join(map(str, permitted)) or "empty"
                self.refuse(key, f"which Quartile cannot apply (it may be {choices})")

    def refuse(self, key: str, reason: str) -> None:
        self.state(key, refusal=reason)

    def exempt(self, *keys: str) -> None:
        for key in keys:
            if names := self.names(key):
                self.about(names).state(key, exempts=True)

    def state(self, key: str, **facts: Any) -> None:
        quote = self._quote(key)
        self.statements.append(Statement(self.source, quote, self.targets, self.excepted, **facts))

    def _quote(self, key: str) -> str:
        return f"{self.source} has {self.path}{key} {_short.repr(self.values.get(key))}"

    def _malformed(self, key: str, wanted: str) -> CheckpointError:
        return CheckpointError(f"{self._quote(key)}, which should be {wanted}")


def _fold(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def enclosing(name: str) -> list[str]:
    """The name, and then each module that holds it."""
    modules = [name]
    while "." in modules[-1]:
        modules.append(modules[-1].rpartition(".")[0])
    return modules


def is_pattern(target: str) -> bool:
    return target.startswith("re:") or "*" in target or "?" in target


def covers(target: str, name: str) -> bool:
    """Whether `target` means this module or one that holds it."""
    if not is_pattern(target):
        return f"{name}.".startswith(f"{target}.")
    return any(matches(target, module) for module in enclosing(name))


def matches(target: str, name: str) -> bool:
    if not is_pattern(target):
        return name == target
    if not target.startswith("re:"):
        return fnmatch.fnmatchcase(name, target)
    try:
        return re.match(target[3:], name) is not None
    except re.error as error:
        raise CheckpointError(f"the settings have a malformed target {target!r}: {error}") from None
