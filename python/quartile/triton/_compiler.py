"""`triton.compile`: compiling for a signature that is spelled out, without arguments."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from .. import _signature as spec
from .._arrays import numpy_dtype
from .._frontend import TARGETS
from .._runtime import backend, ptxas
from .._runtime.compiled import compiler_identity
from .._runtime.jit import SHORT_NAMES
from .._runtime.options import OPTIONS
from ..errors import CompileError
from ..language.target_info import GPUTarget
from ._compiled import CompiledKernel
from ._jit import JITFunction

Path = tuple[int, ...]
"""The position of a parameter, and then of an item in each nested tuple."""


class ASTSource:
    """A kernel with the type of each parameter, such as "*fp16", "i32" or "constexpr"."""

    def __init__(
        self,
        fn: JITFunction[Any],
        signature: Mapping[str, Any],
        constexprs: Mapping[str | Path, Any] | None = None,
        attrs: Mapping[Path, Any] | None = None,
    ) -> None:
        self.fn, self.name, self.signature, self.attrs = fn, fn.name, signature, attrs or {}
        self.constants = {
            (fn.arg_names.index(key),) if key in fn.arg_names else key: value
            for key, value in (constexprs or {}).items()
        }

    def _list_arguments(self) -> dict[str, spec.Argument]:
        return {
            name: self._read(name, self.signature.get(name, "constexpr"), (index,))
            for index, name in enumerate(self.fn.arg_names)
        }

    def _read(self, name: str, kind: Any, path: Path) -> spec.Argument:
        if path in self.constants:
            return spec.Constant(self.constants[path])
        if isinstance(kind, tuple):
            items = (self._read(name, each, (*path, index)) for index, each in enumerate(kind))
            return spec.Group(tuple(items))
        if kind == "constexpr":
            if name not in self.fn._defaults:
                raise CompileError(f"{self.name}: `{name}` has neither a type nor a value")
            return spec.Constant(self.fn._defaults[name])
        if descriptor := re.fullmatch(r"tensordesc<(\w+)\[([\d, ]+)\]>", kind):
            return _make_descriptor(self._find_dtype(descriptor[1]), descriptor[2])
        multiple = dict(self.attrs.get(path, ())).get("tt.divisibility", 1)
        if kind.startswith("*"):
            dtype = self._find_dtype(kind[1:].removeprefix("k"))
            return spec.Pointer(dtype, 16 if multiple % 16 == 0 else numpy_dtype(dtype).itemsize)
        dtype = self._find_dtype(kind)
        return spec.Scalar(dtype, 16 if multiple % 16 == 0 and "int" in dtype else 1)

    def _find_dtype(self, name: str) -> str:
        if name not in SHORT_NAMES:
            raise CompileError(f"{self.name}: the type {name!r} is not supported")
        return SHORT_NAMES[name]


def _make_descriptor(dtype: str, block: str) -> spec.Descriptor:
    """Triton's have contiguous rows, which start at multiples of 16 bytes."""
    block_shape = tuple(int(extent) for extent in block.split(","))
    stride = spec.Scalar("int64", 16 // numpy_dtype(dtype).itemsize)
    strides = (*[stride] * (len(block_shape) - 1), spec.Scalar("int64", value=1))
    shape = (spec.Scalar("int32"),) * len(block_shape)
    return spec.Descriptor(spec.View(spec.Pointer(dtype, 16), shape, strides), block_shape)


def _find_target(target: GPUTarget | None) -> str:
    if target is None or target.backend == "cpu":
        return backend.select(None).target
    for name in (f"sm_{target.arch}{suffix}" for suffix in ("a", "")):
        if target.backend == "cuda" and name in TARGETS:
            return name
    if target.backend == "cuda" and backend.has_gpu():
        return backend.select(None).target
    raise CompileError(f"cannot compile for {target}; the targets are {', '.join(TARGETS)}")


def compile(
    src: ASTSource, target: GPUTarget | None = None, options: Mapping[str, Any] | None = None
) -> CompiledKernel:
    """Options that Quartile does not know are passed over, as they are in Triton."""
    if not isinstance(src, ASTSource):
        raise CompileError("triton.compile takes an ASTSource; Triton's IR is not supported")
    given = {name: value for name, value in (options or {}).items() if name in OPTIONS}
    kernel = src.fn._translate(
        src._list_arguments(), src.fn._read_options(given), _find_target(target)
    )
    kernel.src = src
    return kernel


def get_ptxas(arch: int) -> SimpleNamespace:
    """Libraries ask for its version before they use new instructions in inline assembly."""
    found = ptxas.find(ptxas.least_release(_find_target(GPUTarget("cuda", arch, 32))))
    return SimpleNamespace(path=found.path, version=ptxas.spell(found.release))


def triton_key() -> str:
    """PyTorch's caches include it, so they never mix our kernels with Triton's."""
    return f"quartile {compiler_identity()}"


@dataclass
class BaseBackend:
    target: GPUTarget

    def hash(self) -> str:
        return _find_target(self.target)

    def parse_options(self, options: Mapping[str, Any]) -> SimpleNamespace:
        return SimpleNamespace(**{name: options.get(name) for name in OPTIONS})
