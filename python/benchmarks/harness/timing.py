"""Checks a candidate's result, then times it on the GPU with a cold L2 cache.

Launches rotate through copies of the inputs that together fill the L2 many
times. The rotation is one CUDA graph, and a figure is the median over replays
of the time per call: it has every kernel that a call needs, and no host time.
"""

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
WARM_REPLAYS, SURVEY_REPLAYS, SEARCH_REPLAYS, REPLAYS = 2, 3, 5, 15
LEAST_CALLS_PER_GRAPH = 12
REST_SECONDS, REST_SECONDS_IF_COMPUTE_BOUND = 0.1, 0.3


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


class Bench:
    """Measures the candidates of one row. Those with the same inputs share their copies."""

    def __init__(self, row: Row, fills: int = L2_FILLS) -> None:
        self._problem = row.name
        is_hot = row.flops >= COMPUTE_BOUND_FLOPS
        self._fills = L2_FILLS_IF_COMPUTE_BOUND if is_hot else fills
        self._rest = REST_SECONDS_IF_COMPUTE_BOUND if is_hot else REST_SECONDS
        self._copies: dict[int, list[Sequence[Any]]] = {}

    def measure(
        self, candidate: Candidate, starting: Callable[[int], None], fatal: Mapping[int, str]
    ) -> Result:
        """Searches the configurations. It raises only if the GPU may be unusable.

        `starting` is told the index of each before it runs. Those in `fatal` are known
        to end the process, for the reason given.
        """
        result = Result(self._problem, candidate.name, candidate.role.value)
        calls, best = self._rotation(candidate.inputs), None
        for index, config in enumerate(candidate.configs):
            starting(index)
            trial = {"fault": fatal[index]} if index in fatal else _try(candidate, config)
            result.search.append(trial := {"config": config, **trial})
            if "error" not in trial:
                continue
            graph = _capture(candidate, config, calls)
            trial["microseconds"] = _median(graph, SEARCH_REPLAYS) / len(calls)
            if best is None or trial["microseconds"] < best[0]:
                best = trial["microseconds"], index, graph

        # A peer may lose a configuration. A fault of ours is never searched away.
        faults = [trial["fault"] for trial in result.search if "fault" in trial]
        if best is None or (faults and candidate.role is Role.OURS):
            result.failure = faults[0] if faults else "no configuration fits"
            return result

        # The search favours a lucky run and heats the card, so the winner is timed again.
        _, index, graph = best
        starting(index)
        candidate.check.spoil()
        time.sleep(self._rest)
        taken = _median(graph, REPLAYS) / len(calls)
        # Calls that follow one another closely may fail where a single one does not.
        result.error, result.config = candidate.check.verify(), candidate.configs[index]
        result.microseconds = taken
        return result

    def survey(self, candidate: Candidate) -> list[float | None]:
        """A brief timing of each configuration, in microseconds. None if it does not fit."""
        calls, times = self._rotation(candidate.inputs), []
        for config in candidate.configs:
            trial = _try(candidate, config)
            if "fault" in trial:
                raise RuntimeError(f"{self._problem}, {config}: {trial['fault']}")
            if "error" not in trial:
                times.append(None)
                continue
            taken = _median(_capture(candidate, config, calls), SURVEY_REPLAYS)
            times.append(taken / len(calls))
            # A card that works without rest lowers its clock.
            time.sleep((WARM_REPLAYS + SURVEY_REPLAYS) * taken * 1e-6)
        return times

    def _rotation(self, inputs: Sequence[Any]) -> list[Sequence[Any]]:
        """The inputs of each call of a graph. The first has the originals."""
        if id(inputs) not in self._copies:
            count = max(2, qt.cdiv(self._fills * gpu.cache_bytes(), _size(inputs)))
            copies = [inputs, *(_clone(inputs) for _ in range(count - 1))]
            self._copies[id(inputs)] = copies * qt.cdiv(LEAST_CALLS_PER_GRAPH, count)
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


def _capture(candidate: Candidate, config: Config, calls: Sequence[Sequence[Any]]) -> Any:
    def launch() -> None:
        for inputs in calls:
            candidate.run(*inputs, **config)

    return gpu.capture(launch)


def _median(graph: Any, replays: int) -> float:
    return statistics.median(gpu.replay(graph, WARM_REPLAYS + replays)[WARM_REPLAYS:])
