"""Decides whether a call launches its kernels itself, or goes through PyTorch's dispatcher.

A launch reads raw memory, unseen by PyTorch. That is cheap, and right for ordinary tensors
in ordinary code. Tracers, transforms and tensors that are more than their memory need an
operator instead.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

from ._native import runtime
from .errors import ArgumentError

P = ParamSpec("P")
R = TypeVar("R")

load_stand_ins: Callable[[], ModuleType] | None = None
"""Set by the package, since the stand-ins are built on the functions that they replace."""
load_launches: Callable[[], ModuleType] | None = None
"""Likewise, for what stands in for a launch."""
_differentiable: set[str] = set()


def is_compiling() -> bool:
    """Whether `torch.compile` or `torch.export` traces the caller, and not just another thread."""
    torch = sys.modules.get("torch")
    return torch is not None and (
        torch.compiler.is_dynamo_compiling() or torch.compiler.is_exporting()
    )


def traceable(function: Callable[P, R]) -> Callable[P, R]:
    """Where an operator is needed, its namesake in `load_stand_ins()` is called instead."""
    name = function.__name__

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        torch = sys.modules.get("torch")
        if torch is not None and (
            torch.compiler.is_compiling() or _needs_operator(torch, name, args, kwargs)
        ):
            assert load_stand_ins is not None
            stand_in: Callable[P, R] = getattr(load_stand_ins(), name)
            return stand_in(*args, **kwargs)
        return function(*args, **kwargs)

    return call


def differentiable(function: Callable[P, R]) -> Callable[P, R]:
    """Like `traceable`, for a function whose operator has a derivative."""
    _differentiable.add(function.__name__)
    return traceable(function)


def refuse_tangents(name: str, tensors: list[Any]) -> None:
    """PyTorch would take an operator's missing derivative for zero."""
    unpack = sys.modules["torch"].autograd.forward_ad.unpack_dual
    if any(unpack(each).tangent is not None for each in tensors):
        raise ArgumentError(f"{name} has no derivative, but an argument has a forward-mode tangent")


def _needs_operator(torch: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    is_dispatched, followed = runtime.inspect_call(args, kwargs)
    if not followed:
        return is_dispatched
    refuse_tangents(name, followed)
    if is_dispatched or not torch.is_grad_enabled():
        return is_dispatched
    # No gradient passes back through a result that is quantised.
    has_derivative = name in _differentiable and not hasattr(kwargs.get("out"), "format")
    if has_derivative and any(each.requires_grad for each in followed):
        return True

    _, written = runtime.inspect_call((kwargs.get("out"),), {})
    if any(each.grad_fn is not None for each in written):
        return True  # Autograd must learn that what made the old contents no longer counts.
    read = [each for each in followed if each.requires_grad and id(each) not in map(id, written)]
    # A model's weights are quantised in order to leave autograd.
    is_quantizer = name in ("quantize", "quantize_both_ways")
    if any(not is_quantizer or not isinstance(each, torch.nn.Parameter) for each in read):
        warnings.warn(
            f"an argument of {name} requires a gradient, and none will reach it from this result; "
            "detach() it, or use torch.no_grad()",
            stacklevel=3,
        )
    return False
