"""A compiled kernel that can be launched by itself, as Inductor launches its kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from .. import _frontend
from .._native import runtime
from .._runtime import compiled
from .._runtime.backend import Backend
from .._runtime.jit import JITFunction
from .._signature import Argument, Constant, Options, Pointer, Scalar
from ..errors import LaunchError
from . import _hooks, _knobs
from ._spelling import specialize

_NEAREST_STAGES = {"ttir": "tile", "ttgir": "tilegpu", "llir": "nvvm", "source": "tile"}
_SHOWN_OPTIONS = ("num_stages", "debug", "enable_fp_fusion", "enable_reflect_ftz")


class CompiledKernel(compiled.CompiledKernel):
    """Its launches keep the types, constants and options, and check all else that it assumed.

    So one whose arguments overlap, or are less aligned, runs another variant.
    """

    function = module = packed_metadata = None
    """Handles that callers of `run` pass back to it."""

    def __init__(
        self, fn: JITFunction, arguments: dict[str, Argument], options: Options, target: str
    ) -> None:
        tile_ir = _frontend.generate(fn, arguments, options, target)
        super().__init__(fn.name_variant(arguments), tile_ir, target)
        self.src: Any = SimpleNamespace(fn=fn)
        self._kernel, self._arguments, self._options = fn, arguments, options
        self._variants: dict[object, object] = {}
        self._defaults: dict[str, Any] = {}

    @property
    def asm(self) -> Mapping[str, Any]:
        return compiled.Stages(self, _NEAREST_STAGES)

    @property
    def metadata(self) -> SimpleNamespace:
        options = {name: getattr(self._options, name) for name in _SHOWN_OPTIONS}
        return SimpleNamespace(**vars(super().metadata), **options, hash=self.hash)

    def _init_handles(self) -> None:
        """The first launch loads the kernel."""

    def launch_metadata(self, *_: object) -> None:
        """Callers pass it on to `run`, which makes its own for the hooks."""

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        return lambda *args, stream=None: self._launch(grid, stream, args)

    def run(self, x: int, y: int, z: int, stream: int | None, *rest: Any) -> None:
        """Five handles and hooks come before the kernel's arguments."""
        self._launch((x, y, z), stream, rest[5:])

    def _launch(self, grid: Sequence[int], stream: int | None, args: Sequence[Any]) -> None:
        positions, dispatch = self._dispatcher
        if len(args) == len(self._arguments):
            args = [args[position] for position in positions]
        elif len(args) != len(positions):
            raise LaunchError(
                f"{self.name}: expected {len(self._arguments)} arguments, got {len(args)}"
            )
        if not (_knobs.runtime.launch_enter_hook or _knobs.runtime.launch_exit_hook):
            dispatch(self, grid, stream, *args)
            return
        named = specialize(self._arguments).constants | dict(zip(self._passed, args, strict=True))
        with _hooks.launching(self, grid, stream, named):
            dispatch(self, grid, stream, *args)

    @functools.cached_property
    def _passed(self) -> list[str]:
        return [name for name, each in self._arguments.items() if not isinstance(each, Constant)]

    @functools.cached_property
    def _dispatcher(self) -> tuple[list[int], Callable[..., Any]]:
        """Where the arguments that are not constants lie among all, and what launches them."""
        parameters = [_describe(name, self._arguments[name]) for name in self._passed]
        *_, dispatch = runtime.make_dispatchers(self.name, parameters, [], False)
        return [list(self._arguments).index(name) for name in self._passed], dispatch

    def _make_variant(self, signature: list[Argument], backend: Backend, *findings: Any) -> object:
        arguments = {**self._arguments, **dict(zip(self._passed, signature, strict=True))}
        return self._kernel._fit(arguments, self._options, backend, *findings)


def _describe(name: str, argument: Argument) -> runtime.Parameter:
    match argument:
        case Pointer(dtype, alignment):
            return runtime.Parameter(name, False, False, alignment >= 16, "", dtype)
        case Scalar(dtype, divisibility, value):
            return runtime.Parameter(name, False, value == 1, divisibility >= 16, dtype, "")
    return runtime.Parameter(name, False, True, True, "", "")
