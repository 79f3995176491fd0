"""A prediction's timeline in Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any

from ..errors import Error
from ._prediction import RUNNING, Prediction

Event = dict[str, Any]

_ROLES, _UNITS = 1, 2
"""The format calls a group of tracks a process."""


def _name(kind: str, name: str, **place: int) -> Event:
    return {"ph": "M", "name": f"{kind}_name", "args": {"name": name}, **place}


def _role_events(prediction: Prediction, microseconds: float) -> Iterator[Event]:
    tracks: dict[tuple[int, str], int] = {}
    for place, activity, start, cycles in prediction._read_spans():
        if (key := (place, activity.role)) not in tracks:
            tracks[key] = len(tracks) + 1
            title = activity.role + f", CTA {place}" * (prediction.residents > 1)
            yield _name("thread", title, pid=_ROLES, tid=tracks[key])
        is_running = activity.state == RUNNING
        details = {"line": activity.line, "cause": activity.cause, "ring": activity.ring}
        # Rounding the ends, not the length, keeps neighbours from overlapping.
        begin, end = (round(each * microseconds, 3) for each in (start, start + cycles))
        if begin == end:
            continue  # Perfetto would nest it in its neighbour, and give the track a second row.
        yield {
            "ph": "X",
            "name": RUNNING if is_running else activity.describe(),
            "cat": activity.state,
            "pid": _ROLES,
            "tid": tracks[key],
            "ts": begin,
            "dur": round(end - begin, 3),
            "args": {name: text for name, text in details.items() if text},
        }


def _unit_events(prediction: Prediction, microseconds: float) -> Iterator[Event]:
    for unit, shares in prediction._bins.items():
        last = None
        for index, share in enumerate([*shares, 0] if any(shares) else ()):
            if (percent := round(100 * share)) != last:
                last, time = percent, round(index * prediction._bin_cycles * microseconds, 3)
                yield {"ph": "C", "name": unit, "pid": _UNITS, "ts": time, "args": {"%": percent}}


def save(prediction: Prediction, name: str, path: str | os.PathLike[str]) -> None:
    microseconds = 1e6 / prediction.clock_rate
    title = f"{name}, predicted for the {prediction.gpu}"
    events = [
        _name("process", f"{title}: the roles on its busiest SM", pid=_ROLES),
        _name("process", f"{title}: how busy the units are", pid=_UNITS),
        *_role_events(prediction, microseconds),
        *_unit_events(prediction, microseconds),
    ]
    facts = {"predicted seconds": prediction.seconds, "limit": prediction.limit}
    trace = {"traceEvents": events, "displayTimeUnit": "ns", "otherData": facts}
    try:
        with open(path, "w", encoding="utf-8") as file:
            json.dump(trace, file, separators=(",", ":"))
    except OSError as error:
        raise Error(f"cannot write the trace: {error}") from error
