"""Seeded random problems: any shapes, formats, layouts and strides give the right product."""

import numpy as np
import pytest
import reference
from devices import TARGETS
from ops_support import HALVES, PAIRS, Framed, assert_product
from reference import BLOCK

import quartile as qt

ROUNDING = {np.float32: 0, np.float16: 2.0**-11, HALVES["bfloat16"]: 2.0**-8}


def seeded(quick, on_gpu=12, slow=60):
    cases = [pytest.param("gpu", seed, marks=pytest.mark.gpu) for seed in range(on_gpu)]
    for seed in range(slow):
        marks = [pytest.mark.slow] if seed >= quick else []
        cases.append(pytest.param(TARGETS[seed % len(TARGETS)], seed, marks=marks))
    return pytest.mark.parametrize(("device", "seed"), cases, indirect=["device"])


def pick(rng, options):
    return options[rng.integers(len(options))]


def extent(rng):
    return int(pick(rng, [1, rng.integers(2, 20), rng.integers(20, 300), 64 * rng.integers(1, 5)]))


def scatter(device, rng, array, may_transpose):
    """`array` on the device, as a view into memory whose other bytes are 0xFF, a NaN."""
    if may_transpose and rng.random() < 0.2:
        return scatter(device, rng, array.mT, False).mT
    *batch, rows, columns = array.shape
    step, top, left = pick(rng, [1, 1, 2]), pick(rng, [0, 3]), pick(rng, [0, 0, 16, 5])
    width = left + columns + pick(rng, [0, -(left + columns) % 16, 3])
    whole = np.empty((*batch, top + step * rows + 1, width), array.dtype)
    whole.view(np.uint8).fill(0xFF)
    inside = np.s_[..., top : top + step * rows : step, left : left + columns]
    whole[inside] = array
    return device.put(whole)[inside]


class Source:
    """Draws operands of one kind, scale layout and sort of global scale."""

    def __init__(self, device, rng, kind):
        self.device, self.rng, self.kind = device, rng, kind
        self.layout = pick(rng, ["natural", "blocked"])
        self.global_scale = pick(rng, ["none", "one", "by row"])

    def draw(self, *shape):
        device, rng = self.device, self.rng
        if self.kind in HALVES:
            array = rng.standard_normal(shape).astype(HALVES[self.kind])
            return scatter(device, rng, array, True), array.astype(np.float64)
        data, scales = reference.random_bytes(rng, shape, self.kind)
        factors = rng.uniform(2.0**-9, 2.0**-7, (*shape[:-1], 1)).astype(np.float32)
        factor = {"none": None, "one": 2.0**-8, "by row": factors}[self.global_scale]
        tensor = qt.ScaledTensor(
            scatter(device, rng, data, self.kind == "mxfp8"),
            scatter(device, rng, scales, True)
            if self.layout == "natural"
            else device.put(reference.blocked(scales)),
            self.kind,
            scale_layout=self.layout,
            global_scale=device.put(factor),
        )
        return tensor, reference.decode(data, scales, self.kind) * (1 if factor is None else factor)


class Problem:
    def __init__(self, device, stream, seed):
        self.device, self.rng = device, np.random.default_rng([stream, seed])
        self.kinds = pick(self.rng, PAIRS)
        self.a, self.b = (Source(device, self.rng, kind) for kind in self.kinds)
        # Products of MXFP8 overflow float16.
        dtypes = [each for each in ROUNDING if each != np.float16 or "mxfp8" not in self.kinds]
        self.dtype = pick(self.rng, dtypes)

    def sizes(self):
        block = max(BLOCK.get(kind, 1) for kind in self.kinds)
        depth = pick(self.rng, [qt.cdiv(int(self.rng.integers(1, 700)), block) * block, 512])
        return extent(self.rng), extent(self.rng), depth

    def output(self, *shape):
        return Framed(self.device, shape, self.dtype, margin=pick(self.rng, [8, 1]))


@seeded(quick=6, on_gpu=24)
def test_gemm(device, seed):
    problem = Problem(device, 0, seed)
    M, N, K = problem.sizes()
    left, right = pick(problem.rng, [((), ()), ((), ()), ((2,), (2,)), ((3,), ()), ((2, 1), (2,))])
    (a, x), (b, y) = problem.a.draw(*left, M, K), problem.b.draw(*right, N, K)
    c = problem.output(*np.broadcast_shapes(left, right), M, N)
    qt.ops.gemm(a, b, out=c.array)
    assert_product(c.read(), x, y, ROUNDING[problem.dtype])


@seeded(quick=2, on_gpu=6)
def test_dual_gemm_silu(device, seed):
    problem = Problem(device, 1, seed)
    M, N, K = problem.sizes()
    (a, x), (b1, y1), (b2, y2) = problem.a.draw(M, K), problem.b.draw(N, K), problem.b.draw(N, K)
    c = Framed(device, (M, N))
    qt.ops.dual_gemm_silu(a, b1, b2, out=c.array)
    gate, up = x @ y1.T, x @ y2.T
    error = abs(c.read() - gate * (1 + np.tanh(gate / 2)) / 2 * up)
    assert (error <= 1e-5 * (abs(x) @ abs(y1).T) * (abs(x) @ abs(y2).T)).all()


@seeded(quick=2, on_gpu=6)
def test_grouped_gemm(device, seed):
    problem = Problem(device, 2, seed)
    sizes = [problem.sizes() for _ in range(problem.rng.integers(1, 5))]
    a, x = zip(*(problem.a.draw(M, K) for M, _, K in sizes), strict=True)
    b, y = zip(*(problem.b.draw(N, K) for _, N, K in sizes), strict=True)
    outputs = [problem.output(M, N) for M, N, _ in sizes]
    qt.ops.grouped_gemm(a, b, out=[c.array for c in outputs])
    for c, *values in zip(outputs, x, y, strict=True):
        assert_product(c.read(), *values, ROUNDING[problem.dtype])


@seeded(quick=2, on_gpu=6)
def test_moe_gemm(device, seed):
    problem = Problem(device, 3, seed)
    M, N, K = problem.sizes()
    experts = pick(problem.rng, [1, 4, 7, 33])
    counts = problem.rng.multinomial(M, problem.rng.dirichlet(np.full(experts, 0.5)))
    (a, x), (b, y) = problem.a.draw(M, K), problem.b.draw(experts, N, K)
    c = problem.output(M, N)
    qt.ops.moe_gemm(a, b, device.put(counts), out=c.array)
    cuts = np.cumsum(counts)[:-1]
    for found, *values in zip(np.split(c.read(), cuts), np.split(x, cuts), y, strict=True):
        assert_product(found, *values, ROUNDING[problem.dtype])
