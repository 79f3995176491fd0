"""What the user sees of a running simulation. The native module makes one for each launch."""

import os
import sys
import time
from typing import Any

from ..errors import LaunchError
from . import _profile, _sample

_QUIET_SECONDS = 5.0
_PERIOD_SECONDS = 5.0


def _read_limit(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal() or not 0 < int(text) < 2**64:
        raise LaunchError(f"{variable} must be a positive integer, not {text!r}")
    return int(text)


class Monitor:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._next_report = self._start + _QUIET_SECONDS
        self._sample: list[int] = []
        self.is_profiling = _profile.is_active()
        self.has_clock = _profile.has_clock()

    def choose(self, clusters: int) -> list[int]:
        self._sample = _sample.choose(clusters)
        return self._sample

    def report(self, **counts: Any) -> None:
        _profile.record(len(self._sample), **counts)

    def max_steps(self, default: int) -> int:
        return _read_limit("QUARTILE_SIM_MAX_STEPS", default)

    def max_race_bytes(self, default: int) -> int:
        return _read_limit("QUARTILE_SIM_RACE_BYTES", default)

    def progress(self, finished: int, total: int) -> None:
        now = time.monotonic()
        if now >= self._next_report:
            self._next_report = now + _PERIOD_SECONDS
            elapsed = now - self._start
            message = f"quartile: simulated {finished} of {total} CTAs in {elapsed:.0f} s"
            print(message, file=sys.stderr, flush=True)

    def write(self, text: str) -> None:
        print(text, end="", flush=True)
