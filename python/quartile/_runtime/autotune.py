"""`autotune` and `heuristics`: decorators that supply some of a kernel's arguments."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from .. import _arrays
from .._arguments import ScaledStorage, TensorDescriptor, View
from .._native import runtime
from ..errors import (
    ArgumentError,
    AssemblerError,
    CompileError,
    LaunchError,
    OutOfResources,
    StaticAssertionError,
)
from ..sim import _trial
from . import backend, cache, timing
from .compiled import CompiledKernel, compiler_identity
from .jit import Grid, JITFunction, Launchable
from .options import TUNABLE, read_flag

Named = dict[str, Any]
"""Arguments by name."""


@dataclass
class Config:
    """One choice for `autotune`: compile-time arguments, and launch options.

    `pre_hook` is called with all arguments, by name, before each launch.
    """

    kwargs: Named
    num_warps: int | None = None
    num_stages: int | None = None
    num_ctas: int | None = None
    maxnreg: int | None = None
    pre_hook: Callable[[Named], object] | None = field(default=None, repr=False)
    warp_specialize: bool | None = None
    split_k: int | None = None
    persistent: bool | None = None
    dependent_launch: bool | None = None
    eviction_hints: bool | None = None
    swap_operands: bool | None = None
    vector_dots: bool | None = None
    async_stores: bool | None = None
    residents: int | None = None
    ordered_sums: bool | None = None
    collector: bool | None = None
    deep_mmas: bool | None = None
    stream_k: bool | None = None
    launch_control: bool | None = None

    def __hash__(self) -> int:
        return hash((*sorted(self.kwargs), self.num_warps, self.num_stages))

    def all_kwargs(self) -> Named:
        options = {name: getattr(self, name) for name in TUNABLE}
        return self.kwargs | {name: value for name, value in options.items() if value is not None}


class _Wrapper(Launchable):
    def __init__(self, fn: Launchable) -> None:
        if not isinstance(fn, Launchable):
            raise ArgumentError("autotune and heuristics go above @jit")
        self.fn = fn
        self.arg_names = fn.arg_names
        self._enrol(fn._kernel.__wrapped__)  # type: ignore[attr-defined]

    @property
    def _kernel(self) -> JITFunction:
        return self.fn._kernel

    def _name_arguments(self, args: Sequence[Any], kwargs: Named) -> Named:
        return {**self._kernel._defaults, **dict(zip(self.arg_names, args, strict=False)), **kwargs}


class Heuristics(_Wrapper):
    def __init__(self, fn: Launchable, values: Mapping[str, Callable[[Named], Any]]) -> None:
        super().__init__(fn)
        self.values = values

    def _list_choices(self, named: Named) -> list[tuple[Named, Named]]:
        named = dict(named)
        for name, compute in self.values.items():
            named[name] = compute(named)
        return self.fn._list_choices(named)

    def _call(
        self, grid: Grid | None, compile_only: bool, /, *args: Any, **kwargs: Any
    ) -> CompiledKernel:
        named = self._name_arguments(args, kwargs)
        for name, compute in self.values.items():
            kwargs[name] = named[name] = compute(named)
        return self.fn._call(grid, compile_only, *args, **kwargs)


def heuristics(values: Mapping[str, Callable[[Named], Any]]) -> Callable[[Launchable], Heuristics]:
    """Computes each argument in `values`, in order, from those that are known so far."""
    return lambda fn: Heuristics(fn, values)


def _array_of(value: Any) -> Any:
    if isinstance(value, View):
        return value.array
    if isinstance(value, TensorDescriptor):
        return value.base
    if isinstance(value, ScaledStorage):
        return value._data
    is_wrapper = hasattr(value, "data_ptr") and not hasattr(value, "__dlpack__")
    return getattr(value, "base", value) if is_wrapper else value


def _arrays_in(value: Any) -> Iterator[Any]:
    if isinstance(value, (tuple, list)):
        for item in value:
            yield from _arrays_in(item)
    elif not isinstance(value, int) and runtime.describe_array(_array_of(value)) is not None:
        yield _array_of(value)


def _summarize(value: Any, in_key: bool, devices: list[int]) -> object:
    """What tuning depends on: an array's type and, if it is in the key, its shape."""
    if isinstance(value, (tuple, list)):
        return tuple(_summarize(item, in_key, devices) for item in value)
    found = None if isinstance(value, int) else runtime.describe_array(_array_of(value))
    if found is None:
        return value if in_key else None
    shape, _, dtype, device = found[:4]
    devices.append(device)
    if isinstance(value, ScaledStorage):
        dtype = f"{value._format.name} {value._scale_layout}"
    elif isinstance(value, View):
        dtype = value.dtype or dtype
    return (dtype, shape) if in_key else dtype


def _is_capturing() -> bool:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return bool(cuda and cuda.is_initialized() and cuda.is_current_stream_capturing())


@dataclass
class Call:
    """One launch of a tuned kernel."""

    kernel: Launchable
    grid: Grid | None
    args: tuple[Any, ...]
    kwargs: Named
    named: Named

    def run(self, config: Config, compile_only: bool = False) -> CompiledKernel:
        chosen = config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(self.named | chosen)
        return self.kernel._call(self.grid, compile_only, *self.args, **self.kwargs, **chosen)

    def try_compiling(self, config: Config) -> CompileError | None:
        try:
            self.run(config, True)
        except CompileError as error:
            return error
        return None


class Autotuner(_Wrapper):
    """Libraries derive from it, so its public members are those of Triton's."""

    def __init__(
        self,
        fn: Launchable,
        arg_names: Sequence[str],
        configs: Sequence[Config],
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None,
        restore_value: Sequence[str] | None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        super().__init__(fn)
        self.reset_to_zero = list(reset_to_zero or ())
        self.restore_value = list(restore_value or ())
        for name in (*self.reset_to_zero, *self.restore_value):
            if name not in arg_names:
                raise ArgumentError(f"autotune: {self._kernel.name} has no parameter {name!r}")
        self.base_fn = self._kernel.fn
        self.configs = list(configs or ()) or [Config({})]
        self.keys = list(key)
        self.cache: dict[Any, Config] = {}
        self.cache_results = cache_results
        self.best_config: Config | None = None
        self.configs_timings: dict[Config, Any] = {}

        self.restore_copies: Named = {}
        self.pre_hook = pre_hook or self._reset_and_save
        self.post_hook = post_hook or self._restore
        self.user_defined_pre_hook = bool(pre_hook)
        self.user_defined_post_hook = bool(post_hook)

        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)

        self.num_warmups, self.num_reps, self.use_cuda_graph = warmup, rep, use_cuda_graph
        self._do_bench = do_bench
        budget = {} if rep is None else {"rep": rep}
        if warmup is not None and not use_cuda_graph:
            budget["warmup"] = warmup
        timer: Any = timing.do_bench_cudagraph if use_cuda_graph else timing.do_bench
        self.do_bench = do_bench or functools.partial(timer, **budget)

    def _reset_and_save(self, named: Named, reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            for array in _arrays_in(named[name]):
                _arrays.assign(array, 0)
        if not reset_only:
            self.restore_copies = {
                name: _arrays.copy(_array_of(named[name]))
                for name in self.restore_value
                if named[name] is not None
            }

    def _restore(self, named: Named, exception: Exception | None) -> None:
        for name, contents in self.restore_copies.items():
            _arrays.assign(_array_of(named[name]), contents)
        self.restore_copies = {}

    def _list_choices(self, named: Named) -> list[tuple[Named, Named]]:
        return [
            ({**config.all_kwargs(), **tuned}, final)
            for config in self.configs
            for tuned, final in self.fn._list_choices({**named, **config.all_kwargs()})
        ]

    def _call(
        self, grid: Grid | None, compile_only: bool, /, *args: Any, **kwargs: Any
    ) -> CompiledKernel:
        call = self._make_call(grid, args, kwargs)
        if compile_only:
            return call.run(self._compile_all(self._list_candidates(call), call)[0], True)
        config = self._find_config(call)
        self._refuse_clash(config, kwargs)
        self.best_config = config
        return call.run(config)

    def _make_call(self, grid: Grid | None, args: tuple[Any, ...], kwargs: Named) -> Call:
        return Call(self.fn, grid, args, kwargs, self._name_arguments(args, kwargs))

    def _find_config(self, call: Call) -> Config:
        key = self._make_key(call)
        return self.cache.get(key) or self._choose(key, call)

    def _refuse_clash(self, config: Config, kwargs: Named) -> None:
        if kwargs and (clash := config.all_kwargs().keys() & kwargs):
            raise LaunchError(f"{self._kernel.name}: autotune chooses {', '.join(sorted(clash))}")

    def _make_key(self, call: Call) -> object:
        """Where the choice for these arguments is kept in `cache`."""
        place, summary = self._describe_problem(call.named)
        return place.name, summary

    def _describe_problem(self, named: Named) -> tuple[backend.Backend, tuple[object, ...]]:
        devices: list[int] = []
        summary = tuple(
            _summarize(named.get(name), name in self.keys, devices) for name in self.arg_names
        )
        place = backend.select(max(devices) if devices else None)
        return place, (*summary, self._describe_clock(place))

    def _describe_clock(self, place: backend.Backend) -> str | None:
        """None unless the simulator's clock ranks the configurations."""
        is_simulated = isinstance(place, backend.Simulator)
        return _trial.describe(place.target) if is_simulated and not self._do_bench else None

    def _list_candidates(self, call: Call) -> list[Config]:
        configs = self._prune(call)
        for config in configs:
            self._refuse_clash(config, call.kwargs)
        return configs

    def _prune(self, call: Call) -> list[Config]:
        return self._keep_best(self._prune_early(call, call.named), call, len(self.configs))

    def _prune_early(self, call: Call, named: Named) -> list[Config]:
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, named, **call.kwargs) or ())
        if not configs:
            raise LaunchError(f"{self._kernel.name}: early_config_prune left no configuration")
        return configs

    def _keep_best(self, configs: list[Config], call: Call, whole: int) -> list[Config]:
        """A `top_k` that is a float is a share of `whole`."""
        keep, named = self.configs_top_k, call.named
        if isinstance(keep, float):
            keep = int(keep * whole)
        if model := self.perf_model:
            configs = sorted(configs, key=lambda config: model(**named | config.all_kwargs()))
            configs = configs[: max(keep, 1)]
        return configs

    def _choose(self, key: object, call: Call) -> Config:
        configs = self._list_candidates(call)
        place, summary = self._describe_problem(call.named)
        measured = len(configs) > 1 and bool(self._do_bench or isinstance(place, backend.Gpu))
        problem = repr((place.name, place.target, summary, configs, measured))
        stored = cache.make_key(
            "autotune", compiler_identity(), self._kernel.fingerprint(), problem
        )
        if self.cache_results and (entry := cache.load(stored)):
            best = configs[int(entry["index"])]
        elif measured and _is_capturing():
            return self._first_that_fits(configs, call)  # A later, eager call still tunes.
        else:
            if measured or (len(configs) > 1 and self._describe_clock(place)):
                best = self._fastest(configs, call, self._time if measured else self._predict)
            else:
                best = self._first_that_fits(configs, call)
            if self.cache_results:
                cache.store(stored, {"index": b"%d" % configs.index(best)})
        self.cache[key] = best
        return best

    def _first_that_fits(self, configs: list[Config], call: Call) -> Config:
        errors = []
        for config in configs:
            if (error := call.try_compiling(config)) is None:
                return config
            errors.append(error)
        raise self._nothing_fits(configs[0], errors[0])

    def _compile_all(self, configs: list[Config], call: Call) -> list[Config]:
        """Returns the configurations that compile."""
        # A hook may edit the arguments that all the compilations share.
        hooked = any(config.pre_hook for config in configs)
        with ThreadPoolExecutor(1 if hooked else len(os.sched_getaffinity(0))) as pool:
            jobs = [
                pool.submit(contextvars.copy_context().run, call.try_compiling, config)
                for config in configs
            ]
        errors = [job.result() for job in jobs]
        failures = [each for each in zip(configs, errors, strict=True) if each[1]]
        if len(failures) == len(configs):
            raise self._nothing_fits(*failures[0])
        for config, error in failures:
            if not isinstance(error, OutOfResources | StaticAssertionError | AssemblerError):
                warnings.warn(f"autotune skips {config}:\n{error}", stacklevel=2)
            if self.user_defined_post_hook:
                named = call.named | config.all_kwargs()
                self.pre_hook(named)
                self.post_hook(named, exception=error)
        return [config for config, error in zip(configs, errors, strict=True) if not error]

    def _nothing_fits(self, config: Config, error: Any) -> Any:
        verb = "fits" if isinstance(error, OutOfResources) else "compiles"
        return type(error)(f"no configuration of {self._kernel.name} {verb}; {config}:\n{error}")

    def _fastest(
        self, configs: list[Config], call: Call, measure: Callable[[Config, Call], Any]
    ) -> Config:
        start = time.perf_counter()
        timings = {config: measure(config, call) for config in self._compile_all(configs, call)}
        best = min(timings, key=timings.__getitem__)
        self.pre_hook(call.named | best.all_kwargs(), reset_only=True)
        self.configs_timings, self.bench_time = timings, time.perf_counter() - start
        if read_flag("TRITON_PRINT_AUTOTUNING"):
            print(f"Tuned {self._kernel.name} in {self.bench_time:.2f} s: {best}")
        return best

    def _try(self, config: Config, call: Call) -> None:
        named = call.named | config.all_kwargs()
        self.pre_hook(named)
        try:
            call.run(config)
        except Exception as error:
            self.post_hook(named, exception=error)
            raise
        self.post_hook(named, exception=None)

    def _time(self, config: Config, call: Call) -> Any:
        return self.do_bench(lambda: self._try(config, call), quantiles=(0.5, 0.2, 0.8))

    def _predict(self, config: Config, call: Call) -> list[float]:
        """Milliseconds, in the form that timing gives."""
        with _trial.keeping(_arrays_in(list(call.named.values()))) as restore:

            def run() -> None:
                restore()
                self._try(config, call)

            return [1e3 * _trial.predict_seconds(run)] * 3


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = True,
) -> Callable[[Launchable], Autotuner]:
    """Launches with the fastest of `configs`, timed once for each value of the `key` arguments.

    Configurations are compiled in parallel, and those that fail to are
    skipped. The simulator ranks them by its clock, on a sample of each grid.

    Args:
        key: Names of arguments. An array, view or scaled tensor counts by its shape.
        prune_configs_by: May hold `early_config_prune`, `perf_model` and `top_k`.
        reset_to_zero: Arrays to clear before each trial, and after the last.
        restore_value: Arrays to put back as they were after each trial.
        pre_hook: Replaces the clearing and saving. It gets the arguments by name before each
            trial, and after the last with `reset_only=True`.
        post_hook: Replaces the putting back. It gets the arguments, and any `exception`.
        warmup, rep: Passed to `testing.do_bench`.
        use_cuda_graph: Times by `testing.do_bench_cudagraph`.
        do_bench: Replaces `testing.do_bench`.
        cache_results: Whether choices are kept on disk.
    """
    return lambda fn: Autotuner(
        fn,
        getattr(fn, "arg_names", ()),
        configs,
        key,
        reset_to_zero,
        restore_value,
        pre_hook,
        post_hook,
        prune_configs_by,
        warmup,
        rep,
        use_cuda_graph,
        do_bench,
        cache_results,
    )
