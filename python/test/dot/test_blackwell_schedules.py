"""What only Blackwell does: each technique applies where it should, and is right."""

import re

import ml_dtypes
import numpy as np
import pytest
from gemm_kernels import product, wide_gemm
from launching import disassemble, poisoned, small_integers
from reference import blocked, decode, random_bytes, relative_error

import quartile as qt
import quartile.language as tl

HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


@pytest.fixture(autouse=True)
def blackwell():
    with qt.simulate("sm_100a"):
        yield


def place(data, offset):
    """A copy whose address is `offset` more than a multiple of 32."""
    memory = np.empty(data.size + 32, np.uint8)
    start = (offset - memory.ctypes.data) % 32
    placed = memory[start : start + data.size].reshape(data.shape)
    placed[...] = data
    return placed


def operand(rng, kind, *shape, offset=0, exact=True):
    """What a kernel takes, and its values."""
    if kind in HALVES:
        array = small_integers(rng, shape, HALVES[kind])
        return qt.view(array), array.astype(np.float64)
    data, scales = random_bytes(rng, shape, kind, exact)
    tensor = qt.ScaledTensor(place(data, offset), blocked(scales), kind, scale_layout="blocked")
    return tensor, decode(data, scales, kind)


def multiply(rng, kinds, shape, tile, *, offset=0, dtype=np.float32, **options):
    (a, x), (b, y) = (
        operand(rng, kind, rows, shape[2], offset=offset)
        for kind, rows in zip(kinds, shape, strict=False)
    )
    framed = poisoned((shape[0] + 1, shape[1]), dtype)
    grid = qt.cdiv(shape[0], tile[0]), qt.cdiv(shape[1], tile[1])
    kernel = wide_gemm[grid](a, b, qt.view(framed[:-1]), *tile, **options)
    # Only sums of FP8 are not exact.
    slack = 1e-6 * (np.abs(x) @ np.abs(y).T) * ("mxfp8" in kinds)
    assert (np.abs(framed[:-1] - (x @ y.T).astype(dtype)) <= slack).all()
    assert np.isnan(framed[-1]).all()
    return kernel


@pytest.mark.parametrize("weights", ["nvfp4", "mxfp4", "mxfp8"])
@pytest.mark.parametrize(
    ("tile", "options"),
    [
        ((16, 128, 512), {"split_k": 2}),
        ((128, 128, 128), {"warp_specialize": False}),
        ((256, 256, 128), {"persistent": True}),
        ((96, 256, 256), {"num_ctas": 2}),
    ],
)
def test_weights_are_decoded_into_tensor_memory(rng, weights, tile, options):
    kernel = multiply(rng, ("bfloat16", weights), (tile[0] + 3, 264, 1056), tile, **options)
    assert "tcgen05.st" in kernel.asm["ptx"] and kernel.n_spills == 0


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_every_code_is_decoded_with_every_scale(format, dtype):
    block = 16 if format == "nvfp4" else 32
    codes = np.arange(256 if format == "mxfp4" and dtype == "bfloat16" else 128, dtype=np.uint8)
    if format == "mxfp4":  # Larger values are infinite, and would spoil their row's other sums.
        codes = np.where(codes > 252, 255, codes + (dtype == "float16") * np.uint8(64))
    data = np.tile((np.arange(8) * 0x22 + 0x10).astype(np.uint8), (len(codes), 4))
    scales = np.repeat(codes[:, None], 64 // block, 1)
    w, c = qt.ScaledTensor(data, scales, format), poisoned((64, len(codes)))
    wide_gemm[1, len(codes) // 128](
        qt.view(np.eye(64, dtype=HALVES[dtype])), w, qt.view(c), 64, 128, 64
    )
    np.testing.assert_array_equal(c.T, decode(data, scales, format))


@pytest.mark.parametrize("kinds", [("mxfp8", "mxfp4"), ("mxfp4", "mxfp8")])
@pytest.mark.parametrize("tile", [(128, 128, 128), (256, 256, 256), (128, 16, 128)])
def test_tma_pads_fp4_that_meets_fp8(rng, kinds, tile):
    kernel = multiply(rng, kinds, (256, 256, 640), tile)
    assert "padded" in kernel.asm["tilegpu"] and "cvt.rn.f16x2.e2m1x2" not in kernel.asm["ptx"]
    assert tile[1] == 16 or '"transform"' not in kernel.asm["tilegpu"]


@pytest.mark.parametrize(
    ("depth", "step", "offset"), [(512, 128, 16), (544, 128, 0), (512, 64, 0), (96, 32, 0)]
)
def test_threads_pad_what_tma_cannot(rng, depth, step, offset):
    kernel = multiply(rng, ("mxfp8", "mxfp4"), (130, 200, depth), (128, 128, step), offset=offset)
    assert "padded" not in kernel.asm["tilegpu"] and "e2m1x2" not in kernel.asm["ptx"]


@pytest.mark.parametrize("kind", ["nvfp4", "mxfp8", "float16"])
@pytest.mark.parametrize("tile", [(256, 192), (192, 256)])
def test_a_pair_multiplies_192_columns(rng, kind, tile):
    shape, depth = (*(2 * side + 72 for side in tile), 512), 64 if kind in HALVES else 256
    kernel = multiply(rng, (kind, kind), shape, (*tile, depth), persistent=True)
    assert re.search("tilegpu.mma pair .* columns 192", kernel.asm["tilegpu"])


@pytest.mark.parametrize("tile", [(256, 256, 256), (256, 192, 256), (128, 64, 256)])
def test_tma_stores_by_default(rng, tile):
    kernel = multiply(rng, ("mxfp4",) * 2, (300, 392, 256), tile, dtype=np.float16, persistent=True)
    assert "tma_store" in kernel.asm["tilegpu"] and "st.global" not in kernel.asm["ptx"]


@pytest.mark.parametrize("kind", ["nvfp4", "mxfp4", "bfloat16"])
@pytest.mark.parametrize(
    ("tile", "options", "ctas"),
    [
        ((512, 256), {"num_ctas": 4, "persistent": True}, 4),
        ((128, 512), {"num_ctas": 4, "split_k": 2}, 8),
        ((1024, 64), {"num_ctas": 8}, 8),
        ((512, 192), {"num_ctas": 4, "warp_specialize": False}, 4),
        ((256, 128), {"num_ctas": 4}, 2),
        ((512, 64), {"num_ctas": 4, "split_k": 4}, 8),
    ],
)
def test_several_pairs_share_a_factor(rng, kind, tile, options, ctas):
    depth = 64 if kind in HALVES else 256
    shape = tile[0] + 40, tile[1], 9 * depth
    kernel = multiply(rng, (kind, kind), shape, (*tile, depth), **{"split_k": 1} | options)
    assert kernel.metadata.num_ctas == ctas
    assert ("by_half" in kernel.asm["tilegpu"]) == (ctas // options.get("split_k", 1) > 2)


@qt.jit
def quantizing_gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    sums = product(a, b, m, n, tl.zeros((BM, BN), tl.float32), 256)
    c.store((m, n), tl.quantize(sums, c.format))


@pytest.mark.parametrize("format", ["nvfp4", "mxfp8"])
@pytest.mark.parametrize(
    ("tile", "options"),
    [((256, 256), {}), ((128, 256), {"num_ctas": 2}), ((128, 128), {"split_k": 2})],
)
def test_a_cluster_writes_blocked_scales(target, rng, format, tile, options):
    (a, x), (b, y) = (operand(rng, "mxfp4", rows, 512) for rows in (300, 288))
    expected = qt.quantize(
        (x @ y.T).astype(np.float32),
        format,
        global_scale=1.0 if format == "nvfp4" else None,
        scale_layout="blocked",
    )
    c = qt.empty_scaled(expected.shape, format, like=expected)
    c.data[...] = c.scales[...] = 0xFF
    kernel = quantizing_gemm[qt.cdiv(300, tile[0]), qt.cdiv(288, tile[1])](
        a, b, c, *tile, **options
    )
    assert kernel.metadata.num_ctas == 2
    np.testing.assert_array_equal(c.scales, expected.scales)
    np.testing.assert_array_equal(c.dequantize(), expected.dequantize())


@qt.jit
def three_products(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    first = second = third = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], BK):
        x = a.load((0, k), (BM, BK))
        first = tl.dot(x, b.load((0, k), (BN, BK)).T, first)
        second = tl.dot(x, b.load((BN, k), (BN, BK)).T, second)
        third = tl.dot(x, b.load((2 * BN, k), (BN, BK)).T, third)
    c.store((0, 0), first + 2 * second - third)


@pytest.mark.parametrize(
    ("kind", "rows", "options", "uses"),
    [
        ("nvfp4", 128, {}, 4),
        ("nvfp4", 256, {"num_ctas": 2}, 4),
        ("nvfp4", 128, {"warp_specialize": False}, 4),
        ("nvfp4", 128, {"collector": False}, 0),
        ("mxfp8", 128, {}, 0),
        ("mxfp8", 128, {"collector": True}, 8),
    ],
)
def test_dots_share_a_factor_through_the_collector(rng, kind, rows, options, uses):
    (a, x), (b, y) = operand(rng, kind, rows, 768), operand(rng, kind, 192, 768)
    c = poisoned((rows, 64))
    ptx = three_products[1,](a, b, qt.view(c), rows, 64, 256, **options).asm["ptx"]
    assert relative_error(c, x @ (y[:64] + 2 * y[64:128] - y[128:]).T) <= 1e-6 * (kind == "mxfp8")
    assert [ptx.count(f"::a::{use}") for use in ("fill", "use", "lastuse")] == [uses] * 3


@pytest.mark.parametrize("kind", ["nvfp4", "mxfp4"])
@pytest.mark.parametrize(
    ("target", "tile", "option", "mmas"),
    [
        ("sm_103a", (256, 256, 256), True, 3),
        ("sm_103a", (128, 128, 512), True, 6),
        ("sm_103a", (128, 256, 256), None, 4),
        ("sm_103a", (128, 64, 256), True, 4),
        ("sm_100a", (128, 128, 256), True, 4),
    ],
)
def test_deep_mmas_take_96_of_k(rng, kind, target, tile, option, mmas):
    with qt.simulate(target):
        kernel = multiply(rng, (kind, kind), (256, 256, 1152), tile, deep_mmas=option)
    assert kernel.asm["ptx"].count("tcgen05.mma") == mmas
    assert any("no deep MMAs" in each for each in kernel.remarks) == bool(option and mmas == 4)


def test_a_vector_product_loads_32_bytes_and_ignores_alignment():
    results = []
    for offset in (0, 16):
        rng = np.random.default_rng(1)
        (a, x), (b, y) = (
            operand(rng, "nvfp4", rows, 4096, offset=offset, exact=False) for rows in (8, 1)
        )
        results.append(poisoned((8, 1)))
        kernel = wide_gemm[2, 1](a, b, qt.view(results[-1]), 4, 1, 2048, num_warps=2)
        assert (".v8.b32" in kernel.asm["ptx"]) == (offset == 0)
        np.testing.assert_allclose(results[-1], x @ y.T, rtol=1e-4)
    np.testing.assert_array_equal(*results)


def test_a_persistent_pair_starts_and_ends_lightly(rng, tmp_path):
    kernel = multiply(rng, ("nvfp4",) * 2, (512, 512, 256), (256, 256, 256), persistent=True)
    sass = disassemble(kernel, tmp_path)
    assert "MEMBAR.ALL.GPU" not in sass
    # The divisions that find the first tile come before the wait for the cluster.
    ptx = kernel.asm["ptx"]
    assert re.search(r"div\.[su]32", ptx).start() < ptx.index("barrier.cluster.wait")
