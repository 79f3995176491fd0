"""All that the harness asks of the GPU."""

import functools
import time
from collections.abc import Callable

import torch

from quartile._runtime import backend

HANG_SECONDS = 4
"""Nothing that is waited for takes a tenth of this."""


class Hang(Exception):
    pass


def describe() -> tuple[str, str, int] | None:
    """The name, the target and the number of SMs. None without a GPU."""
    if not torch.cuda.is_available():
        return None
    card = torch.cuda.get_device_properties(0)
    return card.name, backend.Gpu(0).target, card.multi_processor_count


def cache_bytes() -> int:
    return torch.cuda.get_device_properties(0).L2_cache_size


def _await(event: torch.cuda.Event) -> None:
    deadline = time.monotonic() + HANG_SECONDS
    while not event.query():
        if time.monotonic() > deadline:
            raise Hang(f"a kernel still runs after {HANG_SECONDS} s")
        time.sleep(2e-4)


def wait() -> None:
    """Synchronises, but raises if a kernel does not end."""
    event = torch.cuda.Event()
    event.record()
    _await(event)


@functools.cache
def _spacer_array() -> torch.Tensor:
    return torch.zeros(1024, device="cuda")


def launch_spacer() -> None:
    """A small kernel of PyTorch, which neither starts early nor lets the next one do so."""
    _spacer_array().add_(1)


def _record(
    launch: Callable[[], None], stream: torch.cuda.Stream, pool: object
) -> torch.cuda.CUDAGraph:
    """`torch.cuda.graph` would also free all cached memory, which takes longer than a timing."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        graph.capture_begin(pool)
        try:
            launch()
        finally:
            graph.capture_end()
    return graph


@functools.cache
def _recorder() -> tuple[torch.cuda.Stream, torch.cuda.CUDAGraph]:
    """A stream to capture on, and a graph that keeps alive the memory pool of all others."""
    launch_spacer()
    wait()
    stream = torch.cuda.Stream()
    return stream, _record(launch_spacer, stream, None)


def capture(launch: Callable[[], None]) -> torch.cuda.CUDAGraph:
    stream, first = _recorder()
    wait()
    # Nothing can be freed during a capture.
    if 2 * torch.cuda.memory_reserved() > torch.cuda.get_device_properties(0).total_memory:
        torch.cuda.empty_cache()
    return _record(launch, stream, first.pool())


def replay(graph: torch.cuda.CUDAGraph, count: int) -> list[float]:
    """The microseconds that each replay takes."""
    spans = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    for start, end in spans:
        start.record()
        graph.replay()
        end.record()
    for _, end in spans:
        _await(end)
    return [start.elapsed_time(end) * 1e3 for start, end in spans]
