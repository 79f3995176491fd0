"""Timing the candidates of `autotune` by the clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from .. import _arrays
from ..errors import SimulationError
from . import _profile
from ._sample import sample

_SAMPLE = 8
"""Enough clusters to see how their work differs."""


def describe(target: str) -> str | None:
    """All that a ranking depends on beyond the kernel. None if there is no table for `target`."""
    conditions = _profile.innermost_conditions()
    gpu = conditions.choose_gpu(target)
    return None if gpu is None else repr((gpu, conditions.warm))


@contextmanager
def keeping(arrays: Iterable[_arrays.Array]) -> Iterator[Callable[[], None]]:
    """Gives a function that puts the host arrays back as they are now, and calls it at the end."""
    views = [view for view in map(_arrays.to_numpy, arrays) if view.flags.writeable]
    saved = [view.copy() for view in views]

    def restore() -> None:
        for view, contents in zip(views, saved, strict=True):
            view[...] = contents

    try:
        yield restore
    finally:
        restore()


def predict_seconds(launch: Callable[[], object]) -> float:
    """Runs a sample of what `launch` launches, unseen by any profile."""
    with _profile.alone() as launches:
        try:
            with sample(_SAMPLE):
                launch()
        except SimulationError as error:
            # A cluster may be waiting for one outside the sample.
            if "check: runaway-loop" not in str(error):
                raise
            launches.clear()
            launch()
    return sum(each.predict().seconds for each in launches)
