"""Lets `torch.compile` trace through a function that launches kernels."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def traceable(function: Callable[P, R]) -> Callable[P, R]:
    """While PyTorch traces, the namesake in `quartile.torch._traced` is called instead."""
    name = function.__name__

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_compiling():
            from .torch import _traced  # PyTorch is optional.

            stand_in: Callable[P, R] = getattr(_traced, name)
            return stand_in(*args, **kwargs)
        return function(*args, **kwargs)

    return call
