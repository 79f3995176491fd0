"""Lets `torch.compile` trace through a function that launches kernels."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

load_stand_ins: Callable[[], ModuleType] | None = None
"""Set by the package, since the stand-ins are built on the functions that they replace."""


def traceable(function: Callable[P, R]) -> Callable[P, R]:
    """While PyTorch traces, its namesake in `load_stand_ins()` is called instead."""
    name = function.__name__

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_compiling():
            assert load_stand_ins is not None
            stand_in: Callable[P, R] = getattr(load_stand_ins(), name)
            return stand_in(*args, **kwargs)
        return function(*args, **kwargs)

    return call
