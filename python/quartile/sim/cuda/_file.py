"""A `.cu` file, ready for the simulator."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...errors import ArgumentError
from .._launch import Extents, launch
from . import _nvcc
from ._host import Host


class CudaFile:
    """What `load_cuda` gives. The file is compiled when it is first used."""

    def __init__(self, path: Path, target: str, flags: Sequence[str]) -> None:
        self._build = path, target, flags

    @functools.cached_property
    def ptx(self) -> str:
        return _nvcc.compile_ptx(*self._build)

    @property
    def kernels(self) -> list[str]:
        """Their names, with any template arguments."""
        return list(self._entries.values())

    @functools.cached_property
    def _entries(self) -> dict[str, str]:
        return _nvcc.demangle(_nvcc.list_kernels(self.ptx))

    @functools.cached_property
    def _host(self) -> Host:
        return Host(*self._build)

    def launch(
        self, kernel: str, grid: Extents, block: Extents, args: Iterable[object], **options: Any
    ) -> None:
        """Runs one kernel as `qt.sim.launch` does, and takes the same options."""
        entry = _nvcc.find(kernel, self._entries, "kernel")
        launch(self.ptx, grid, block, args, entry=entry, **options)

    def call(
        self,
        function: str,
        *args: object,
        seed: int = 0,
        strict: bool = False,
        waive: str | Iterable[str] = (),
        global_races: bool = False,
        max_steps: int | None = None,
    ) -> int:
        """Calls a host function of the file. The kernels that it launches run in the simulator.

        An array is passed as its address, a number as its parameter's type, and a value of
        `ctypes` as itself. `main` gets them as its command line. The result is the function's, if
        that is an `int`.
        """
        checks = {"strict": strict, "waive": waive, "global_races": global_races}
        return self._host.call(function, args, {"seed": seed, "max_steps": max_steps, **checks})


def load_cuda(
    path: str | os.PathLike[str], target: str = "sm_100a", *, flags: Iterable[str] = ()
) -> CudaFile:
    """A file of CUDA C++, which nvcc compiles for `target` with `flags`. No GPU is needed."""
    if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
        raise ArgumentError(f"there is no file {path!r}")
    if not isinstance(target, str) or not re.fullmatch(r"sm_\d+[af]?", target):
        raise ArgumentError(f"target must be a name such as 'sm_100a', not {target!r}")
    if isinstance(flags, str):
        raise ArgumentError(f"flags must be a list, such as {flags.split()}")
    return CudaFile(Path(path).resolve(), target, tuple(map(str, flags)))
