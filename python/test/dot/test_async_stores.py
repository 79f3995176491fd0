"""A store by TMA writes just what the threads would have, or is left to them."""

import numpy as np
import pytest
from gemm_kernels import product as multiply
from gemm_kernels import wide_gemm
from launching import AsView, launch, poisoned, product, small_integers
from reference import decode, random_scaled

import quartile as qt
import quartile.language as tl

BAND = 16


class Framed:
    """A poisoned output on the device, with a band of poison on every side."""

    def __init__(self, device, shape, dtype=np.float32, *, by_columns=False):
        *batch, rows, columns = shape
        lines, length = (columns, rows) if by_columns else (rows, columns)
        pitch = qt.cdiv(length, BAND) * BAND + 2 * BAND
        self.expected = poisoned((*batch, lines + 2 * BAND, pitch), dtype)
        self._device, self._whole = device, device.put(self.expected.copy())

        def cut(array):
            inside = array[..., BAND : BAND + lines, BAND : BAND + length]
            return inside.swapaxes(-1, -2) if by_columns else inside

        self.view, self.inside = qt.view(cut(self._whole)), cut(self.expected)

    def expect(self, tile, m, n, *batch):
        """Puts into `inside` those elements of a tile at (m, n) that lie within it."""
        i, j = np.indices(tile.shape, np.int64) + np.reshape((m, n), (2, 1, 1))
        rows, columns = self.inside.shape[-2:]
        kept = (i >= 0) & (i < rows) & (j >= 0) & (j < columns)
        self.inside[(*batch, i[kept], j[kept])] = tile[kept]

    def check(self):
        found = self._device.get(self._whole)
        np.testing.assert_array_equal(found.view(np.uint8), self.expected.view(np.uint8))


def uses_tma(compiled):
    return ".global.shared::cta" in compiled.asm["ptx"]


def assert_left_to_threads(compiled, reason):
    assert not uses_tma(compiled)
    assert any("is stored by threads" in each and reason in each for each in compiled.remarks)


def check_gemm(device, rng, shape, tile, dtype=np.float16, *, by_columns=False, **options):
    rows, columns, depth = shape
    a, b = small_integers(rng, (rows, depth)), small_integers(rng, (columns, depth))
    c = Framed(device, (rows, columns), dtype, by_columns=by_columns)
    grid = qt.cdiv(rows, tile[0]), qt.cdiv(columns, tile[1])
    compiled = launch(device, wide_gemm, grid, AsView(a), AsView(b), c.view, *tile, **options)
    c.inside[...] = product(a, b.T)
    c.check()
    return compiled


@pytest.mark.parametrize("parts", [1, 2])
def test_pieces_of_accumulators_that_overlap(device, rng, parts):
    """The store warp must then ask the accumulator's ring which piece comes first."""
    (a, x), (b, y) = (
        random_scaled(rng, (rows, 256), "nvfp4", "blocked", exact=True) for rows in (512, 512)
    )
    c, tile = Framed(device, (512, 512)), (128 * parts, 256, 128)
    options = {"persistent": True, "async_stores": True, "num_ctas": parts}
    compiled = launch(device, wide_gemm, (4 // parts, 2), a, b, c.view, *tile, **options)
    c.inside[...] = product(x, y.T)
    c.check()
    if compiled.target != "sm_90a":
        assert uses_tma(compiled) and "the slots overlap" in compiled.explain()


@pytest.mark.parametrize(
    ("tile", "options"),
    [
        ((128, 128, 64), {}),
        ((128, 256, 64), {"persistent": True}),
        ((128, 128, 64), {"persistent": True, "warp_specialize": False}),
        ((256, 128, 64), {"persistent": True, "num_ctas": 2}),
        ((128, 64, 64), {"persistent": True, "split_k": 2}),
        ((128, 128, 64), {"swap_operands": True}),
        ((16, 128, 64), {"persistent": True}),
    ],
    ids=str,
)
def test_schedules(device, rng, tile, options):
    compiled = check_gemm(device, rng, (299, 528, 128), tile, async_stores=True, **options)
    assert uses_tma(compiled) and "st.global" not in compiled.asm["ptx"]
    assert ("store (tma)" in compiled.explain()) == options.get("warp_specialize", True)


@pytest.mark.parametrize("by_columns", [False, True])
def test_float32_in_either_order(device, rng, by_columns):
    settings = {"by_columns": by_columns, "async_stores": True}
    assert uses_tma(check_gemm(device, rng, (144, 208, 64), (128, 128, 64), np.float32, **settings))


def test_the_compilers_rule(target, rng):
    a, c = (qt.view(np.zeros((256, 256), np.float16)) for _ in range(2))

    def is_chosen(b=a, rows=128, **options):
        compiled = wide_gemm.warmup(a, b, c, rows, 128, 64, grid=(2, 2), **options)
        assert not any("stored by threads" in each for each in compiled.remarks)
        return uses_tma(compiled)

    weights, has_tensor_memory = random_scaled(rng, (256, 256))[0], target == "sm_100a"
    assert is_chosen(persistent=True)
    assert is_chosen(b=weights)
    assert is_chosen(persistent=False) == has_tensor_memory
    assert is_chosen(persistent=True, rows=64) == has_tensor_memory
    assert is_chosen(persistent=True, b=weights, swap_operands=False) == has_tensor_memory
    assert not is_chosen(persistent=True, async_stores=False)
    assert not is_chosen(persistent=True, warp_specialize=False)


@qt.jit
def scatter(x, places, c, STEP: tl.constexpr):
    """Stores each matrix of `x` in turn, at the batch, row and column that `places` gives."""
    for i in range(x.shape[0]):
        batch, m, n = [tl.load(places + 3 * i + axis) for axis in range(3)]
        c.store((batch, m * STEP, n * 128), x.load((i, 0, 0), (64, 256)))


def check_scatter(device, rng, places, dtype, step):
    x = rng.integers(-100, 100, (len(places), 64, 256)).astype(dtype)
    c = Framed(device, (2, 75, 272), dtype)
    numbers = np.array(places, np.int32)
    compiled = launch(device, scatter, (1,), AsView(x), numbers, c.view, step, async_stores=True)
    for tile, (batch, m, n) in zip(x, places, strict=True):
        if batch in (0, 1):
            c.expect(tile, m * step, n * 128, batch)
    c.check()
    return compiled


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
def test_tiles_off_every_edge(device, rng, dtype):
    places = [(0, -3, -1), (0, 7, 2), (1, -7, 1), (1, 9, -1), (-1, 0, 0), (2, 0, 0)]
    places += [(0, -(2**28), 0), (0, 2**28 - 1, 0), (1, 0, 2**24 - 1), (2**31 - 1, 0, 0)]
    assert uses_tma(check_scatter(device, rng, places, dtype, 8))


def test_the_last_of_overlapping_tiles_wins(device, rng):
    places = [(0, rng.integers(-2, 3), rng.integers(-1, 2)) for _ in range(24)]
    compiled = check_scatter(device, rng, places, np.float16, 8)
    assert "ordered" in compiled.asm["tilegpu"]


def test_a_box_may_not_lie_across_the_first_row(device, rng):
    compiled = check_scatter(device, rng, [(0, -3, 0), (1, 5, 0)], np.float16, 4)
    assert_left_to_threads(compiled, "is not known to be a multiple of 8")


def test_rows_that_end_within_16_bytes(device, rng):
    compiled = check_gemm(device, rng, (64, 61, 64), (64, 64, 64), async_stores=True)
    assert_left_to_threads(compiled, "multiples of 16 bytes")


def test_split_sums_keep_the_memory_of_the_rings(device, rng):
    compiled = check_gemm(device, rng, (128, 64, 256), (128, 64, 64), split_k=2, async_stores=True)
    assert_left_to_threads(compiled, "split K")


def test_a_kernel_that_fills_shared_memory(device, rng):
    compiled = check_gemm(device, rng, (128, 256, 512), (128, 256, 256), async_stores=True)
    assert_left_to_threads(compiled, "shared memory is short")


@qt.jit
def double(x, c, flag):
    c.store((0, 0), x.load((0, 0), (64, 64)) * 2)
    if flag is not None:
        tl.atomic_add(flag, 1)


def test_an_atomic_may_publish_the_store(device, rng):
    x, c, flag = small_integers(rng, (64, 64)), Framed(device, (64, 64)), np.zeros(1, np.int32)
    compiled = launch(device, double, (1,), AsView(x), c.view, flag, async_stores=True)
    c.inside[...] = 2 * x
    c.check()
    assert_left_to_threads(compiled, "atomic")


def test_arguments_that_overlap(device, rng):
    values = small_integers(rng, (64, 64))
    x = device.put(values.copy())
    compiled = double[1,](qt.view(x), qt.view(x), None, async_stores=True)
    np.testing.assert_array_equal(device.get(x), 2 * values)
    assert_left_to_threads(compiled, "the same memory")


def test_a_view_that_no_map_describes(target, rng):
    x, c = small_integers(rng, (64, 64)), poisoned((64, 64))
    assert uses_tma(double[1,](qt.view(x), qt.view(c), None, async_stores=True))
    compiled = double[1,](qt.view(x), qt.view(c[::-1]), None, async_stores=True)
    np.testing.assert_array_equal(c[::-1], 2 * x)
    assert_left_to_threads(compiled, "TMA cannot address")


@qt.jit
def store_twice(a, b, c, d, SHIFT: tl.constexpr):
    acc = multiply(a, b, 0, 0, tl.zeros((128, 64), tl.float32), 64)
    c.store((0, 0), acc)
    d.store((tl.max(acc).to(tl.int32) % 2 * 8, 0), acc)
    c.store((SHIFT, 0), -acc)


@pytest.mark.parametrize(("shift", "by_tma"), [(8, 3), (3, 1)])
def test_stores_to_one_array_go_the_same_way(device, rng, shift, by_tma):
    a, b = small_integers(rng, (128, 64)), small_integers(rng, (64, 64))
    c, d = Framed(device, (144, 64)), Framed(device, (144, 64))
    arguments = AsView(a), AsView(b), c.view, d.view, shift
    compiled = launch(device, store_twice, (1,), *arguments, async_stores=True)
    result = product(a, b.T)
    c.expect(result, 0, 0)
    c.expect(-result, shift, 0)
    d.expect(result, int(result.max()) % 2 * 8, 0)
    c.check()
    d.check()
    assert sum("is stored by TMA" in each for each in compiled.remarks) == by_tma


@qt.jit
def requantize(x, c):
    m = tl.program_id(0) * 64
    c.store((m, 0), x.load((m, 0), (64, 256)))


def test_fp4_values(device, rng):
    x, values = random_scaled(rng, (100, 256), "nvfp4", "natural")
    data, scales = poisoned(x.data.shape, np.uint8), poisoned(x.scales.shape, np.uint8)
    c = qt.ScaledTensor(data, scales, "nvfp4", scale_layout="natural")
    assert uses_tma(launch(device, requantize, (2,), x, c, async_stores=True))
    np.testing.assert_array_equal(decode(data, scales, "nvfp4"), values)


def test_the_next_kernel_sees_the_stores(device, rng):
    x = small_integers(rng, (256, 256))
    w = rng.permutation(np.diag(rng.choice([-1, 1], 256))).astype(np.float16)
    source, target, weights = map(device.put, (x.copy(), poisoned(x.shape, np.float16), w))
    for _ in range(6):
        views = map(qt.view, (source, weights, target))
        compiled = wide_gemm[2, 2](*views, 128, 128, 64, async_stores=True, dependent_launch=True)
        source, target, x = target, source, product(x, w.T)
    assert uses_tma(compiled)
    np.testing.assert_array_equal(device.get(source), x)
