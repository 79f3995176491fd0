"""`jit`, and the slow side of a launch: making a variant that is not there yet."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import json
import re
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, overload

from .. import _arrays, _frontend, _tracing
from .. import language as tl
from .._frontend.arguments import parameters as list_parameters
from .._native import runtime
from .._signature import Options
from ..errors import CompileError, LaunchError, OutOfResources
from .backend import Backend
from .compiled import CompiledKernel
from .options import OPTIONS, read_options

Grid = Sequence[int] | Callable[[dict[str, Any]], Sequence[int]]

_SET_BY_PARAMETERS = ("num_warps", "num_stages", "num_ctas", "warp_specialize")
"""As in Triton, a parameter with such a name sets the option too. Any other hides its option."""

_COSMETIC_SETTINGS = ("launch_metadata", "noinline", "repr", "version")
"""Settings of Triton's `jit` that do not change what a kernel computes."""

SHORT_NAMES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "i1": "bool",
    "u1": "bool",
    "bf16": "bfloat16",
    "fp8e4nv": "float8_e4m3fn",
    "fp8e5": "float8_e5m2",
    "float": "float32",
}
"""Types as Triton's signatures and annotations spell them."""

_MAY_ALIAS = "arguments that may overlap (a pointer reaches all of its storage, a view does not)"
_NO_TMA = "arguments that TMA cannot address"

LAUNCHABLES: weakref.WeakValueDictionary[str, Launchable] = weakref.WeakValueDictionary()
"""A graph of PyTorch can hold only a kernel's name."""
_namesakes: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)


class Launchable:
    """Something that is launched as `kernel[grid](...)`."""

    arg_names: list[str]
    _key: str
    """Its name in `LAUNCHABLES`."""

    def _enrol(self, fn: Callable[..., Any]) -> None:
        """The key is the same in any process that defines the same kernels."""
        name = f"{fn.__module__}.{fn.__qualname__}"
        self._key = f"{name}#{next(_namesakes[name])}"
        LAUNCHABLES[self._key] = self

    def _list_choices(self, named: dict[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """What autotuning may choose, each with the arguments that the kernel then gets."""
        return [({}, named)]

    @property
    def _kernel(self) -> JITFunction:
        """The kernel beneath any decorators."""
        raise NotImplementedError

    def __getitem__(self, grid: Grid) -> Callable[..., CompiledKernel]:
        if _tracing.is_compiling():
            assert _tracing.load_launches is not None
            return functools.partial(_tracing.load_launches().launch, self, grid)
        return functools.partial(self._call, grid, False)

    def warmup(self, /, *args: Any, grid: Grid | None = None, **kwargs: Any) -> CompiledKernel:
        """Compiles for these arguments and launches nothing. A dtype may stand for an array."""
        return self._call(grid, True, *args, **kwargs)

    def _call(
        self, grid: Grid | None, compile_only: bool, /, *args: Any, **kwargs: Any
    ) -> CompiledKernel:
        raise NotImplementedError


class _Variant(NamedTuple):
    """The native dispatcher reads these fields by position."""

    compiled: CompiledKernel
    launcher: runtime.Launcher
    bindings: tuple[tuple[object, str, object], ...]
    """The globals that it was compiled with. The launcher drops it if one changes."""
    arguments: tuple[tuple[str, Any], ...] = ()
    """What it is specialised on."""


class JITFunction(_frontend.KernelSource, Launchable):
    """A kernel, or a function that kernels call."""

    _tells_autograd = True

    def __init__(
        self,
        fn: Callable[..., Any],
        do_not_specialize: Iterable[str | int] | None = None,
        do_not_specialize_on_alignment: Iterable[str | int] | None = None,
        debug: bool | None = None,
    ) -> None:
        if not inspect.isfunction(fn):
            raise CompileError(f"jit takes a Python function, not a {type(fn).__name__}")
        super().__init__(fn)
        functools.update_wrapper(self, fn, updated=())
        self._enrol(fn)
        parameters = self.signature.parameters
        self.arg_names = list(parameters)
        self._defaults = {
            name: parameter.default
            for name, parameter in parameters.items()
            if parameter.default is not parameter.empty
        }
        self._variants: dict[object, _Variant] = {}
        self.debug = debug

        general = self._find_parameters(do_not_specialize or ())
        unaligned = general | self._find_parameters(do_not_specialize_on_alignment or ())
        described = [
            runtime.Parameter(
                name,
                name in self.constexprs,
                name not in general,
                name not in unaligned,
                *_read_annotation(parameter.annotation),
            )
            for name, parameter in parameters.items()
        ]
        self._options = [
            name for name in OPTIONS if name in _SET_BY_PARAMETERS or name not in parameters
        ]
        self._run, self._prepare, _ = runtime.make_dispatchers(
            self.name, described, self._options, self._tells_autograd
        )

    def _find_parameters(self, names_or_positions: Iterable[str | int]) -> set[str]:
        names = {key: name for index, name in enumerate(self.arg_names) for key in (index, name)}
        try:
            return {names[key] for key in names_or_positions}
        except KeyError as key:
            raise CompileError(f"do_not_specialize: {self.name} has no parameter {key}") from None

    def __repr__(self) -> str:
        return f"<JITFunction {self.name}>"

    @property
    def _kernel(self) -> JITFunction:
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise LaunchError(
            f"{self.name} can be called only from a kernel; launch it as {self.name}[grid](...)"
        )

    def __getitem__(self, grid: Grid) -> Callable[..., CompiledKernel]:
        if _tracing.is_compiling():
            return Launchable.__getitem__(self, grid)
        return functools.partial(self._run, self, grid)

    def _call(
        self, grid: Grid | None, compile_only: bool, /, *args: Any, **kwargs: Any
    ) -> CompiledKernel:
        dispatch = self._prepare if compile_only else self._run
        compiled: CompiledKernel = dispatch(self, grid, *args, **kwargs)
        return compiled

    def _make_variant(self, signature: list[Any], backend: Backend, *findings: Any) -> _Variant:
        """Called by the launcher, with an entry for each parameter and then each option."""
        arguments = dict(zip(self.arg_names, signature, strict=False))
        given = dict(zip(self._options, signature[len(arguments) :], strict=True))
        return self._fit(arguments, self._read_options(given), backend, *findings)

    def _read_options(self, given: Mapping[str, Any]) -> Options:
        debug = self.debug if given.get("debug") is None else given["debug"]
        return read_options(self.name, {**given, "debug": debug})

    def _fit(
        self,
        arguments: dict[str, Any],
        options: Options,
        backend: Backend,
        no_tma: bool,
        unguarded: bool,
        may_alias: bool,
        persistent: bool,
        split_k: int,
        residents: int,
    ) -> _Variant:
        """The last arguments are the guards that failed, and then the advice for the grid."""
        options = replace(options, no_tma=no_tma, unguarded=unguarded, may_alias=may_alias)
        if persistent or split_k > 1 or residents > 1:
            advised = replace(options, persistent=persistent, split_k=split_k)
            if residents > 1:
                advised = replace(advised, residents=residents)
            with contextlib.suppress(OutOfResources):
                return self._compile(arguments, advised, backend)
        try:
            return self._compile(arguments, options, backend)
        except OutOfResources as error:
            if causes := [_MAY_ALIAS] * may_alias + [_NO_TMA] * no_tma:
                note = f"\nThe kernel fits, but not its variant for {' and '.join(causes)}."
                raise OutOfResources(f"{error}{note}") from None
            raise

    def _compile(self, arguments: dict[str, Any], options: Options, backend: Backend) -> _Variant:
        compiled = self._translate(arguments, options, backend.target)
        launcher = backend.prepare(compiled)
        if options.launch_cooperative_grid:  # Other launches of the same code share the first.
            launcher = runtime.Launcher(compiled.manifest)
            launcher.make_cooperative()
        return _Variant(compiled, launcher, tuple(self.bindings()), (*arguments.items(),))

    def _translate(
        self, arguments: dict[str, Any], options: Options, target: str
    ) -> CompiledKernel:
        tile_ir = _frontend.generate(self, arguments, options, target)
        return CompiledKernel(self.name, tile_ir, target, arguments)

    def _find_written(self, compiled: CompiledKernel) -> list[str]:
        """The pointers that a variant writes through, named as in "out" or "outs[1].scales"."""
        variant = next(each for each in list(self._variants.values()) if each.compiled is compiled)
        names = [
            leaf for name, each in variant.arguments for leaf, _ in list_parameters(name, each)
        ]
        return [names[index] for index in json.loads(compiled.manifest).get("written", ())]


def set_allocator(allocator: Callable[..., object]) -> None:
    """Accepted for Triton's sake: descriptors made in a kernel need no memory here."""


def _read_annotation(annotation: object) -> tuple[str, str]:
    """The dtype of a number annotated as, say, `tl.int64`, and that of a pointer's elements."""
    if isinstance(annotation, tl.pointer_type):
        return "", _arrays.find_dtype_name(annotation.element_ty) or ""
    if annotation is float or annotation is bool:
        annotation = annotation.__name__
    if not isinstance(annotation, str):
        return _arrays.find_dtype_name(annotation) or "", ""
    if pointer := re.fullmatch(r"\*k?(.+)|(?:const )?(.+)\*|.*pointer_type\((.+)\)", annotation):
        return "", _read_annotation(next(filter(None, pointer.groups())))[0]
    name = annotation.rpartition(".")[2]
    return _arrays.find_dtype_name(SHORT_NAMES.get(name) or vars(tl).get(name, name)) or "", ""


@overload
def jit(fn: Callable[..., Any], /) -> JITFunction: ...


@overload
def jit(
    *,
    do_not_specialize: Iterable[str | int] | None = None,
    do_not_specialize_on_alignment: Iterable[str | int] | None = None,
    debug: bool | None = None,
    **settings: object,
) -> Callable[[Callable[..., Any]], JITFunction]: ...


def jit(
    fn: Callable[..., Any] | None = None,
    /,
    *,
    do_not_specialize: Iterable[str | int] | None = None,
    do_not_specialize_on_alignment: Iterable[str | int] | None = None,
    debug: bool | None = None,
    **settings: object,
) -> JITFunction | Callable[[Callable[..., Any]], JITFunction]:
    """Makes a kernel of a function. It is compiled when it is first launched.

    Args:
        do_not_specialize: Parameters, by name or position, that are specialised neither on being 1
            nor on being a multiple of 16.
        do_not_specialize_on_alignment: Likewise, for the second only.
        debug: The default of the launch option, of which False leaves assertions out.
    """
    for name, value in settings.items():
        if value and name not in _COSMETIC_SETTINGS:
            raise CompileError(f"jit does not support {name}={value!r}")

    def decorate(fn: Callable[..., Any]) -> JITFunction:
        return JITFunction(fn, do_not_specialize, do_not_specialize_on_alignment, debug)

    return decorate if fn is None else decorate(fn)
