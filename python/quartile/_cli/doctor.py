"""`quartile doctor`."""

from __future__ import annotations

import argparse
import os
import platform
from collections.abc import Iterator
from typing import NamedTuple

from .._native import runtime
from .._runtime import backend, cache, ptxas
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
    try:
        version, gpus = runtime.query_cuda()
    except Error as error:
        yield _Finding("driver", str(error), "to use a GPU, install NVIDIA's driver")
        gpus = []
    else:
        yield _Finding("driver", f"for CUDA {version // 1000}.{version % 1000 // 10}")
    if not gpus:
        yield _Finding("GPU", "none", f"kernels run in the simulator, as {backend.DEFAULT_TARGET}")
    for ordinal in range(len(gpus)):
        try:
            gpu = backend.Gpu(ordinal)
        except Error as error:
            yield _Finding(f"GPU {ordinal}", str(error), broken=True)
        else:
            yield _Finding(f"GPU {ordinal}", f"{gpu.name}, {gpu.target}, {gpu.multiprocessors} SMs")


def _check_ptxas() -> _Finding:
    try:
        found = ptxas.find()
    except Error as error:
        is_wanted = backend.has_gpu() or bool(os.environ.get("QUARTILE_PTXAS"))
        return _Finding("ptxas", str(error), "only the simulator runs without it", is_wanted)
    state = "{}, release {}.{}".format(found.path, *found.release)
    if backend.has_gpu() and found.release[0] > runtime.query_cuda()[0] // 1000:
        advice = "the driver is too old for its code: update it, or set QUARTILE_PTXAS"
        return _Finding("ptxas", state, advice, broken=True)
    return _Finding("ptxas", state)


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
        _check_ptxas(),
        _check_cache(),
    ]
    for finding in findings:
        print(f"{finding.subject:<10}{'PROBLEM: ' if finding.broken else ''}{finding.state}")
        if finding.advice:
            print(f"{'':<10}-> {finding.advice}")
    return int(any(finding.broken for finding in findings))
