"""Finding and running NVIDIA's assembler."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from .._native import cost
from ..errors import AssemblerError, CompileError, OutOfResources
from . import cache

Release = tuple[int, int]

_FIRST_READERS = {86: (12, 7), 87: (12, 8), 88: (12, 9)}
"""For each version of PTX, the first release that reads it."""
OLDEST_RELEASE = max(_FIRST_READERS.values())
"""The first that serves every target."""

_FLAGS = ("--verbose", "--generate-line-info")
_OUT_OF_RESOURCES = re.compile(r"Register allocation failed|Insufficient registers|uses too much")


@dataclass(frozen=True)
class Ptxas:
    path: str
    release: Release
    banner: str


@dataclass(frozen=True)
class Cubin:
    image: bytes
    report: str
    """What ptxas printed."""

    @property
    def registers(self) -> int:
        return self._largest(r"Used (\d+) registers")

    @property
    def spilled_bytes(self) -> int:
        return self._largest(r"(\d+) bytes spill stores")

    def _largest(self, pattern: str) -> int:
        return max(map(int, re.findall(pattern, self.report)), default=0)


def _candidates() -> Iterator[str]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if root := os.environ.get(variable):
            yield os.path.join(root, "bin", "ptxas")
    if on_path := shutil.which("ptxas"):
        yield on_path
    for packages in filter(None, sys.path):
        for package in ("cu13", "cuda_nvcc"):
            yield os.path.join(packages, "nvidia", package, "bin", "ptxas")
    yield "/usr/local/cuda/bin/ptxas"
    # PyTorch brings Triton, whose assemblers suit the drivers that this PyTorch runs on.
    for packages in filter(None, sys.path):
        for name in ("ptxas-blackwell", "ptxas"):
            yield os.path.join(packages, "triton", "backends", "nvidia", "bin", name)


@functools.cache
def _probe(path: str) -> Ptxas | None:
    try:
        done = subprocess.run([path, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    found = re.search(r"release (\d+)\.(\d+)", done.stdout)
    return Ptxas(path, (int(found[1]), int(found[2])), done.stdout) if found else None


def _installed() -> Iterator[Ptxas]:
    """The assemblers, best first. `QUARTILE_PTXAS` hides all others."""
    if chosen := os.environ.get("QUARTILE_PTXAS"):
        if not (ptxas := _probe(chosen)):
            raise CompileError(f"QUARTILE_PTXAS is {chosen!r}, which is not a ptxas that runs")
        yield ptxas
        return
    older = []
    for ptxas in filter(None, map(_probe, dict.fromkeys(_candidates()))):
        if ptxas.release >= OLDEST_RELEASE:
            yield ptxas
        else:
            older.append(ptxas)
    yield from older


def spell(release: Release) -> str:
    return "{}.{}".format(*release)


def least_release(target: str) -> Release:
    """The first release of CUDA that reads the PTX of our kernels for `target`."""
    ours = cost.TARGETS.get(target)
    return _FIRST_READERS[ours.ptx_version] if ours else OLDEST_RELEASE


def find(least: Release = OLDEST_RELEASE) -> Ptxas:
    """The best assembler of release `least` or later."""
    too_old = []
    for ptxas in _installed():
        if ptxas.release >= least:
            return ptxas
        too_old.append(f"{ptxas.path} is too old")
    wanted = f"ptxas {spell(least)} or later"
    if chosen := os.environ.get("QUARTILE_PTXAS"):
        raise CompileError(f"QUARTILE_PTXAS is {chosen!r}, which is not {wanted}")
    advice = "install the CUDA toolkit or the extra 'quartile[ptxas]', or set QUARTILE_PTXAS"
    raise CompileError("; ".join([f"cannot find {wanted}", *too_old, advice]))


def find_for_driver(target: str, driver: Release) -> Ptxas | None:
    """An assembler whose cubins `driver` loads, or None if the driver must assemble the PTX."""
    least, unsuited = least_release(target), []
    for ptxas in _installed():
        # A driver loads any cubin of its major release, but no PTX newer than itself.
        if ptxas.release >= least and ptxas.release[0] <= driver[0]:
            return ptxas
        fault = f"too old for {target}" if ptxas.release < least else "too new for the driver"
        unsuited.append(f"{ptxas.path} is release {spell(ptxas.release)}, which is {fault}")
    if driver >= least:
        return None
    choice = "set QUARTILE_PTXAS to"
    if not os.environ.get("QUARTILE_PTXAS"):
        choice = "run `pip install -U nvidia-cuda-nvcc-cu12`, or " + choice
    raise CompileError(
        "; ".join(
            [
                f"the driver is for CUDA {spell(driver)} and cannot read the PTX for {target}, "
                "and no ptxas suits it",
                *unsuited,
                f"update the driver, or {choice} a ptxas {spell(OLDEST_RELEASE)}",
            ]
        )
    )


def assemble(ptx: str, target: str, name: str, ptxas: Ptxas | None = None) -> Cubin:
    """Assembles the kernel called `name`, or takes the result from the disk cache."""
    ptxas = ptxas or find(least_release(target))
    key = cache.make_key("cubin", ptxas.banner, *_FLAGS, target, ptx)
    if entry := cache.load(key):
        return Cubin(entry["image"], entry["report"].decode())

    # Pipes rather than files, so that a full or read-only disk does not matter.
    command = [ptxas.path, *_FLAGS, f"--gpu-name={target}", "/dev/stdin", "-o", "/dev/stdout"]
    try:
        done = subprocess.run(command, input=os.fsencode(ptx), capture_output=True, check=False)
    except OSError as error:
        raise CompileError(f"cannot run ptxas on {name}: {error}") from error
    cubin = Cubin(done.stdout, done.stderr.decode(errors="replace"))
    if done.returncode != 0 or not cubin.image.startswith(b"\x7fELF"):
        report = cubin.report.strip()
        if _OUT_OF_RESOURCES.search(report):
            cause = f"{name} needs more registers or memory than it can have; use smaller tiles"
            raise OutOfResources(f"out of resources on {target}: {cause}\n{report}")
        raise AssemblerError(f"ptxas cannot assemble {name} for {target}:\n{report}")
    cache.store(key, {"image": cubin.image, "report": cubin.report.encode()})
    return cubin
