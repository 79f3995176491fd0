"""Mixtures of experts: one grouped product, and the whole layer."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from .. import _arrays
from .._arrays import Array
from .._formats.quantization import quantize
from .._formats.tensor import ScaledTensor, empty_scaled
from .._math import cdiv, next_power_of_2
from .._native import cost
from .._runtime import backend
from .._runtime.jit import JITFunction
from .._tracing import differentiable
from ..errors import ArgumentError
from . import _expert_kernels as kernels
from . import _expert_tiles, _layer, _operands
from ._expert_tiles import Product
from ._invariance import is_batch_invariant
from ._operands import Matrix, Operand, Shape
from ._overlap import check_disjoint
from ._plans import Launch, Result, argument, make_plan, remembered
from ._rounding import round_rows

_MOST_SORTED = 8192
"""The ids that a program of the sort holds at one time."""
_SUMMED_COLUMNS = 1024


class _Step(NamedTuple):
    """One product, and where it runs. It refers to no array."""

    result: Result
    product: Product
    device: str
    rows: int
    """Those of `product` may be rounded."""
    launches: dict[Hashable, Launch]
    """Those that have been chosen, by kernel, backend and invariance."""

    def run(self, kernel: JITFunction, *arguments: Any) -> None:
        place = backend.for_device(self.device)
        key = kernel, place.key, is_batch_invariant()
        if (launch := self.launches.get(key)) is None:
            launch = self.launches[key] = self._choose(place, kernel, arguments)
        launch.run(*arguments)

    def _choose(self, place: backend.Backend, kernel: JITFunction, arguments: Any) -> Launch:
        product = self.product
        if is_batch_invariant():
            product = product._replace(work=product.work._replace(ordered_splits=1))
        *wishes, launch = _expert_tiles.list_launches(product, place.target, place.multiprocessors)
        by_warps = cost.TARGETS[place.target].multiplies_by_warps
        for wish in wishes:
            # Only `ptxas` can tell whether a kernel has registers enough.
            compiled = kernel.warmup(*arguments, wish.schedule, **wish.options)
            if not (compiled._spills if by_warps else compiled._serializes_products):
                launch = wish
                break
        programs = _expert_tiles.count_tiles(product, launch.schedule, self.rows)
        if launch.schedule.takes_turns:
            programs = min(programs, launch.programs)
        return Launch(kernel, (programs,), (launch.schedule,), launch.options)


class _Gate(NamedTuple):
    activation: object
    size: int
    is_interleaved: bool


def _layout(operand: Operand) -> str | None:
    if not operand.is_scaled:
        return None
    return "packed" if operand.value._is_packed else str(operand.value.scale_layout)


def _plan_step(
    factors: Sequence[Operand],
    c: Operand,
    is_interleaved: bool = False,
    nominal_rows: int | None = None,
    **facts: bool,
) -> _Step:
    plan, (a, b, *_) = make_plan(factors, [c], is_interleaved), factors
    extents = tuple(each._replace(rows=nominal_rows or each.rows) for each in plan.work.extents)
    product = Product(
        plan.work._replace(extents=extents),
        b.shape[0],
        is_aligned=_layout(a) in ("blocked", "packed"),
        **facts,
    )
    return _Step(plan.results[0], product, plan.device, c.shape[0], {})


@remembered
def _plan_gemm(
    a: Matrix, b: Matrix, counts: Array, few_variants: bool, out: Matrix | None, dtype: Any
) -> _Step:
    factors = left, right = _operands.factor("a", a), _operands.factor("b", b)
    shape = _operands.moe_shape(left, right)
    sizes = _operands.array("counts", counts, right.shape[:1], _operands.INDICES, left)
    c = _operands.result("out", out, dtype, shape, factors)
    is_interleaved = out is not None and check_disjoint([c], [*factors, sizes])
    nominal = round_rows(shape[0]) if few_variants else None
    return _plan_step(factors, c, is_interleaved, nominal, zeroes_rest=True)


def _multiply(step: _Step, a: Matrix, b: Matrix, bias: Array, routes: Array, c: Matrix) -> None:
    step.run(kernels.moe_gemm, *map(argument, (a, b, bias, routes, c)))


@differentiable
def moe_gemm(
    a: Matrix,
    b: Matrix,
    counts: Array,
    *,
    few_variants: bool = False,
    out: Matrix | None = None,
    out_dtype: Any = None,
) -> Matrix:
    """The grouped product of a mixture of experts: each run of rows of `a` by its own `b[e].T`.

    Args:
        a: `[rows, K]`, sorted by expert.
        b: `[experts, N, K]`.
        counts: `[experts]`, int32 or int64: how many rows each expert takes. Only
            the kernel reads them. A negative count is 0, counts end where the rows
            do, and rows that no expert takes give zeros.
        few_variants: Whether to choose tiles for rounded rows, so that few kernels serve any.
        out: As for `gemm`, of shape `[rows, N]`.
        out_dtype: As for `gemm`.
    """
    step = _plan_gemm(a, b, counts, bool(few_variants), out, out_dtype)
    c = step.result.provide(out, like=a)
    if step.product.work.extents:
        _multiply(step, a, b, None, counts, c)
    return c


class _Narrowing(NamedTuple):
    """How the input of each product is quantised. No row's bits depend on another row."""

    format: str
    layout: str

    @property
    def needs_whole_rows(self) -> bool:
        return self.format == "nvfp4" or self.layout == "row"

    def apply(self, x: Array) -> ScaledTensor:
        if self.format == "nvfp4":
            return quantize(x, self.format, global_scale="row", scale_layout=self.layout)
        return quantize(x, self.format, scale_layout=self.layout)

    def empty(self, shape: Shape, like: Array) -> ScaledTensor:
        return empty_scaled(shape, self.format, like=like, scale_layout=self.layout)


class _LayerPlan(NamedTuple):
    result: Result
    choices: int
    gate: _Gate
    narrowing: _Narrowing | None
    hidden: Result
    up: _Step
    down: _Step


def _stand_in(x: Operand, shape: Shape, narrowing: _Narrowing | None = None) -> Operand:
    """An intermediate that does not exist yet. Unless it is narrowed, it has the dtype of `x`."""
    if narrowing is None:
        return x._replace(value=None, shape=shape)
    return x._replace(value=narrowing.empty((0, 0), x.value), shape=shape, kind=narrowing.format)


@remembered
def _plan_layer(*arguments: Any) -> _LayerPlan:
    *inputs, few_variants, out, dtype = arguments
    x, w13, w2, ids, others = _layer.check(*inputs)
    activation, interleaved, format = inputs[-3:]
    y = _operands.result("out", out, dtype, x.shape, [x])
    if out is not None:
        check_disjoint([y], [x, w13, w2, ids, *others])
    try:
        _arrays.empty((0,), "int32", like=x.value)
    except ArgumentError:
        raise ArgumentError(
            "x must be a NumPy or PyTorch array, beside which the intermediates can be made"
        ) from None

    tokens, choices = ids.shape
    pairs, (experts, size, inner) = tokens * choices, w2.shape
    if pairs >= 2**30:
        raise ArgumentError(f"ids must have fewer than 2^30 elements, but has shape {ids.shape}")
    nominal = round_rows(tokens) if few_variants else tokens
    is_sorted = _expert_tiles.is_worth_sorting(nominal, choices, experts)
    narrowing = None
    if format is not None:
        # Hopper's FP8 tensor cores, for which weights are packed, cannot scale blocks.
        is_by_row = format == "mxfp8" and _layout(w13) == "packed"
        narrowing = _Narrowing(format, "row" if is_by_row else "natural")

    is_fused = narrowing is not None and not narrowing.needs_whole_rows
    hidden = _stand_in(x, (pairs, inner), narrowing if is_fused else None)
    first = _stand_in(x, (pairs, size), narrowing)
    facts: dict[str, Any] = {"is_sorted": is_sorted, "nominal_rows": nominal * choices}
    if interleaved:
        both = hidden._replace(shape=(pairs, 2 * inner))
        up = _plan_step((first, w13), both, is_gathered=is_sorted, **facts)
        work = up.product.work._replace(least_columns=2 * hidden.block)
        up = up._replace(product=up.product._replace(work=work))
    else:
        up = _plan_step((first, w13, w13), hidden, is_gathered=is_sorted, **facts)
    parts = _stand_in(x, (pairs, size))._replace(kind="float32" if y.is_scaled else y.kind)
    down = _plan_step((_stand_in(x, hidden.shape, narrowing), w2), parts, **facts)
    gate = _Gate(kernels.ACTIVATIONS[activation], inner, interleaved)
    result, gated = Result(y.shape, y.kind), Result(hidden.shape, hidden.kind)
    return _LayerPlan(result, choices, gate, narrowing, gated, up, down)


def _sort(
    ids: Array, tokens: int, choices: int, experts: int, like: Array, device: str
) -> tuple[Array, ...]:
    """How many rows each expert takes, the token of each row, and the row of each pair."""
    found = [_arrays.empty((n,), "int32", like) for n in (experts, *[tokens * choices] * 2)]
    width = next_power_of_2(choices)
    # Few sizes, since each is a variant to compile.
    size = max(_MOST_SORTED if tokens * width > _MOST_SORTED // 8 else _MOST_SORTED // 8, width)
    # With 32 warps, sm_120 has too few registers.
    many = 16 if cost.TARGETS[backend.for_device(device).target].multiplies_by_warps else 32
    kernels.sort_pairs[(experts,)](
        argument(ids),
        *found,
        (size // width, width),
        num_warps=many if size == _MOST_SORTED else 8,
        dependent_launch=True,
    )
    return tuple(found)


def _gate(
    plan: _LayerPlan, x: Array, w13: Matrix, bias: Array, routes: Array, tokens: Any
) -> Matrix:
    """The input of the second product."""
    narrowing = plan.narrowing
    if narrowing is None or narrowing.needs_whole_rows:
        hidden = plan.hidden.provide(None, like=x)
    else:
        hidden = narrowing.empty(plan.hidden.shape, like=x)
    if plan.gate.size:
        inputs = map(argument, (narrowing.apply(x) if narrowing else x, w13, bias, routes))
        plan.up.run(kernels.gate_up, *inputs, tokens, argument(hidden), plan.gate)
    return narrowing.apply(hidden) if narrowing and narrowing.needs_whole_rows else hidden


@differentiable
def moe(
    x: Array,
    w13: Matrix,
    w2: Matrix,
    ids: Array,
    weights: Array,
    *,
    bias13: Array | None = None,
    bias2: Array | None = None,
    activation: str = "silu",
    interleaved: bool = False,
    activation_format: str | None = None,
    few_variants: bool = False,
    out: Matrix | None = None,
    out_dtype: Any = None,
) -> Matrix:
    """A layer of gated experts. With `e = ids[t, j]`, row `t` of the result is the sum over `j` of

        weights[t, j] * (w2[e] @ activation(w13[e] @ x[t] + bias13[e]) + bias2[e])

    Args:
        x: `[T, H]`, float16 or bfloat16.
        w13: `[E, 2I, H]`, scaled or of the dtype of `x`: the rows of the gate, then those of "up".
        w2: `[E, H, I]`, likewise.
        ids: `[T, k]`, int32 or int64. One that names no expert, such as -1, adds nothing.
        weights: `[T, k]`, in float16, bfloat16 or float32, as the biases are.
        bias13: `[E, 2I]`, in the order of the rows of `w13`.
        bias2: `[E, H]`.
        activation: "silu" or "gelu" of the gate, times "up"; or "gpt_oss".
        interleaved: Whether the rows of the gate and of "up" alternate instead.
        activation_format: A format to quantise the input of each product to.
        few_variants: Whether to choose tiles for a rounded T, so that few kernels serve every T.
        out: As for `gemm`, of shape `[T, H]`.
        out_dtype: As for `gemm`. By default that of `x`.
    """
    settings = (activation, interleaved, activation_format, bool(few_variants), out, out_dtype)
    plan = _plan_layer(x, w13, w2, ids, weights, bias13, bias2, *settings)
    y = plan.result.provide(out, like=x)
    (tokens, size), experts = plan.result.shape, plan.up.product.experts
    if tokens == 0 or size == 0:
        return y

    parts, rows = plan.down.result.provide(None, like=x), None
    if plan.choices and experts:
        if plan.up.product.is_sorted:
            routes, sources, rows = _sort(ids, tokens, plan.choices, experts, x, plan.up.device)
            hidden = _gate(plan, x, w13, bias13, routes, argument(sources))
        else:
            routes, hidden = ids, _gate(plan, x, w13, bias13, ids, plan.choices)
        _multiply(plan.down, hidden, w2, bias2, routes, parts)
    kernels.sum_pairs[(tokens * cdiv(size, _SUMMED_COLUMNS),)](
        *(argument(parts), rows, *map(argument, (ids, weights, y))),
        *(experts, plan.choices, _SUMMED_COLUMNS),
        dependent_launch=True,
    )
    return y
