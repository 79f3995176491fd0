"""Running only some of a launch's clusters."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..errors import ArgumentError, LaunchError

_wanted: ContextVar[int | tuple[int, ...] | None] = ContextVar("sample", default=None)


@contextmanager
def sample(clusters: int | Iterable[int]) -> Iterator[None]:
    """Runs only some clusters of each launch that this thread simulates.

    A number takes at most that many, evenly spaced from the first to the last. A list names
    them: the grid's first axis varies fastest, and negative numbers count from the end.
    What the other clusters would write is left as it was.
    """
    wanted: int | tuple[int, ...] = ()
    if isinstance(clusters, numbers.Integral):
        wanted = max(int(clusters), 0)
    elif isinstance(clusters, Iterable):
        given = list(clusters)
        if all(isinstance(index, numbers.Integral) for index in given):
            wanted = tuple(map(int, given))
    if not wanted:
        raise ArgumentError(
            f"clusters must be a positive count, or one or more indices, not {clusters!r}"
        )
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


def choose(total: int) -> list[int]:
    """Which of `total` clusters to run, in ascending order. No choice means all."""
    wanted = _wanted.get()
    if wanted is None:
        return []
    if isinstance(wanted, int):
        count = min(wanted, total)
        return [i * (total - 1) // max(count - 1, 1) for i in range(count)]
    for index in wanted:
        if not -total <= index < total:
            raise LaunchError(f"the sample names cluster {index}, but the launch has {total}")
    return sorted({index % total for index in wanted})
