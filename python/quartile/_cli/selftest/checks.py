"""What the cases do. Each runs kernels on seeded data, and returns the error of the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from ... import ops
from ..._arguments import view
from ..._arrays import numpy_dtype
from ..._checking import reference
from ..._checking.memory import Memory
from ..._checking.reference import BLOCKS, Reals, WrongResult, compare
from ..._formats import kernels as conversions
from ..._formats.tensor import ScaledTensor
from ..._fuzz import generator
from ..._fuzz.check import NO_ROOM, RIGHT, WRONG
from ..._math import cdiv
from ...errors import Error
from . import kernels

Shape = tuple[int, int, int]
"""M, N and K."""


class _Operands:
    def __init__(self, memory: Memory) -> None:
        self._memory, self.rng = memory, np.random.default_rng(0)

    def make(
        self, kind: str, *shape: int, layout: str = "blocked", global_scale: float | None = None
    ) -> tuple[Any, Reals]:
        """A scaled tensor of a format or an array of a dtype, and its values."""
        put = self._memory.put
        if kind not in BLOCKS:
            values = self.rng.standard_normal(shape, np.float32).astype(numpy_dtype(kind))
            return put(values), values.astype(np.float64)
        data, scales = reference.random_bytes(self.rng, shape, kind)
        stored = put(reference.block(scales) if layout == "blocked" else scales)
        tensor = ScaledTensor(
            put(data), stored, kind, scale_layout=layout, global_scale=global_scale
        )
        return tensor, reference.decode(data, scales, kind) * (global_scale or 1)


def _poisoned_scaled(
    memory: Memory, rows: int, depth: int, format: str, global_scale: float | None
) -> ScaledTensor:
    data = memory.poisoned((rows, depth if format == "mxfp8" else depth // 2), np.uint8)
    atoms = cdiv(rows, 128), cdiv(depth // BLOCKS[format], 4)
    scales = memory.poisoned((*atoms, 32, 4, 4), np.uint8)
    return ScaledTensor(data, scales, format, scale_layout="blocked", global_scale=global_scale)


def _read_scaled(memory: Memory, tensor: ScaledTensor) -> Reals:
    rows, depth = tensor.shape
    scales = reference.unblock(memory.get(tensor.scales), rows, depth // BLOCKS[tensor.format])
    values = reference.decode(memory.get(tensor.data), scales, tensor.format)
    return values * (tensor.global_scale or 1)


def gemm(
    memory: Memory,
    a: str = "nvfp4",
    b: str = "nvfp4",
    shape: Shape = (200, 392, 2112),
    out: str = "float16",
    batch: Sequence[int] = (),
    bias: bool = False,
    **scales: Any,
) -> float:
    (m, n, k), operands = shape, _Operands(memory)
    left, x = operands.make(a, *batch, m, k, **scales)
    right, y = operands.make(b, *batch, n, k, **scales)
    added, z = operands.make("float32", n) if bias else (None, np.zeros(n))
    c = memory.poisoned((*batch, m, n), numpy_dtype(out))
    ops.gemm(left, right, added, out=c)
    return compare(memory.get(c), x @ y.swapaxes(-1, -2) + z)


_SLICES: dict[str, tuple[tuple[int, ...], Callable[[NDArray[Any]], NDArray[Any]]]] = {
    "columns": ((8, 3072), lambda qkv: qkv[:, :1024]),
    "last token": ((8, 5, 1024), lambda hidden: hidden[:, -1, :]),
    "broadcast batch": ((8, 1024), lambda x: as_strided(x, (3, 8, 1024), (0, *x.strides))),
}
"""The shape of an array, and the operand that is cut from it."""

_SLICED_LAUNCHES = 20


def gemm_sliced(memory: Memory, slice: str, b: str, n: int = 256) -> float:
    """Small operands that are not dense. NVIDIA warns that TMA can fault on them now and then."""
    (shape, select), operands = _SLICES[slice], _Operands(memory)
    whole, values = operands.make("float16", *shape)
    left, x = memory.part(whole, select), select(values)
    right, y = operands.make(b, n, x.shape[-1])
    results = [memory.poisoned((*x.shape[:-1], n), np.float16) for _ in range(_SLICED_LAUNCHES)]
    for c in results:
        ops.gemm(left, right, out=c)
    return max(compare(memory.get(c), x @ y.T) for c in results)


def gemm_quantized(memory: Memory, shape: Shape = (200, 384, 1024)) -> float:
    (m, n, k), operands = shape, _Operands(memory)
    (a, x), (b, y) = operands.make("nvfp4", m, k), operands.make("nvfp4", n, k)
    c = _poisoned_scaled(memory, m, n, "nvfp4", global_scale=2.0)
    ops.gemm(a, b, out=c)
    expected = x @ y.T
    # Half the widest step of FP4 is a sixth of the block's largest value; its scale is rounded too.
    largest = np.abs(expected).reshape(m, -1, 16).max(-1).repeat(16, -1)
    return compare(_read_scaled(memory, c), expected, 0.18 * largest)


def gemv(memory: Memory, format: str, rows: int, depth: int, batch: int = 1) -> float:
    operands = _Operands(memory)
    (a, x), (b, y) = (operands.make(format, batch, each, depth) for each in (rows, 1))
    c = memory.poisoned((batch, rows, 1), np.float16)
    ops.gemv(a, b, out=c)
    return compare(memory.get(c), x @ y.swapaxes(-1, -2))


def dual(memory: Memory, shape: Shape) -> float:
    (m, n, k), operands = shape, _Operands(memory)
    # The global scales keep the gate's input where the gate is not linear.
    (a, x), (b1, y1), (b2, y2) = (
        operands.make("nvfp4", rows, k, global_scale=1 / 16) for rows in (m, n, n)
    )
    c = memory.poisoned((m, n), np.float16)
    ops.dual_gemm_silu(a, b1, b2, out=c)
    gate = x @ y1.T
    return compare(memory.get(c), gate / (1 + np.exp(-gate)) * (x @ y2.T))


def dual_tile(memory: Memory, kind: str, tile: Shape, **options: Any) -> float:
    (m, n, k), operands = (tile[0], tile[1], 9 * tile[2]), _Operands(memory)
    (a, x), (b, y) = operands.make(kind, m, k), operands.make(kind, 2 * n, k)
    c = memory.poisoned((m, 2 * n), np.float32)
    factors = (each if isinstance(each, ScaledTensor) else view(each) for each in (a, b))
    kernels.two_products[(1,)](*factors, view(c), *tile, **options)
    return compare(memory.get(c), x @ y.T)


def grouped(memory: Memory, format: str, shapes: Sequence[Shape]) -> float:
    operands = _Operands(memory)
    a_list, xs = zip(*(operands.make(format, m, k) for m, _, k in shapes), strict=True)
    b_list, ys = zip(*(operands.make(format, n, k) for _, n, k in shapes), strict=True)
    c_list = [memory.poisoned(shape[:2], np.float16) for shape in shapes]
    ops.grouped_gemm(a_list, b_list, out=c_list)
    return max(compare(memory.get(c), x @ y.T) for c, x, y in zip(c_list, xs, ys, strict=True))


def moe(memory: Memory, a: str, b: str, counts: Sequence[int], n: int, k: int) -> float:
    operands = _Operands(memory)
    (left, x), (right, y) = operands.make(a, sum(counts), k), operands.make(b, len(counts), n, k)
    c = memory.poisoned((sum(counts), n), np.float32)
    ops.moe_gemm(left, right, memory.put(np.array(counts, np.int32)), out=c)
    runs = np.split(x, np.cumsum(counts)[:-1])
    return compare(memory.get(c), np.vstack([run @ y[e].T for e, run in enumerate(runs)]))


def quantize(memory: Memory, format: str, rows: int = 200, depth: int = 416) -> float:
    """Values that the format holds, each moved by less than half a step, must come back."""
    rng, global_scale = np.random.default_rng(0), 0.25 if format == "nvfp4" else None
    data, scales = reference.random_bytes(rng, (rows, depth), format)
    # A code of the highest exponent in each block settles its scale.
    data.reshape(*scales.shape, -1)[..., 3] = 0x7C
    expected = reference.decode(data, scales, format) * (global_scale or 1)
    x = memory.put((expected * rng.uniform(0.99, 1.01, expected.shape)).astype(np.float32))
    out = _poisoned_scaled(memory, rows, depth, format, global_scale)
    conversions.quantize(x, out, "floor")  # `qt.quantize` would take host arrays to NumPy.
    return compare(_read_scaled(memory, out), expected, 0)


def dequantize(memory: Memory, format: str, rows: int = 200, depth: int = 416) -> float:
    tensor, expected = _Operands(memory).make(format, rows, depth)
    out = memory.poisoned((rows, depth), np.float32)
    conversions.dequantize(tensor, out)
    return compare(memory.get(out), expected, 0)


def pointer_kernel(memory: Memory, shape: Shape = (200, 400, 1040)) -> float:
    (m, n, k), operands = shape, _Operands(memory)
    (a, x), (b, y) = operands.make("float16", m, k), operands.make("float16", k, n)
    c = memory.poisoned((m, n), np.float16)
    kernels.pointer_gemm[cdiv(m, 128), cdiv(n, 128)](a, b, c, m, n, k, BM=128, BN=128, BK=64)
    return compare(memory.get(c), x @ y)


def _launch_readme(a: Any, b: Any, c: Any, shape: Shape, tile: Shape, **options: Any) -> None:
    factors = (each if isinstance(each, ScaledTensor) else view(each) for each in (a, b))
    grid = cdiv(shape[0], tile[0]), cdiv(shape[1], tile[1])
    kernels.gemm[grid](*factors, view(c), *tile, **options)


def readme_kernel(
    memory: Memory,
    kind: str = "nvfp4",
    shape: Shape = (456, 392, 4160),
    tile: Shape = (128, 128, 256),
    right: str | None = None,
    **options: Any,
) -> float:
    (m, n, k), operands = shape, _Operands(memory)
    (a, x), (b, y) = operands.make(kind, m, k), operands.make(right or kind, n, k)
    c = memory.poisoned((m, n), np.float16)
    _launch_readme(a, b, c, shape, tile, **options)
    return compare(memory.get(c), x @ y.T)


def readme_chain(memory: Memory, size: int = 1024, **options: Any) -> float:
    """Two launches in a row, the second of which reads what the first writes."""
    operands, shape, tile = _Operands(memory), (size, size, size), (128, 128, 64)
    (a, x), (b, y) = (operands.make("float16", size, size) for _ in range(2))
    unused, middle, c = (memory.poisoned((size, size), np.float16) for _ in range(3))
    # The first launch compiles the kernel, so that the other two can follow at once.
    for left, result in ((a, unused), (a, middle), (middle, c)):
        _launch_readme(left, b, result, shape, tile, **options)
    found = memory.get(middle)
    return max(compare(found, x @ y.T), compare(memory.get(c), found.astype(np.float64) @ y.T))


def attention(
    memory: Memory,
    dtype: str = "float16",
    value_dtype: str | None = None,
    scales_q: bool = False,
    first: int | None = None,
    tile: tuple[int, int] = (64, 64),
    depth: int = 64,
    **options: Any,
) -> float:
    """The queries are the factor of every trip's first dot, and its product is the second's."""
    queries, keys, factor = 200, 328, 0.125
    operands, value_dtype = _Operands(memory), value_dtype or dtype
    (q, x), (k, y) = (operands.make(dtype, rows, depth) for rows in (queries + (first or 0), keys))
    v, z = operands.make(value_dtype, keys, depth)
    out = memory.poisoned((queries, depth), np.float32)
    start = None if first is None else memory.put(np.array([first], np.int32))
    kernels.attention[(cdiv(queries, tile[0]),)](
        *map(view, (q, k, v, out)), start, factor, scales_q, tile, depth, **options
    )
    x = x[first:] * factor
    if scales_q:
        x = x.astype(numpy_dtype(dtype)).astype(np.float64)
    weights = np.exp(x @ y.T)
    weights /= weights.sum(1, keepdims=True)
    # Each weight is rounded to the values' type.
    tolerance = reference.ROUNDING[value_dtype] * (weights @ np.abs(z))
    return compare(memory.get(out), weights @ z, tolerance)


def random_programs(memory: Memory, seeds: range) -> float:
    """They are compared exactly. A few are too large for the GPU, which is no failure."""
    for seed in seeds:
        verdict = generator.generate(seed)[1].judge(memory)
        if verdict.status not in (RIGHT, NO_ROOM):
            message = f"program {seed}: {verdict.status}: {verdict.message}"
            raise WrongResult(message) if verdict.status == WRONG else Error(message)
    return 0.0
