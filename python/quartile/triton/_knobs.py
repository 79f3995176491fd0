"""`triton.knobs`: attributes that read and write variables of the environment."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from .._runtime.options import read_flag


class HookChain(list[Callable[..., object]]):
    """Functions that are called in turn. Being a list, an empty one costs a launch nothing."""

    def __init__(self, reversed: bool = False) -> None:
        self.reversed = reversed

    @property
    def calls(self) -> list[Callable[..., object]]:
        return self

    def add(self, func: Callable[..., object]) -> None:
        if func not in self:
            self.append(func)

    def remove(self, func: Callable[..., object]) -> None:
        if func in self:
            super().remove(func)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for hook in self[:: -1 if self.reversed else 1]:
            hook(*args, **kwargs)


class _Group:
    """`variables` gives each knob's variable and default. `hooks` makes the hooks' defaults."""

    def __init__(
        self,
        name: str,
        hooks: Callable[[], dict[str, Any]] = dict,
        **variables: tuple[str, Any],
    ) -> None:
        vars(self).update(hooks(), _name=name, _variables=variables, _hooks=hooks)

    def __getattr__(self, knob: str) -> Any:
        if knob.startswith("_") or knob not in self._variables:
            raise AttributeError(f"Quartile has no triton.knobs.{vars(self).get('_name')}.{knob}")
        variable, default = self._variables[knob]
        read: Any = read_flag if isinstance(default, bool) else os.environ.get
        return read(variable, default)

    def __setattr__(self, knob: str, value: Any) -> None:
        if knob in self._hooks():
            vars(self)[knob] = value
        elif knob not in self._variables:
            if value:
                warnings.warn(f"Quartile ignores triton.knobs.{self._name}.{knob}", stacklevel=2)
        elif value is None:
            os.environ.pop(self._variables[knob][0], None)
        else:
            text = str(int(value) if isinstance(value, bool) else value)
            os.environ[self._variables[knob][0]] = text

    def __delattr__(self, knob: str) -> None:
        setattr(self, knob, self._hooks().get(knob))

    def reset(self) -> _Group:
        for knob in (*self._hooks(), *self._variables):
            delattr(self, knob)
        return self

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Undoes, at its end, what was set inside."""
        saved = {knob: os.environ.get(variable) for knob, (variable, _) in self._variables.items()}
        saved |= {hook: getattr(self, hook) for hook in self._hooks()}
        try:
            yield
        finally:
            for knob, value in saved.items():
                setattr(self, knob, value)


autotuning = _Group(
    "autotuning",
    lambda: {"listener": None},
    cache=("TRITON_CACHE_AUTOTUNING", False),
    print=("TRITON_PRINT_AUTOTUNING", False),
)
cache = _Group("cache", dir=("TRITON_CACHE_DIR", os.path.expanduser("~/.triton/cache")))
compilation = _Group("compilation", instrumentation_mode=("TRITON_INSTRUMENTATION_MODE", ""))
language = _Group(
    "language",
    fp32_default=("TRITON_F32_DEFAULT", None),
    default_fp_fusion=("TRITON_DEFAULT_FP_FUSION", True),
    force_disable_fp_fusion=("TRITON_FORCE_DISABLE_FP_FUSION", False),
)
nvidia = _Group("nvidia", libdevice_path=("TRITON_LIBDEVICE_PATH", None))
runtime = _Group(
    "runtime",
    lambda: {
        "launch_enter_hook": HookChain(),
        "launch_exit_hook": HookChain(reversed=True),
        "kernel_load_start_hook": HookChain(),
        "kernel_load_end_hook": HookChain(reversed=True),
        "jit_cache_hook": None,
        "jit_post_compile_hook": None,
    },
    debug=("TRITON_DEBUG", False),
    interpret=("TRITON_INTERPRET", False),
    override_arch=("TRITON_OVERRIDE_ARCH", None),
)
# These would be told of Triton's stages, so they can only be read.
vars(compilation)["listener"] = vars(runtime)["add_stages_inspection_hook"] = None

GROUPS = {each._name: each for each in (autotuning, cache, compilation, language, nvidia, runtime)}


def refresh_knobs() -> None:
    """Knobs read the environment each time, so there is nothing to refresh."""
