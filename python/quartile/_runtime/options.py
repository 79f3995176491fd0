"""The keywords of a launch that are not arguments, and the variables that override them."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping
from typing import Any

from .._signature import SWITCHES, Options
from ..errors import LaunchError

_COUNTS = ("num_warps", "num_stages", "num_ctas", "split_k", "residents")

TUNABLE = (*_COUNTS, "warp_specialize", *SWITCHES, "maxnreg")
"""The options that a `Config` can hold."""

_HINTS = ("maxnreg", "min_shared_mem", "sched4reg", "clc")
"""They steer Triton's compiler, and change no result."""

_TRITON = (
    "debug",
    "enable_fp_fusion",
    "enable_reflect_ftz",
    "extern_libs",
    "launch_cooperative_grid",
    "launch_pdl",
    "sanitize_overflow",
)
OPTIONS = tuple(dict.fromkeys((*TUNABLE, *_TRITON, *_HINTS)))


def read_flag(variable: str, default: bool = False) -> bool:
    value = os.environ.get(variable)
    return default if value is None else value.lower() in ("1", "on", "true", "y", "yes")


def read_options(kernel: str, given: Mapping[str, Any]) -> Options:
    """None stands for an option that is not given.

    The native dispatcher lists the variables that are read here, and recompiles if one changes.
    """
    options = {
        name: _check(kernel, name, value)
        for name, value in given.items()
        if value is not None and name not in _HINTS
    }
    if read_flag("TRITON_DEBUG"):
        options["debug"] = True
    options.setdefault("enable_fp_fusion", read_flag("TRITON_DEFAULT_FP_FUSION", True))
    if read_flag("TRITON_FORCE_DISABLE_FP_FUSION"):
        options["enable_fp_fusion"] = False
    if libdevice := os.environ.get("TRITON_LIBDEVICE_PATH"):
        options["extern_libs"] = (*options.get("extern_libs", ()), libdevice)
    if options.pop("launch_pdl", False):
        options.setdefault("dependent_launch", True)
    if options.get("launch_cooperative_grid"):
        # Each program needs CTAs of its own, from the start.
        options |= {"persistent": False, "dependent_launch": False, "split_k": 1}
    return Options(**options)


def _check(kernel: str, name: str, value: Any) -> Any:
    """Checks the type; the compiler knows which values are possible."""
    if name in _COUNTS:
        if isinstance(value, numbers.Integral) and 0 <= int(value) < 2**31:
            return int(value)
        wanted = "a small natural number"
    elif name == "extern_libs":
        try:
            return tuple(os.fspath(path) for path in dict(value).values() if path)
        except (TypeError, ValueError):
            wanted = "a dictionary of names and paths"
    elif isinstance(value, bool) or (name in _TRITON and value in (0, 1)):
        return bool(value)
    else:
        wanted = "True or False"
    raise LaunchError(f"{kernel}: {name} must be {wanted}, not {value!r}")
