"""`triton.tools.ragged_tma`: accesses that are confined to a run-time slice of one axis.

Triton's descriptors get two more axes, whose addresses wrap. Ours keep those axes, with an extent
of one, and narrow the view instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._arguments import TensorDescriptor
from ..errors import ArgumentError, CompileError
from ..language import reshape, tensor, tensor_descriptor
from ..language._views import clip_rows


def create_ragged_descriptor(
    T: Any, block_shape: Sequence[int], ragged_dim: int = 0
) -> TensorDescriptor:
    plain = TensorDescriptor.from_tensor(T, block_shape)
    if ragged_dim % len(plain.shape) == len(plain.shape) - 1:
        raise ArgumentError("the last axis cannot be ragged")
    strides = [plain.strides[0], plain.strides[0], *plain.strides]
    return TensorDescriptor(T, [1, 1, *plain.shape], strides, [1, 1, *block_shape])


def _confine(
    ragged: tensor_descriptor, start: Any, count: Any, coords: Sequence[Any], axis: int
) -> tensor_descriptor:
    if len(ragged.shape) != len(coords) + 2:
        raise CompileError(f"{ragged!r} is not a ragged descriptor of {len(coords)} axes")
    view = replace(ragged._view, shape=ragged.shape[2:], strides=ragged.strides[2:])
    axis %= len(coords)
    view = view._narrow(axis, *clip_rows(start, count, view.shape[axis]))
    return replace(ragged, _view=view, block_shape=ragged.block_shape[2:])


def load_ragged(
    TMA: tensor_descriptor, slice_off: Any, slice_size: Any, coords: Any, ragged_dim: int = 0
) -> tensor:
    return _confine(TMA, slice_off, slice_size, coords, ragged_dim).load(coords)


def store_ragged(
    TMA: tensor_descriptor,
    slice_off: Any,
    slice_size: Any,
    coords: Any,
    data: tensor,
    ragged_dim: int = 0,
) -> None:
    part = _confine(TMA, slice_off, slice_size, coords, ragged_dim)
    part.store(coords, reshape(data, part.block_shape))


def atomic_add_ragged(
    TMA: tensor_descriptor,
    slice_off: Any,
    slice_size: Any,
    coords: Any,
    data: tensor,
    ragged_dim: int = 0,
) -> None:
    part = _confine(TMA, slice_off, slice_size, coords, ragged_dim)
    part.atomic_add(coords, reshape(data, part.block_shape))
