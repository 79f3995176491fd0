"""Decides whether a call launches its kernels itself, or goes through PyTorch's dispatcher.

A launch reads raw memory, unseen by PyTorch. That is cheap, and right for ordinary tensors
in ordinary code. Tracers, transforms and tensors that are more than their memory need an
operator instead.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

from ._arguments import ScaledStorage
from .errors import ArgumentError

P = ParamSpec("P")
R = TypeVar("R")

load_stand_ins: Callable[[], ModuleType] | None = None
"""Set by the package, since the stand-ins are built on the functions that they replace."""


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


def _collect(values: Iterable[Any], tensor_type: type, tensors: list[Any]) -> list[Any]:
    """The tensors among `values`. A scaled tensor's values speak for its scales."""
    for value in values:
        if value is None:
            continue
        if type(value) is tensor_type:
            tensors.append(value)
        elif isinstance(value, ScaledStorage):
            if isinstance(value._data, tensor_type):
                tensors.append(value._data)
            if value._global_strides and isinstance(value._global_scale, tensor_type):
                tensors.append(value._global_scale)
        elif isinstance(value, (list, tuple)):
            _collect([each for each in value if type(each) is not list], tensor_type, tensors)
        elif isinstance(value, tensor_type):
            tensors.append(value)
    return tensors


def _is_observed(native: Any) -> bool:
    """Whether this thread is inside a dispatch mode, a trace or a transform."""
    return bool(
        native._len_torch_dispatch_stack()
        or native._is_tracing()
        or native._are_functorch_transforms_active()
        or (
            native._len_torch_function_stack()
            and native._dispatch_tls_is_dispatch_key_included(native.DispatchKey.PreDispatch)
        )
    )


def _needs_operator(torch: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    plain = torch.Tensor
    tensors = _collect((*args, *kwargs.values()), plain, [])
    if not tensors:
        return False
    if torch.autograd.forward_ad._current_level >= 0:
        _refuse_tangents(torch, name, tensors)
    if _is_observed(torch._C):
        return True
    wants_gradient = False
    for tensor in tensors:
        if tensor.is_meta or tensor.is_neg():
            return True
        if type(tensor) is not plain and tensor.__torch_dispatch__ is not plain.__torch_dispatch__:
            return True
        wants_gradient |= tensor.requires_grad
    if not wants_gradient or not torch.is_grad_enabled():
        return False

    written = _collect([kwargs.get("out")], plain, [])
    if any(tensor.grad_fn is not None for tensor in written):
        return True  # Autograd must learn that what made the old contents no longer counts.
    read = [each for each in tensors if each.requires_grad and all(each is not o for o in written)]
    # A model's weights are quantised in order to leave autograd.
    if any(name != "quantize" or not isinstance(each, torch.nn.Parameter) for each in read):
        warnings.warn(
            f"an argument of {name} requires a gradient, and none will reach it from this result; "
            "detach() it, or use torch.no_grad()",
            stacklevel=3,
        )
    return False


def _refuse_tangents(torch: Any, name: str, tensors: list[Any]) -> None:
    """PyTorch would take an operator's missing derivative for zero."""
    if any(torch.autograd.forward_ad.unpack_dual(each).tangent is not None for each in tensors):
        raise ArgumentError(f"{name} has no derivative, but an argument has a forward-mode tangent")
