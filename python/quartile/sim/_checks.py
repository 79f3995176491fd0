"""Which of the simulator's checks a launch must pass."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..errors import LaunchError

_strict: ContextVar[bool | None] = ContextVar("strict", default=None)


@contextmanager
def choose(strict: bool | None) -> Iterator[None]:
    """Sets the checks for the Quartile kernels that this thread simulates."""
    token = _strict.set(None if strict is None else bool(strict))
    try:
        yield
    finally:
        _strict.reset(token)


def is_strict() -> bool:
    if (strict := _strict.get()) is not None:
        return strict
    text = os.environ.get("QUARTILE_SIM_STRICT") or "0"
    if text not in ("0", "1"):
        raise LaunchError(f"QUARTILE_SIM_STRICT must be 0 or 1, not {text!r}")
    return text == "1"
