"""`quartile doctor`."""

from __future__ import annotations

import argparse
import os
import platform
from collections.abc import Iterator
from typing import NamedTuple

from .._native import runtime
from .._runtime import backend, cache, gpu_targets, ptxas
from .._version import __version__
from ..errors import Error
from .cache import describe as describe_cache

SUMMARY = "Report the GPU, driver, ptxas and cache, and what to do about anything missing."
EPILOG = """\
The exit status is 1 if something here is broken. Having no GPU is not that:
kernels then run in the simulator.

example:
  quartile doctor
"""


class _Finding(NamedTuple):
    subject: str
    state: str
    advice: str = ""
    broken: bool = False


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def _check_gpus() -> Iterator[_Finding]:
    """The driver, each GPU, and what assembles their kernels."""
    try:
        gpus = runtime.query_cuda()[1]
    except Error as error:
        yield _Finding("driver", str(error), "to use a GPU, install NVIDIA's driver")
        gpus = []
    else:
        yield _Finding("driver", f"for CUDA {ptxas.spell(backend.driver_release())}")
    if not gpus:
        yield _Finding("GPU", "none", f"kernels run in the simulator, as {backend.DEFAULT_TARGET}")
    by_target = {}
    for ordinal, properties in enumerate(gpus):
        try:
            gpu = backend.Gpu(ordinal)
        except Error as error:
            yield _Finding(f"GPU {ordinal}", str(error), broken=True)
        else:
            state = f"{gpu.name}, {gpu.target}, {gpu.multiprocessors} SMs"
            yield _Finding(f"GPU {ordinal}", state, _explain_target(gpu, properties))
            by_target[gpu.target, gpu.architecture] = gpu
    yield from dict.fromkeys(map(_check_assembler, by_target.values())) or [_check_ptxas()]


def _explain_target(gpu: backend.Gpu, properties: runtime.GpuProperties) -> str:
    """Nothing, if the GPU runs a target of its own."""
    nearest = gpu_targets.list_runnable(properties)[0]
    if gpu.target != nearest:
        return f"QUARTILE_TARGET chose this target; without it the GPU gets {nearest}"
    if gpu.architecture != gpu.target:
        return f"{gpu.architecture} has no target of its own, and this is the nearest that it runs"
    return ""


def _describe(found: ptxas.Ptxas) -> _Finding:
    return _Finding("ptxas", f"{found.path}, release {ptxas.spell(found.release)}")


def _check_assembler(gpu: backend.Gpu) -> _Finding:
    try:
        found = gpu.find_assembler()
    except Error as error:
        state, _, advice = str(error).rpartition("; ")
        return _Finding("ptxas", state or advice, state and advice, broken=True)
    if found:
        return _describe(found)
    if gpu.architecture != gpu.target:
        return _Finding("ptxas", f"the driver assembles the PTX of {gpu.target} for this GPU")
    state = f"none suits both the driver and {gpu.target}, so the driver assembles the PTX"
    major = backend.driver_release()[0]
    advice = f"for cubins and register counts, set QUARTILE_PTXAS to the last ptxas of CUDA {major}"
    return _Finding("ptxas", state, advice)


def _check_ptxas() -> _Finding:
    try:
        return _describe(ptxas.find())
    except Error as error:
        is_wanted = bool(os.environ.get("QUARTILE_PTXAS"))
        return _Finding("ptxas", str(error), "only the simulator runs without it", is_wanted)


def _check_cache() -> _Finding:
    try:
        cache.limit()
    except Error as error:
        return _Finding("cache", str(error), "correct it, or unset it", broken=True)
    folder = cache.folder().absolute()
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if existing.is_dir() and os.access(existing, os.W_OK | os.X_OK):
        return _Finding("cache", describe_cache())
    advice = "every process compiles afresh; set QUARTILE_CACHE_DIR to a folder of yours"
    return _Finding("cache", f"{folder} is not writable", advice, broken=True)


def run(options: argparse.Namespace) -> int:
    findings = [
        _Finding("quartile", f"{__version__}, on Python {platform.python_version()}"),
        *_check_gpus(),
        _check_cache(),
    ]
    for finding in findings:
        print(f"{finding.subject:<10}{'PROBLEM: ' if finding.broken else ''}{finding.state}")
        if finding.advice:
            print(f"{'':<10}-> {finding.advice}")
    return int(any(finding.broken for finding in findings))
