"""The speed that Quartile aims for, and whether a run shows it."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reports.results import Record, Result

WORST_SHAPE = 0.9
"""No shape may fall below this share of its goal, whatever the mean."""


@dataclass(frozen=True)
class Goal:
    work: str
    peer: str
    ratio: float
    is_cost: bool = False
    """Whether `ratio` is a ceiling on our time over the peer's, not a floor on the inverse."""

    @property
    def speedup(self) -> float:
        return 1 / self.ratio if self.is_cost else self.ratio


_BEST = "best of Triton and dequantise + cuBLAS"

GOALS = {
    "gemv": Goal("NVFP4 GEMV", "hand-written CUDA", 1.0),
    "gemm": Goal("NVFP4 GEMM, M = 128", "hand-tuned Triton", 1.4),
    "square": Goal("NVFP4 GEMM, 4096^3", "dequantise + cuBLAS", 1.0),
    "dual": Goal("Dual GEMM", _BEST, 1.3),
    "grouped": Goal("Grouped GEMM", _BEST, 1.3),
    "activations": Goal("float16 x NVFP4", "cuBLAS on float16 weights", 2.8),
    "float16": Goal("float16 GEMM", "cuBLAS", 1.0),
    "source": Goal("float16 GEMM from a Triton source", "Triton", 1.15),
    "attention": Goal("Attention from a Triton source", "Triton", 1.0),
    "recurrence": Goal("Delta rule from a Triton source", "Triton", 1.15, is_cost=True),
    "no roles": Goal("float16 GEMM without warp roles", "Triton", 1.15, is_cost=True),
    "rows": Goal("Softmax, RMS norm and add", "Triton", 1.0),
    "quantize": Goal("Quantising to NVFP4", "a copy of as many bytes", 0.85),
    "tuning": Goal("Untuned NVFP4 GEMM", "Quartile, tuned", 1.1, is_cost=True),
    "launch": Goal("Host time per launch", "Triton", 0.5, is_cost=True),
    "compile": Goal("Cold compile", "Triton", 0.8, is_cost=True),
    "first compile": Goal("First compile in a process", "Triton", 0.25, is_cost=True),
}


@dataclass(frozen=True)
class Comparison:
    problem: str
    ours: Result | None
    peer: Result | None
    """The fastest. None if any peer has no time, since that one may be the fastest."""

    @property
    def speedup(self) -> float | None:
        if self.ours and self.peer and self.ours.microseconds:
            return self.peer.microseconds / self.ours.microseconds
        return None


def compare(problem: str, results: Sequence[Result]) -> Comparison:
    ours = next((each for each in results if each.role == "ours"), None)
    peers = [each for each in results if each.role == "peer"]
    is_complete = peers and all(each.microseconds for each in peers)
    best = min(peers, key=lambda each: each.microseconds) if is_complete else None
    return Comparison(problem, ours, best)


@dataclass(frozen=True)
class Outcome:
    goal: Goal
    comparisons: list[Comparison]

    @property
    def is_complete(self) -> bool:
        return bool(self.comparisons) and all(each.speedup for each in self.comparisons)

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(each.speedup for each in self.comparisons)

    @property
    def worst(self) -> float:
        return min(each.speedup for each in self.comparisons)

    @property
    def verdict(self) -> str:
        if not self.is_complete:
            return "incomplete" if self.comparisons else "not run"
        wanted = self.goal.speedup
        return "met" if self.mean >= wanted and self.worst >= WORST_SHAPE * wanted else "missed"


def judge(record: Record) -> Iterator[Outcome]:
    for key, goal in GOALS.items():
        problems = [problem for problem, own in record.problems.items() if own == key]
        yield Outcome(goal, [compare(problem, record.of(problem)) for problem in problems])
