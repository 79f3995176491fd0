"""The time that the clock predicts for a launch, and where it goes."""

from __future__ import annotations

import collections
import functools
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .._native import simulator
from ._assembly import Assembly
from ._gpus import Gpu

RUNNING = "running"

_BUSY = 0.7
"""A unit that is busy for this share of the time is the limit."""
_SHORT = 0.4
"""So is the launch, if it takes this share."""
_CRITICAL_ROLES = ("MMA", "compute", "prepare", "epilogue", "load")
"""The first of these that a kernel has is the one whose waits matter most."""


class Activity(NamedTuple):
    """Some of the time of one warp of a role, summed over the CTAs of the busiest SM."""

    role: str
    state: str
    """"running", or what the warp waits for."""
    line: str
    cause: str
    """The line whose work ends the wait."""
    ring: str | None
    """The mbarriers on which it waits in turn."""
    cycles: float

    def describe(self) -> str:
        line, cause = map(_without_folders, (self.line, self.cause))
        if self.state == RUNNING:
            return f"runs {line}"
        text = f"waits at {line} for {self.state}" + f" from {cause}" * (cause != line)
        return text + (f", on {self.ring}" if self.ring else "")


class Span(NamedTuple):
    place: int
    """Which of the SM's places for a CTA."""
    activity: Activity
    start: float
    cycles: float


def _without_folders(line: str) -> str:
    return os.path.basename(line)


def _name_ring(offset: int, slots: int) -> str | None:
    if not slots:
        return None
    return f"the ring of {slots} at {offset:#x}" if slots > 1 else f"the mbarrier at {offset:#x}"


@dataclass(frozen=True)
class Prediction:
    """What the clock predicts, and never a measurement. docs/guides/clock.md defines each field."""

    gpu: str
    clock_rate: float
    seconds: float
    cycles: float
    registers: int
    serializes_wgmma: bool
    spilled_bytes: int
    residents: int
    busy_sms: int
    waves: float
    busy: dict[str, float]
    """The share of the time for which each unit works, the busiest first."""
    _sms: int = field(repr=False)
    _timeline_cycles: float = field(repr=False)
    _activities: list[Activity] = field(repr=False)
    """By instruction."""
    _spans: bytes = field(repr=False)
    _bin_cycles: float = field(repr=False)
    _bins: dict[str, list[float]] = field(repr=False)

    @functools.cached_property
    def activities(self) -> list[Activity]:
        """By role, state, line and ring, the longest first."""
        sums: dict[Activity, float] = collections.defaultdict(float)
        for each in self._activities:
            sums[each._replace(cycles=0)] += each.cycles
        merged = [each._replace(cycles=cycles) for each, cycles in sums.items()]
        return sorted(merged, key=lambda each: -each.cycles)

    @property
    def stalls(self) -> list[Activity]:
        return [each for each in self.activities if each.state != RUNNING]

    def share_of_role(self, activity: Activity) -> float:
        total = sum(each.cycles for each in self.activities if each.role == activity.role)
        return activity.cycles / total

    @functools.cached_property
    def limit(self) -> str:
        """A sentence."""
        unit, share = next(iter(self.busy.items()))
        launch = 1 - self.cycles / self.clock_rate / self.seconds
        idle = ""
        if self.busy_sms < 0.9 * self._sms and unit not in ("L2", "DRAM"):
            idle = f" Only {self.busy_sms} of {self._sms} SMs have work."
        if launch >= _SHORT:
            return f"The launch is the limit: it takes {launch:.0%} of the time."
        if share >= _BUSY:
            return f"The limit is {_with_article(unit)}, busy {share:.0%} of the time.{idle}"
        text = f"Latency is the limit: no unit is busy more than {share:.0%} of the time"
        for worst in self._critical_activities():
            share = self.share_of_role(worst)
            text += f", and for {share:.0%} of it the {worst.role} role {worst.describe()}"
            break
        return f"{text}.{idle}"

    def _critical_activities(self) -> list[Activity]:
        for role in _CRITICAL_ROLES:
            if found := [each for each in self.activities if each.role == role]:
                return found
        return []

    def _read_spans(self) -> Iterator[Span]:
        for place, number, start, cycles in struct.iter_unpack("IIdd", self._spans):
            yield Span(place, self._activities[number], start, cycles)


def _with_article(unit: str) -> str:
    return unit if re.match("[A-Z]|instruction|shared", unit) else f"the {unit}"


def predict(recording: simulator.Recording, gpu: Gpu, warm: bool, assembly: Assembly) -> Prediction:
    found = recording.predict(gpu, warm, *assembly)
    length, units = found.pop("timeline_cycles"), found.pop("units")
    busy = {name: min(cycles / length, 1.0) for name, cycles, _ in units}
    return Prediction(
        gpu=gpu.name,
        clock_rate=gpu.hertz,
        serializes_wgmma=assembly.serializes_wgmma,
        spilled_bytes=assembly.spills.frame,
        busy=dict(sorted(busy.items(), key=lambda item: -item[1])),
        _sms=gpu.sms,
        _timeline_cycles=length,
        _activities=[
            Activity(role, state, line, cause, _name_ring(offset, slots), cycles)
            for role, state, line, cause, offset, slots, cycles in found.pop("activities")
        ],
        _spans=found.pop("spans"),
        _bin_cycles=found.pop("bin_cycles"),
        _bins={name: shares for name, _, shares in units},
        **found,
    )
