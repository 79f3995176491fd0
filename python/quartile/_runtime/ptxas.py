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

from ..errors import CompileError, OutOfResources
from . import cache

OLDEST_RELEASE = (12, 9)
"""The first that reads PTX 8.8."""

_FLAGS = ("--verbose", "--generate-line-info")
_OUT_OF_RESOURCES = re.compile(r"Register allocation failed|Insufficient registers|uses too much")


@dataclass(frozen=True)
class Ptxas:
    path: str
    release: tuple[int, int]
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


def _probe(path: str) -> Ptxas | None:
    try:
        done = subprocess.run([path, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    found = re.search(r"release (\d+)\.(\d+)", done.stdout)
    return Ptxas(path, (int(found[1]), int(found[2])), done.stdout) if found else None


@functools.cache
def _find(chosen: str | None) -> Ptxas:
    too_old = []
    for path in [chosen] if chosen else _candidates():
        if ptxas := _probe(path):
            if ptxas.release >= OLDEST_RELEASE:
                return ptxas
            too_old.append(f"{path} is too old")
    wanted = "ptxas {}.{} or later".format(*OLDEST_RELEASE)
    if chosen:
        raise CompileError(f"QUARTILE_PTXAS is {chosen!r}, which is not {wanted}")
    advice = "install the CUDA toolkit or the extra 'quartile[ptxas]', or set QUARTILE_PTXAS"
    raise CompileError("; ".join([f"cannot find {wanted}", *too_old, advice]))


def find() -> Ptxas:
    return _find(os.environ.get("QUARTILE_PTXAS"))


def assemble(ptx: str, target: str, name: str) -> Cubin:
    """Assembles the kernel called `name`, or takes the result from the disk cache."""
    ptxas = find()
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
        kind = OutOfResources if _OUT_OF_RESOURCES.search(cubin.report) else CompileError
        raise kind(f"ptxas cannot assemble {name} for {target}:\n{cubin.report.strip()}")
    cache.store(key, {"image": cubin.image, "report": cubin.report.encode()})
    return cubin
