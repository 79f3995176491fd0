"""Time on the host: to compile a kernel, and to launch one. Both get the same source."""

import functools
import os
import statistics
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from unittest import mock

from harness import gpu
from peers import same_source
from problems import operands
from problems.candidates import HostCandidate, Role, Row, Setting, close_to

KERNELS = Path(__file__).parent / "kernels" / "host_kernels.py"
SHAPE = (128, 4096, 4096)
LAUNCHES = 500


def time_compiling(setting: Setting, stage_counts: Sequence[int], compiler: str) -> float:
    """The median time of a variant's first call, with an empty disk cache."""
    M, N, K = SHAPE
    a, b = operands.normal(setting, M, K), operands.normal(setting, K, N)
    c = operands.empty(setting, M, N)
    check = close_to(c, lambda: operands.product(setting, a, b.T))
    launch, times = same_source.load(KERNELS, compiler).matmul[1, N // 128], []

    # One cache serves all variants, so that Triton builds its launcher only once.
    folder = setting.scratch / f"{compiler}-{os.getpid()}"
    with mock.patch.dict(os.environ, {f"{compiler.upper()}_CACHE_DIR": str(folder)}):
        for stages in stage_counts:
            check.spoil()
            gpu.wait()
            start = time.perf_counter()
            launch(a, b, c, M, N, K, 128, 128, 32, num_warps=8, num_stages=stages)
            times.append(time.perf_counter() - start)
            gpu.wait()
            check.verify()
    return statistics.median(times) * 1e6


def time_calls(call: Callable[[], object]) -> float:
    call()
    times = timeit.repeat(call, setup=gpu.wait, repeat=21, number=LAUNCHES)
    return statistics.median(times) / LAUNCHES * 1e6


def time_launching(setting: Setting, compiler: str) -> float:
    kernel = same_source.load(KERNELS, compiler).nothing
    a, b, c = operands.empty(setting, 3, 64)
    return time_calls(lambda: kernel[(1,)](a, b, c, 128, 4096, 4096, 4096, 4096, 4096, 64))


def for_each_compiler(measure: Callable[..., float], *arguments: object) -> list[HostCandidate]:
    return [
        HostCandidate(compiler, role, functools.partial(measure, *arguments, compiler))
        for compiler, role in same_source.ROLES.items()
    ]


def rows(setting: Setting) -> Iterator[Row]:
    def compilers(*stage_counts: int) -> list[HostCandidate]:
        return for_each_compiler(time_compiling, setting, stage_counts)

    def launchers() -> list[HostCandidate]:
        trivial = functools.partial(time_calls, operands.normal(setting, 8).neg_)
        for_scale = HostCandidate("Tensor.neg_", Role.CONTEXT, trivial)
        return [*for_each_compiler(time_launching, setting), for_scale]

    yield Row("First compile in a process", "first compile", lambda: compilers(2))
    yield Row("Later cold compile", "compile", lambda: compilers(3, 4, 5))
    yield Row("Launch, ten arguments", "launch", launchers)
