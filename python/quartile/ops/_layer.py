"""Checking the arguments of a whole layer of experts."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import _arrays
from .._arrays import Array
from .._formats.formats import find_format
from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError
from . import _operands
from ._expert_kernels import ACTIVATIONS
from ._operands import FLOATS, INDICES, Matrix, Operand

_MOST_CHOICES = 1024
"""A program adds up a token's pairs, in a loop that is unrolled."""


class Layer(NamedTuple):
    x: Operand
    w13: Operand
    w2: Operand
    ids: Operand
    others: list[Operand]
    """The weights of the pairs, and any biases."""


def _check_tokens(x: Matrix) -> None:
    if isinstance(x, ScaledTensor):
        raise ArgumentError(
            f"x must be float16 or bfloat16, not {x.format}; activation_format quantises it"
        )
    if (dtype := _arrays.describe(x, "x").dtype) not in ("float16", "bfloat16"):
        raise ArgumentError(f"x must be float16 or bfloat16, not {dtype}")


def _check_weights(x: Operand, w13: Operand, w2: Operand) -> None:
    if len(x.shape) != 2:
        raise ArgumentError(f"x must have axes [tokens, H], but has shape {x.shape}")
    size = x.shape[1]
    if len(w13.shape) != 3 or w13.shape[1] % 2 or w13.shape[2] != size:
        raise ArgumentError(
            f"w13 must be [experts, 2I, H] with H = {size} as in x, but has shape {w13.shape}"
        )
    expected = (w13.shape[0], size, w13.shape[1] // 2)
    if w2.shape != expected:
        raise ArgumentError(f"w2 must have shape {expected}, [experts, H, I], not {w2.shape}")
    _operands.check_factors(x, w13)
    _operands.check_factors(x._replace(shape=expected), w2)


def _check_format(format: str, weights: Operand) -> None:
    block = find_format(format).block
    if weights.block != block:
        raise ArgumentError(
            f"{weights.name} must be scaled in blocks of {block} like the activation_format, "
            f"which is {format}, but is {weights.kind}"
        )


def check(
    x: Array,
    w13: Matrix,
    w2: Matrix,
    ids: Array,
    weights: Array,
    bias13: Array | None,
    bias2: Array | None,
    activation: Any,
    interleaved: Any,
    format: Any,
) -> Layer:
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise ArgumentError(f"activation must be one of {tuple(ACTIVATIONS)}, not {activation!r}")
    if not isinstance(interleaved, bool):
        raise ArgumentError(f"interleaved must be True or False, not {interleaved!r}")
    _check_tokens(x)
    a, first, second = map(_operands.factor, ("x", "w13", "w2"), (x, w13, w2))
    _check_weights(a, first, second)
    if format is not None:
        _check_format(format, first)
        _check_format(format, second)

    shape = _arrays.describe(ids, "ids").shape
    if len(shape) != 2 or shape[0] != a.shape[0] or shape[1] > _MOST_CHOICES:
        raise ArgumentError(
            f"ids must be [tokens, k] with {a.shape[0]} tokens as in x and k up to "
            f"{_MOST_CHOICES}, but has shape {shape}"
        )
    chosen = _operands.array("ids", ids, shape, INDICES, a)
    others = [_operands.array("weights", weights, shape, FLOATS, a)]
    for name, bias, matrix in (("bias13", bias13, first), ("bias2", bias2, second)):
        if bias is not None:
            others.append(_operands.array(name, bias, matrix.shape[:2], FLOATS, a))
    return Layer(a, first, second, chosen, others)
