"""The speed that Quartile aims for, and whether a run shows it."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reports.results import Record, Result

WORST_SHAPE = 0.9
"""No shape may fall below this share of its goal, whatever the mean."""
DTYPES = ("bfloat16", "float16")


@dataclass(frozen=True)
class Goal:
    work: str
    peer: str
    ratio: float
    is_cost: bool = False
    """Whether `ratio` is a ceiling on our time over the peer's, not a floor on the inverse."""
    worst: float | None = None
    """The least speedup that any shape may have, if it is not the usual share of the goal's."""
    format: str | None = None
    """If set, the goal is about all layers in this format, and its peer is Quartile in bfloat16."""
    is_judged: bool = True
    """False for a comparison that only informs. It has times, and no verdict."""

    @property
    def speedup(self) -> float:
        return 1 / self.ratio if self.is_cost else self.ratio

    @property
    def least_speedup(self) -> float:
        return self.worst or WORST_SHAPE * self.speedup


_BEST = "best of Triton and dequantise + cuBLAS"
_COPY = "a copy of as many bytes"

HEADLINE = {
    "few tokens": Goal("Dense, 1 to 64 tokens", "Humming", 1.25, worst=0.9),
    "many tokens": Goal("Dense, 256 to 4096 tokens", "Humming", 1.0, worst=0.9),
    "experts": Goal("Experts, 1 to 8192 tokens", "Humming", 1.15, worst=0.9),
    "other experts": Goal("Experts of other models", "Humming", 1.15, worst=0.9),
    "fp8": Goal("MXFP4 x FP8", "Humming", 1.0, worst=0.9),
    "moe": Goal("A whole layer of experts", "Humming's two products", 1.0, worst=0.9),
    "other moe": Goal("Whole layers of other models", "Humming's two products", 1.0, worst=0.9),
    "user": Goal("A ten-line kernel at its best tile", "the library", 1.05, is_cost=True),
    "nvfp4 types": Goal("NVFP4 layers in float16", "the same in bfloat16", 1.0, format="nvfp4"),
    "mxfp4 types": Goal("MXFP4 layers in float16", "the same in bfloat16", 1.0, format="mxfp4"),
    "unpacked": Goal("float16 by unpacked MXFP4", "the same in bfloat16", 1.0),
    "quantize": Goal("Quantising", _COPY, 0.85),
    "transposed": Goal("Quantising a transpose", _COPY, 0.7),
    "row scales": Goal("Quantising with a scale for each row", _COPY, 0.85),
    "norm": Goal("RMS norm and quantising", _COPY, 0.7),
    "few rows": Goal("Quantising a few rows", _COPY, 2.0, is_cost=True),
}
"""What serving a model needs."""

GOALS = {
    **HEADLINE,
    "gemv": Goal("NVFP4 GEMV", "hand-written CUDA", 1.0),
    "gemm": Goal("NVFP4 GEMM, M = 128", "hand-tuned Triton", 1.4),
    "square": Goal("NVFP4 GEMM, 4096^3", "dequantise + cuBLAS", 1.0),
    "dual": Goal("Dual GEMM", _BEST, 1.3),
    "grouped": Goal("Grouped GEMM", _BEST, 1.3),
    "activations": Goal("16 bits x NVFP4", "cuBLAS on 16-bit weights", 2.8),
    "float16": Goal("16-bit GEMM", "cuBLAS", 1.0),
    "portable float16": Goal("float16 GEMM for sm_8x", "Triton for that target", 1.0),
    "portable fp4": Goal("16 bits x FP4 for sm_8x", "Triton for that target", 1.0),
    "source": Goal("float16 GEMM from a Triton source", "Triton", 1.15),
    "attention": Goal("Attention from a Triton source", "Triton", 1.15),
    "backward": Goal("Its backward pass", "Triton", 1.0),
    "forward": Goal("The library's attention", "cuDNN", 1.0, worst=0.92),
    "example": Goal("The example of attention", "the library", 1.05, is_cost=True),
    "decode": Goal("Paged decoding", "best of Triton and PyTorch", 1.0),
    "fp4 decode": Goal("Decoding from an NVFP4 cache", "a bfloat16 cache", 1.7),
    "recurrence": Goal("Delta rule from a Triton source", "Triton", 1.15, is_cost=True),
    "no roles": Goal("16-bit GEMM without warp roles", "Triton", 1.15, is_cost=True),
    "rows": Goal("Softmax, RMS norm and add", "Triton", 1.0),
    "tuning": Goal("Untuned NVFP4 GEMM", "Quartile, tuned", 1.1, is_cost=True),
    "launch": Goal("Host time per launch", "Triton", 0.5, is_cost=True),
    "compile": Goal("Cold compile", "Triton", 0.8, is_cost=True),
    "first compile": Goal("First compile in a process", "Triton", 0.25, is_cost=True),
    "filling": Goal("Filling the SMs", "one warpgroup", 1.0, is_judged=False),
    "stream_k": Goal("`stream_k`", "whole tiles", 1.0, is_judged=False),
    "async_stores": Goal("`async_stores`", "stores by threads", 1.0, is_judged=False),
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


def _find_ours(results: Sequence[Result], dtype: str) -> Result | None:
    return next((each for each in results if (each.role, each.dtype) == ("ours", dtype)), None)


def compare(problem: str, results: Sequence[Result], dtype: str) -> Comparison:
    peers: dict[str, Result] = {}
    for each in results:
        if each.role == "peer" and (each.dtype == dtype or each.candidate not in peers):
            peers[each.candidate] = each
    is_complete = peers and all(each.microseconds for each in peers.values())
    best = min(peers.values(), key=lambda each: each.microseconds) if is_complete else None
    return Comparison(problem, _find_ours(results, dtype), best)


@dataclass(frozen=True)
class Outcome:
    """Of one goal, in one 16-bit type."""

    goal: Goal
    dtype: str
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
    def is_met(self) -> bool:
        return self.mean >= self.goal.speedup and self.worst >= self.goal.least_speedup


def verdict(outcomes: Sequence[Outcome]) -> str:
    """On the outcomes of one goal."""
    if not all(each.is_complete for each in outcomes):
        return "incomplete"
    met = [each.dtype for each in outcomes if each.is_met]
    return "met" if len(met) == len(outcomes) else f"met in {met[0]} only" if met else "missed"


def _compare_types(record: Record, goal: Goal) -> Iterator[Outcome]:
    comparisons = [
        Comparison(problem, *(_find_ours(record.of(problem), each) for each in reversed(DTYPES)))
        for problem, format in record.formats.items()
        if format == goal.format
    ]
    if comparisons:
        yield Outcome(goal, "float16", comparisons)


def _compare_with_peers(record: Record, key: str) -> Iterator[Outcome]:
    found = {problem: record.of(problem) for problem, own in record.problems.items() if own == key}
    dtypes = [each for each in DTYPES if any(_find_ours(rs, each) for rs in found.values())]
    for dtype in (dtypes or DTYPES[:1]) if found else ():
        yield Outcome(GOALS[key], dtype, [compare(*each, dtype) for each in found.items()])


def judge(record: Record) -> Iterator[list[Outcome]]:
    """For each goal that the run set out to measure, its outcome in each type that it has."""
    for key, goal in GOALS.items():
        found = _compare_types(record, goal) if goal.format else _compare_with_peers(record, key)
        if outcomes := list(found):
            yield outcomes
