"""The products of linear layers that share an input, with tiles for few numbers of tokens."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _arrays
from .._formats.quantization import quantize
from .._formats.tensor import ScaledTensor, check_device
from ..errors import ArgumentError
from ..ops import _dense, _grouped, _kernels, _operands
from ..ops._invariance import batch_invariant, is_batch_invariant
from ..ops._plans import argument
from ._replay import as_floats, check_input, replayed, wrap_weight

_MOST_SHARED_ROWS = 256
"""With more rows a product fills the GPU, and its launch hardly counts."""
_PARTS = 4


def project(
    x: torch.Tensor,
    kinds: tuple[str, ...],
    activation_format: str | None,
    activation_scale: torch.Tensor | None,
    *parts: torch.Tensor | None,
    dtype: torch.dtype | None = None,
) -> list[torch.Tensor]:
    """The result of each layer, by default in the dtype of `x`.

    For each layer, `kinds` has its format and scale layout, and `parts` its values, scales,
    global scale and bias.
    """
    given = x.dtype
    if given is torch.float32 and not activation_format:
        x = x.bfloat16()
    settings = kinds, activation_format, dtype or given, is_batch_invariant()
    return _multiply(settings, x.contiguous(), activation_scale, *parts)


@replayed
def _multiply(settings: Any, x: torch.Tensor, scale: Any, *parts: Any) -> list[torch.Tensor]:
    kinds, format, dtype, _ = settings
    weights = [
        wrap_weight(*parts[_PARTS * index :][:3], *kinds[2 * index :][:2])
        for index in range(len(kinds) // 2)
    ]
    biases = parts[_PARTS - 1 :: _PARTS]
    check_input(x, weights[0].shape[-1])
    a = x.view(math.prod(x.shape[:-1]), x.shape[-1])
    if format:
        # The scales of MX blocks need no help to reach any magnitude.
        scale = "row" if scale is None and format == "nvfp4" else as_floats(scale)
        a = quantize(a, format, global_scale=scale)

    pairs = list(zip(weights, biases, strict=True))
    plans = [_dense.plan_gemm(a, *pair, None, dtype).with_rounded_rows() for pair in pairs]
    is_simple = all(plan.work.extents and not plan.assumes_near_scales for plan in plans)
    if is_simple and a.shape[0] <= _MOST_SHARED_ROWS and _may_share(weights, biases):
        results = _multiply_together(a, weights, biases, dtype)
    else:
        results = [
            _dense.multiply(plan, a, weight, bias, None)
            for plan, (weight, bias) in zip(plans, pairs, strict=True)
        ]
    return [y.view(*x.shape[:-1], y.shape[-1]) for y in results]


def _may_share(weights: Sequence[ScaledTensor], biases: Sequence[Any]) -> bool:
    """Whether one launch can make all the products."""
    if len(weights) == 1 or is_batch_invariant():
        return False
    try:
        _operands.factor_lists(weights, weights)
    except ArgumentError:
        return False
    has_scales = {weight.global_scale is not None for weight in weights}
    return len(has_scales) == len({None if bias is None else bias.dtype for bias in biases}) == 1


def _multiply_together(
    a: Any, weights: Sequence[ScaledTensor], biases: Sequence[Any], dtype: torch.dtype
) -> list[torch.Tensor]:
    plan = _grouped.plan_groups([a] * len(weights), weights, None, dtype).with_rounded_rows()
    results = [each.provide(None, like=a) for each in plan.results]
    added = None if biases[0] is None else [*map(argument, biases)]
    plan.launch(_kernels.shared_gemm, (argument(a), weights, added, [*map(argument, results)]))
    return results


def _layer_gemms(x: torch.Tensor, *arguments: Any) -> list[torch.Tensor]:
    *lists, formats, layouts, activation_format, activation_scale, is_invariant = arguments
    kinds = zip(formats.split(","), layouts.split(","), strict=True)
    parts = itertools.chain(*zip(*lists, strict=True))
    with batch_invariant() if is_invariant else contextlib.nullcontext():
        return project(x, (*itertools.chain(*kinds),), activation_format, activation_scale, *parts)


def _fake_layer_gemms(x: torch.Tensor, *arguments: Any) -> list[torch.Tensor]:
    data, scales, _, _, formats, layouts, *_ = arguments
    factors = [None] * len(data)
    weights = list(map(wrap_weight, data, scales, factors, formats.split(","), layouts.split(",")))
    for weight in weights:
        check_device("x", _arrays.describe(x, "x"), weight._device)
    return [x.new_empty((*x.shape[:-1], weight.shape[0])) for weight in weights]


def _for_one_layer(function: Callable[..., list[torch.Tensor]]) -> Callable[..., torch.Tensor]:
    """`torch.vmap` and `torch.jit.trace` cannot take lists."""
    return lambda x, *others: function(x, *[[each] for each in others[:4]], *others[4:])[0]


def _define_layers(name: str, many: str, wrap: Callable[..., Any]) -> None:
    """Scales cross as the integers in which a layer holds them."""
    torch.library.custom_op(
        f"quartile::{name}",
        wrap(_layer_gemms),
        mutates_args=(),
        schema=f"(Tensor x, Tensor{many} data, Tensor{many} scales, Tensor?{many} global_scale,"
        f" Tensor?{many} bias, str format, str layout, str? activation_format,"
        f" Tensor? activation_scale, bool batch_invariant) -> Tensor{many}",
        tags=[torch.Tag.needs_exact_strides],
    ).register_fake(wrap(_fake_layer_gemms))


_define_layers("layer_gemm", "", _for_one_layer)
_define_layers("layer_gemms", "[]", lambda function: function)
