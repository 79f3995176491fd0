"""`autotune` and `heuristics`: decorators that supply some of a kernel's arguments."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from .. import _arrays
from .._arguments import ScaledStorage, TensorDescriptor, View
from .._native import runtime
from ..errors import ArgumentError, LaunchError, OutOfResources
from ..sim import _trial
from . import backend, cache
from .compiled import CompiledKernel, compiler_identity
from .jit import OPTIONS, Grid, JITFunction, Launchable
from .timing import do_bench as default_do_bench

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
    maxnreg: None = field(default=None, repr=False)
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

    def __post_init__(self) -> None:
        if self.maxnreg is not None:
            raise ArgumentError("Config does not support maxnreg")

    def __hash__(self) -> int:
        return hash(tuple(sorted(self.kwargs)))

    def all_kwargs(self) -> Named:
        options = {name: getattr(self, name) for name in OPTIONS}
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
    return value._data if isinstance(value, ScaledStorage) else value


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


class Autotuner(_Wrapper):
    def __init__(
        self,
        fn: Launchable,
        configs: Sequence[Config],
        key: Sequence[str],
        pruning: Mapping[str, Any],
        reset_to_zero: Sequence[str],
        restore_value: Sequence[str],
        do_bench: Callable[..., Any] | None,
        budget: Mapping[str, Any],
    ) -> None:
        super().__init__(fn)
        for name in (*reset_to_zero, *restore_value):
            if name not in self.arg_names:
                raise ArgumentError(f"autotune: {self._kernel.name} has no parameter {name!r}")
        self.configs = list(configs) or [Config({})]
        self.keys = list(key)
        self.cache: dict[object, Config] = {}
        self.best_config: Config | None = None
        self._pruning = pruning
        self._reset_to_zero = reset_to_zero
        self._restore_value = restore_value
        self._do_bench = do_bench
        self._budget = budget
        self._tuned_names = {name for config in self.configs for name in config.all_kwargs()}

    def _list_choices(self, named: Named) -> list[tuple[Named, Named]]:
        return [
            ({**config.all_kwargs(), **tuned}, final)
            for config in self.configs
            for tuned, final in self.fn._list_choices({**named, **config.all_kwargs()})
        ]

    def _call(
        self, grid: Grid | None, compile_only: bool, /, *args: Any, **kwargs: Any
    ) -> CompiledKernel:
        if clash := self._tuned_names.intersection(kwargs):
            raise LaunchError(f"{self._kernel.name}: autotune chooses {', '.join(sorted(clash))}")
        named = self._name_arguments(args, kwargs)

        def run(config: Config, compile_only: bool = False) -> CompiledKernel:
            chosen = config.all_kwargs()
            if config.pre_hook:
                config.pre_hook(named | chosen)
            return self.fn._call(grid, compile_only, *args, **kwargs, **chosen)

        if compile_only:
            return run(self._compile_all(self._prune(named, kwargs), run)[0], True)

        devices: list[int] = []
        summary = tuple(
            _summarize(named.get(name), name in self.keys, devices) for name in self.arg_names
        )
        place = backend.select(devices[0] if devices else None)
        clock = None
        if isinstance(place, backend.Simulator) and not self._do_bench:
            clock = _trial.describe(place.target)
            summary += (clock,)
        config = self.cache.get((place.name, summary))
        if config is None:
            configs = self._prune(named, kwargs)
            config = self._choose(place, summary, configs, named, run, has_clock=bool(clock))
        self.best_config = config
        return run(config)

    def _prune(self, named: Named, kwargs: Named) -> list[Config]:
        configs = self.configs
        if prune := self._pruning.get("early_config_prune"):
            configs = list(prune(configs, named, **kwargs))
        if not configs:
            raise LaunchError(f"{self._kernel.name}: early_config_prune left no configuration")
        if model := self._pruning.get("perf_model"):
            keep = self._pruning.get("top_k", 1.0)
            if isinstance(keep, float):
                keep = int(keep * len(self.configs))
            configs = sorted(configs, key=lambda config: model(**named | config.all_kwargs()))
            configs = configs[: max(keep, 1)]
        return configs

    def _choose(
        self,
        place: backend.Backend,
        summary: object,
        configs: list[Config],
        named: Named,
        run: Callable[..., CompiledKernel],
        has_clock: bool,
    ) -> Config:
        measured = len(configs) > 1 and bool(self._do_bench or isinstance(place, backend.Gpu))
        problem = repr((place.name, place.target, summary, configs, measured))
        key = cache.make_key("autotune", compiler_identity(), self._kernel.fingerprint(), problem)
        if entry := cache.load(key):
            best = configs[int(entry["index"])]
        elif measured and _is_capturing():
            return self._first_that_fits(configs, run)  # A later, eager call still tunes.
        else:
            if measured:
                best = self._fastest(self._compile_all(configs, run), named, run)
            elif has_clock and len(configs) > 1:
                best = self._fastest_by_clock(self._compile_all(configs, run), named, run)
            else:
                best = self._first_that_fits(configs, run)
            cache.store(key, {"index": b"%d" % configs.index(best)})
        self.cache[place.name, summary] = best
        return best

    def _first_that_fits(self, configs: list[Config], run: Callable[..., CompiledKernel]) -> Config:
        errors = []
        for config in configs:
            if (error := _try_compiling(config, run)) is None:
                return config
            errors.append(error)
        raise self._nothing_fits(configs[0], errors[0])

    def _compile_all(
        self, configs: list[Config], run: Callable[..., CompiledKernel]
    ) -> list[Config]:
        """Returns the configurations that fit."""
        # A hook may edit the arguments that all the compilations share.
        hooked = any(config.pre_hook for config in configs)
        with ThreadPoolExecutor(1 if hooked else len(os.sched_getaffinity(0))) as pool:
            jobs = [
                pool.submit(contextvars.copy_context().run, _try_compiling, config, run)
                for config in configs
            ]
        errors = [job.result() for job in jobs]
        fitting = [config for config, error in zip(configs, errors, strict=True) if error is None]
        if not fitting:
            raise self._nothing_fits(configs[0], errors[0])
        return fitting

    def _nothing_fits(self, config: Config, error: OutOfResources | None) -> OutOfResources:
        return OutOfResources(f"no configuration of {self._kernel.name} fits; {config}:\n{error}")

    def _fastest(
        self, configs: list[Config], named: Named, run: Callable[..., CompiledKernel]
    ) -> Config:
        zeroed = [_array_of(named[name]) for name in self._reset_to_zero]
        restored = [_array_of(named[name]) for name in self._restore_value]
        saved = [_arrays.copy(array) for array in restored]

        def reset() -> None:
            for array in zeroed:
                _arrays.assign(array, 0)
            for array, contents in zip(restored, saved, strict=True):
                _arrays.assign(array, contents)

        def measure(config: Config) -> Any:
            def trial() -> None:
                reset()
                run(config)

            bench = self._do_bench or functools.partial(default_do_bench, **self._budget)
            return bench(trial, quantiles=(0.5, 0.2, 0.8))

        try:
            return min(configs, key=measure)
        finally:
            reset()

    def _fastest_by_clock(
        self, configs: list[Config], named: Named, run: Callable[..., CompiledKernel]
    ) -> Config:
        zeroed = [_array_of(named[name]) for name in self._reset_to_zero]
        for array in zeroed:
            _arrays.assign(array, 0)
        with _trial.keeping(_arrays_in(list(named.values()))) as restore:

            def predict(config: Config) -> float:
                return _trial.predict_seconds(lambda: (restore(), run(config)))

            return min(configs, key=predict)


def _try_compiling(config: Config, run: Callable[..., CompiledKernel]) -> OutOfResources | None:
    try:
        run(config, True)
    except OutOfResources as error:
        return error
    return None


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    *,
    warmup: float | None = None,
    rep: float | None = None,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = True,
    **others: object,
) -> Callable[[Launchable], Autotuner]:
    """Launches with the fastest of `configs`, timed once for each value of the `key` arguments.

    Configurations are compiled in parallel, and those that do not fit are
    skipped. The simulator ranks them by its clock, on a sample of each grid.
    Choices are always kept on disk; `cache_results` is accepted for Triton's sake.

    Args:
        key: Names of arguments. An array, view or scaled tensor counts by its shape.
        prune_configs_by: May hold `early_config_prune`, `perf_model` and `top_k`.
        reset_to_zero: Arrays to clear before each trial, and after the last.
        restore_value: Arrays to put back as they were, likewise.
        warmup, rep: Passed to `testing.do_bench`.
        do_bench: Replaces `testing.do_bench`.
    """
    for name, value in others.items():
        if value:
            raise ArgumentError(f"autotune does not support {name}")
    given = {"warmup": warmup, "rep": rep}
    budget = {name: value for name, value in given.items() if value is not None}
    return lambda fn: Autotuner(
        fn,
        configs,
        key,
        prune_configs_by or {},
        reset_to_zero or (),
        restore_value or (),
        do_bench,
        budget,
    )
