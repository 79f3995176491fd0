"""Checks a candidate's result, then times it on the GPU with a cold L2 cache.

Launches rotate through copies of the inputs that together fill the L2 many
times. The rotation is one CUDA graph, and a figure is the median over replays
of the time per call: it has every kernel that a call needs, and no host time.
"""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

import quartile as qt

L2_FILLS = 40
"""Enough that the scales alone, a ninth of the bytes, do not stay in the cache."""
L2_FILLS_IF_COMPUTE_BOUND = 5
COMPUTE_BOUND_FLOPS = 4e10
REPLAYS = 15
LEAST_CALLS_PER_GRAPH = 12
TOLERANCE = 1e-3


@dataclass
class Problem:
    name: str
    output: torch.Tensor
    expected: torch.Tensor
    flops: float


@dataclass
class Candidate:
    """`run(*inputs, **config)` fills the problem's output. The best config counts."""

    name: str
    run: Callable
    inputs: Sequence[torch.Tensor]
    configs: Sequence[dict] = ({},)


@dataclass
class Result:
    problem: str
    candidate: str
    microseconds: float | None
    """None if no configuration ran."""
    config: dict = field(default_factory=dict)
    error: float | None = None
    """The relative L2 error of the output."""


class WrongResult(Exception):
    pass


def time_graph(run, input_sets, config):
    calls = len(input_sets) * qt.cdiv(LEAST_CALLS_PER_GRAPH, len(input_sets))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in range(calls):
            run(*input_sets[call % len(input_sets)], **config)

    graph.replay()
    graph.replay()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(2 * REPLAYS)]
    spans = list(zip(marks[::2], marks[1::2], strict=True))
    for start, end in spans:
        start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in spans) * 1e3 / calls


def check(problem, candidate, config):
    problem.output.fill_(torch.nan)
    candidate.run(*candidate.inputs, **config)
    difference = problem.output.double() - problem.expected
    error = (difference.norm() / problem.expected.norm()).item()
    if not error < TOLERANCE:
        raise WrongResult(f"{problem.name}, {candidate.name}, {config}: error {error:.2g}")
    return error


def measure(problem, candidate, does_not_fit=(qt.OutOfResources,)):
    """Configurations that raise `does_not_fit` are skipped; a wrong result ends the run."""
    fills = L2_FILLS if problem.flops < COMPUTE_BOUND_FLOPS else L2_FILLS_IF_COMPUTE_BOUND
    cache_bytes = torch.cuda.get_device_properties(problem.output.device).L2_cache_size
    copies = max(2, qt.cdiv(fills * cache_bytes, sum(array.nbytes for array in candidate.inputs)))
    input_sets = [[array.clone() for array in candidate.inputs] for _ in range(copies)]

    results = []
    for config in candidate.configs:
        label = f"{problem.name}, {candidate.name}, {config}"
        try:
            error = check(problem, candidate, config)
        except does_not_fit:
            print(f"{label}: does not fit", file=sys.stderr)
            continue
        taken = time_graph(candidate.run, input_sets, config)
        print(f"{label}: {taken:.2f} us", file=sys.stderr)
        results.append(Result(problem.name, candidate.name, taken, config, error))
    if not results:
        return Result(problem.name, candidate.name, None)

    # The search favours a lucky run and heats the card, so the winner is timed again.
    best = min(results, key=lambda result: result.microseconds)
    time.sleep(0.3)
    best.microseconds = time_graph(candidate.run, input_sets, best.config)
    return best
