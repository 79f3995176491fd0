"""`load_kernel`: kernels that come from a file of IR, or from an exported manifest."""

from __future__ import annotations

import codecs
import functools
import inspect
import json
import numbers
import os
import re
from pathlib import Path
from typing import Any

from .. import _arrays
from .._native import runtime
from .._signature import Pointer
from ..errors import ArgumentError, CompileError, LaunchError
from . import backend
from .compiled import CompiledKernel
from .jit import Grid, JITFunction, _Variant

_MOST_BYTES = 64 * 2**20
_DTYPES = {"i1": "bool", "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_DTYPES |= {f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        text = file.read(_MOST_BYTES + 1)
    if len(text) > _MOST_BYTES:
        raise CompileError(f"{path} is larger than {_MOST_BYTES >> 20} MiB")
    is_wide = text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return text.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")


def compile_file(path: Path, tile_ir: str, target: str) -> CompiledKernel:
    try:
        return CompiledKernel(path.name, tile_ir, target)
    except CompileError as error:  # The compiler is given text, and knows no file.
        raise type(error)(str(error).replace("<tile IR>", os.fspath(path))) from None


class _Exported(CompiledKernel):
    """Its only stages are PTX and the cubin."""

    def __init__(self, path: Path) -> None:
        manifest = read_text(path)
        runtime.Launcher(manifest)  # It refuses a damaged one.
        ptx = read_text(path.with_name(re.sub(r"(?i)(\.manifest)?\.json$", ".ptx", path.name)))
        self._stored = {"ptx": ptx, "manifest": manifest, "remarks": []}
        super().__init__(path.name, manifest + ptx, json.loads(manifest)["target"])

    def _compile(self, keep_stages: bool) -> dict[str, Any]:
        return self._stored

    def _dump(self, *_: Any) -> None:
        pass

    def _dump_results(self, folder: Path) -> None:
        pass

    def _stage(self, name: str) -> str | bytes:
        if name not in ("ptx", "cubin"):
            raise KeyError(f"an exported kernel has no stage {name!r}")
        return super()._stage(name)

    def explain(self) -> str:
        raise ArgumentError("an exported kernel does not keep its schedule")


def _list_types(compiled: CompiledKernel) -> list[str]:
    """As the IR spells them. A manifest knows neither pointers' elements nor 16-bit floats."""
    manifest = json.loads(compiled.manifest)
    kinds = manifest["arguments"]
    text = re.sub(r"//.*", "", compiled._tile_ir).partition(f"@{manifest['entry']}(")[2]
    found = re.findall(r"%[\w$.-]+\s*:\s*(!tile\.ptr<\w+>|\w+)", text)[: len(kinds)]
    return found if len(found) == len(kinds) else kinds


class _Fixed(JITFunction):
    """A kernel with one variant, which checks what that assumes."""

    def __init__(self, compiled: CompiledKernel) -> None:
        def kernel() -> None: ...

        self._compiled, self._types = compiled, _list_types(compiled)
        self._multiples = json.loads(compiled.manifest)["divisibility"]
        listed = [
            inspect.Parameter(
                f"arg{index}", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=_DTYPES.get(kind)
            )
            for index, kind in enumerate(self._types)
        ]
        kernel.__name__ = compiled.metadata.name
        vars(kernel)["__signature__"] = inspect.Signature(listed)
        super().__init__(kernel, [each.name for each in listed if each.annotation])

    def check(self, arguments: tuple[Any, ...]) -> None:
        if len(arguments) != len(self._types):
            wanted = f"{len(self._types)} arguments ({', '.join(self._types)})"
            raise LaunchError(f"{self.name} takes {wanted}, not {len(arguments)}")
        described = zip(arguments, self._types, self._multiples, strict=True)
        for index, (value, kind, multiple) in enumerate(described):
            if kind not in _DTYPES:
                dtype = _arrays.describe(value, f"argument {index} of {self.name}").dtype
                element = _DTYPES.get(kind.removeprefix("!tile.ptr<").removesuffix(">"), dtype)
                fits = element == dtype.removeprefix("u") or (element, dtype) == ("int8", "bool")
            elif kind.startswith("i"):
                fits = isinstance(value, numbers.Integral) and int(value) % multiple == 0
            else:
                fits = isinstance(value, numbers.Real)
            if not fits:
                shown = value if isinstance(value, numbers.Number) else type(value).__name__
                given = shown if kind in _DTYPES else f"an array of {dtype}"
                rule = f", a multiple of {multiple}" * (kind in _DTYPES and multiple > 1)
                raise LaunchError(f"argument {index} of {self.name} is {kind}{rule}, not {given}")

    def _make_variant(self, signature: list[Any], place: backend.Backend, *found: Any) -> _Variant:
        """The launcher's advice is of no use, since there is no other variant."""
        no_tma, _, may_alias, *_ = found
        if no_tma or may_alias:
            cause = "arrays overlap" if may_alias else "strides or extents do not suit TMA"
            flag = "may_alias" if may_alias else "no_tma"
            raise LaunchError(f"these {cause}, and {self.name} was not compiled with {flag}")
        for index, (each, multiple) in enumerate(zip(signature, self._multiples, strict=False)):
            if isinstance(each, Pointer) and each.alignment % multiple:
                raise LaunchError(
                    f"argument {index} of {self.name} must be aligned to {multiple} bytes"
                )
        return _Variant(self._compiled, place.prepare(self._compiled), ())


class LoadedKernel:
    """What `load_kernel` returns. Launch it as `kernel[grid](...)`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._exported = _Exported(path) if path.suffix.lower() == ".json" else None
        self._tile_ir = "" if self._exported else read_text(path)
        self._by_target: dict[str, _Fixed] = {}

    def __repr__(self) -> str:
        return f"<LoadedKernel {os.fspath(self._path)!r}>"

    def __getitem__(self, grid: Grid) -> functools.partial[CompiledKernel]:
        return functools.partial(self._launch, grid)

    def _launch(self, grid: Grid, /, *arguments: Any) -> CompiledKernel:
        arrays = (each for each in arguments if not isinstance(each, numbers.Number))
        device = next((_arrays.describe(each, "an argument").device for each in arrays), "cuda")
        target = backend.for_device(device).target
        if self._exported and self._exported.target != target:
            raise LaunchError(f"{self._path} is for {self._exported.target}, and not for {target}")
        if target not in self._by_target:
            compiled = self._exported or compile_file(self._path, self._tile_ir, target)
            self._by_target[target] = _Fixed(compiled)
        self._by_target[target].check(arguments)
        return self._by_target[target][grid](*arguments)


def load_kernel(path: str | os.PathLike[str]) -> LoadedKernel:
    """A kernel from a file of tile IR, or from a manifest that has its PTX beside it.

    It takes the parameters of the IR's function, in order: an array for each pointer, and numbers.
    IR is compiled at the first launch on each target.
    """
    try:
        return LoadedKernel(Path(path))
    except OSError as error:
        raise ArgumentError(f"cannot load a kernel: {error}") from error
