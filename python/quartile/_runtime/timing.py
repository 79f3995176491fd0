"""Timing a function that launches kernels."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import ArgumentError, LaunchError
from . import backend

_STATISTICS: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": np.mean,
    "median": np.median,
    "all": list,
}
_MOST_CALLS_IN_GRAPH = 2000
FLUSH_BYTES = 256 * 2**20
"""Twice the largest L2 cache."""


def _time_on_host(fn: Callable[[], object], count: int) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        fn()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def _import_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise LaunchError("timing on a GPU needs PyTorch, which is not installed") from None
    return torch


def _time_on_gpu(fn: Callable[[], object], count: int) -> list[float]:
    torch = _import_torch()
    cuda: Any = torch.cuda
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    events = [
        (cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)) for _ in range(count)
    ]
    for start, end in events:
        flush.zero_()
        start.record()
        fn()
        end.record()
    cuda.synchronize()
    return [start.elapsed_time(end) for start, end in events]


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The time that `fn` takes on the GPU, in milliseconds, each call with a cold L2 cache.

    Where launches are simulated this is the simulator's own running time, which
    says nothing about a GPU.

    Args:
        warmup, rep: About how many milliseconds to spend before and on measuring.
        grad_to_none: Tensors whose `grad` is cleared before each call.
        quantiles: Returns these quantiles, in place of `return_mode`'s statistic.
        return_mode: "min", "max", "mean", "median" or "all".
    """
    summarize, call = _choose_summary(quantiles, return_mode), _clearing(grad_to_none, fn)
    on_gpu = isinstance(backend.select(None), backend.Gpu)
    measure = _time_on_gpu if on_gpu else _time_on_host
    measure(call, 1)  # This call may compile.
    trials = 5 if on_gpu else 1
    (total,) = _time_on_host(lambda: measure(call, trials), 1)
    each = total / trials
    measure(call, int(warmup / each))
    return summarize(measure(call, max(1, int(rep / each))))


def do_bench_cudagraph(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Like `do_bench`, but replays a graph of `rep` milliseconds of calls, with a warm cache."""
    if not isinstance(backend.select(None), backend.Gpu):
        return do_bench(fn, 0, rep, grad_to_none, quantiles, return_mode)
    summarize, call = _choose_summary(quantiles, return_mode), _clearing(grad_to_none, fn)
    cuda = _import_torch().cuda
    stream, graph = cuda.Stream(), cuda.CUDAGraph()
    cuda.synchronize()
    with cuda.stream(stream):
        call()
        count = min(max(1, int(rep / max(*_time_on_gpu(call, 5), 1e-3))), _MOST_CALLS_IN_GRAPH)
        with cuda.graph(graph, stream=stream):
            for _ in range(count):
                call()
        return summarize([total / count for total in _time_on_gpu(graph.replay, 10)])


def _clearing(tensors: Sequence[Any] | None, fn: Callable[[], object]) -> Callable[[], None]:
    def call() -> None:
        for tensor in tensors or ():
            tensor.grad = None
        fn()

    return call


def _choose_summary(quantiles: Sequence[float] | None, mode: str) -> Callable[[list[float]], Any]:
    if mode not in _STATISTICS:
        raise ArgumentError(f"return_mode must be one of {list(_STATISTICS)}, not {mode!r}")

    def summarize(times: list[float]) -> Any:
        if quantiles is not None:
            values = np.quantile(times, quantiles).tolist()
            return values[0] if len(values) == 1 else values
        result = _STATISTICS[mode](times)
        return result if mode == "all" else float(result)

    return summarize
