"""Checks a candidate's result, then times it on the GPU with a cold L2 cache.

Launches rotate through copies of the inputs that together fill the L2 many
times. The rotation is one CUDA graph, and a figure is the median over replays
of the time per call: it has every kernel that a call needs, and no host time.
A small kernel precedes each call, as in a model, so that no call overlaps with
itself. Its time is subtracted.
"""

import functools
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton

import quartile as qt
from harness import gpu
from problems.candidates import Candidate, Config, Role, Row
from reports.results import Result

L2_FILLS = 40
"""Enough that the scales alone, a ninth of the bytes, do not stay in the cache."""
L2_FILLS_IF_COMPUTE_BOUND = 5
COMPUTE_BOUND_FLOPS = 4e10
MOST_COPIES, MOST_COPIED_BYTES = 256, 8 << 30
"""Inputs that are too small to fill the cache would be in it in a model too."""
LEAST_CALLS_PER_GRAPH, LEAST_CALLS_IF_COMPUTE_BOUND = 12, 4
SEARCH_REPLAYS, LEAST_REPLAYS, MOST_REPLAYS = 3, 5, 15
BUSY_MICROSECONDS = 25e3
"""A timing takes fewer replays if it would keep the GPU busy for longer."""
SPACERS = 64


def explain(error: BaseException) -> str:
    words = " ".join(str(error).split())
    brief = words if len(words) <= 200 else f"{words[:120]} ... {words[-75:]}"
    return f"{type(error).__name__}: {brief}"


def _size(value: Any) -> int:
    if isinstance(value, qt.ScaledTensor):
        return value.data.nbytes + value.scales.nbytes
    return sum(map(_size, value)) if isinstance(value, list | tuple) else value.nbytes


def _clone(value: Any) -> Any:
    if isinstance(value, qt.ScaledTensor):
        settings = {"scale_layout": value.scale_layout, "global_scale": value.global_scale}
        return qt.ScaledTensor(value.data.clone(), value.scales.clone(), value.format, **settings)
    return list(map(_clone, value)) if isinstance(value, list | tuple) else value.clone()


class _Graph:
    """Some calls, each behind a spacer."""

    def __init__(self, calls: Sequence[Callable[[], object]]) -> None:
        def launch() -> None:
            for call in calls:
                gpu.launch_spacer()
                call()

        self._graph, self._calls = gpu.capture(launch), len(calls)
        [self._once] = gpu.replay(self._graph, 1)

    def time(self, replays: int | None = None) -> float:
        """Microseconds a call, with its spacer. The first replay only warms up."""
        if replays is None:
            affordable = round(BUSY_MICROSECONDS / max(self._once, 1))
            replays = min(max(affordable, LEAST_REPLAYS), MOST_REPLAYS)
        times = gpu.replay(self._graph, 1 + replays)
        # A card that works without rest lowers its clock, and the next candidate would pay.
        time.sleep(sum(times) * 1e-6)
        return statistics.median(times[1:]) / self._calls


class Bench:
    """Measures the candidates of one row. Those with the same inputs share their copies."""

    def __init__(self, row: Row, fills: int = L2_FILLS) -> None:
        self._problem = row.name
        is_hot = row.flops >= COMPUTE_BOUND_FLOPS
        self._fills = (L2_FILLS_IF_COMPUTE_BOUND if is_hot else fills) / row.share_read
        self._least_calls = LEAST_CALLS_IF_COMPUTE_BOUND if is_hot else LEAST_CALLS_PER_GRAPH
        self._copies: dict[int, list[Sequence[Any]]] = {}

    @functools.cached_property
    def _spacer(self) -> float:
        return _Graph([lambda: None] * SPACERS).time()

    def measure(
        self, candidate: Candidate, starting: Callable[[int], None], fatal: Mapping[int, str]
    ) -> Result:
        """Searches the configurations. It raises only if the GPU may be unusable.

        `starting` is told the index of each before it runs. Those in `fatal` are known
        to end the process, for the reason given.
        """
        result = Result(self._problem, candidate.name, candidate.role.value, dtype=candidate.dtype)
        best = None
        for index, config in enumerate(candidate.configs):
            starting(index)
            trial = {"fault": fatal[index]} if index in fatal else _try(candidate, config)
            result.search.append(trial := {"config": config, **trial})
            if "error" not in trial:
                continue
            graph, taken = self._capture(candidate, config), math.nan
            if len(candidate.configs) > 1:
                taken = trial["microseconds"] = graph.time(SEARCH_REPLAYS) - self._spacer
            if best is None or taken < best[0]:
                best = taken, index, graph

        # A peer may lose a configuration. A fault of ours is never searched away.
        faults = [trial["fault"] for trial in result.search if "fault" in trial]
        if best is None or (faults and candidate.role is Role.OURS):
            result.failure = faults[0] if faults else "no configuration fits"
            return result

        # The search favours a lucky run, so the winner is timed again.
        _, index, graph = best
        starting(index)
        candidate.check.spoil()
        taken = graph.time() - self._spacer
        # Calls that follow one another closely may fail where a single one does not.
        result.error, result.config = candidate.check.verify(), candidate.configs[index]
        result.microseconds = taken
        return result

    def _capture(self, candidate: Candidate, config: Config) -> _Graph:
        calls = self._rotation(candidate.inputs)
        return _Graph([functools.partial(candidate.run, *inputs, **config) for inputs in calls])

    def _rotation(self, inputs: Sequence[Any]) -> list[Sequence[Any]]:
        """The inputs of each call of a graph. The first has the originals."""
        if id(inputs) not in self._copies:
            wanted = min(self._fills * gpu.cache_bytes(), MOST_COPIED_BYTES)
            count = min(max(math.ceil(wanted / _size(inputs)), 2), MOST_COPIES)
            copies = [inputs, *(_clone(inputs) for _ in range(count - 1))]
            self._copies[id(inputs)] = copies * qt.cdiv(self._least_calls, count)
        return self._copies[id(inputs)]


def _try(candidate: Candidate, config: Config) -> dict[str, Any]:
    try:
        candidate.check.spoil()
        candidate.run(*candidate.inputs, **config)
        gpu.wait()
        return {"error": candidate.check.verify()}
    except (qt.OutOfResources, triton.OutOfResources) as error:
        return {"fault" if len(candidate.configs) == 1 else "does not fit": explain(error)}
    except gpu.Hang:
        raise
    except Exception as error:
        gpu.wait()  # After a fault in a kernel this raises too.
        return {"fault": explain(error)}
