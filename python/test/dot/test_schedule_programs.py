"""Whatever stands around the K loop, a schedule either keeps its result or is not used."""

import json

import numpy as np
import pytest
from gemm_kernels import product, wide_gemm
from launching import AsView, launch, small_integers
from reference import random_scaled

import quartile as qt
import quartile.language as tl

PAIR, SPLIT, LOOP = {"num_ctas": 2}, {"split_k": 2}, {"persistent": True}
PROGRAMS = {}


def program(expected):
    """`expected(a, b, c, d)` changes the outputs `c` and `d` as the kernel does."""

    def register(kernel):
        PROGRAMS[kernel.name] = kernel, expected
        return kernel

    return register


def sets(c=None, d=None):
    """Each output becomes a function of the product and of the outputs' old values."""

    def expected(a, b, *outputs):
        old = [each.copy() for each in outputs]
        for output, compute in zip(outputs, (c, d), strict=True):
            if compute:
                output[...] = compute(a @ b.T, *old)

    return expected


@qt.jit
def start(BM: tl.constexpr, BN: tl.constexpr):
    return tl.program_id(0) * BM, tl.program_id(1) * BN, tl.zeros((BM, BN), tl.float32)


@qt.jit
def multiply(a, b, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    return m, n, product(a, b, m, n, acc, 64)


@qt.jit
def locate(c, m, n, BM: tl.constexpr, BN: tl.constexpr):
    rows, columns = m + tl.arange(0, BM)[:, None], n + tl.arange(0, BN)[None, :]
    return c.base + rows * c.strides[0] + columns, (rows < c.shape[0]) & (columns < c.shape[1])


@program(sets(c=lambda p, c, d: np.maximum(p + d[0] + d[:, :1], 0)))
@qt.jit
def biases(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    c.store((m, n), tl.maximum(acc + d.load((0, n), (1, BN)) + d.load((m, 0), (BM, 1)), 0))


@program(sets(c=lambda p, c, d: p + 2 * c))
@qt.jit
def residual(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    c.store((m, n), acc + 2 * c.load((m, n), (BM, BN)))


@program(sets(c=lambda p, c, d: p, d=lambda p, c, d: p - c))
@qt.jit
def old_value_outlives_its_store(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    old = c.load((m, n), (BM, BN))
    c.store((m, n), acc)
    d.store((m, n), acc - old)


@program(sets(c=lambda p, c, d: p, d=lambda p, c, d: p - c))
@qt.jit
def old_value_by_pointers(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    pointers, mask = locate(c, m, n, BM, BN)
    old = tl.load(pointers, mask)
    tl.store(pointers, acc, mask)
    d.store((m, n), acc - old)


@program(sets(c=lambda p, c, d: p, d=lambda p, c, d: 2 * p))
@qt.jit
def reads_its_own_store(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    c.store((m, n), acc)
    d.store((m, n), acc + c.load((m, n), (BM, BN)))


@program(sets(c=lambda p, c, d: p + c))
@qt.jit
def initial_value(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, _ = start(BM, BN)
    c.store((m, n), product(a, b, m, n, c.load((m, n), (BM, BN)), 64))


@program(sets(c=lambda p, c, d: p + c))
@qt.jit
def atomic_tile(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    pointers, mask = locate(c, m, n, BM, BN)
    tl.atomic_add(pointers, acc, mask)


def add_row_sums(a, b, c, d):
    d[:, 0] += (a @ b.T).sum(1)


@program(add_row_sums)
@qt.jit
def row_sums(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, _, acc = multiply(a, b, BM, BN)
    rows = m + tl.arange(0, BM)
    tl.atomic_add(d.base + rows * d.strides[0], tl.sum(acc, 1), rows < d.shape[0])


def add_column_sums(a, b, c, d):
    c[...] = a @ b.T
    d[0] += c.sum(0)


@program(add_column_sums)
@qt.jit
def column_sums(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    c.store((m, n), acc)
    columns = n + tl.arange(0, BN)
    tl.atomic_add(d.base + columns, tl.sum(acc, 0), columns < d.shape[1])


def subtract_block_maxima(p, c, d):
    blocks = p.reshape(len(p), -1, 16)
    return (blocks - blocks.max(2, keepdims=True)).reshape(p.shape)


@program(sets(c=subtract_block_maxima))
@qt.jit
def block_maxima(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    blocks = tl.reshape(acc, (BM, BN // 16, 16))
    c.store((m, n), tl.reshape(blocks - tl.max(blocks, 2)[:, :, None], (BM, BN)))


@program(sets(c=lambda p, c, d: p))
@qt.jit
def transposed_store(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    _, mask = locate(c, m, n, BM, BN)
    rows, columns = m + tl.arange(0, BM)[None, :], n + tl.arange(0, BN)[:, None]
    tl.store(c.base + rows * c.strides[0] + columns, acc.T, mask.T)


def count_and_store(a, b, c, d):
    c[...] = a @ b.T
    d[0, 0] += 1


@program(count_and_store)
@qt.jit
def side_effect_runs_once(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    c.store((m, n), acc)
    if m + n == 0:
        tl.store(d.base, tl.load(d.base) + 1)


def mark_and_store(a, b, c, d):
    c[...] = a @ b.T
    d[0, 0] = 7


@program(mark_and_store)
@qt.jit
def early_return(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    if tl.program_id(2) == 1:
        tl.store(d.base, 7.0)
        return
    m, n, acc = multiply(a, b, BM, BN)
    c.store((m, n), acc)


def skip_second_block(a, b, c, d):
    a = a.copy()
    a[:, 64:128] = 0
    c[...] = a @ b.T


@program(skip_second_block)
@qt.jit
def dot_in_a_branch(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    for k in range(0, a.shape[1], 64):
        if k != 64:
            acc = tl.dot(a.load((m, k), (BM, 64)), b.load((n, k), (BN, 64)).T, acc)
    c.store((m, n), acc)


@program(sets(c=lambda p, c, d: p))
@qt.jit
def while_loop(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    k = 0
    while k < a.shape[1]:
        acc = tl.dot(a.load((m, k), (BM, 64)), b.load((n, k), (BN, 64)).T, acc)
        k += 64
    c.store((m, n), acc)


@program(sets(c=lambda p, c, d: 2 * p))
@qt.jit
def nested_loops(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    for _ in range(2):
        acc = product(a, b, m, n, acc, 64)
    c.store((m, n), acc)


@program(sets(c=lambda p, c, d: p))
@qt.jit
def own_tile_loop(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    if tl.program_id(1) == 0:
        m = tl.program_id(0) * BM
        for n in range(0, b.shape[0], BN):
            c.store((m, n), product(a, b, m, n, tl.zeros((BM, BN), tl.float32), 64))


@program(sets(c=lambda p, c, d: p))
@qt.jit
def backwards(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    for k in range((a.shape[1] - 1) // 64 * 64, -1, -64):
        acc = tl.dot(a.load((m, k), (BM, 64)), b.load((n, k), (BN, 64)).T, acc)
    c.store((m, n), acc)


@program(sets(c=lambda p, c, d: p))
@qt.jit
def wide_bounds(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    for far in range(-(1 << 40), a.shape[1].to(tl.int64) - (1 << 40), 64):
        k = (far + (1 << 40)).to(tl.int32)
        acc = tl.dot(a.load((m, k), (BM, 64)), b.load((n, k), (BN, 64)).T, acc)
    c.store((m, n), acc)


@program(sets(c=lambda p, c, d: 1))
@qt.jit
def no_trips(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    acc += 1
    # The bounds' difference wraps around to a few trips.
    for k in range(2147483647 - a.shape[1], a.shape[1] - 2147483647, 64):
        x, y = a.load((m, k & 64), (BM, 64)), b.load((n, k & 64), (BN, 64))
        acc = tl.dot(x, y.T, acc)
    c.store((m, n), acc)


@program(sets(c=lambda p, c, d: p))
@qt.jit
def carried_pointers(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    rows, columns = (m + tl.arange(0, BM)) % a.shape[0], (n + tl.arange(0, BN)) % b.shape[0]
    depth = tl.arange(0, 64)
    x = a.base + rows[:, None] * a.strides[0] + depth[None, :]
    y = b.base + columns[None, :] * b.strides[0] + depth[:, None]
    for k in range(0, a.shape[1], 64):
        inside = depth < a.shape[1] - k
        acc = tl.dot(tl.load(x, inside[None, :], 0.0), tl.load(y, inside[:, None], 0.0), acc)
        x += 64
        y += 64
    c.store((m, n), acc)


def multiply_twice(a, b, c, d):
    c[...] = (a @ b.T) - 3 * (a @ np.roll(b, -16, 0).T) * (np.arange(len(b)) < len(b) - 16)


@program(multiply_twice)
@qt.jit
def dual(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, first = start(BM, BN)
    second = first
    for k in range(0, a.shape[1], 64):
        x = a.load((m, k), (BM, 64))
        first = tl.dot(x, b.load((n, k), (BN, 64)).T, first)
        second = tl.dot(x, b.load((n + 16, k), (BN, 64)).T, second)
    c.store((m, n), first - 3 * second)


def chain(a, b, c, d):
    c[...] = np.clip(a[:, :64] @ b[:, :64].T, -4, 4) @ b[:, : c.shape[1]]


@program(chain)
@qt.jit
def chained(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    x = a.load((m, 0), (BM, 64))
    for j in range(0, b.shape[0], 64):
        scores = tl.clamp(tl.dot(x, b.load((j, 0), (64, 64)).T), -4, 4)
        acc = tl.dot(scores.to(tl.float16), b.load((j, n), (64, BN)), acc)
    c.store((m, n), acc)


def add_row_sums_of_a(a, b, c, d):
    c[...] = a @ b.T + a.sum(1, keepdims=True)


@program(add_row_sums_of_a)
@qt.jit
def threads_read_a_factor(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    for k in range(0, a.shape[1], 64):
        x = a.load((m, k), (BM, 64))
        acc += tl.dot(x, b.load((n, k), (BN, 64)).T)
        acc += tl.sum(x.to(tl.float32), 1)[:, None]
    c.store((m, n), acc)


@program(skip_second_block)
@qt.jit
def loads_outside_the_branch(a, b, c, d, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = start(BM, BN)
    for k in range(0, a.shape[1], 64):
        x, y = a.load((m, k), (BM, 64)), b.load((n, k), (BN, 64))
        if k != 64:
            acc += tl.maximum(tl.dot(x, y.T), -1e9)
    c.store((m, n), acc)


def check(device, rng, name, tile, options, shape=(272, 144, 208)):
    kernel, expected = PROGRAMS[name]
    a, b = (small_integers(rng, (rows, shape[2])) for rows in shape[:2])
    outputs = [small_integers(rng, shape[:2], np.float32) for _ in range(2)]
    wanted = [each.astype(np.float64) for each in outputs]
    expected(a.astype(np.float64), b.astype(np.float64), *wanted)
    grid = (*map(qt.cdiv, shape[:2], tile), 2 if name == "early_return" else 1)
    compiled = launch(device, kernel, grid, *map(AsView, (a, b, *outputs)), *tile, **options)
    np.testing.assert_array_equal(outputs, wanted)
    return json.loads(compiled.manifest)


ONLY_DIVIDED = {"dot_in_a_branch", "while_loop", "nested_loops", "carried_pointers", "chained"}
ONLY_DIVIDED |= {"loads_outside_the_branch"}
NEVER_SHARED = {"column_sums", "side_effect_runs_once"}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_under_every_option(device, rng, name):
    manifest = check(device, rng, name, (256, 128), PAIR | SPLIT | LOOP)
    assert manifest["cluster"][0] == (
        1 if name in NEVER_SHARED else 2 if name in ONLY_DIVIDED else 4
    )


@pytest.mark.parametrize(
    "name", [name for name in PROGRAMS if "old_value" in name or "store" in name]
)
def test_pieces_keep_the_order_of_accesses(device, rng, name):
    check(device, rng, name, (128, 128), {})


@pytest.mark.parametrize("roles", [True, False], ids=["roles", "one role"])
@pytest.mark.parametrize("rows", [128, 256], ids=["multicast", "pair"])
def test_a_release_after_the_last_sum_arrives_before_the_exit(device, rng, rows, roles):
    check(device, rng, "loads_outside_the_branch", (rows, 64), PAIR | {"warp_specialize": roles})


ADVISED = ["biases", "residual", "initial_value", "dual", "threads_read_a_factor"]


@pytest.mark.parametrize("name", ADVISED)
def test_the_launcher_splits_a_long_k(device, rng, name):
    assert check(device, rng, name, (128, 64), {}, (144, 48, 2056))["cluster"][0] > 1


@pytest.mark.parametrize("name", [*ADVISED[:3], "early_return", "carried_pointers"])
def test_the_launcher_makes_a_large_grid_persistent(device, rng, name):
    assert check(device, rng, name, (64, 16), {}, (1664, 208, 128))["persistent"]


@pytest.mark.parametrize("tile", [(8, 4), (1, 64), (64, 1)], ids=str)
def test_the_smallest_shares(device, rng, tile):
    assert check(device, rng, "residual", tile, {"split_k": 8}, (16, 16, 208))["cluster"][0] == 8


@pytest.mark.parametrize("name", ["biases", "block_maxima", "residual", "chained"])
def test_padded_tiles_in_epilogues(device, rng, name):
    check(device, rng, name, (96, 192), {})
    check(device, rng, name, (192, 48), PAIR | SPLIT)


@pytest.mark.parametrize("options", [PAIR, SPLIT], ids=str)
def test_an_output_that_is_a_factor_keeps_one_cta(device, rng, options):
    if device.name == "gpu":
        pytest.skip("the two arguments would be copied apart")
    a, b = small_integers(rng, (256, 128)), small_integers(rng, (128, 128))
    wanted = a.astype(np.float64) @ b.T
    compiled = wide_gemm[(1, 1)](qt.view(a), qt.view(b), qt.view(a), 256, 128, 64, **options)
    assert json.loads(compiled.manifest)["cluster"][0] == 1
    np.testing.assert_array_equal(a, wanted)


@qt.jit
def quantizing(a, b, c, BM: tl.constexpr, BN: tl.constexpr):
    m, n, acc = multiply(a, b, BM, BN)
    c.store((m, n), tl.quantize(acc, c.format))


@pytest.mark.parametrize("layout", ["natural", "blocked"])
@pytest.mark.parametrize(
    ("tile", "options"),
    [((256, 128), PAIR | LOOP), ((128, 64), SPLIT), ((96, 192), {}), ((48, 96), PAIR | SPLIT)],
    ids=str,
)
def test_a_quantised_output_has_the_same_bytes(device, rng, tile, options, layout):
    a, b = (AsView(small_integers(rng, (rows, 128))) for rows in (272, 224))
    found = []
    for each, settings in (tile, options), ((64, 64), {}):
        c, _ = random_scaled(rng, (272, 224), "nvfp4", layout)
        grid = (qt.cdiv(272, each[0]), qt.cdiv(224, each[1]))
        launch(device, quantizing, grid, a, b, c, *each, **settings)
        found.append([array.tobytes() for array in (c.data, c.scales)])
    assert found[0] == found[1]


@pytest.mark.parametrize("name", ["biases", "old_value_outlives_its_store"])
def test_overlapped_accumulators_under_an_epilogue(device, rng, name):
    kernel, expected = PROGRAMS[name]
    (a, x), (b, y) = (random_scaled(rng, (rows, 64), exact=True) for rows in (16, 200 * 256))
    outputs = [small_integers(rng, (16, len(y)), np.float32) for _ in range(2)]
    wanted = [each.astype(np.float64) for each in outputs]
    expected(x, y, *wanted)
    compiled = launch(device, kernel, (1, 200), a, b, *map(AsView, outputs), 128, 256)
    np.testing.assert_array_equal(outputs, wanted)
    assert any("overlap" in each for each in compiled.remarks) == (compiled.target != "sm_90a")
