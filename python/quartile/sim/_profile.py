"""What simulated launches did, and the time that this suggests."""

from __future__ import annotations

import collections
import functools
import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .. import _roofline

_MMA_KINDS = ("tf32", "f16", "f8", "f4")
_WORST_LINES = 3


@dataclass(frozen=True)
class Counters:
    """The work of one CTA, or of several. docs/simulator.md defines each count."""

    instructions: int
    global_read_bytes: int
    global_written_bytes: int
    shared_read_bytes: int
    shared_written_bytes: int
    shared_wavefronts: int
    bank_conflicts: int
    mmas: dict[str, int]
    flops: dict[str, int]


def _add(parts: Iterable[Counters]) -> Counters:
    sums: dict[str, Any] = {}
    for part in parts:
        for name, value in vars(part).items():
            if isinstance(value, dict):
                sums[name] = dict(collections.Counter(sums.get(name)) + collections.Counter(value))
            else:
                sums[name] = sums.get(name, 0) + value
    return Counters(**sums)


@dataclass(frozen=True)
class Profile:
    """One simulated launch. `print` gives a report."""

    name: str
    target: str
    launched_ctas: int
    cluster_size: int
    ctas: dict[tuple[int, int, int], Counters] = field(repr=False)
    """Those that ran, by id."""
    distinct_read_bytes: int
    distinct_written_bytes: int
    conflicts_by_line: dict[str, int] = field(repr=False)
    """The worst first."""
    _array_bytes: int = field(repr=False)
    _planned_ctas: int = field(repr=False)
    """Fewer ran if some took over the work of others, by cluster launch control."""

    @functools.cached_property
    def total(self) -> Counters:
        """The sum over the CTAs that ran."""
        return _add(self.ctas.values())

    @functools.cached_property
    def busy_sms(self) -> float | None:
        """How many SMs would work, on average. None for a target without published rates."""
        if self.target not in _roofline.GPUS:
            return None
        places = _roofline.GPUS[self.target].multiprocessors
        places -= places % self.cluster_size
        times = [
            self._estimate(each, each.global_read_bytes + each.global_written_bytes, 1).seconds
            for each in self.ctas.values()
        ]
        if len(times) < self.launched_ctas or not any(times):
            return _roofline.busy_multiprocessors(self.launched_ctas, places)
        ends = [0.0] * places
        for time in times:
            heapq.heapreplace(ends, ends[0] + time)
        return sum(times) / max(ends)

    @functools.cached_property
    def estimate(self) -> _roofline.Estimate | None:
        """The `seconds` that published rates allow the whole launch, and the `limit` on them."""
        if self.busy_sms is None:
            return None
        scale = self.launched_ctas / self._planned_ctas
        distinct = self.distinct_read_bytes + self.distinct_written_bytes
        # The clusters that did not run may share data with those that did.
        dram_bytes = max(distinct, min(distinct * scale, self._array_bytes))
        return self._estimate(self.total, dram_bytes, self.busy_sms, scale)

    def _estimate(
        self, work: Counters, dram_bytes: float, busy_sms: float, scale: float = 1
    ) -> _roofline.Estimate:
        wavefront_bytes = _roofline.GPUS[self.target].shared_bytes_per_cycle
        return _roofline.estimate(
            self.target,
            dram_bytes=dram_bytes,
            shared_bytes=work.shared_wavefronts * wavefront_bytes * scale,
            flops={kind: count * scale for kind, count in work.flops.items()},
            busy_sms=busy_sms,
        )

    def __str__(self) -> str:
        title = f"{self.name} for {self.target}: {self.launched_ctas:,} CTAs"
        if self.cluster_size > 1:
            title += f" in clusters of {self.cluster_size}"
        if self._planned_ctas < self.launched_ctas:
            title += f", counted for a sample of {self._planned_ctas:,}"
        return "\n".join([title, *(f"  {label:<16}{text}" for label, text in self._rows())])

    def _rows(self) -> Iterator[tuple[str, str]]:
        total = self.total
        for label, requested, distinct in (
            ("global reads", total.global_read_bytes, self.distinct_read_bytes),
            ("global writes", total.global_written_bytes, self.distinct_written_bytes),
        ):
            yield label, f"{_amount(requested, 'B')} requested, {_amount(distinct, 'B')} distinct"
        read, written = total.shared_read_bytes, total.shared_written_bytes
        yield "shared memory", f"{_amount(read, 'B')} read, {_amount(written, 'B')} written"
        yield (
            "bank conflicts",
            f"{total.bank_conflicts:,} of {total.shared_wavefronts:,} wavefronts",
        )
        for line, count in list(self.conflicts_by_line.items())[:_WORST_LINES]:
            yield "", f"{count:,} at {line.rpartition('/')[2]}"
        for kind, count in total.mmas.items():
            yield f"{kind} MMAs", f"{count:,}, {_amount(total.flops[kind], 'FLOP')}"

        flops = _spread([sum(each.flops.values()) for each in self.ctas.values()], "FLOP")
        reads = _spread([each.global_read_bytes for each in self.ctas.values()], "B")
        yield "each CTA", f"{flops}, {reads} of global reads"
        if self.estimate is None:
            yield "estimate", f"none: there are no rates for {self.target}"
            return
        gpu, (seconds, limit) = _roofline.GPUS[self.target], self.estimate
        yield "estimate", f"{seconds * 1e6:,.2f} us, limited by {limit} (a roofline, not measured)"
        yield (
            "",
            f"at the {gpu.name}'s rates, {self.busy_sms:.0f} of {gpu.multiprocessors} SMs busy",
        )


def _amount(value: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G"):
        if value < 999.5:
            return f"{value:.3g} {prefix}{unit}"
        value /= 1000
    return f"{value:,.2f} T{unit}"


def _spread(values: Sequence[int], unit: str) -> str:
    least, most = _amount(min(values), unit), _amount(max(values), unit)
    return least if least == most else f"{least} to {most}"


_listeners: ContextVar[tuple[list[Profile], ...]] = ContextVar("profiles", default=())


@contextmanager
def profile() -> Iterator[list[Profile]]:
    """Gives a list, which gains a `Profile` for each launch that this thread simulates."""
    launches: list[Profile] = []
    token = _listeners.set((*_listeners.get(), launches))
    try:
        yield launches
    finally:
        _listeners.reset(token)


def is_active() -> bool:
    return bool(_listeners.get())


def record(
    sampled_clusters: int, ctas: Iterable[Any], conflicts_by_line: dict[str, int], **rest: Any
) -> None:
    """Takes what the native module has counted."""

    def by_kind(counts: Sequence[int]) -> dict[str, int]:
        return {kind: count for kind, count in zip(_MMA_KINDS, counts, strict=True) if count}

    def convert(counts: dict[str, Any]) -> Counters:
        mmas, flops = by_kind(counts.pop("mmas")), by_kind(counts.pop("flops"))
        return Counters(**counts, mmas=mmas, flops=flops)

    launch = Profile(
        ctas={position: convert(counts) for position, counts in ctas},
        conflicts_by_line=dict(collections.Counter(conflicts_by_line).most_common()),
        _planned_ctas=sampled_clusters * rest["cluster_size"] or rest["launched_ctas"],
        **rest,
    )
    for launches in _listeners.get():
        launches.append(launch)
