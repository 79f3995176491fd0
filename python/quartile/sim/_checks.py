"""Which of the simulator's checks a launch must pass."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._native import simulator
from ..errors import ArgumentError, LaunchError

_chosen: ContextVar[tuple[bool | None, tuple[str, ...]]] = ContextVar("checks", default=(None, ()))


def waivers(waive: str | Iterable[str]) -> tuple[str, ...]:
    """The names in a `waive` argument, all of checks that can be waived."""
    is_list = isinstance(waive, Iterable) and not isinstance(waive, str | bytes)
    names = tuple(waive) if is_list else (str(waive),)
    checks = dict(simulator.checks()) if names else {}
    for name in names:
        is_known = isinstance(name, str) and name in checks
        if is_known and checks[name]:
            continue
        problem = (
            f"the simulator cannot go on past the check {name!r}"
            if is_known
            else f"the simulator has no check named {name!r}"
        )
        choices = ", ".join(sorted(each for each, waivable in checks.items() if waivable))
        raise ArgumentError(f"{problem}; these can be waived: {choices}")
    return names


@contextmanager
def choose(strict: bool | None, waive: str | Iterable[str]) -> Iterator[None]:
    """Sets the checks for the Quartile kernels that this thread simulates."""
    token = _chosen.set((None if strict is None else bool(strict), waivers(waive)))
    try:
        yield
    finally:
        _chosen.reset(token)


def current() -> tuple[bool, tuple[str, ...]]:
    """Whether the mode is strict, and what is waived. The native module asks at each launch."""
    strict, waived = _chosen.get()
    if strict is None:
        text = os.environ.get("QUARTILE_SIM_STRICT") or "0"
        if text not in ("0", "1"):
            raise LaunchError(f"QUARTILE_SIM_STRICT must be 0 or 1, not {text!r}")
        strict = text == "1"
    return strict, waived
