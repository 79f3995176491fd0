"""Calls the hooks in `triton.knobs.runtime`, with which profilers and servers watch kernels."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from .._runtime.backend import Backend
from .._signature import Options
from ..errors import LaunchError
from ._knobs import runtime as knobs
from ._spelling import specialize


class LazyDict:
    """What a launch hook gets. The functions that add to it run only if it is read."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.extras: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []

    def add(self, func: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.extras.append((func, args))

    def get(self) -> dict[str, Any]:
        while self.extras:
            func, args = self.extras.pop(0)
            self.data = self.data | func(*args)
        return self.data


@contextlib.contextmanager
def launching(kernel: Any, grid: Any, stream: int | None, named: dict[str, Any]) -> Iterator[None]:
    metadata = LazyDict({"name": kernel.name, "function": kernel.function, "stream": stream})
    if describe := kernel.src.fn.launch_metadata:
        metadata.add(describe, (grid, kernel.metadata, named))
    if knobs.launch_enter_hook:
        knobs.launch_enter_hook(metadata)
    yield
    if knobs.launch_exit_hook:
        knobs.launch_exit_hook(metadata)


def report_load(kernel: Any) -> None:
    for hook in filter(None, (knobs.kernel_load_start_hook, knobs.kernel_load_end_hook)):
        hook(kernel.module, kernel.function, kernel.name, {}, kernel.hash)


@contextlib.contextmanager
def compiling(
    fn: Any, arguments: Mapping[str, Any], options: Options, backend: Backend
) -> Iterator[None]:
    def call(hook: Callable[..., object]) -> object:
        specialization, key = specialize(arguments), repr((arguments, options))
        listed = ", ".join(f"{name}: {kind}" for name, kind in specialization.signature.items())
        details = {"key": key, "device": backend.key, **specialization._asdict()}
        return hook(
            key=key,
            repr=f"{fn.name}({listed})",
            fn=SimpleNamespace(module=fn.module, name=fn.fn.__qualname__, jit_function=fn),
            compile=details | dataclasses.asdict(options),
            is_manual_warmup=False,
            already_compiled=False,
        )

    if knobs.jit_cache_hook and call(knobs.jit_cache_hook):
        raise LaunchError(f"{fn.name}: a jit_cache_hook that skips compiling is not supported")
    yield
    if knobs.jit_post_compile_hook:
        call(knobs.jit_post_compile_hook)
