"""Rows of views and scaled tensors, picked by a tile of indices."""

import ml_dtypes
import numpy as np
import pytest
from reference import BLOCK, random_scaled

import quartile as qt
import quartile.language as tl


def pick(values, rows, column, width):
    """Zero past the edges."""
    result = np.zeros((len(rows), width))
    for (i, j), _ in np.ndenumerate(result):
        if 0 <= rows[i] < len(values) and 0 <= column + j < values.shape[1]:
            result[i, j] = values[rows[i], column + j]
    return result


def random_rows(rng, count, rows, dtype=np.int32):
    picked = rng.integers(0, rows, count).astype(dtype)
    far = np.iinfo(dtype)
    picked[[1, 3, 4, 6]] = -1, rows, far.min + 1, far.max // 2 + 3
    return picked


@qt.jit(do_not_specialize=["batch", "column"])
def gathering(x, picks, out, batch, column, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    tile = x.rows(2, 200).gather((batch, picks.load((0,), (ROWS,)), column), WIDTH)
    out.store((0, 0), tile.dequantize() if hasattr(x, "format") else tile)


@pytest.mark.parametrize(("dtype", "count"), [(np.int32, 16), (np.int64, 48)])
def test_rows_of_a_view(device, rng, dtype, count):
    x = rng.standard_normal((2, 50, 30)).astype(np.float32).transpose(0, 2, 1)
    rows = random_rows(rng, count, 28, dtype)
    for batch, column in [(1, 0), (0, 29), (1, -5), (2, 0)]:
        out = device.put(np.full((64, 32), np.nan, np.float32))
        views = map(qt.view, (device.put(x), device.put(rows), out))
        gathering[(1,)](*views, batch, column, count, 32)
        found = device.get(out)
        expected = pick(x[batch, 2:] if batch < 2 else x[0, :0], rows, column, 32)
        np.testing.assert_array_equal(found[:count], expected)
        assert np.isnan(found[count:]).all()


@pytest.mark.parametrize("layout", ["natural", "blocked"])
@pytest.mark.parametrize("format", BLOCK)
def test_rows_of_a_scaled_tensor(device, rng, format, layout):
    scale = (2.0 ** rng.integers(-3, 3, (2, 150, 1))).astype(np.float32)
    x, values = random_scaled(rng, (2, 150, 160), format, layout, global_scale=scale)
    rows = random_rows(rng, 16, 148)
    for column in (0, 96):
        out = device.put(np.full((16, 128), np.nan, np.float32))
        gathering[(1,)](device.put(x), qt.view(device.put(rows)), qt.view(out), 1, column, 16, 128)
        np.testing.assert_array_equal(device.get(out), pick(values[1, 2:], rows, column, 128))


@qt.jit
def scattering(x, picks, out):
    out.scatter((picks.load((0,), (16,)), 8), x.load((0, 0), (16, 32)))


def test_a_scatter_drops_what_lies_outside(device, rng):
    x = rng.integers(-99, 99, (16, 32)).astype(np.float32)
    rows = rng.permutation(np.arange(-3, 21))[:16]
    whole = device.put(np.full((24, 44), np.nan, np.float16))
    scattering[(1,)](*map(qt.view, (device.put(x), device.put(rows), whole[3:21, :36])))
    expected, is_inside = np.full((24, 44), np.nan), (rows >= 0) & (rows < 18)
    expected[3 + rows[is_inside], 8:36] = x[is_inside, :28]
    np.testing.assert_array_equal(device.get(whole), expected)


@qt.jit
def gathered_product(a, picks, b, c, BM: tl.constexpr, BK: tl.constexpr):
    acc = tl.zeros((BM, 128), tl.float32)
    for k in range(0, a.shape[1], BK):
        rows = picks.load((0,), (BM,))
        acc = tl.dot(a.gather((rows, k), BK), b.load((0, k), (128, BK)).T, acc)
    c.store((0, 0), acc)


def operand(rng, shape, kind):
    if kind in BLOCK:
        scale = (2.0 ** rng.integers(-2, 2, (shape[0], 1))).astype(np.float32)
        return random_scaled(rng, shape, kind, "natural", exact=True, global_scale=scale)
    values = rng.integers(-4, 5, shape).astype(getattr(ml_dtypes, kind, kind))
    return values, values.astype(np.float64)


@pytest.mark.parametrize(
    ("kinds", "height", "depth", "options"),
    [
        (("float16", "float16"), 128, 64, {}),
        (("float16", "float16"), 128, 64, {"num_ctas": 2}),
        (("bfloat16", "nvfp4"), 8, 256, {"split_k": 2}),
        (("bfloat16", "mxfp4"), 96, 128, {}),
        (("nvfp4", "nvfp4"), 128, 256, {}),
        (("mxfp4", "mxfp4"), 32, 128, {"persistent": True}),
    ],
    ids=str,
)
def test_a_gathered_factor_is_pipelined(device, rng, kinds, height, depth, options):
    (a, x), (b, y) = operand(rng, (70, 1152), kinds[0]), operand(rng, (120, 1152), kinds[1])
    rows, c = random_rows(rng, height, 70), device.put(np.full((height, 120), np.nan, np.float32))
    arguments = [device.put(each) for each in (a, rows, b)]
    arguments = [each if hasattr(each, "format") else qt.view(each) for each in arguments]
    compiled = gathered_product[(1,)](*arguments, qt.view(c), height, depth, **options)
    np.testing.assert_array_equal(device.get(c), pick(x, rows, 0, 1152) @ y.T)
    assert any("pipelined with cp.async" in remark for remark in compiled.remarks)


@qt.jit
def misusing(x, CASE: tl.constexpr):
    rows = tl.arange(0, 8)
    if CASE == "scalar":
        x.gather((3, 0), 32)
    elif CASE == "floats":
        x.gather((rows * 1.0, 0), 32)
    elif CASE == "offsets":
        x.gather((0, rows, 0), 32)
    elif CASE == "width":
        x.gather((rows, 0), 33)
    elif CASE == "rows":
        x.scatter((rows, 0), tl.zeros((4, 32), tl.float32))
    else:
        x.gather((rows, 8), 32)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("scalar", "the rows must be a tile of integers"),
        ("floats", "the rows must be a tile of integers"),
        ("offsets", "an offset for each"),
        ("width", "33"),
        ("rows", "to 8 rows"),
        ("block", "not a multiple of the block"),
    ],
)
def test_refusals(case, message):
    x = np.ones((8, 64), np.float32)
    with qt.simulate("sm_90a"), pytest.raises(qt.CompileError, match=message):
        misusing[(1,)](qt.quantize(x, "nvfp4") if case == "block" else qt.view(x), case)


@pytest.mark.parametrize("width", [40, 80])
def test_a_scaled_tile_holds_whole_blocks(width):
    @qt.jit
    def copy(w, out, WIDTH: tl.constexpr):
        out.store((0, 0), w.gather((tl.arange(0, 16), 0), WIDTH).dequantize())

    w, out = qt.quantize(np.ones((16, 128)), "mxfp4"), np.zeros((16, width), np.float32)
    with qt.simulate("sm_90a"), pytest.raises(qt.CompileError, match="holds blocks of 32"):
        copy[(1,)](w, qt.view(out), width)
