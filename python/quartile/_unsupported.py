"""The error for a name that Triton has and Quartile does not."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn


def refuse_other_names(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for a module that stands in for one of Triton's."""
    counterpart = module.replace("quartile", "triton", 1)

    def refuse(name: str) -> NoReturn:
        raise AttributeError(
            f"module {module!r} has no attribute {name!r}: "
            f"if you meant {counterpart}.{name}, Quartile does not support it"
        )

    return refuse
