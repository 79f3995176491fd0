"""The products of linear layers, with as little work on the host as can be.

A model has a few kinds of layer, and calls each with the same shapes over and over. So the checks
and the choice of a tile are shared by all layers of a kind, and know no address.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from .. import _arrays
from .._arguments import Rows
from .._formats.quantization import quantize
from .._formats.tensor import ScaledTensor
from .._runtime import backend
from ..errors import ArgumentError
from ..ops import _dense, _grouped, _kernels, _operands
from ..ops._invariance import is_batch_invariant
from ..ops._plans import Launch, Plan, argument

_MOST_SHARED_ROWS = 256
"""With more rows a product fills the GPU, and its launch hardly counts."""
_CAPACITY = 4096

_Call = Callable[["Projections", Any], list[torch.Tensor]]


def check_input(x: torch.Tensor, features: int) -> None:
    shape = _arrays.describe(x, "x").shape
    if not shape or shape[-1] != features:
        raise ArgumentError(f"x must be [..., {features}], not {shape}")
    if x.dtype not in (torch.float16, torch.bfloat16, torch.float32):
        raise ArgumentError(f"x must be float16, bfloat16 or float32, not {x.dtype}")


@functools.lru_cache(maxsize=_CAPACITY)
def _find_calls(kind: Hashable) -> dict[Hashable, _Call]:
    return {}


def _describe(weight: ScaledTensor, bias: torch.Tensor | None) -> Hashable:
    added = None if bias is None else (bias.shape, bias.dtype, bias.device)
    scale = weight.global_scale is None, weight._global_strides
    return weight.shape, weight.format, weight.scale_layout, weight._device, scale, added


class Projections:
    """Weights that each multiply the same input."""

    def __init__(
        self,
        weights: Sequence[ScaledTensor],
        biases: Sequence[torch.Tensor | None],
        activation_format: str | None,
        activation_scale: torch.Tensor | None,
    ) -> None:
        self.weights, self.biases = tuple(weights), tuple(biases)
        self.bias_views = tuple(map(argument, biases))
        self._format = activation_format
        # The scales of MX blocks need no help to reach any magnitude.
        is_by_row = activation_scale is None and activation_format == "nvfp4"
        self._scale: Any = "row" if is_by_row else activation_scale
        self._is_on_host = weights[0]._device == _arrays.HOST
        self._calls = _find_calls((activation_format, *map(_describe, weights, biases)))

    def __call__(self, x: torch.Tensor, dtype: torch.dtype | None = None) -> list[torch.Tensor]:
        """The results have `dtype`, by default that of `x`."""
        given = x.dtype
        place = self._is_on_host and backend.for_device(_arrays.HOST).key
        key = x.shape, given, dtype, place, is_batch_invariant()
        if (call := self._calls.get(key)) is None:
            check_input(x, self.weights[0].shape[-1])
        if self._format:
            rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).contiguous()
            a = quantize(rows, self._format, global_scale=self._scale)
        else:
            a = (x.bfloat16() if given is torch.float32 else x).contiguous()
        if call is None:
            if len(self._calls) >= _CAPACITY:
                self._calls.clear()
            call = self._calls[key] = self._plan(a, tuple(x.shape[:-1]), dtype or given)
        return call(self, a)

    def _plan(self, a: Any, batch: tuple[int, ...], dtype: torch.dtype) -> _Call:
        rows = a if self._format else a.view(math.prod(batch), a.shape[-1])
        pairs = zip(self.weights, self.biases, strict=True)
        plans = [_dense.plan_gemm(rows, *pair, None, dtype).with_rounded_rows() for pair in pairs]
        shapes = [(*batch, weight.shape[0]) for weight in self.weights]
        is_simple = all(
            plan.work.extents and not plan.decoding and not plan.assumes_near_scales
            for plan in plans
        )
        if is_simple and rows.shape[0] <= _MOST_SHARED_ROWS and self._may_share():
            plan = _grouped.plan_groups([rows] * len(plans), self.weights, None, dtype)
            biases = None if self.biases[0] is None else self.bias_views
            results = [argument(each.provide(None, like=rows)) for each in plan.results]
            arguments: tuple[object, ...] = (argument(rows), self.weights, biases, results)
            launch = plan.with_rounded_rows().prepare(_kernels.shared_gemm, arguments)
            return functools.partial(_launch_together, launch, shapes, dtype)
        if is_simple and len(plans) == 1 and not self._format:
            result = argument(plans[0].results[0].provide(None, like=rows))
            arguments = (argument(rows), *self.weights, *self.bias_views, result)
            launch = plans[0].prepare(_kernels.gemm, arguments)
            return functools.partial(_launch_alone, launch, shapes[0], dtype)
        return functools.partial(_multiply_each, plans, shapes)

    def _may_share(self) -> bool:
        """Whether one launch can make all the products."""
        if len(self.weights) == 1 or is_batch_invariant():
            return False
        kinds = {
            (weight.global_scale is None, None if bias is None else bias.dtype)
            for weight, bias in zip(self.weights, self.biases, strict=True)
        }
        try:
            _operands.factor_lists(self.weights, self.weights)
        except ArgumentError:
            return False
        return len(kinds) == 1


def _launch_alone(
    launch: Launch, shape: tuple[int, ...], dtype: torch.dtype, layer: Projections, x: Any
) -> list[torch.Tensor]:
    y = x.new_empty(shape, dtype=dtype)
    launch.run(Rows(x, None), layer.weights[0], layer.bias_views[0], Rows(y, None))
    return [y]


def _launch_together(
    launch: Launch, shapes: list[tuple[int, ...]], dtype: torch.dtype, layers: Projections, a: Any
) -> list[torch.Tensor]:
    like, rows = (a.data, a) if isinstance(a, ScaledTensor) else (a, Rows(a, None))
    results = [like.new_empty(shape, dtype=dtype) for shape in shapes]
    biases = None if layers.biases[0] is None else layers.bias_views
    launch.run(rows, layers.weights, biases, [Rows(y, None) for y in results])
    return results


def _multiply_each(
    plans: list[Plan], shapes: list[tuple[int, ...]], layers: Projections, a: Any
) -> list[torch.Tensor]:
    rows = a if isinstance(a, ScaledTensor) else a.view(math.prod(a.shape[:-1]), a.shape[-1])
    products = zip(plans, layers.weights, layers.biases, shapes, strict=True)
    return [
        _dense.multiply(plan, rows, weight, bias, None).view(shape)
        for plan, weight, bias, shape in products
    ]
