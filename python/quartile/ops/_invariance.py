"""Whether products must give a row the same bits whatever rows come with it."""

from __future__ import annotations

import threading

_state = threading.local()
"""`torch.compile` follows this and guards on it, which it cannot do for a context variable."""


def is_batch_invariant() -> bool:
    return getattr(_state, "depth", 0) > 0


class batch_invariant:
    """Inside, a row's result has the same bits whatever rows come with it.

    It covers every function of `qt.ops` that the current thread calls, and may be nested.
    """

    def __enter__(self) -> None:
        _state.depth = getattr(_state, "depth", 0) + 1

    def __exit__(self, *_: object) -> None:
        _state.depth -= 1
