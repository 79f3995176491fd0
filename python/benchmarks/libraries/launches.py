"""What happens at each launch of a library's kernel. It is the same code for both compilers."""

import collections
import contextlib
import contextvars
import fcntl
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

TOLERANCE = 1e-2
"""Of the relative L2 error of all that a launch writes to one tensor."""
MOST_CONFIGS, REPLAYS, CALLS, LEAST_MICROSECONDS = 6, 5, 4, 200

Launch = Callable[..., Any]
"""Takes the keywords that replace those of the library's call."""


def _name(kernel: Any) -> str:
    return f"{kernel.fn.__module__}.{kernel.fn.__name__}"


def _list_memory(arguments: Sequence[Any]) -> list[torch.Tensor]:
    """The whole storage of each tensor, since a kernel may reach outside a view."""
    tensors = (getattr(each, "base", each) for each in arguments)
    return [
        each.new_empty(0).set_(each.untyped_storage())
        for each in tensors
        if isinstance(each, torch.Tensor)
    ]


def _measure_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    if not found.is_floating_point():
        return float(not torch.equal(found, expected))
    is_finite = expected.isfinite()
    if not torch.equal(found.isfinite(), is_finite):
        return torch.inf
    found, expected = found[is_finite].double(), expected[is_finite].double()
    return ((found - expected).norm() / expected.norm().clamp(min=1e-30)).item()


class Recorder:
    """Keeps the memory that each of Triton's launches leaves."""

    def __init__(self) -> None:
        self.results: dict[str, Any] = collections.defaultdict(list)

    def __call__(self, kernel: Any, launch: Launch, arguments: Sequence[Any]) -> Any:
        compiled = launch()
        self.results[_name(kernel)].append([each.cpu() for each in _list_memory(arguments)])
        return compiled


class Checker:
    """Compares that with Quartile's, and goes on with Triton's so that no error counts twice."""

    def __init__(self, recorded: dict[str, list[list[torch.Tensor]]]) -> None:
        self._recorded = recorded
        self.results: dict[str, Any] = collections.defaultdict(list)

    def __call__(self, kernel: Any, launch: Launch, arguments: Sequence[Any]) -> Any:
        name, memory, compiled = _name(kernel), _list_memory(arguments), None
        earlier = self._recorded.get(name)
        expected = [each.to(memory[0].device) for each in earlier.pop(0)] if earlier else []
        if [each.shape for each in expected] != [each.shape for each in memory]:
            expected = []
        try:
            compiled = launch()
        except Exception as error:
            self.results[name].append(f"refused: {error}")
        else:
            worst = max(map(_measure_error, memory, expected), default=None)
            verdict = (
                "ran" if worst is None else "right" if worst < TOLERANCE else f"wrong: {worst}"
            )
            self.results[name].append(verdict)
        for each, right in zip(memory, expected, strict=False):
            each.copy_(right)
        return compiled


class Timer:
    """Times each kernel once, at the best of its configurations.

    A process holds a lock while it uses the GPU, and lets go of it only to compile.
    """

    def __init__(self, lock: Path) -> None:
        self._lock = lock.open("w")
        self.results: dict[str, Any] = {}
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def close(self) -> None:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        self._lock.close()

    @contextlib.contextmanager
    def _compiling(self) -> Iterator[None]:
        torch.cuda.synchronize()
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        yield
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def __call__(self, kernel: Any, launch: Launch, arguments: Sequence[Any]) -> Any:
        if _name(kernel) in self.results:
            return launch()
        configs = getattr(kernel, "all_configs", [])
        spaced = configs[:: -(-len(configs) // MOST_CONFIGS) or 1]
        settings = [each.all_kwargs() for each in spaced] or [{}]
        with self._compiling(), ThreadPoolExecutor(len(settings) + 1) as pool:
            for each in [{}, *settings]:
                pool.submit(contextvars.copy_context().run, _compile, launch, each)
        compiled, memory = launch(), _list_memory(arguments)
        results, times = [each.clone() for each in memory], {}
        for each in settings:
            with contextlib.suppress(Exception):  # Out of resources, as a tuner would find.
                times[str(each)] = _time(lambda each=each: launch(**each))
        for each, result in zip(memory, results, strict=True):
            each.copy_(result)
        self.results[_name(kernel)] = times
        return compiled


def _compile(launch: Launch, setting: dict[str, Any]) -> None:
    torch.cuda.synchronize()  # It gives this thread the GPU's context.
    compiled = launch(**setting, warmup=True)
    compiled.asm["cubin"], compiled._init_handles()


def _time(launch: Launch) -> float:
    """In microseconds. A short kernel is timed again, in a graph of more calls."""
    launch()
    first = _time_graph(launch, CALLS)
    calls = round(LEAST_MICROSECONDS / first)
    return _time_graph(launch, calls) if calls > CALLS else first


def _time_graph(launch: Launch, calls: int) -> float:
    graph, stream, times = torch.cuda.CUDAGraph(), torch.cuda.Stream(), []
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        graph.capture_begin()
        for _ in range(calls):
            launch()
        graph.capture_end()
    for _ in range(REPLAYS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in "se")
        graph.replay()  # The timed one then waits for no host.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / calls)
    return statistics.median(times)


class Interception:
    """Hands each launch to `handler`, and gives each tuned kernel its middle configuration."""

    def __init__(self, triton: Any) -> None:
        self.handler: Callable[[Any, Launch, Sequence[Any]], Any] = Recorder()
        run, autotune = triton.JITFunction.run, triton.runtime.Autotuner.__init__

        def intercept(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
            def launch(**changes: Any) -> Any:
                return run(kernel, *args, **kwargs | changes)

            return self.handler(kernel, launch, [*args, *kwargs.values()])

        def keep_one(tuner: Any, /, *args: Any, **kwargs: Any) -> None:
            autotune(tuner, *args, **kwargs)
            kernel = tuner
            while not isinstance(kernel, triton.JITFunction):
                kernel = kernel.fn
            kernel.all_configs, middle = tuner.configs, len(tuner.configs) // 2
            tuner.configs = tuner.configs[middle : middle + 1]

        triton.JITFunction.run, triton.runtime.Autotuner.__init__ = intercept, keep_one
