"""The few places where PyTorch assumes more of Triton than its Python interface."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from .._arguments import TensorDescriptor
from ..errors import LaunchError
from ._jit import KernelInterface


def _compile_in_this_process(module: Any) -> None:
    """Inductor's workers would send back kernels that are taken apart as only Triton's can be."""
    module.AsyncCompile.use_process_pool = classmethod(lambda _: False)
    module.AsyncCompile.warm_pool = classmethod(lambda _: None)


def _refuse_launches_from_cpp(module: Any) -> None:
    """That code would pass Triton's parameters to our cubin, and check none of its guards."""

    def refuse(*_: object) -> NoReturn:
        raise LaunchError(
            "AOTInductor and cpp_wrapper are not supported after quartile.triton.install(); "
            "run them in a process without it"
        )

    module.CachingAutotuner.save_gpu_kernel = refuse


def _trace_launches_as_quartile(module: Any) -> None:
    """Dynamo's way with a library's kernel reads Triton's IR; ours makes it an operator."""
    wrap = module.VariableBuilder._wrap

    def wrap_kernels_as_objects(builder: Any, value: Any) -> Any:
        is_ours = isinstance(value, KernelInterface | TensorDescriptor)
        return builder.wrap_user_defined(value) if is_ours else wrap(builder, value)

    module.VariableBuilder._wrap = wrap_kernels_as_objects


_ADJUSTMENTS: dict[str, Callable[[Any], None]] = {
    "torch._inductor.async_compile": _compile_in_this_process,
    "torch._inductor.runtime.triton_heuristics": _refuse_launches_from_cpp,
    "torch._dynamo.variables.builder": _trace_launches_as_quartile,
}


class _Watcher:
    """Adjusts each module once it has run. Importing them up front would take seconds."""

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _ADJUSTMENTS or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec is not None:
            spec.loader = _AdjustingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _AdjustingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _ADJUSTMENTS[module.__name__](module)


def adjust() -> None:
    for name, adjustment in _ADJUSTMENTS.items():
        if name in sys.modules:
            adjustment(sys.modules[name])
    sys.meta_path.insert(0, _Watcher())
