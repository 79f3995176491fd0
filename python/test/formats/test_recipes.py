"""Stochastic rounding, square blocks, four over six, the transform and the two-way quantiser."""

import contextlib
import itertools
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from launching import AsView, launch, poisoned
from ml_dtypes import bfloat16

import quartile as qt
import quartile.language as tl
from quartile._formats import both_ways, quantization
from quartile._formats.recipe_kernels import quantize_kernel
from quartile._formats.recipes import Recipe

SIGNS = np.array([1 if each == "+" else -1 for each in "+++-+------+-+--"])
RECIPES = [
    ("nvfp4", {"rounding": "stochastic", "seed": 2**40 + 3}),
    ("nvfp4", {"block": (16, 16), "scale_rule": "four_over_six"}),
    ("nvfp4", {"scale_rule": "four_over_six", "rounding": "stochastic", "hadamard": True}),
    ("mxfp4", {"block": (32, 32), "rounding": "stochastic", "seed": -1, "hadamard": True}),
    ("mxfp8", {"rounding": "stochastic", "scale_rule": "rceil"}),
]


@contextlib.contextmanager
def by_kernels():
    """Host arrays otherwise go to NumPy."""
    with (
        mock.patch.object(quantization, "is_on_host", lambda _: False),
        mock.patch.object(both_ways, "is_on_host", lambda _: False),
    ):
        yield


def wide_ranging(rng, *shape):
    x = rng.standard_normal(shape) * 2.0 ** rng.integers(-12, 4, (*shape[:-1], 1))
    x[..., 3, :16], x[..., 5, 1] = 0, -0.0
    return x.astype(bfloat16)


def assert_same(device, found, expected):
    found = found.with_scale_layout("natural")
    expected = expected.with_scale_layout("natural")
    np.testing.assert_array_equal(device.get(found.scales), expected.scales)
    np.testing.assert_array_equal(device.get(found.data), expected.data)
    if isinstance(expected.global_scale, float | None):
        assert found.global_scale == expected.global_scale
    else:
        np.testing.assert_array_equal(device.get(found.global_scale), expected.global_scale)


def rotation(size):
    bits = np.arange(size)[:, None] & np.arange(size)
    return np.resize(SIGNS, size)[:, None] * (-1.0) ** np.bitwise_count(bits) / size**0.5


@pytest.mark.parametrize(("format", "recipe"), RECIPES, ids=str)
def test_kernels_give_the_bits_of_the_host(device, rng, format, recipe):
    x = wide_ranging(rng, 2, 75, 96)
    x[1, 70, 40] = np.nan
    for scale in (None, "row")[: 1 if "block" in recipe else 2]:
        with by_kernels():
            found = qt.quantize(device.put(x), format, global_scale=scale, **recipe)
        assert_same(device, found, qt.quantize(x, format, global_scale=scale, **recipe))


@pytest.mark.parametrize(("format", "recipe"), RECIPES[1:4], ids=str)
def test_both_ways(device, rng, format, recipe):
    x = wide_ranging(rng, 75, 70)
    expected = qt.quantize_both_ways(x, format, **recipe)
    with by_kernels():
        found = qt.quantize_both_ways(device.put(x), format, **recipe)
    for pair in zip(found, expected, strict=True):
        assert_same(device, *pair)
    block = 16 if format == "nvfp4" else 32
    rows, columns = (each.dequantize() for each in expected)
    columns = (
        columns.reshape(70, -1, block) @ rotation(block).T if "hadamard" in recipe else columns
    )
    for values, matrix in ((rows, x), (columns.reshape(70, -1), x.T)):
        padded = np.pad(matrix.astype(float), [(0, 0), (0, -matrix.shape[1] % block)])
        assert np.linalg.norm(values - padded) < 0.3 * np.linalg.norm(padded)


@pytest.mark.parametrize(
    ("format", "dtype", "options"),
    [
        ("nvfp4", bfloat16, {}),
        ("nvfp4", np.float16, {"global_scales": (0.03, 0.03)}),
        ("nvfp4", np.float32, {"global_scales": (0.03, 0.7)}),
        ("mxfp4", bfloat16, {"scale_rule": "rceil"}),
        ("mxfp8", np.float32, {"global_scales": (3.0, 3.0)}),
    ],
    ids=str,
)
def test_square_blocks_both_ways(device, rng, format, dtype, options):
    x = wide_ranging(rng, 139, 150).astype(dtype)
    x[70, 140], x[138, 3] = np.nan, -np.inf
    options = options | {"block": (16, 16) if format == "nvfp4" else (32, 32)}
    with by_kernels():
        found = qt.quantize_both_ways(device.put(x), format, **options)
    for pair in zip(found, qt.quantize_both_ways(x, format, **options), strict=True):
        assert_same(device, *pair)


@pytest.mark.parametrize("hadamard", [False, True])
def test_an_infinity_is_clipped_unless_it_should_show(device, rng, hadamard):
    x = rng.standard_normal((20, 40), np.float32)
    x[3, 5], x[18, 0] = -np.inf, np.nan
    for saturate in (True, False):
        options = {"hadamard": hadamard, "saturate": saturate}
        expected = qt.quantize_both_ways(x, "nvfp4", **options)
        with by_kernels():
            found = qt.quantize_both_ways(device.put(x), "nvfp4", **options)
        scales = [float(each.global_scale) for each in (*found, *expected)]
        assert scales[:2] == scales[2:] and list(np.isfinite(scales)) == [saturate] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"global_scales": (1.0, None)}, "global_scales must be two"),
        ({"global_scales": (1.0, 1.0), "saturate": False}, "leave out global_scales"),
        ({"saturate": None}, "True or False"),
        ({"block": np.array([16, 16])}, "block must be one of"),
    ],
)
def test_refusals_of_both_ways(options, message):
    with pytest.raises(qt.Error, match=message):
        qt.quantize_both_ways(np.ones((32, 32), np.float32), "nvfp4", **options)


def test_square_blocks_make_both_copies_equal(rng):
    rows, columns = qt.quantize_both_ways(wide_ranging(rng, 48, 80), "nvfp4", block=(16, 16))
    np.testing.assert_array_equal(rows.dequantize(), columns.dequantize().T)


@pytest.mark.parametrize(
    ("recipe", "thousandths"),
    [
        ({}, 9.0),
        ({"scale_rule": "four_over_six"}, 7.6),
        ({"block": (16, 16)}, 12.4),
        ({"rounding": "stochastic"}, 18.8),
    ],
    ids=str,
)
def test_the_published_errors(rng, recipe, thousandths):
    x = rng.standard_normal((1024, 1024), np.float32)
    error = np.mean((qt.quantize(x, "nvfp4", **recipe).dequantize() - x) ** 2)
    assert 1000 * error == pytest.approx(thousandths, abs=0.15)


def test_the_transform_is_the_recipes(rng):
    x = rng.standard_normal((8, 64), np.float32)
    rotated = (x.reshape(8, -1, 32).astype(float) @ rotation(32)).reshape(8, 64)
    found = qt.quantize(x, "mxfp8", hadamard=True, scale_rule="rceil").dequantize()
    np.testing.assert_allclose(found, rotated, rtol=2**-4, atol=1e-4)


@qt.jit
def round_by(x, noise, out, FORMAT: tl.constexpr, HARDWARE: tl.constexpr):
    at = tl.program_id(0) * 32, 0
    tile, bytes = x.load(at, (32, 32)), noise.load(at, (32, 32))
    out.store(at, tl.quantize(tile, FORMAT, noise=bytes, hardware=HARDWARE).dequantize())


@pytest.mark.parametrize(
    ("format", "hardware"), [*itertools.product(["mxfp4", "mxfp8"], [False, True])]
)
def test_the_mean_over_all_noise_is_the_value(device, rng, format, hardware):
    largest = 6 if format == "mxfp4" else 448
    row = np.r_[largest, rng.uniform(-1, 1, 31) * largest * 2.0 ** -rng.integers(0, 8, 31)]
    x, noise = np.tile(row.astype(np.float32), (256, 1)), np.arange(256, dtype=np.uint8)
    out, noise = poisoned((256, 32)), np.tile(noise[:, None], (1, 32))
    compiled = launch(device, round_by, (8,), *map(AsView, (x, noise, out)), format, hardware)
    step = out.max(0) - out.min(0)
    assert (np.abs(out.mean(0, float) - x[0]) <= step / (256 if hardware else 512) + 1e-7).all()
    assert ("cvt.rs" in compiled.asm["ptx"]) == (
        hardware and device.target in ("sm_100a", "sm_103a")
    )


def test_a_seed_decides_the_bits(rng):
    x = rng.standard_normal((16, 64), np.float32)
    seeds = 1, np.array([1]), 2, 2**32 + 1
    data = [qt.quantize(x, "nvfp4", rounding="stochastic", seed=each).data for each in seeds]
    assert [np.array_equal(data[0], each) for each in data[1:]] == [True, False, False]


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("mxfp4", {"scale_rule": "four_over_six"}, "is for nvfp4"),
        ("nvfp4", {"rounding": "up"}, "rounding must be one of"),
        ("nvfp4", {"block": (32, 32)}, "block must be one of"),
        ("nvfp4", {"block": (16, 16), "global_scale": "row"}, "for each of its rows"),
        ("mxfp8", {"hadamard": True, "scale_layout": "row"}, "takes no other"),
        ("nvfp4", {"seed": 0.5}, "seed must be an integer"),
        ("nvfp4", {"seed": 2**64}, "must fit in 64 bits"),
        ("nvfp4", {"seed": np.zeros(2, np.int64)}, "one int64"),
    ],
)
def test_refusals(format, options, message):
    with pytest.raises(qt.Error, match=message):
        qt.quantize(np.ones((32, 32), np.float32), format, **options)


def test_the_bits_are_those_of_torchaos_kernels(tmp_path):
    """The global scale is a power of two, since those kernels divide approximately."""
    torch = pytest.importorskip("torch")
    pytest.importorskip("torchao")
    torch.manual_seed(0)
    x, scale, path = torch.randn(128, 256).bfloat16(), 2.0**-8, tmp_path / "bits.pt"
    torch.save((x, tuple(SIGNS.tolist()), torch.tensor(2688 * scale)), path)
    script = Path(__file__).with_name("torchao_training.py")
    subprocess.run([sys.executable, "-m", "quartile.triton", script, path], check=True)
    recipes = {"block": (16, 16)}, {"hadamard": True}
    for recipe, expected in zip(recipes, torch.load(path), strict=True):
        found = qt.quantize_both_ways(x, "nvfp4", global_scales=(scale, scale), **recipe)
        for ours, (data, scales) in zip(found, expected, strict=True):
            assert (ours.scales.flatten() != scales.view(torch.uint8)).sum() == 0
            assert (ours.data != data).sum() == 0


@pytest.mark.parametrize("hadamard", [False, True])
def test_threads_hold_whole_blocks_of_both_orientations(hadamard):
    x = np.ones((192, 320), bfloat16)
    outs = [qt.empty_scaled(shape, "nvfp4", like=x) for shape in (x.shape, x.T.shape)]
    settings = (64, 64), 16, (Recipe(), Recipe(hadamard=hadamard))
    with qt.simulate("sm_90a"):
        kernel = quantize_kernel.warmup(qt.view(x), *outs, 0, None, *settings, num_warps=4)
    assert "shfl.sync.bfly" not in kernel.asm["ptx"]


@qt.jit
def rotate(x, y, TILE: tl.constexpr, SIZE: tl.constexpr, DOWN: tl.constexpr):
    at = tl.program_id(0) * TILE[0], tl.program_id(1) * TILE[1]
    tile = x.load(at, TILE)
    y.store(at, tl.hadamard(tile.T, SIZE).T if DOWN else tl.hadamard(tile, SIZE))


@pytest.mark.parametrize(
    ("tile", "size", "is_down"),
    [((16, 256), 16, False), ((32, 256), 64, False), ((64, 128), 16, True)],
)
def test_a_transform_stays_within_threads(device, rng, tile, size, is_down):
    x = rng.integers(-2, 3, (128, 384)).astype(bfloat16)
    y, grid = device.put(np.full_like(x, np.nan)), (128 // tile[0], qt.cdiv(384, tile[1]))
    kernel = rotate[grid](qt.view(device.put(x)), qt.view(y), tile, size, is_down, num_warps=4)
    turn = np.transpose if is_down else np.asarray
    unsigned = np.resize(SIGNS, size)[:, None] * rotation(size)
    expected = turn(x).astype(float).reshape(-1, size) @ unsigned
    np.testing.assert_array_equal(turn(device.get(y)).astype(float).reshape(-1, size), expected)
    assert "convert_layout" not in kernel.asm["tilegpu"]


@qt.jit
def quantize_a_tile_behind(x, rows, columns):
    tile = x.load((0, 0), (64, 64))
    for n in range(0, x.shape[1], 64):
        later = x.load((0, n + 64), (64, 64))
        rows.store((0, n), tl.quantize(tile, "mxfp4"))
        columns.store((n, 0), tl.quantize(tile.T, "mxfp4"))
        tile = later


def test_threads_hold_whole_blocks_of_a_tile_that_a_loop_carries(device, rng):
    x = wide_ranging(rng, 64, 192)
    source = device.put(x)
    outs = [qt.empty_scaled(shape, "mxfp4", like=source) for shape in (x.shape, x.T.shape)]
    kernel = quantize_a_tile_behind[(1,)](qt.view(source), *outs, num_warps=4)
    for found, matrix in zip(outs, (x, x.T), strict=True):
        assert_same(device, found, qt.quantize(matrix, "mxfp4"))
    assert "shfl.sync.bfly" not in kernel.asm["ptx"]
