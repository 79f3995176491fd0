"""Fills the compilers' disk caches on every core, before anything is timed.

Workers run each configuration of each candidate on uninitialised host arrays,
with launches turned into compilations. Only the rows' warm-ups need the GPU.
Whatever they miss is compiled when it is measured, and is reported there if it fails.
"""

import contextlib
import functools
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaLauncher

import quartile as qt
from harness.timing import explain
from problems.candidates import Candidate, Config, Row
from quartile._formats import quantization


class _AbsentGpu:
    """As much of a driver as Triton needs to compile."""

    def __init__(self, target: str) -> None:
        self._target = GPUTarget("cuda", int(target.removeprefix("sm_").removesuffix("a")), 32)

    def get_current_target(self) -> GPUTarget:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


def _launching_as(kind: type, action: Callable[..., None]) -> Any:
    return mock.patch.object(
        kind, "__getitem__", lambda kernel, grid: functools.partial(action, kernel, grid)
    )


@contextlib.contextmanager
def triton_without_gpu(target: str, then: Callable[..., None]) -> Iterator[None]:
    """Triton's launches compile, and then call `then(compiled, grid, arguments)`."""

    def build(kernel: Any, grid: Any, *args: Any, **kwargs: Any) -> None:
        then(kernel.warmup(*args, grid=grid, **kwargs), grid, args)

    with (
        mock.patch.object(triton.runtime.driver, "_active", _AbsentGpu(target)),
        _launching_as(triton.JITFunction, build),
    ):
        yield


def _build_launcher(compiled: Any, *_: Any) -> None:
    # Triton compiles C for each signature, and links it with a driver that may be absent.
    with contextlib.suppress(Exception):
        CudaLauncher(compiled.src, compiled.metadata)


def quantizing_by_kernels() -> Any:
    """`qt.quantize` treats host arrays as it does a GPU's, where it would use NumPy."""
    return mock.patch.object(quantization, "HOST", None)


def _assemble(kernel: qt.JITFunction, grid: Any, *args: Any, **kwargs: Any) -> None:
    kernel.warmup(*args, grid=grid, **kwargs).assemble()


def _jobs(rows: Sequence[Row]) -> Iterator[tuple[Row, Candidate, Config]]:
    for row in rows:
        try:
            candidates = row.candidates()
        except Exception:
            continue  # It fails again, and is reported, when it is measured.
        for each in candidates:
            if isinstance(each, Candidate) and each.compiles_ahead:
                yield from ((row, each, config) for config in each.configs)


def _claim(jobs: Iterable[Any], claimed: Any) -> Iterator[Any]:
    """Every worker walks all the jobs, and takes those that no other has reached."""
    for index, job in enumerate(jobs):
        with claimed.get_lock():
            if index < claimed.value:
                continue
            claimed.value = index + 1
        yield job


def _work(rows: Sequence[Row], target: str, warmed: Any, claimed: Any, failures: Any) -> None:
    torch.set_num_threads(1)
    for warm_up in _claim((each for row in rows for each in row.warm_ups), warmed):
        with contextlib.suppress(Exception):  # Its row will say why.
            warm_up()
    with (
        qt.simulate(target),
        quantizing_by_kernels(),
        _launching_as(qt.JITFunction, _assemble),
        triton_without_gpu(target, _build_launcher),
        mock.patch.object(torch, "mm"),
    ):
        for row, candidate, config in _claim(_jobs(rows), claimed):
            try:
                candidate.run(*candidate.inputs, **config)
            except Exception as error:
                if isinstance(error, qt.OutOfResources) and len(candidate.configs) > 1:
                    continue
                print(f"{row.name}, {candidate.name}, {config}: {explain(error)}", file=sys.stderr)
                with failures.get_lock():
                    failures.value += 1


def precompile(
    rows: Sequence[Row], target: str, deadline: float, meanwhile: Callable[[], object]
) -> int:
    """`rows` are on the host and have no data. Returns how many jobs and workers failed."""
    context = multiprocessing.get_context("fork")
    counters = *_, failures = [context.Value("i", 0) for _ in range(3)]
    workers = [
        context.Process(target=_work, args=(rows, target, *counters), daemon=True)
        for _ in os.sched_getaffinity(0)
    ]
    for worker in workers:
        worker.start()
    meanwhile()
    for worker in workers:
        while worker.is_alive() and (left := deadline - time.monotonic()) > 0:
            worker.join(min(left, 60))
        worker.kill()
        worker.join()
    return failures.value + sum(worker.exitcode != 0 for worker in workers)
