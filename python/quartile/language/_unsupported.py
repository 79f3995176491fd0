"""Errors for names that the language does not have."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Sequence

_TRITON_ONLY = {
    "tl.semantic",
    *(f"tl.core.{name}" for name in ("base_type", "base_value", "slice_type", "dispatch", "ir")),
    *(f"tl.core.{name}" for name in ("binary_op_type_legalization", "tensor_descriptor_base_type")),
}
"""Parts of Triton's compiler that its language exposes."""


def refuse(module: str, name: str, known: Sequence[str]) -> AttributeError:
    if f"{module}.{name}" in _TRITON_ONLY:
        return AttributeError(f"{module}.{name} is part of Triton's compiler, and is not supported")
    message = f"{module} has no attribute `{name}`"
    # Tools probe modules for private names, and the search is slow.
    if not name.startswith("_") and (close := difflib.get_close_matches(name, known, 1, 0.8)):
        message += f"; did you mean {module}.{close[0]}?"
    return AttributeError(message)


def find_in_language(module: str, name: str) -> object:
    """For a module that offers the whole language again, under the path that Triton gives it."""
    language = sys.modules[__name__.rpartition(".")[0]]
    if name not in language.__all__:
        raise refuse(module, name, language.__all__)
    return getattr(language, name)
