"""What simulated launches did, and the time that this suggests."""

from __future__ import annotations

import collections
import functools
import heapq
import os
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from .. import _roofline
from .._native import simulator
from ..errors import ArgumentError, LaunchError
from . import _assembly, _prediction, _trace
from ._conditions import Conditions
from ._prediction import Prediction

_MMA_KINDS = ("tf32", "f16", "f8", "f4")
_WORST_LINES = 3
_REPORT_WIDTH = 82
_SERIALIZED = "makes each wgmma wait for the one before; `ptxas --verbose` says why"


@dataclass(frozen=True)
class Counters:
    """The work of one CTA, or of several. docs/guides/simulator.md defines each count."""

    instructions: int
    global_read_bytes: int
    global_written_bytes: int
    shared_read_bytes: int
    shared_written_bytes: int
    copied_bytes: int
    shared_wavefronts: int
    bank_conflicts: int
    mmas: dict[str, int]
    flops: dict[str, int]
    mma_cycles: int


def _to_counters(row: Sequence[int]) -> Counters:
    """The native module gives the plain counts, and then the MMAs and the FLOPs of each kind."""
    plain, kinds = 9, len(_MMA_KINDS)
    *counts, mma_cycles = row[:plain]
    mmas, flops = (
        {kind: count for kind, count in zip(_MMA_KINDS, row[start:], strict=False) if count}
        for start in (plain, plain + kinds)
    )
    values: list[Any] = [*counts, mmas, flops, mma_cycles]
    return Counters(*values)


@dataclass(frozen=True)
class Profile:
    """One simulated launch. `print` gives a report."""

    name: str
    target: str
    launched_ctas: int
    cluster_size: int
    _rows_of_ctas: list[tuple[tuple[int, int, int], Sequence[int]]] = field(repr=False)
    distinct_read_bytes: int
    distinct_written_bytes: int
    conflicts_by_line: dict[str, int] = field(repr=False)
    """The worst first."""
    _array_bytes: int = field(repr=False)
    _planned_ctas: int = field(repr=False)
    """Fewer ran if some took over the work of others, by cluster launch control."""
    _recording: simulator.Recording | None = field(repr=False, compare=False)
    _conditions: Conditions | None = field(default=None, repr=False)
    """None without the clock."""

    @functools.cached_property
    def ctas(self) -> dict[tuple[int, int, int], Counters]:
        """Those that ran, by id."""
        return {position: _to_counters(row) for position, row in self._rows_of_ctas}

    @functools.cached_property
    def total(self) -> Counters:
        """The sum over the CTAs that ran."""
        rows = (row for _, row in self._rows_of_ctas)
        return _to_counters(list(map(sum, zip(*rows, strict=True))))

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
        # TMA's writes do not slow the reads of MMAs, so the two have a budget each.
        others = work.shared_wavefronts * wavefront_bytes - work.copied_bytes
        # Cycles are exact where they are counted, and K = 96 does more FLOPs in each.
        flops = {} if work.mma_cycles else work.flops
        return _roofline.estimate(
            self.target,
            dram_bytes=dram_bytes,
            shared_bytes=max(others, work.copied_bytes) * scale,
            flops={kind: count * scale for kind, count in flops.items()},
            busy_sms=busy_sms,
            mma_cycles=work.mma_cycles * scale,
        )

    @functools.cached_property
    def prediction(self) -> Prediction | None:
        """The clock's. None if it was off, or if it has no table for the target."""
        if self._conditions is None or self._conditions.choose_gpu(self.target) is None:
            return None
        return self.predict()

    @property
    def predicted_seconds(self) -> float | None:
        """What the launch would add to a stream of other kernels. It is not a measurement."""
        return None if self.prediction is None else self.prediction.seconds

    def predict(
        self,
        *,
        gpu: str | None = None,
        clock_rate: float | None = None,
        warm: bool | None = None,
    ) -> Prediction:
        """Times the launch again, with some of the conditions of `profile` changed."""
        if self._recording is None or self._conditions is None:
            raise LaunchError("the launch was not timed; use qt.sim.profile(clock=True)")
        changes: dict[str, Any] = {"gpu": gpu, "clock_rate": clock_rate, "warm": warm}
        given = {name: value for name, value in changes.items() if value is not None}
        conditions = replace(self._conditions, **given)
        if (table := conditions.choose_gpu(self.target, bool(self.total.mmas))) is None:
            raise LaunchError(f"the clock has no table for a GPU that runs {self.target}")
        # What ptxas decides matters only to CTAs that may share an SM, to wgmma and to spills.
        matters = self.launched_ctas > table.sms or (self.target == "sm_90a" and self.total.mmas)
        assembly = _assembly.Assembly()
        if matters or self._recording.may_spill():
            assembly = _assembly.ask(self._recording.ptx, self.target, self.name)
        return _prediction.predict(self._recording, table, bool(conditions.warm), assembly)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the predicted timeline of the busiest SM as a Chrome trace, for Perfetto."""
        _trace.save(self.prediction or self.predict(), self.name, path)

    def __str__(self) -> str:
        # A mangled name can fill a screen.
        name = self.name[:_REPORT_WIDTH] + "..." * (len(self.name) > _REPORT_WIDTH)
        title = f"{name} for {self.target}: {self.launched_ctas:,} CTAs"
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
        yield from self._estimate_rows() if self.prediction is None else _rows_of(self.prediction)

    def _estimate_rows(self) -> Iterator[tuple[str, str]]:
        if self.estimate is None:
            yield "estimate", f"none: there are no rates for {self.target}"
            return
        gpu, (seconds, limit) = _roofline.GPUS[self.target], self.estimate
        yield "estimate", f"{seconds * 1e6:,.2f} us, limited by {limit} (a roofline, not measured)"
        yield (
            "",
            f"at the {gpu.name}'s rates, {self.busy_sms:.0f} of {gpu.multiprocessors} SMs busy",
        )


def _rows_of(prediction: Prediction) -> Iterator[tuple[str, str]]:
    card = f"the {prediction.gpu} at {prediction.clock_rate / 1e6:.0f} MHz"
    time = f"{prediction.seconds * 1e6:,.2f} us on {card} (not measured)"
    places = f"{prediction.waves:.3g} of {prediction.residents} CTAs an SM"
    spilled = prediction.spilled_bytes
    busiest = list(prediction.busy.items())[:_WORST_LINES]
    stalls = [
        f"{each.role}, {prediction.share_of_role(each):.0%}: {each.describe()}"
        for each in prediction.stalls[:_WORST_LINES]
    ]
    for label, texts in (
        ("predicted", [time, prediction.limit]),
        ("ptxas", [_SERIALIZED] * prediction.serializes_wgmma),
        ("spills", [f"{spilled} bytes of each thread"] * bool(spilled)),
        ("waves", [f"{places}, with about {prediction.registers} registers a thread"]),
        ("busiest units", [", ".join(f"{unit} {share:.0%}" for unit, share in busiest)]),
        ("longest stalls", stalls),
    ):
        lines = [line for text in texts for line in textwrap.wrap(text, _REPORT_WIDTH)]
        yield from ((label * (index == 0), line) for index, line in enumerate(lines))


def _amount(value: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G"):
        if value < 999.5:
            return f"{value:.3g} {prefix}{unit}"
        value /= 1000
    return f"{value:,.2f} T{unit}"


def _spread(values: Sequence[int], unit: str) -> str:
    least, most = _amount(min(values), unit), _amount(max(values), unit)
    return least if least == most else f"{least} to {most}"


_Listener = tuple[list[Profile], Conditions | None]
_listeners: ContextVar[tuple[_Listener, ...]] = ContextVar("profiles", default=())


@contextmanager
def profile(
    clock: bool = False,
    *,
    gpu: str | None = None,
    clock_rate: float | None = None,
    warm: bool = False,
) -> Iterator[list[Profile]]:
    """Gives a list, which gains a `Profile` for each launch that this thread simulates.

    Args:
        clock: Whether to predict each launch's time. The other arguments need it.
        gpu: "H100", "H200", "B200", "B300" or "RTX 5090". By default the target chooses.
        clock_rate: Of the SMs, in hertz. By default the rate in a short burst of work.
        warm: Whether the arrays start in L2, if they fit there.
    """
    conditions = Conditions(gpu, clock_rate, warm)
    if not clock and conditions != Conditions():
        raise ArgumentError("gpu, clock_rate and warm need clock=True")
    launches: list[Profile] = []
    token = _listeners.set((*_listeners.get(), (launches, conditions if clock else None)))
    try:
        yield launches
    finally:
        _listeners.reset(token)


def is_active() -> bool:
    return bool(_listeners.get())


def has_clock() -> bool:
    return any(conditions for _, conditions in _listeners.get())


def innermost_conditions() -> Conditions:
    """Those of the innermost profile that has the clock, or else the defaults."""
    return [Conditions(), *(each for _, each in _listeners.get() if each)][-1]


@contextmanager
def alone() -> Iterator[list[Profile]]:
    """A profile with the clock, whose launches no other profile sees."""
    launches: list[Profile] = []
    token = _listeners.set(((launches, innermost_conditions()),))
    try:
        yield launches
    finally:
        _listeners.reset(token)


def record(sampled_clusters: int, conflicts_by_line: dict[str, int], **rest: Any) -> None:
    """Takes what the native module has counted."""
    launch = Profile(
        conflicts_by_line=dict(collections.Counter(conflicts_by_line).most_common()),
        _planned_ctas=sampled_clusters * rest["cluster_size"] or rest["launched_ctas"],
        **rest,
    )
    for launches, conditions in _listeners.get():
        if conditions:
            conditions.choose_gpu(launch.target)  # A GPU that does not suit is reported here.
        launches.append(replace(launch, _conditions=conditions))
