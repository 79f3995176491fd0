"""A cache of keys and values in pages: writing to it, and attending to it."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import _arrays
from .._arrays import Array
from .._formats.tensor import ScaledTensor
from .._math import cdiv, next_power_of_2
from .._runtime import backend
from .._tracing import traceable
from . import _attention_tiles as tiles
from . import _heads
from . import _paged_kernels as kernels
from ._invariance import is_batch_invariant
from ._operands import Matrix, Operand, Shape
from ._overlap import check_disjoint
from ._plans import Result, argument, remembered

_APPENDED_ELEMENTS = 1024
"""Of one token's keys in a program, which gives each of its threads 16 bytes."""


class Plan(NamedTuple):
    result: Result
    keys: Shape
    bits: int
    """Of an element of the keys or of the values, whichever is wider."""
    device: str


def make_plan(inputs: list[Operand], out: Array | None, out_dtype: Any) -> Plan:
    """`inputs` start with the queries, the keys and the values."""
    q, k, v = inputs[:3]
    y = _heads.result("out", out, out_dtype, q.shape, q)
    if out is not None:
        check_disjoint([y], inputs)
    return Plan(Result(y.shape, y.kind), k.shape, max(k.bits, v.bits), q.device)


@remembered
def _plan_attention(*arguments: Any) -> Plan:
    *inputs, out, out_dtype = arguments
    return make_plan(_heads.check_paged(*inputs), out, out_dtype)


def _are_scaled(*caches: Matrix) -> tuple[bool, ...]:
    return tuple(isinstance(each, ScaledTensor) for each in caches)


def decode(
    plan: Plan, inputs: tuple[Any, ...], out: Array, scale: float, window: int | None
) -> None:
    """`inputs` are those of the kernel, in which the table and the lengths may be None."""
    q, k, v, table, _, _ = inputs
    (batch, heads, *_, size), (_, sources, page, _) = plan.result.shape, plan.keys
    place, group, are_scaled = backend.for_device(plan.device), heads // sources, _are_scaled(k, v)
    tile = tiles.for_decoding(place.target, size, group, plan.bits)
    programs = batch * sources * cdiv(group, tile.rows)
    most = page if table is None else page * table.shape[1]
    multiprocessors = None if is_batch_invariant() else place.multiprocessors
    splits = tiles.count_splits(
        tile, programs, min(most, window or most), any(are_scaled), multiprocessors
    )

    parts, logarithms = out, None
    if splits > 1:
        parts = _arrays.empty((batch, splits, heads, size), "float32", like=q)
        logarithms = _arrays.empty((batch, splits, heads, 1), "float32", like=q)
    kernels.decode[(programs * splits,)](
        *map(argument, (*inputs, parts, logarithms)),
        *(scale, window, splits, None if table is None else page, are_scaled, tile.shape),
        dependent_launch=True,
        **tile.options,
    )
    if splits > 1:
        kernels.merge[(batch * heads,)](
            *map(argument, (parts, logarithms, out)),
            *(max(next_power_of_2(splits), 8), tile.size),
            dependent_launch=True,
        )


@traceable
def paged_attention(
    q: Array,
    k_pages: Matrix,
    v_pages: Matrix,
    table: Array,
    lengths: Array,
    *,
    scale: float | None = None,
    window: int | None = None,
    sinks: Array | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
) -> Array:
    """The attention of each sequence's last token to the tokens in its pages, itself among them.

    Args:
        q: `[batch, heads, d]`, float16 or bfloat16.
        k_pages: `[pages, heads, tokens, d]`, of the dtype of `q` or scaled along d. Its heads
            divide those of `q`.
        v_pages: Likewise, and of the same shape.
        table: `[batch, most pages]`, int32 or int64. An entry that names no page reads as zeros.
        lengths: `[batch]`, int32 or int64. Slots from there on are not read.

    The other arguments are those of `attention`.
    """
    inputs = (q, k_pages, v_pages, table, lengths, sinks)
    plan = _plan_attention(*inputs, out, out_dtype)
    settings = _heads.binary_scale(scale, plan.keys[3]), _heads.check_window(window)
    y = plan.result.provide(out, like=q)
    if 0 not in plan.result.shape:
        decode(plan, inputs, y, *settings)
    return y


@remembered
def _plan_appending(*arguments: Any) -> Shape:
    inputs, pages = _heads.check_appended(*arguments)
    check_disjoint(pages, inputs)
    return inputs[0].shape


@traceable
def append_kv(k: Array, v: Array, k_pages: Matrix, v_pages: Matrix, slots: Array) -> None:
    """Writes each token's keys and values to place `slot % size` of page `slot // size`.

    Args:
        k: `[tokens, heads, d]`, float16 or bfloat16.
        v: Likewise.
        k_pages: As for `paged_attention`. Scaled pages keep their global scale.
        v_pages: Likewise.
        slots: `[tokens]`, int32 or int64. One that names no place, such as -1, is skipped.
    """
    tokens, heads, size = shape = _plan_appending(k, v, k_pages, v_pages, slots)
    if 0 in shape:
        return
    size = max(next_power_of_2(size), 32)
    rows = min(next_power_of_2(heads), _APPENDED_ELEMENTS // size)
    kernels.append[tokens, cdiv(heads, rows)](
        *map(argument, (k, v, k_pages, v_pages, slots)),
        *(_are_scaled(k_pages, v_pages), (rows, size)),
        dependent_launch=True,
    )
