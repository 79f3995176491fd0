"""The kernels behind `quantize` and `dequantize` on a GPU give the host's bits."""

import ml_dtypes
import numpy as np
import pytest
import reference

import quartile as qt
import quartile.language as tl
from quartile._formats import kernels, tiling


def awkward(rng, shape):
    """Blocks of widely varying size, with ties, zeros, subnormals, infinities and a NaN."""
    sizes = 2.0 ** rng.integers(-20, 20, (*shape[:-1], shape[-1] // 32)).repeat(32, -1)
    x = (rng.standard_normal(shape) * sizes).astype(np.float32)
    x[..., 0, :32] = np.arange(-16, 16) * 0.375
    x[..., 1, :32] = 0
    x[..., 2, :32] = 1e-39
    x[..., 3, 0], x[..., 4, 0], x[..., 5, 0] = np.inf, -np.inf, np.nan
    return x


def every_code(rng, shape, dtype):
    """All 16-bit codes in turn, so that a block has like ones, but for some from anywhere."""
    codes = np.resize(np.arange(1 << 16, dtype=np.uint16), shape)
    strays = rng.random(shape) < 0.02
    codes[strays] = rng.integers(0, 1 << 16, strays.sum())
    return rng.permuted(codes.reshape(-1, 256), axis=1).reshape(shape).view(dtype)


def transposed(x):
    return np.ascontiguousarray(x.mT).mT


def unaligned(x):
    return np.concatenate([x[..., :1], x], -1)[..., 1:]


def poisoned(device, shape, format, layout, global_scale=None):
    settings = {"scale_layout": layout, "global_scale": global_scale}
    out = qt.empty_scaled(shape, format, like=np.empty(0), **settings)
    out.data[...] = out.scales[...] = 0x7F
    return device.put(out)


def assert_same_bits(device, out, expected):
    np.testing.assert_array_equal(device.get(out.scales), expected.scales)
    np.testing.assert_array_equal(device.get(out.data), expected.data)


@pytest.fixture(params=["few", "many"])
def size(request, monkeypatch):
    """Small arrays get the tiles of large ones too."""
    if request.param == "many":
        monkeypatch.setattr(tiling, "_FEW_ELEMENTS", 0)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("arrange", [np.asarray, transposed, unaligned])
@pytest.mark.parametrize(
    ("format", "layout", "rule", "dtype", "shape", "global_scale"),
    [
        ("nvfp4", "blocked", "floor", ml_dtypes.bfloat16, (130, 160), 300.0),
        ("nvfp4", "natural", "floor", np.float32, (2, 2, 7, 96), 0.7),
        ("mxfp4", "blocked", "floor", np.float16, (2, 24, 160), None),
        ("mxfp4", "natural", "rceil", np.float32, (40, 64), 3.0),
        ("mxfp8", "blocked", "rceil", np.float64, (40, 96), None),
    ],
)
def test_quantize(device, rng, format, layout, rule, dtype, shape, global_scale, arrange):
    x = awkward(rng, shape).astype(dtype)
    expected = qt.quantize(
        x, format, scale_rule=rule, scale_layout=layout, global_scale=global_scale
    )
    out = poisoned(device, shape, format, layout, global_scale)
    kernels.quantize(device.put(arrange(x)), out, rule)
    assert_same_bits(device, out, expected)


@pytest.mark.parametrize(
    ("format", "dtype", "arrange", "global_scale"),
    [
        ("nvfp4", ml_dtypes.bfloat16, np.asarray, 0.37),
        ("nvfp4", np.float16, transposed, 5.0),
        ("mxfp4", ml_dtypes.bfloat16, transposed, None),
        ("mxfp4", np.float16, np.asarray, None),
        ("mxfp8", ml_dtypes.bfloat16, np.asarray, 1.3),
        ("mxfp8", np.float16, transposed, None),
        ("nvfp4", np.float16, unaligned, 0.01),
        ("mxfp4", np.float16, lambda x: unaligned(transposed(x).T).T, None),
    ],
)
def test_every_code(device, rng, size, format, dtype, arrange, global_scale):
    x = every_code(rng, (144, 480), dtype)
    out = poisoned(device, x.shape, format, "blocked", global_scale)
    kernels.quantize(device.put(arrange(x)), out, "floor")
    assert_same_bits(device, out, qt.quantize(x, format, global_scale=global_scale))


def test_a_grid_of_several_layers(device, rng, monkeypatch):
    monkeypatch.setattr(tiling, "_MOST_PROGRAMS", 4)
    x = awkward(rng, (3, 40, 64))
    frame = poisoned(device, (4, 40, 64), "mxfp4", "blocked")
    out = qt.ScaledTensor(frame.data[:3], frame.scales[:3], "mxfp4", scale_layout="blocked")
    kernels.quantize(device.put(x), out, "floor")
    assert_same_bits(device, out, qt.quantize(x, "mxfp4"))
    assert all((device.get(each)[3] == 0x7F).all() for each in (frame.data, frame.scales))


@qt.jit
def quantize_transpose(x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    m, n = tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS
    out.store((n, m), tl.quantize(x.load((m, n), (ROWS, COLUMNS)).T, out.format))


@pytest.mark.parametrize("tile", [(128, 128), (32, 256), (256, 16)])
def test_a_kernel_that_transposes(device, rng, tile):
    x = every_code(rng, (288, 232), ml_dtypes.bfloat16)
    out = poisoned(device, x.T.shape, "nvfp4", "blocked")
    grid = tuple(map(qt.cdiv, x.shape, tile))
    compiled = quantize_transpose[grid](qt.view(device.put(x)), out, *tile)
    assert_same_bits(device, out, qt.quantize(x.T, "nvfp4", global_scale=1.0))
    assert "shfl" not in compiled.asm["ptx"]
    assert "ldmatrix" in compiled.asm["ptx"]
    assert compiled.n_spills == 0


@qt.jit
def quantize_pieces(x, out, WIDTH: tl.constexpr):
    offsets = tl.program_id(0) * 4 - 1, tl.program_id(1) * WIDTH - 16
    out.store(offsets, tl.quantize(x.load(offsets, (4, WIDTH)), "nvfp4"))


@pytest.mark.parametrize("width", [16, 32, 48, 128])
def test_padding_is_zeroed_by_tiles_that_straddle_atoms(device, rng, width):
    x = awkward(rng, (9, 160))
    out = poisoned(device, x.shape, "nvfp4", "blocked")
    quantize_pieces[4, qt.cdiv(200, width)](qt.view(device.put(x)), out, width)
    assert_same_bits(device, out, qt.quantize(x, "nvfp4", global_scale=1.0))


def quantize_rows(device, x, format, layout):
    factors = device.put(np.full((*x.shape[:-1], 1), np.nan, np.float32))
    out = poisoned(device, x.shape, format, layout)
    kernels.quantize_rows(device.put(x), out, factors, "floor")
    return out._with_global_scale(factors)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("format", "layout", "dtype", "shape", "arrange"),
    [
        ("nvfp4", "blocked", ml_dtypes.bfloat16, (130, 160), np.asarray),
        ("nvfp4", "blocked", np.float16, (7, 2880), np.asarray),
        ("nvfp4", "natural", np.float32, (6, tiling.MOST_HELD_DEPTH + 32), np.asarray),
        ("nvfp4", "blocked", np.float64, (2, 2, 7, 32), np.asarray),
        ("mxfp4", "blocked", np.float32, (9, 608), np.asarray),
        ("mxfp8", "natural", ml_dtypes.bfloat16, (40, 288), transposed),
    ],
)
def test_a_scale_for_each_row(device, rng, size, format, layout, dtype, shape, arrange):
    x = awkward(rng, shape).astype(dtype)
    x[..., -1, :] = np.inf
    expected = qt.quantize(x, format, global_scale="row", scale_layout=layout)
    out = quantize_rows(device, arrange(x), format, layout)
    np.testing.assert_array_equal(device.get(out.global_scale), expected.global_scale)
    assert_same_bits(device, out, expected)


def test_row_scales_take_one_pass(target, rng, size):
    x = rng.standard_normal((4, 14336)).astype(np.float16)
    out = qt.empty_scaled(x.shape, "nvfp4", like=x)
    with qt.sim.profile() as launches:
        kernels.quantize_rows(x, out, np.empty((4, 1), np.float32), "floor")
        kernels.quantize(x, out, "floor")
    by_rows, plain = (each.total.global_read_bytes for each in launches)
    assert by_rows == plain


@pytest.mark.parametrize("shape", [(0, 32), (3, 0), (0, 3, 32)])
def test_row_scales_of_nothing(device, shape):
    out = quantize_rows(device, np.ones(shape, np.float32), "nvfp4", "blocked")
    ones = np.ones((*shape[:-1], 1), np.float32)
    np.testing.assert_array_equal(device.get(out.global_scale), ones, strict=True)


def test_default_global_scale(device, rng):
    for x in (
        awkward(rng, (130, 160)),
        np.zeros((3, 32)),
        np.full((128, 128), np.inf),
        np.full((3, 32), 1e-40),
        np.ones((0, 32)),
    ):
        x = x.astype(np.float32)
        found = device.get(kernels.default_global_scale(device.put(x)))
        assert found == qt.quantize(x, "nvfp4").global_scale


@pytest.mark.parametrize("format", reference.FORMATS)
def test_dequantize(device, rng, format):
    tensor, _ = reference.random_scaled(rng, (2, 130, 160), format, global_scale=0.3)
    out = device.put(np.full(tensor.shape, np.nan, np.float16))
    kernels.dequantize(device.put(tensor), out)
    np.testing.assert_array_equal(device.get(out), tensor.dequantize("float16"))
