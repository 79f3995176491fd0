"""`triton.autotune` and `triton.heuristics`: Quartile's, with Triton's defaults and its `run`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._runtime import autotune as base
from .._runtime.autotune import Call, Named
from .._runtime.jit import Grid, Launchable
from ..errors import ArgumentError
from . import _knobs
from ._jit import KernelInterface


@dataclass(eq=False)
class Config(base.Config):
    num_warps: int | None = 4
    num_stages: int | None = 3
    num_ctas: int | None = 1
    ir_override: None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.ir_override is not None:
            raise ArgumentError("ir_override is not supported")


class Autotuner(KernelInterface[Any], base.Autotuner):
    """A derived class may fill `cache`, and override `run`, `prune_configs` and `_bench`."""

    nargs: Named | None = None
    """The positional arguments by name, while a choice is made."""

    @functools.wraps(base.Autotuner.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cache_results = self.cache_results or _knobs.autotuning.cache
        if self.configs == [base.Config({})]:
            self.configs = [Config({})]

    def run(self, /, *args: Any, grid: Grid | None, warmup: bool, **kwargs: Any) -> Any:
        return base.Autotuner._call(self, grid, warmup, *args, **kwargs)

    def warmup(self, /, *args: Any, grid: Grid | None = None, **kwargs: Any) -> Any:
        """Returns a kernel for each configuration that compiles."""
        call = self._make_call(grid, args, kwargs)
        return [
            call.run(each, True) for each in self._compile_all(self._list_candidates(call), call)
        ]

    def prune_configs(self, kwargs: Named) -> list[base.Config]:
        positional = tuple((self.nargs or {}).values())
        call = self._make_call(None, positional, kwargs)
        configs = self._prune_early(call, dict(self.nargs or {}))
        return self._keep_best(configs, call, len(configs))

    def _bench(self, /, *args: Any, config: base.Config, **kwargs: Any) -> Any:
        grid, _ = kwargs.pop("grid"), kwargs.pop("warmup", None)
        return super()._time(config, self._make_call(grid, args, kwargs))

    def _make_key(self, call: Call) -> object:
        given = dict(zip(self.arg_names, call.args, strict=False))
        given.update((name, each) for name, each in call.kwargs.items() if name in self.arg_names)
        dtypes = [str(each.dtype) for each in given.values() if hasattr(each, "dtype")]
        return (*[given[name] for name in self.keys if name in given], *dtypes)

    def _find_config(self, call: Call) -> base.Config:
        return self.configs[0] if len(self.configs) == 1 else super()._find_config(call)

    def _fastest(self, configs: list[base.Config], call: Call, measure: Any) -> base.Config:
        best = super()._fastest(configs, call, measure)
        if listener := _knobs.autotuning.listener:
            listener(
                fn=self._kernel,
                key=self._make_key(call),
                best_config=best,
                configs_timings=self.configs_timings,
                duration=self.bench_time,
                cache_hit=False,
            )
        return best

    def _prune(self, call: Call) -> list[base.Config]:
        self.nargs = dict(zip(self.arg_names, call.args, strict=False))
        try:
            return list(self.prune_configs(call.kwargs))
        finally:
            self.nargs = None

    def _time(self, config: base.Config, call: Call) -> Any:
        return self._bench(*call.args, config=config, grid=call.grid, warmup=False, **call.kwargs)


class Heuristics(KernelInterface[Any], base.Heuristics):
    def __init__(
        self, fn: Launchable, arg_names: Sequence[str], values: Mapping[str, Callable[[Named], Any]]
    ) -> None:
        super().__init__(fn, values)

    def run(self, /, *args: Any, grid: Grid | None, warmup: bool, **kwargs: Any) -> Any:
        return base.Heuristics._call(self, grid, warmup, *args, **kwargs)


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
    cache_results: bool = False,
) -> Callable[[Launchable], Autotuner]:
    """Libraries look in its signature for what they may pass."""
    hooks = reset_to_zero, restore_value, pre_hook, post_hook
    timing = warmup, rep, use_cuda_graph, do_bench, cache_results
    return lambda fn: Autotuner(fn, fn.arg_names, configs, key, *hooks, prune_configs_by, *timing)


def heuristics(values: Mapping[str, Callable[[Named], Any]]) -> Callable[[Launchable], Heuristics]:
    return lambda fn: Heuristics(fn, fn.arg_names, values)
