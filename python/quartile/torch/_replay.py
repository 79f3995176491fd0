"""Layers' functions whose launches are recorded once, and then repeated without any Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from .. import _arrays
from .._formats.tensor import ScaledTensor
from .._native import runtime
from .._tracing import refuse_tangents
from ..errors import ArgumentError

_NO_KEYWORDS: dict[str, Any] = {}


def _make_allocator(like: torch.Tensor, size: int | None) -> Callable[[], torch.Tensor]:
    shape, dtype = (tuple(like.shape), like.dtype) if size is None else ((size,), torch.uint8)
    strides = _arrays.contiguous_strides(shape)
    return functools.partial(torch.empty_strided, shape, strides, dtype=dtype, device=like.device)


def replayed(function: Callable[..., list[torch.Tensor]]) -> Callable[..., list[torch.Tensor]]:
    """`function` takes hashable settings and then tensors or None. `Replay.h` has its contract."""
    return runtime.Replayer(function, _make_allocator)


def may_launch(*tensors: torch.Tensor | None) -> bool:
    """Otherwise an operator serves, which autograd and tracers can see."""
    is_watched, followed = runtime.inspect_call(tensors, _NO_KEYWORDS)
    if followed:
        refuse_tangents("a quantised layer", followed)
    return not is_watched and not followed


def is_dispatched(*tensors: torch.Tensor | None) -> bool:
    """Whether anything but autograd must see the call."""
    return bool(runtime.inspect_call(tensors, _NO_KEYWORDS)[0])


def check_input(x: torch.Tensor, features: int) -> None:
    if not isinstance(x, torch.Tensor):
        raise ArgumentError(f"x must be a PyTorch tensor, not a {type(x).__name__}")
    shape = _arrays.describe(x, "x").shape
    if not shape or shape[-1] != features:
        raise ArgumentError(f"x must be [..., {features}], not {shape}")
    if x.dtype not in (torch.float16, torch.bfloat16, torch.float32):
        raise ArgumentError(f"x must be float16, bfloat16 or float32, not {x.dtype}")


def wrap_weight(*parts: Any) -> ScaledTensor:
    data, scales, factor, format, layout = parts
    return ScaledTensor(data, scales, format, scale_layout=layout, global_scale=as_floats(factor))


def as_floats(scale: torch.Tensor | None) -> torch.Tensor | None:
    """A scale may come as the integers in which a layer holds it."""
    return scale if scale is None or scale.is_floating_point() else scale.view(torch.float32)
