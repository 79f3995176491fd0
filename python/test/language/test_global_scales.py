"""A kernel cannot lose a global scale: a store converts the tile, or it is refused."""

import numpy as np
import pytest
from launching import AsView, launch, poisoned
from reference import FORMATS, decode, random_scaled, relative_error

import quartile as qt
import quartile.language as tl

SHAPE = (20, 96)
TILE = (32, 128)


def unwritten(format, global_scale):
    out = qt.empty_scaled(
        SHAPE, format, like=np.empty(0), scale_layout="natural", global_scale=global_scale
    )
    out.data[...] = out.scales[...] = 0xFF
    return out


def values_of(tensor):
    return decode(tensor.data, tensor.scales, tensor.format) * tensor.global_scale


def some_scale(rng, kind):
    per_row = rng.uniform(0.004, 0.02, (SHAPE[0], 1)).astype(np.float32)
    return {"float": 0.01, "array": np.float32([0.01]), "rows": per_row}[kind]


@qt.jit
def cast(x, out, factor):
    out.store((0, 0), tl.quantize(x.load((0, 0), TILE), out.format, factor, scale_rule="rceil"))


@pytest.mark.parametrize(
    ("format", "kind", "factor"),
    [
        ("nvfp4", "float", None),
        ("nvfp4", "array", 7.0),
        ("nvfp4", "rows", None),
        ("mxfp4", "rows", 7.0),
        ("mxfp8", "float", None),
    ],
)
def test_a_tile_is_quantised_with_the_scale_of_its_tensor(device, rng, format, kind, factor):
    x, out = rng.standard_normal(SHAPE, np.float32), unwritten(format, some_scale(rng, kind))
    launch(device, cast, (1,), AsView(x), out, factor)
    assert relative_error(values_of(out), x) < 0.15
    expected = qt.quantize(
        x, format, global_scale=out.global_scale, scale_layout="natural", scale_rule="rceil"
    )
    np.testing.assert_array_equal(out.data, expected.data)
    np.testing.assert_array_equal(out.scales, expected.scales)


@qt.jit
def use_the_scale(x, out, count, HOW: tl.constexpr):
    tile, scale = x.load((0, 0), TILE), out.load_global_scale((0, 0), TILE)
    if HOW == "divide":
        tile = tile / scale
    elif HOW == "reciprocal":
        tile = tile * (1 / scale)
    elif HOW == "branch":
        tile = tile / scale if count > 1 else tile * 0
    elif HOW == "for":
        total, term = tl.zeros(TILE, tl.float32), tile / scale
        for _ in range(count):
            term /= 2
            total += term
        tile = total / 0.75
    elif HOW == "while":
        while count > 1:
            tile, count = tile / scale, count - 1
    elif HOW == "compare":
        tile = tl.where(scale > 0, tile, 0.0)
    elif HOW == "base":
        rows = tl.arange(0, TILE[0])
        tl.device_assert(tl.load(out.global_scale.base + rows, rows < x.shape[0], 1.0) > 0)
    out.store((0, 0), tl.quantize(tile, out.format))
    if HOW == "another tile":
        out.store((16, 0), tl.quantize(x.load((16, 0), TILE) / scale, out.format))


@pytest.mark.parametrize(
    ("how", "kind"),
    [
        *[(how, kind) for how in ("divide", "compare") for kind in ("float", "array", "rows")],
        *[(how, "float") for how in ("reciprocal", "branch", "for", "while", "another tile")],
        ("base", "rows"),
    ],
)
def test_a_tile_is_divided_by_the_scale_exactly_once(device, rng, how, kind):
    x, out = rng.standard_normal(SHAPE, np.float32), unwritten("nvfp4", some_scale(rng, kind))
    launch(device, use_the_scale, (1,), AsView(x), out, 2, how)
    assert relative_error(values_of(out), x) < 0.15


def test_a_tensor_is_updated_in_place(device, rng):
    @qt.jit
    def halve(x):
        tl.device_assert(x.global_scale > 0)
        x.store((0, 0), tl.quantize(x.load((0, 0), TILE).dequantize() / 2, x.format))

    x, real = random_scaled(rng, SHAPE, layout="natural", global_scale=0.01)
    launch(device, halve, (1,), x)
    assert relative_error(values_of(x), real / 2) < 0.15


@qt.jit
def copy(x, out):
    out.store((0, 0), x.load((0, 0), TILE))


@pytest.mark.parametrize("format", FORMATS)
def test_a_copy_converts_the_rows_whose_scale_differs(device, rng, format):
    mine = some_scale(rng, "rows")
    theirs = np.where(np.arange(SHAPE[0])[:, None] % 2, mine * np.float32(2.7), mine)
    x, real = random_scaled(rng, SHAPE, format, "natural", global_scale=mine)
    out = unwritten(format, theirs)
    launch(device, copy, (1,), x, out)
    assert relative_error(values_of(out)[1::2], real[1::2]) < 0.15
    np.testing.assert_array_equal(out.data[::2], x.data[::2])
    np.testing.assert_array_equal(out.scales[::2], x.scales[::2])


@qt.jit
def copy_one_of(sources, outs, which):
    tile = sources[0].load((0, 0), TILE)
    if which > 0:
        tile = sources[which].rows(0, 64).load((0, 0), TILE).T.T
    outs[which].rows(0, 64).store((0, 0), tile)


@pytest.mark.parametrize("scales", [(0.5, 0.125), (None, 0.25), (4.0, None)])
def test_a_scale_follows_its_tile_through_lists_and_branches(device, rng, scales):
    other, _ = random_scaled(rng, SHAPE, "mxfp4", global_scale=3.0)
    x, real = random_scaled(rng, SHAPE, "mxfp4", global_scale=scales[0] or 1.0)
    outs = [unwritten("mxfp4", 5.0), unwritten("mxfp4", 5.0), unwritten("mxfp4", scales[1])]
    launch(device, copy_one_of, (1,), [other, other, x], outs, 2)
    np.testing.assert_array_equal(
        decode(outs[2].data, outs[2].scales, "mxfp4") * (scales[1] or 1), real
    )


@pytest.mark.parametrize("ones", [1.0, np.ones((SHAPE[0], 1), np.float32)])
def test_a_tensor_without_a_scale_takes_only_a_scale_of_one(target, rng, ones):
    x, _ = random_scaled(rng, SHAPE, layout="natural", global_scale=ones)
    out = unwritten("nvfp4", None)
    copy[(1,)](x, out)
    np.testing.assert_array_equal(out.data, x.data)
    x, _ = random_scaled(rng, SHAPE, layout="natural", global_scale=ones / 2)
    with pytest.raises(qt.SimulationError, match="stored to `out`, which has none"):
        copy[(1,)](x, out)


def test_a_constant_scale_is_refused_while_compiling(target):
    with pytest.raises(qt.CompileError, match="stored to `out`, which has none"):
        cast[(1,)](qt.view(poisoned(SHAPE)), unwritten("nvfp4", None), tl.constexpr(0.5))


@qt.jit
def choose_scales(x, out, factors, HOW: tl.constexpr):
    tile = x.load((0, 0), TILE)
    factor = tl.maximum(tl.max(tl.abs(tile), 1), 1e-9) / 2688
    rows = tl.arange(0, TILE[0])
    if HOW == "view first":
        out.global_scale.store((0,), factor)
    out.store((0, 0), tl.quantize(tile, out.format, factor))
    if HOW == "view":
        out.rows(0, 64).global_scale.store((0,), factor)
    elif HOW == "base":
        tl.store(out.global_scale.base + rows, factor, rows < x.shape[0])
    elif HOW == "pointer":
        tl.store(factors + rows, factor, rows < x.shape[0])


@pytest.mark.parametrize("how", ["view first", "view", "base", "pointer"])
def test_a_kernel_may_write_the_scale_itself(target, rng, how):
    x = rng.standard_normal(SHAPE, np.float32) * 1e5
    out = unwritten("nvfp4", poisoned((SHAPE[0], 1)))
    choose_scales[(1,)](qt.view(x), out, out.global_scale, how)
    assert relative_error(values_of(out), x) < 0.12


@qt.jit
def product(a, b, c):
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, a.shape[1], 128):
        acc = tl.dot(a.load((0, k), (128, 128)), b.load((0, k), (128, 128)).T, acc)
    c.store((0, 0), tl.quantize(acc, c.format))


@pytest.mark.parametrize("options", [{"num_ctas": 2}, {"split_k": 2}])
def test_a_store_converts_in_a_cluster(device, rng, options):
    (a, x), (b, y) = (random_scaled(rng, (rows, 256), global_scale=0.125) for rows in SHAPE)
    out = unwritten("nvfp4", some_scale(rng, "rows"))
    launch(device, product, (1,), a, b, out, **options)
    assert relative_error(values_of(out), x @ y.T) < 0.12


@qt.jit
def product_of_parts(a, b, c, APPLY: tl.constexpr):
    x, y = a.load((0, 0), TILE), b.load((0, 0), TILE)
    product = tl.dot_scaled(x.values, x.scales, "e2m1", y.values.T, y.scales, "e2m1")
    product *= x.global_scale
    if APPLY:
        product *= b.global_scale
    c.store((0, 0), product)


@qt.jit
def rebuild(a, c):
    x = a.load((0, 0), TILE)
    c.store((0, 0), tl.scaled(x.values, x.scales, x.format).dequantize())


def test_the_parts_of_a_tile_need_its_scale(target, rng):
    a, x = random_scaled(rng, SHAPE, exact=True, global_scale=0.5)
    b, y = random_scaled(rng, SHAPE, exact=True, global_scale=0.25)
    c = poisoned((SHAPE[0], SHAPE[0]))
    product_of_parts[(1,)](a, b, qt.view(c), True)
    np.testing.assert_array_equal(c, x @ y.T)
    with pytest.raises(qt.SimulationError, match="dot_scaled is given the scales of `b`"):
        product_of_parts[(1,)](a, b, qt.view(c), False)
    with pytest.raises(qt.SimulationError, match="scaled is given the scales of `a`"):
        rebuild[(1,)](a, qt.view(c))

    b, y = random_scaled(rng, SHAPE, exact=True, global_scale=1.0)
    product_of_parts[(1,)](a, b, qt.view(c), False)
    np.testing.assert_array_equal(c, x @ y.T)
