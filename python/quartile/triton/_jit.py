"""`triton.jit`: Quartile's, with Triton's defaults and the members that libraries reach for."""

from __future__ import annotations

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeVar

from .. import _tracing
from .._runtime import jit as base
from .._runtime.backend import Backend
from .._runtime.jit import Grid
from .._signature import Options
from ..errors import CompileError
from . import _async_compile, _errors, _hooks
from ._compiled import CompiledKernel
from ._driver import driver
from ._knobs import runtime as _KNOBS
from ._spelling import specialize

T = TypeVar("T")


class KernelInterface(base.Launchable, Generic[T]):
    """Every launch passes through `run`, which libraries override and replace."""

    fn: Any

    def run(self, /, *args: Any, grid: Grid | None, warmup: bool, **kwargs: Any) -> Any:
        raise NotImplementedError

    @property
    def _kernel(self) -> base.JITFunction:
        kernel: base.JITFunction = self.fn._kernel
        return kernel

    def _call(self, grid: Grid | None, compile_only: bool, /, *args: Any, **kwargs: Any) -> Any:
        return self.run(*args, grid=grid, warmup=compile_only, **kwargs)


@dataclass
class KernelParam:
    num: int
    name: str
    annotation: str
    default: Any
    is_constexpr: bool
    do_not_specialize: bool
    do_not_specialize_on_alignment: bool

    @property
    def is_const(self) -> bool:
        return not self.is_constexpr and "const" in self.annotation

    @property
    def has_default(self) -> bool:
        return self.default is not inspect.Parameter.empty


class JITFunction(base.JITFunction, KernelInterface[T]):
    # Libraries overwrite tensors that they have saved for the backward pass, and know it.
    _tells_autograd = False
    follows_triton = True

    def __init__(
        self,
        fn: Callable[..., Any],
        version: object = None,
        do_not_specialize: Iterable[str | int] | None = None,
        do_not_specialize_on_alignment: Iterable[str | int] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., Any] | None = None,
    ) -> None:
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        # Triton passes over names that the function does not have.
        names = list(inspect.signature(fn).parameters) if callable(fn) else []
        general, unaligned = (
            [name for index, name in enumerate(names) if name in listed or index in listed]
            for listed in (self.do_not_specialize, self.do_not_specialize_on_alignment)
        )
        super().__init__(fn, general, unaligned, bool(debug))
        self.__globals__, self.module = fn.__globals__, fn.__module__
        self.version, self.noinline = version, noinline
        self._repr, self.launch_metadata = repr, launch_metadata
        self._compilations = _async_compile.Compilations()
        self.pre_run_hooks: list[Callable[..., object]] = []
        self.params = [
            KernelParam(
                index,
                name,
                _spell(parameter.annotation),
                parameter.default,
                name in self.constexprs,
                name in general,
                name in unaligned,
            )
            for index, (name, parameter) in enumerate(self.signature.parameters.items())
        ]

    def __getitem__(self, grid: Grid) -> Callable[..., Any]:
        is_hooked = self.pre_run_hooks or _KNOBS.launch_enter_hook or _KNOBS.launch_exit_hook
        if is_hooked or _tracing.is_compiling() or getattr(self.run, "__func__", None) is not _RUN:
            return base.Launchable.__getitem__(self, grid)
        return functools.partial(self._run, self, grid)

    _call = KernelInterface._call

    def run(self, /, *args: Any, grid: Grid | None, warmup: bool, **kwargs: Any) -> Any:
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        if warmup:
            return _async_compile.warm_up(lambda: self._prepare(self, grid, *args, **kwargs))
        if not (_KNOBS.launch_enter_hook or _KNOBS.launch_exit_hook):
            return self._run(self, grid, *args, **kwargs)
        named = {**self._defaults, **dict(zip(self.arg_names, args, strict=False)), **kwargs}
        grid = grid(named) if callable(grid) else grid
        with _hooks.launching(self._prepare(self, grid, *args, **kwargs), grid, None, named):
            return self._run(self, grid, *args, **kwargs)

    @property
    def device_caches(self) -> _DeviceCaches:
        return _DeviceCaches(self)

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        self.pre_run_hooks.append(hook)

    def repr(self, specialization: object) -> str:
        return self._repr(specialization) if self._repr else f"{self.module}.{self.fn.__qualname__}"

    def name_variant(self, arguments: Mapping[str, Any]) -> str:
        return self._repr(specialize(arguments)) if self._repr else self.name

    @property
    def src(self) -> str:
        """The text of the definition, without its decorators."""
        start = self.definition.lineno - self._first_line
        return textwrap.dedent("".join(self._lines[start:]))

    def _unsafe_update_src(self, new_src: str) -> None:
        self.replace_source(new_src)
        for kernel in list(base.LAUNCHABLES.values()):
            callees = kernel.bindings() if isinstance(kernel, base.JITFunction) else ()
            if kernel is self or any(callee is self for *_, callee in callees):
                kernel._kernel._variants.clear()

    def parse(self) -> ast.Module:
        return ast.parse(self.src)

    @property
    def cache_key(self) -> str:
        return self.fingerprint()

    def _read_options(self, given: Mapping[str, Any]) -> Options:
        # Every `Config` says 1 unless it is told otherwise, which should not forbid pairs.
        is_default = given.get("num_ctas") == 1
        return super()._read_options({**given, "num_ctas": None} if is_default else given)

    def _fit(
        self, arguments: dict[str, Any], options: Options, backend: Backend, *findings: Any
    ) -> Any:
        build = functools.partial(super()._fit, arguments, options, backend, *findings)
        finish = self._compilations.start((arguments, options, backend.key, findings), build)
        with _hooks.compiling(self, arguments, options, backend):
            variant = finish()
        _hooks.report_load(variant.compiled)
        return variant

    def _translate(
        self, arguments: dict[str, Any], options: Options, target: str
    ) -> CompiledKernel:
        try:
            return CompiledKernel(self, arguments, options, target)
        except CompileError as error:
            _errors.add_wording(error)
            raise


_RUN = JITFunction.run


class _Kernels(dict[str, Any]):
    """The compiled kernels of a function, by their hashes."""

    def __init__(self, fn: JITFunction[Any]) -> None:
        self._variants = fn._variants
        super().__init__({each.compiled.hash: each.compiled for each in self._variants.values()})

    def clear(self) -> None:
        super().clear()
        self._variants.clear()


class _DeviceCaches:
    """What servers read to tell which launches share a compiled kernel."""

    def __init__(self, fn: JITFunction[Any]) -> None:
        self._fn = fn

    def __getitem__(self, device: object) -> tuple[Any, ...]:
        """The kernels, a cache of keys, the target, the backend and the binder."""
        return _Kernels(self._fn), {}, driver.active.get_current_target(), None, self._bind

    def clear(self) -> None:
        self._fn._variants.clear()

    def _bind(self, /, *args: Any, instrumentation_mode: str = "", **kwargs: Any) -> Any:
        """Only the launcher knows what a variant assumes, so this compiles it."""
        fn = self._fn
        named = dict(zip(fn.arg_names, args, strict=False)) | kwargs
        options = {name: named.pop(name) for name in kwargs if name not in fn.arg_names}
        return named, [fn._prepare(fn, None, *args, **kwargs).hash], options


def compute_cache_key(kernel_key_cache: object, specialization: object, options: object) -> str:
    return f"{specialization}{options}"


def serialize_specialization_data(*_: object, **__: object) -> NoReturn:
    """Servers wrap it, though nothing here calls it."""
    raise CompileError("serialize_specialization_data is not supported")


def _spell(annotation: object) -> str:
    if annotation is inspect.Parameter.empty:
        return ""
    return str(getattr(annotation, "__name__", annotation)).removeprefix("tl.")


def jit(fn: Callable[..., Any] | None = None, **settings: Any) -> Any:
    """Takes the settings of `JITFunction`."""
    return functools.partial(jit, **settings) if fn is None else JITFunction(fn, **settings)
