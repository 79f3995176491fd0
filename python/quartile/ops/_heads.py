"""Checking the arguments of attention."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

from .. import _arrays
from .._arrays import Array
from .._formats.tensor import ScaledTensor, check_writable
from ..errors import ArgumentError
from . import _operands
from ._operands import FLOATS, INDICES, Matrix, Operand, Shape
from ._softmax import LOG2_E

FORMATS = ("nvfp4", "mxfp8")
_MOST_SIZE = 256
_MOST_KEYS = 2**30


def _check_rank(operand: Operand, axes: Sequence[str]) -> Operand:
    if len(operand.shape) != len(axes):
        raise ArgumentError(
            f"{operand.name} must have axes [{', '.join(axes)}], but has shape {operand.shape}"
        )
    return operand


def _halves(name: str, value: Array, *axes: str) -> Operand:
    if isinstance(value, ScaledTensor):
        raise ArgumentError(f"{name} must be a float16 or bfloat16 array, not a ScaledTensor")
    layout = _arrays.describe(value, name)
    if layout.dtype not in FLOATS[:2]:
        raise ArgumentError(f"{name} must be float16 or bfloat16, not {layout.dtype}")
    return _check_rank(Operand(name, value, layout.shape, layout.dtype, layout.device), axes)


def _check_heads(q: Operand, k: Operand) -> None:
    _operands.check_same_device(k, q)
    heads, sources, size = q.shape[1], k.shape[1], q.shape[-1]
    if not 0 < size <= _MOST_SIZE:
        raise ArgumentError(f"a head of q must have 1 to {_MOST_SIZE} elements, but has {size}")
    if k.shape[-1] != size:
        raise ArgumentError(f"{k.name} must have heads of {size} like q, but has shape {k.shape}")
    if heads and (sources == 0 or heads % sources):
        raise ArgumentError(
            f"the {sources} heads of {k.name} must divide the {heads} heads of q into equal groups"
        )


def _check_keys(count: int) -> None:
    if count >= _MOST_KEYS:
        raise ArgumentError(f"a sequence must have fewer than 2^30 tokens, but may have {count}")


def _sinks(sinks: Array | None, q: Operand) -> list[Operand]:
    return [] if sinks is None else [_operands.array("sinks", sinks, q.shape[1:2], FLOATS, q)]


def check_sequences(q: Array, k: Array, v: Array, sinks: Array | None) -> list[Operand]:
    """The arguments that are there, as operands."""
    axes = ("batch", "heads", "tokens", "d")
    queries, keys = _halves("q", q, *axes), _halves("k", k, *axes)
    _check_heads(queries, keys)
    shape = (queries.shape[0], *keys.shape[1:])
    _check_keys(max(queries.shape[2], shape[2]))
    pair = [_operands.array(n, x, shape, [queries.kind], queries) for n, x in (("k", k), ("v", v))]
    return [queries, *pair, *_sinks(sinks, queries)]


def _pages(k_pages: Matrix, v_pages: Matrix, beside: Operand) -> list[Operand]:
    pair = [_operands.factor("k_pages", k_pages), _operands.factor("v_pages", v_pages)]
    for pages in pair:
        _check_rank(pages, ("pages", "heads", "tokens", "d"))
        _operands.check_same_device(pages, beside)
        if pages.is_scaled and pages.value.scale_layout not in ("natural", "blocked"):
            raise ArgumentError(
                f"{pages.name} must have natural or blocked scales, "
                f"not {pages.value.scale_layout!r} ones"
            )
        if not pages.is_scaled and pages.kind != beside.kind:
            raise ArgumentError(
                f"{pages.name} must be {beside.kind} like {beside.name}, or scaled, "
                f"not {pages.kind}"
            )
    if pair[1].shape != pair[0].shape:
        raise ArgumentError(
            f"v_pages must have the shape of k_pages, {pair[0].shape}, not {pair[1].shape}"
        )
    if pair[0].shape[2] == 0:
        raise ArgumentError(f"a page must have tokens, but k_pages has shape {pair[0].shape}")
    return pair


def check_paged(
    q: Array, k_pages: Matrix, v_pages: Matrix, table: Array, lengths: Array, sinks: Array | None
) -> list[Operand]:
    queries = _halves("q", q, "batch", "heads", "d")
    keys, values = _pages(k_pages, v_pages, queries)
    _check_heads(queries, keys)
    batch, shape = queries.shape[0], _arrays.describe(table, "table").shape
    if len(shape) != 2:
        raise ArgumentError(f"table must have axes [batch, most pages], but has shape {shape}")
    _check_keys(shape[1] * keys.shape[2])
    return [
        *(queries, keys, values),
        _operands.array("table", table, (batch, shape[1]), INDICES, queries),
        _operands.array("lengths", lengths, (batch,), INDICES, queries),
        *_sinks(sinks, queries),
    ]


def check_appended(
    k: Array, v: Array, k_pages: Matrix, v_pages: Matrix, slots: Array
) -> tuple[list[Operand], list[Operand]]:
    """What is read, and what is written."""
    keys = _halves("k", k, "tokens", "heads", "d")
    check_writable("k_pages", k_pages)
    check_writable("v_pages", v_pages)
    pages = _pages(k_pages, v_pages, keys)
    shape = (keys.shape[0], pages[0].shape[1], pages[0].shape[3])
    if shape[2] > _MOST_SIZE:
        raise ArgumentError(f"a head may have at most {_MOST_SIZE} elements, but has {shape[2]}")
    pair = [_operands.array(n, x, shape, [keys.kind], keys) for n, x in (("k", k), ("v", v))]
    return [*pair, _operands.array("slots", slots, shape[:1], INDICES, keys)], pages


def result(name: str, out: Array | None, out_dtype: Any, shape: Shape, q: Operand) -> Operand:
    if isinstance(out, ScaledTensor):
        raise ArgumentError(f"{name} must be an array, not a ScaledTensor")
    return _operands.result(name, out, out_dtype, shape, [q])


def check_scale(scale: float | None) -> None:
    if scale is not None and not (isinstance(scale, numbers.Real) and 2**-126 <= scale <= 2**126):
        raise ArgumentError(
            f"scale must be a positive number in float32's range, or None, not {scale!r}"
        )


def binary_scale(scale: float | None, size: int) -> float:
    """What turns a product into a power of two."""
    check_scale(scale)
    return (size**-0.5 if scale is None else float(scale)) * LOG2_E


def check_window(window: int | None) -> int | None:
    """The window, within the range that the kernels count in."""
    if window is None:
        return None
    if isinstance(window, bool) or not _arrays.is_extent(window) or window < 1:
        raise ArgumentError(f"window must be a positive integer, or None, not {window!r}")
    return min(int(window), _MOST_KEYS)


def check_format(format: str | None) -> None:
    if format is not None and format not in FORMATS:
        raise ArgumentError(f"format must be 'nvfp4', 'mxfp8' or None, not {format!r}")
