"""Kernels on packed weights, against the values of the bytes that were packed."""

import ml_dtypes
import numpy as np
import pytest
import reference
from launching import AsView, disassemble, innermost_loops, launch, poisoned

import quartile as qt
import quartile.language as tl

HALVES = [np.float16, ml_dtypes.bfloat16]
SCALES = {
    "nvfp4": ("nvfp4", 0, 127),
    "narrow": ("mxfp4", 20, 32),
    "coded": ("mxfp4", 190, 212),
    "wide": ("mxfp4", 100, 150),
}


def packed_weights(rng, shape, kind):
    """The tensor, its values, and its natural scale bytes."""
    format, low, high = SCALES[kind]
    data = rng.integers(0, 256, (*shape[:-1], shape[-1] // 2), np.uint8)
    scales = rng.integers(low, high, (*shape[:-1], shape[-1] // reference.BLOCK[format]), np.uint8)
    if format == "mxfp4":
        data[..., 1, :16], scales[..., 1, 0] = 0x80, high + 3
    w = qt.pack(qt.ScaledTensor(data, scales, format), target="sm_90a")
    return w, reference.decode(data, scales, format), scales


def assert_product(found, x, y):
    assert (abs(found - x @ y.mT) <= 4e-6 * (abs(x) @ abs(y).mT)).all()


@qt.jit
def gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], BK):
        acc = tl.dot(a.load((m, k), (BM, BK)), b.load((n, k), (BN, BK)).T, acc)
    c.store((m, n), acc)


def multiply(device, a, b, tile, **options):
    c = poisoned((a.shape[0], b.shape[0]))
    grid = (qt.cdiv(a.shape[0], tile[0]), qt.cdiv(b.shape[0], tile[1]))
    a, b = (each if isinstance(each, qt.ScaledTensor) else AsView(each) for each in (a, b))
    return c, launch(device, gemm, grid, a, b, AsView(c), *tile, **options)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("kind", SCALES)
def test_every_weight_is_decoded_exactly(device, rng, kind, dtype):
    w, values, _ = packed_weights(rng, (150, 160), kind)
    found, _ = multiply(device, np.eye(160, dtype=dtype), w, (32, 128, 128))
    np.testing.assert_array_equal(found, values.T)


@pytest.mark.parametrize(
    ("tile", "options"),
    [
        ((8, 64, 64), {}),
        ((16, 256, 256), {"split_k": 2}),
        ((256, 128, 64), {}),
        ((128, 192, 128), {"persistent": True}),
        ((64, 256, 64), {"num_ctas": 2}),
        ((256, 32, 64), {"num_ctas": 2}),
        ((128, 16, 32), {}),
        ((64, 8, 128), {"swap_operands": False}),
        ((16, 64, 128), {"warp_specialize": False}),
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["nvfp4", "coded"])
def test_any_tile_gives_the_product(device, rng, kind, tile, options):
    w, values, _ = packed_weights(rng, (200, 608), kind)
    x = rng.standard_normal((70, 608)).astype(ml_dtypes.bfloat16)
    assert_product(multiply(device, x, w, tile, **options)[0], x.astype(float), values)


@pytest.mark.parametrize(
    ("kind", "format"),
    [("nvfp4", "nvfp4"), ("narrow", "mxfp8"), ("coded", "mxfp4"), ("wide", "mxfp8")],
)
def test_the_other_factor_may_be_scaled_or_packed_too(device, rng, kind, format):
    w, values, _ = packed_weights(rng, (70, 192), kind)
    a, x = reference.random_scaled(rng, (40, 192), format, global_scale=0.5)
    assert_product(multiply(device, a, w, (32, 64, 128))[0], x, values)
    a = qt.pack(a, target="sm_90a")
    assert_product(multiply(device, w, a, (64, 32, 64))[0], values, x)


@pytest.mark.parametrize("dtype", HALVES)
def test_a_nan_scale_reaches_only_its_row(device, rng, dtype):
    for format, nan in [("nvfp4", 0x7F), ("mxfp4", 0xFF)]:
        data, scales = reference.random_bytes(rng, (64, 128), format, exact=True)
        scales[3, 1] = nan
        w = qt.pack(qt.ScaledTensor(data, scales, format), target="sm_90a")
        found, _ = multiply(device, np.ones((8, 128), dtype), w, (8, 64, 128))
        np.testing.assert_array_equal(np.isnan(found).all(0), np.arange(64) == 3)
        np.testing.assert_array_equal(np.isnan(found).any(0), np.arange(64) == 3)


@qt.jit
def window(w, x, real, scales, products, row, k, first, count, NARROWS: tl.constexpr):
    if NARROWS:
        w = w.rows(first, count)
    tile = w.load((1, row, k), (32, 128))
    real.store((0, 0), tile.dequantize())
    scales.store((0, 0), tile.scales.to(tl.float32))
    products.store((0, 0), tl.dot(x.load((0, 0), (16, 128)), tile.T))


@pytest.mark.parametrize("kind", SCALES)
@pytest.mark.parametrize("rows", [None, (5, 20)], ids=str)
def test_a_tile_may_start_anywhere(device, rng, kind, rows):
    w, values, codes = packed_weights(rng, (2, 37, 160), kind)
    block = reference.BLOCK[w.format]
    ones = np.full((2, 37, 80), 0x22, np.uint8)
    scales = reference.decode(ones, codes, w.format)[..., ::block]
    first, count = rows or (0, 37)
    values = np.pad(values[1, first : first + count], 128)
    scales = np.pad(scales[1, first : first + count], [(128,), (128 // block,)], constant_values=1)
    x = rng.standard_normal((16, 128)).astype(ml_dtypes.bfloat16)
    for row, k in [(3, 32), (-7, -32), (17, 96)]:
        found = [poisoned(shape) for shape in [(32, 128), (32, 128 // block), (16, 32)]]
        arguments = (w, *map(AsView, (x, *found)), row, k, first, count, rows is not None)
        launch(device, window, (1,), *arguments)
        expected = values[128 + row :, 128 + k :][:32, :128]
        np.testing.assert_array_equal(found[0], expected)
        expected_scales = scales[128 + row :, (128 + k) // block :][:32, : 128 // block]
        np.testing.assert_array_equal(found[1], expected_scales)
        assert_product(found[2], x.astype(float), expected)


def test_a_step_may_be_one_block_deep(device, rng):
    w, values, _ = packed_weights(rng, (70, 96), "nvfp4")
    x = rng.standard_normal((20, 96)).astype(np.float16)
    assert_product(multiply(device, x, w, (16, 64, 16))[0], x.astype(float), values)


def test_the_library_takes_packed_weights(device, rng):
    x = rng.standard_normal((20, 160)).astype(np.float16)
    a, wide = device.put(x), {"out_dtype": "float32"}
    (w, y), (v, z) = (
        (device.put(w), values)
        for w, values, _ in (
            packed_weights(rng, (2, 40, 160), "narrow"),
            packed_weights(rng, (2, 50, 160), "coded"),
        )
    )
    np.testing.assert_array_equal(device.get(w.dequantize()), y)
    x = x.astype(float)
    assert_product(device.get(qt.ops.gemm(a, w, **wide)), x, y)
    for found, values in zip(qt.ops.grouped_gemm([a, a], [w, v], **wide), (y, z), strict=True):
        assert_product(device.get(found), x, values)
    found = device.get(qt.ops.moe_gemm(a, v, device.put(np.array([7, 13], np.int32)), **wide))
    assert_product(found[:7], x[:7], z[0])
    assert_product(found[7:], x[7:], z[1])


def test_a_kernel_cannot_store_to_packed_weights(rng):
    @qt.jit
    def write(w):
        w.store((0, 0), w.load((0, 0), (16, 64)))

    with qt.simulate("sm_90a"), pytest.raises(qt.CompileError, match="`w`, which is packed"):
        write[(1,)](packed_weights(rng, (16, 64), "nvfp4")[0])


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("kind", ["nvfp4", "coded"])
def test_hopper_decodes_with_few_instructions_and_no_staging(rng, kind, dtype, tmp_path):
    w = packed_weights(rng, (128, 1024), kind)[0]
    x, c = np.zeros((16, 1024), dtype), np.zeros((16, 128), dtype)
    with qt.simulate("sm_90a"):
        compiled = gemm.warmup(qt.view(x), w, qt.view(c), 16, 128, 256, num_warps=8)
    assert "transform" not in compiled.asm["tilegpu"]
    (loop,) = innermost_loops(disassemble(compiled, tmp_path), "HGMMA")
    assert len(loop) <= 24 * sum("HGMMA" in each for each in loop)


def test_weights_of_another_shape_may_take_the_same_memory(rng):
    """An allocator reuses addresses, and padding gives both the same arrays."""
    w, values, _ = packed_weights(rng, (32, 64), "nvfp4")
    fewer = qt.ScaledTensor(w.data, w.scales, "nvfp4", scale_layout="packed:20x64")
    x = rng.standard_normal((4, 64)).astype(np.float16)
    with qt.simulate("sm_90a"):
        for each in (fewer, w):
            found = qt.ops.gemm(x, each, out_dtype="float32")
            assert_product(found, x.astype(float), values[: each.shape[0]])


@pytest.mark.parametrize("kind", ["narrow", "coded"])
@pytest.mark.parametrize("layout", ["row", "natural"])
@pytest.mark.parametrize("side", ["lhs", "rhs"])
def test_blocks_must_lie_along_the_contracted_axis(rng, kind, layout, side):
    @qt.jit
    def square(a, w, c, SIDE: tl.constexpr):
        x, y = a.load((0, 0), (64, 64)), w.load((0, 0), (64, 64))
        c.store((0, 0), tl.dot(x.T, y.T) if SIDE == "lhs" else tl.dot(x, y))

    a = qt.quantize(rng.standard_normal((64, 64)), "mxfp8", scale_layout=layout)
    w = packed_weights(rng, (64, 64), kind)[0]
    with qt.simulate("sm_90a"), pytest.raises(qt.CompileError, match=f"blocks of {side} do not"):
        square[(1,)](a, w, qt.view(poisoned((64, 64))), side)
