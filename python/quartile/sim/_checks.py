"""Which of the simulator's checks a launch must pass."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._native import simulator
from ..errors import ArgumentError, LaunchError

_chosen: ContextVar[tuple[bool | None, tuple[str, ...], bool | None]] = ContextVar(
    "checks", default=(None, (), None)
)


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
def choose(
    strict: bool | None, waive: str | Iterable[str], global_races: bool | None
) -> Iterator[None]:
    """Sets the checks for the Quartile kernels that this thread simulates."""
    token = _chosen.set((strict, waivers(waive), global_races))
    try:
        yield
    finally:
        _chosen.reset(token)


def _switch(chosen: bool | None, variable: str) -> bool:
    if chosen is not None:
        return bool(chosen)
    text = os.environ.get(variable) or "0"
    if text not in ("0", "1"):
        raise LaunchError(f"{variable} must be 0 or 1, not {text!r}")
    return text == "1"


def current() -> tuple[bool, tuple[str, ...], bool]:
    """The arguments of `choose`, with their defaults. The native module asks at each launch."""
    strict, waived, global_races = _chosen.get()
    return (
        _switch(strict, "QUARTILE_SIM_STRICT"),
        waived,
        _switch(global_races, "QUARTILE_SIM_GLOBAL_RACES"),
    )
