"""`triton.knobs`: attributes that read and write variables of the environment."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any

from .._runtime.options import read_flag


class _Group:
    """`variables` gives each knob's variable and default. `hooks` can be read, as None."""

    def __init__(
        self, name: str, hooks: tuple[str, ...] = (), **variables: tuple[str, Any]
    ) -> None:
        vars(self).update(dict.fromkeys(hooks), _name=name, _variables=variables)

    def __getattr__(self, knob: str) -> Any:
        if knob.startswith("_") or knob not in self._variables:
            raise AttributeError(f"Quartile has no triton.knobs.{vars(self).get('_name')}.{knob}")
        variable, default = self._variables[knob]
        read: Any = read_flag if isinstance(default, bool) else os.environ.get
        return read(variable, default)

    def __setattr__(self, knob: str, value: Any) -> None:
        if knob not in self._variables:
            if value:
                warnings.warn(f"Quartile ignores triton.knobs.{self._name}.{knob}", stacklevel=2)
        elif value is None:
            os.environ.pop(self._variables[knob][0], None)
        else:
            text = str(int(value) if isinstance(value, bool) else value)
            os.environ[self._variables[knob][0]] = text

    def __delattr__(self, knob: str) -> None:
        setattr(self, knob, None)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Undoes, at its end, what was set inside."""
        saved = {knob: os.environ.get(variable) for knob, (variable, _) in self._variables.items()}
        try:
            yield
        finally:
            for knob, value in saved.items():
                setattr(self, knob, value)


autotuning = _Group(
    "autotuning",
    ("listener",),
    cache=("TRITON_CACHE_AUTOTUNING", False),
    print=("TRITON_PRINT_AUTOTUNING", False),
)
cache = _Group("cache", dir=("TRITON_CACHE_DIR", os.path.expanduser("~/.triton/cache")))
compilation = _Group(
    "compilation", ("listener",), instrumentation_mode=("TRITON_INSTRUMENTATION_MODE", "")
)
language = _Group(
    "language",
    fp32_default=("TRITON_F32_DEFAULT", None),
    default_fp_fusion=("TRITON_DEFAULT_FP_FUSION", True),
    force_disable_fp_fusion=("TRITON_FORCE_DISABLE_FP_FUSION", False),
)
nvidia = _Group("nvidia", libdevice_path=("TRITON_LIBDEVICE_PATH", None))
runtime = _Group(
    "runtime",
    ("launch_enter_hook", "launch_exit_hook", "jit_cache_hook", "jit_post_compile_hook"),
    debug=("TRITON_DEBUG", False),
    interpret=("TRITON_INTERPRET", False),
    override_arch=("TRITON_OVERRIDE_ARCH", None),
)
