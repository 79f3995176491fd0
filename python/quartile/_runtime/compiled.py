"""A kernel compiled for one target.

The cache is keyed on the tile IR, not on the Python that it came from. So the
key covers every helper, global, constant and option that had an effect, with
no list of them to get wrong.
"""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .. import _frontend
from .._native import compiler
from .._version import __version__
from ..errors import CompileError, Error
from . import cache, ptxas

_SUFFIXES = {
    "tile": "tile.mlir",
    "tilegpu": "tilegpu.mlir",
    "nvvm": "nvvm.mlir",
    "ptx": "ptx",
    "cubin": "cubin",
}


@functools.cache
def compiler_identity() -> str:
    """The version, and a stamp that tells one build of it from the next."""
    module = Path(compiler.__file__).resolve()
    files = [module, *sorted(module.parent.glob("libQuartile*.so"))]
    return repr((__version__, [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]))


class CompiledKernel:
    """What a launch or a `warmup` returns."""

    def __init__(
        self, name: str, tile_ir: str, target: str, arguments: Mapping[str, Any] | None = None
    ) -> None:
        self.name = name
        self.target = target
        self.hash = cache.make_key("ptx", compiler_identity(), target, tile_ir)
        self._tile_ir = tile_ir
        self._arguments = arguments or {}
        self._cubin: ptxas.Cubin | None = None

        dump_folder = os.environ.get("QUARTILE_DUMP_DIR")
        if dump_folder:  # First, so that a kernel which fails to compile can be studied.
            self._dump(Path(dump_folder), "tile.mlir", tile_ir)
        with cache.claim(self.hash):
            self._result = self._compile(keep_stages=bool(dump_folder))
        if dump_folder:
            self._dump_results(Path(dump_folder))

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.name} for {self.target}>"

    @property
    def asm(self) -> Mapping[str, Any]:
        """The stages "tile", "tilegpu", "nvvm" and "ptx" as text, and "cubin" as bytes."""
        return Stages(self, {})

    @property
    def manifest(self) -> str:
        """How to launch the kernel, as JSON."""
        return str(self._result["manifest"])

    @property
    def remarks(self) -> list[str]:
        """By source line, which fast paths were taken and why others were missed."""
        return list(self._result["remarks"])

    @property
    def metadata(self) -> SimpleNamespace:
        """`name`, `num_warps` (of all roles), `num_ctas`, and `shared` in bytes."""
        manifest = json.loads(self.manifest)
        x, y, z = manifest["cluster"]
        return SimpleNamespace(
            name=manifest["entry"],
            num_warps=manifest["threads"] // 32,
            num_ctas=x * y * z,
            shared=manifest["shared_bytes"],
        )

    @property
    def n_regs(self) -> int:
        """Registers per thread, as ptxas reports them."""
        return self.assemble().registers

    @property
    def n_spills(self) -> int:
        """32-bit words per thread that ptxas stores to local memory for want of registers."""
        return self.assemble().spilled_bytes // 4

    @functools.cached_property
    def _spills(self) -> bool:
        """False if there is no ptxas to tell."""
        try:
            return self.n_spills > 0
        except CompileError:
            return False

    @property
    def _serializes_products(self) -> bool:
        """Whether ptxas, if it has run, made each `wgmma` wait for the one before."""
        return self._cubin is not None and "instructions are serialized" in self._cubin.report

    def explain(self) -> str:
        """Prints and returns the schedule: roles, rings, memory, main loop and registers."""
        try:
            registers = f"{self.n_regs} a thread at launch, {self.n_spills} words spilled"
        except CompileError as error:
            registers = f"unknown: {error}"
        if "explanation" not in self._result:
            self._result = self._compile(keep_stages=True)
        text = f"{self.name} for {self.target}\n{self._result['explanation']}"
        text += f"registers\n  {registers}"
        print(text)
        return _Printed(text)

    def assemble(self) -> ptxas.Cubin:
        """Runs ptxas, once. The result has the cubin's `image` and ptxas's `report`."""
        return self._cubin or self._assemble_with(None)

    def _assemble_with(self, assembler: ptxas.Ptxas | None, architecture: str = "") -> ptxas.Cubin:
        """The result becomes the kernel's cubin. It is for the target, or for a later GPU."""
        ptx = self._result["ptx"]
        with cache.claim(self.hash):
            self._cubin = ptxas.assemble(ptx, architecture or self.target, self.name, assembler)
        return self._cubin

    def _stage(self, name: str) -> str | bytes:
        if name not in _SUFFIXES:
            raise KeyError(f"{name!r} is not a stage; the stages are {', '.join(_SUFFIXES)}")
        if name == "tile":
            return self._tile_ir
        if name == "cubin":
            return self.assemble().image
        if name not in self._result:  # Printing the middle stages is slow, and rarely wanted.
            self._result = self._compile(keep_stages=True)
        return str(self._result[name])

    def _compile(self, keep_stages: bool) -> dict[str, Any]:
        if entry := cache.load(self.hash):
            result: dict[str, Any] = json.loads(entry["result"])
            if "tilegpu" in result or not keep_stages:
                return result
        ir = _frontend.compile_ir(self._tile_ir, self.target, keep_stages)
        result = {"ptx": ir.ptx, "manifest": ir.manifest, "remarks": list(ir.remarks), **ir.stages}
        cache.store(self.hash, {"result": json.dumps(result).encode()})
        return result

    def _dump_results(self, folder: Path) -> None:
        self._dump(folder, "manifest.json", self.manifest)
        for stage in ("tilegpu", "nvvm", "ptx"):
            self._dump(folder, _SUFFIXES[stage], self._stage(stage))
        try:
            ptxas.find(ptxas.least_release(self.target))
        except CompileError:
            return  # The simulator runs without it.
        self._dump(folder, "cubin", self._stage("cubin"))

    def _dump(self, folder: Path, suffix: str, contents: str | bytes) -> None:
        name = re.sub(r"\W", "_", self.name)[:48]
        path = os.path.join(folder, f"{name}-{self.target}-{self.hash[:8]}.{suffix}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with open(path, "wb") as file:
                file.write(os.fsencode(contents))
        except OSError as error:
            raise Error(f"cannot write to QUARTILE_DUMP_DIR: {error}") from error


class _Printed(str):
    """Text that an interactive session need not show a second time."""

    def __repr__(self) -> str:
        return ""


class Stages(Mapping[str, Any]):
    def __init__(self, kernel: CompiledKernel, synonyms: Mapping[str, str]) -> None:
        self._kernel, self._synonyms = kernel, synonyms

    def __getitem__(self, name: str) -> str | bytes:
        return self._kernel._stage(self._synonyms.get(name, name))

    def __contains__(self, name: object) -> bool:
        return name in _SUFFIXES or name in self._synonyms

    def __iter__(self) -> Iterator[str]:
        return iter(_SUFFIXES)

    def __len__(self) -> int:
        return len(_SUFFIXES)
