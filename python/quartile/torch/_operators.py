"""The library as `torch.library` operators, which tracing treats as opaque.

An operator takes only tensors and plain values, so a matrix crosses as five
arguments: data, scales, global scale, format and scale layout. For a 16-bit
matrix all but the first are None. For a list, the first three are lists.
"""

from __future__ import annotations

import contextlib
import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _arrays, ops
from .._formats import both_ways, layouts, quantization
from .._formats.formats import find_format, scales_shape
from .._formats.tensor import ScaledTensor, dequantize
from ..errors import ArgumentError
from ..ops import _layer, _norm, _operands
from ..ops._operands import Matrix

_MATRIX = (
    "Tensor {0}, Tensor? {0}_scales, Tensor? {0}_global_scale, str? {0}_format, str? {0}_layout"
)
_LIST = _MATRIX.replace("Tensor ", "Tensor[] ").replace("Tensor? ", "Tensor?[] ")
_PARTS = 5


def scale_tensor(scale: Any, like: torch.Tensor) -> torch.Tensor | None:
    if isinstance(scale, numbers.Real):
        return torch.full((), float(scale), dtype=torch.float32, device=like.device)
    return scale


def split(matrix: Matrix) -> tuple[Any, ...]:
    data = matrix.data if isinstance(matrix, ScaledTensor) else matrix
    if not isinstance(data, torch.Tensor):
        raise ArgumentError(
            f"a call that PyTorch traces or dispatches takes tensors, not a {type(data).__name__}"
        )
    if not isinstance(matrix, ScaledTensor):
        return matrix, None, None, None, None
    scale = scale_tensor(matrix.global_scale, data)
    return data, matrix.scales, scale, matrix.format, matrix.scale_layout


def split_list(matrices: Sequence[Matrix]) -> tuple[Any, ...]:
    data, scales, global_scales, formats, layouts = zip(*map(split, matrices), strict=True)
    # The dispatcher resolves negated views, but not in a list of optional tensors.
    resolved = [None if each is None else each.resolve_neg() for each in global_scales]
    layout = layouts[0] if len(set(layouts)) == 1 else ",".join(layouts)
    return list(data), list(scales), resolved, formats[0], layout


def _join(data: Any, scales: Any, global_scale: Any, format: Any, layout: Any) -> Any:
    if isinstance(data, (list, tuple)):
        # Packed entries differ in the names of their layouts.
        names = layout.split(",") if layout and "," in layout else [layout] * len(data)
        entries = zip(data, scales, global_scale, names, strict=True)
        return [_join(values, codes, factor, format, own) for values, codes, factor, own in entries]
    if format is None:
        return data
    return ScaledTensor(data, scales, format, scale_layout=layout, global_scale=global_scale)


def _define(name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> None:
    """`run` and `fake` get the matrices, with which `schema` starts, put together again."""
    end = _PARTS * schema.count("_layout")

    def joining(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, batch_invariant: bool = False, **kwargs: Any) -> Any:
            matrices = [_join(*args[start : start + _PARTS]) for start in range(0, end, _PARTS)]
            with ops.batch_invariant() if batch_invariant else contextlib.nullcontext():
                return function(*matrices, *args[end:], **kwargs)

        return call

    operator = torch.library.custom_op(
        f"quartile::{name}",
        joining(inspect.unwrap(run)),
        mutates_args=(),
        schema=schema,
        tags=[torch.Tag.needs_exact_strides],  # The six-axis view is known by its strides.
    )
    operator.register_fake(joining(fake))


def _empty_product(shape_of: Callable[..., Any], out_dtype: Any, **matrices: Matrix) -> Any:
    factors = [_operands.factor(name, matrix) for name, matrix in matrices.items()]
    dtype = getattr(torch, _operands.result_dtype(out_dtype, factors))
    return factors[0].arrays[0].new_empty(shape_of(*factors), dtype=dtype)


def _fake_gemm(a: Matrix, b: Matrix, bias: Any = None, *, out_dtype: Any) -> Any:
    result = _empty_product(_operands.product_shape, out_dtype, a=a, b=b)
    if bias is not None:
        _operands.bias(bias, result.shape[-1], _operands.factor("a", a))
    return result


def _fake_dual(a: Matrix, b1: Matrix, b2: Matrix, *, out_dtype: Any) -> Any:
    return _empty_product(_operands.dual_shape, out_dtype, a=a, b1=b1, b2=b2)


def _fake_grouped(a_list: Any, b_list: Any, *, out_dtype: Any) -> Any:
    return [_fake_gemm(a, b, out_dtype=out_dtype) for a, b in zip(a_list, b_list, strict=True)]


def _fake_moe_gemm(a: Matrix, b: Matrix, counts: Any, *, out_dtype: Any, **_: bool) -> Any:
    return _empty_product(_operands.moe_shape, out_dtype, a=a, b=b)


def _moe(*arguments: Any, **options: Any) -> Any:
    """A schema has no tensors among its keywords."""
    *inputs, bias13, bias2 = arguments
    return inspect.unwrap(ops.moe)(*inputs, bias13=bias13, bias2=bias2, **options)


def _fake_moe(
    *arguments: Any,
    activation: str,
    interleaved: bool,
    activation_format: Any,
    out_dtype: Any,
    few_variants: bool = False,
) -> Any:
    inputs = (*arguments, activation, interleaved, activation_format)
    x = _layer.check(*inputs).x
    return x.value.new_empty(x.shape, dtype=getattr(torch, _operands.result_dtype(out_dtype, [x])))


def _take_apart(result: ScaledTensor, given_scale: Any, flat: bool) -> Any:
    """Data, scales, and the global scale that was chosen, or else 1."""
    is_chosen = given_scale is None and result.global_scale is not None
    scales = result.scales.flatten() if flat and result.scale_layout == "blocked" else result.scales
    return result.data, scales, scale_tensor(result.global_scale if is_chosen else 1.0, result.data)


def _name_recipe(
    rounding: str = "nearest", seed: Any = None, block: Any = None, hadamard: bool = False
) -> dict[str, Any]:
    key = 0 if seed is None else seed
    return {"rounding": rounding, "seed": key, "block": block, "hadamard": hadamard}


def _quantize(
    x: Any,
    format: str,
    global_scale: Any,
    layout: str,
    rule: str,
    by_row: bool = False,
    flat: bool = False,
    *recipe: Any,
) -> Any:
    result = inspect.unwrap(quantization.quantize)(
        x,
        format,
        global_scale="row" if by_row else global_scale,
        scale_layout=layout,
        scale_rule=rule,
        **_name_recipe(*recipe),
    )
    return _take_apart(result, global_scale, flat)


def _fake_quantize(
    x: Any,
    format: str,
    global_scale: Any,
    layout: str,
    rule: str,
    by_row: bool = False,
    flat: bool = False,
    *recipe: Any,
) -> Any:
    spec = find_format(format)
    shape = quantization.check_source(x, spec, rule).shape
    stored = layouts.new_shape(scales_shape(shape, spec, "x"), layout, flat)
    data = x.new_empty((*x.shape[:-1], x.shape[-1] // spec.packing), dtype=torch.uint8)
    chosen = x.new_empty((*x.shape[:-1], 1) if by_row else (), dtype=torch.float32)
    return data, data.new_empty(stored), chosen


def _quantize_both_ways(
    x: Any, format: str, first: Any, second: Any, rule: str, *recipe: Any, saturate: bool = True
) -> Any:
    given = None if first is None and second is None else (first, second)
    rows, columns = inspect.unwrap(both_ways.quantize_both_ways)(
        x, format, global_scales=given, scale_rule=rule, saturate=saturate, **_name_recipe(*recipe)
    )
    return (*_take_apart(rows, first, True), *_take_apart(columns, second, True))


def _fake_quantize_both_ways(
    x: Any, format: str, first: Any, second: Any, rule: str, *_: Any, **__: bool
) -> Any:
    padded = (x.new_empty(shape) for shape in both_ways.find_shapes(x, find_format(format)))
    rows, columns = (
        _fake_quantize(each, format, None, "blocked", rule, False, True) for each in padded
    )
    return (*rows, *columns)


def _rms_norm_quantize(
    x: Any,
    weight: Any,
    eps: float,
    format: str,
    global_scale: Any,
    layout: str,
    rule: str,
    by_row: bool,
    flat: bool,
) -> Any:
    result = inspect.unwrap(ops.rms_norm_quantize)(
        *(x, weight, format),
        eps=eps,
        global_scale="row" if by_row else global_scale,
        scale_layout=layout,
        scale_rule=rule,
    )
    return _take_apart(result, global_scale, flat)


def _fake_rms_norm_quantize(x: Any, weight: Any, eps: float, *settings: Any) -> Any:
    parts = _fake_quantize(x, *settings)
    _norm.check_norm(x, _arrays.describe(x, "x"), weight, eps)
    return parts


def _fake_dequantize(x: ScaledTensor, dtype: torch.dtype) -> Any:
    return x.data.new_empty(x.shape, dtype=dtype)


def _floats_from_bits(bits: torch.Tensor) -> torch.Tensor:
    return bits.view(torch.float32).clone()


_A, _B, _B1, _B2, _X, _W13, _W2 = map(_MATRIX.format, ("a", "b", "b1", "b2", "x", "w13", "w2"))
_RECIPE = 'str rounding="nearest", Tensor? seed=None, int[]? block=None, bool hadamard=False'
_KEYWORDS = "*, ScalarType? out_dtype, bool batch_invariant=False"

_define("gemm", f"({_A}, {_B}, Tensor? bias, {_KEYWORDS}) -> Tensor", ops.gemm, _fake_gemm)
_define("gemv", f"({_A}, {_B}, {_KEYWORDS}) -> Tensor", ops.gemv, _fake_gemm)
_define(
    "dual_gemm_silu", f"({_A}, {_B1}, {_B2}, {_KEYWORDS}) -> Tensor", ops.dual_gemm_silu, _fake_dual
)
_define(
    "grouped_gemm",
    f"({_LIST.format('a')}, {_LIST.format('b')}, {_KEYWORDS}) -> Tensor[]",
    ops.grouped_gemm,
    _fake_grouped,
)
_define(
    "moe_gemm",
    f"({_A}, {_B}, Tensor counts, {_KEYWORDS}, bool few_variants=False) -> Tensor",
    ops.moe_gemm,
    _fake_moe_gemm,
)
_define(
    "moe",
    f"({_X}, {_W13}, {_W2}, Tensor ids, Tensor weights, Tensor? bias13, Tensor? bias2, *,"
    " str activation, bool interleaved, str? activation_format, ScalarType? out_dtype,"
    " bool batch_invariant=False, bool few_variants=False) -> Tensor",
    _moe,
    _fake_moe,
)
_define(
    "quantize",
    "(Tensor x, str format, Tensor? global_scale, str layout, str rule,"
    f" bool by_row=False, bool flat=False, {_RECIPE}) -> (Tensor, Tensor, Tensor)",
    _quantize,
    _fake_quantize,
)
_define(
    "quantize_both_ways",
    f"(Tensor x, str format, Tensor? rows_scale, Tensor? columns_scale, str rule, {_RECIPE},"
    " *, bool saturate=True) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    _quantize_both_ways,
    _fake_quantize_both_ways,
)
_define(
    "rms_norm_quantize",
    "(Tensor x, Tensor weight, float eps, str format, Tensor? global_scale, str layout, str rule,"
    " bool by_row, bool flat, *, bool batch_invariant=False) -> (Tensor, Tensor, Tensor)",
    _rms_norm_quantize,
    _fake_rms_norm_quantize,
)
_define("dequantize", f"({_X}, ScalarType dtype) -> Tensor", dequantize, _fake_dequantize)
_define("floats_from_bits", "(Tensor bits) -> Tensor", _floats_from_bits, _floats_from_bits)
