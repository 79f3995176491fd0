"""`qt.pack` on the host: the bytes that come back, and what it refuses."""

import copy
import pickle

import numpy as np
import pytest
import reference

import quartile as qt

SHAPES = [(16, 64), (1, 32), (37, 160), (3, 48, 2880), (2, 1, 5, 96), (0, 64), (16, 0), (0, 8, 32)]


def pack(w):
    return qt.pack(w, target="sm_90a")


def weights(rng, shape, format, codes):
    data = rng.integers(0, 256, (*shape[:-1], shape[-1] // 2), np.uint8)
    scales = rng.integers(*codes, (*shape[:-1], shape[-1] // reference.BLOCK[format]))
    return qt.ScaledTensor(data, scales.astype(np.uint8), format, global_scale=0.5)


def assert_same_bytes(found, expected):
    natural = found.with_scale_layout("natural")
    np.testing.assert_array_equal(natural.data, expected.data, strict=True)
    np.testing.assert_array_equal(natural.scales, expected.scales, strict=True)
    assert (found.shape, found.global_scale) == (expected.shape, expected.global_scale)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    ("format", "codes"),
    [
        ("nvfp4", (0, 128)),
        ("nvfp4", (0, 256)),
        ("mxfp4", (0, 12)),
        ("mxfp4", (110, 132)),
        ("mxfp4", (240, 255)),
        ("mxfp4", (0, 256)),
    ],
    ids=str,
)
def test_every_code_comes_back(rng, shape, format, codes):
    w = weights(rng, shape, format, codes)
    packed = pack(w)
    assert packed.scale_layout.startswith("packed")
    assert_same_bytes(packed, w)
    assert_same_bytes(pack(w.with_scale_layout("blocked")), w)
    parts = packed.data.copy(), packed.scales.copy(), format
    again = qt.ScaledTensor(*parts, scale_layout=packed.scale_layout, global_scale=0.5)
    np.testing.assert_array_equal(again.dequantize(), w.dequantize())


@pytest.mark.parametrize(
    ("octaves", "layout"),
    [(11, "packed_narrow"), (12, "packed"), (21, "packed"), (22, "packed_wide")],
)
def test_the_spread_of_a_row_decides_the_layout(rng, octaves, layout):
    w = weights(rng, (32, 128), "mxfp4", (100, 101))
    w.scales[5, 1] += octaves
    w.scales[6] = 200
    assert pack(w).scale_layout == layout


def test_blocks_of_zeros_keep_any_scale_and_do_not_count(rng):
    w = weights(rng, (256, 64), "mxfp4", (120, 121))
    w.data[:, 16:] &= 0x88
    w.scales[:, 1] = np.arange(256)
    assert_same_bytes(pack(w), w)
    w.scales[200:, 1] = 0
    assert pack(w).scale_layout == "packed_narrow"
    assert_same_bytes(pack(w), w)


def test_a_target_that_scales_in_its_tensor_cores_gets_blocked_scales(rng):
    w = weights(rng, (32, 128), "nvfp4", (0, 127))
    with qt.simulate("sm_100a"):
        assert qt.pack(w).scale_layout == qt.pack(pack(w)).scale_layout == "blocked"
    with qt.simulate("sm_90a"):
        packed = qt.pack(w)
        assert packed.scale_layout == "packed" and qt.pack(packed) is packed
        assert qt.pack(qt.quantize(w.dequantize(), "mxfp8")).scale_layout == "blocked"


def test_pytorch_gives_the_same_bytes_and_keeps_its_dtypes(rng):
    torch = pytest.importorskip("torch")
    for format, scale in [("nvfp4", torch.float8_e4m3fn), ("mxfp4", torch.float8_e8m0fnu)]:
        w = weights(rng, (2, 20, 96), format, (0, 20))
        data = torch.from_numpy(w.data).view(torch.float4_e2m1fn_x2)
        packed = pack(qt.ScaledTensor(data, torch.from_numpy(w.scales).view(scale), format))
        np.testing.assert_array_equal(packed.data.view(torch.uint8), pack(w).data)
        np.testing.assert_array_equal(packed.scales.view(torch.uint8), pack(w).scales)
        natural = packed.with_scale_layout("natural")
        assert (natural.data.dtype, natural.scales.dtype) == (data.dtype, scale)
        np.testing.assert_array_equal(natural.scales.view(torch.uint8), w.scales)


def test_a_pickle_holds_the_natural_bytes(rng):
    w = weights(rng, (20, 96), "mxfp4", (120, 125))
    packed = pack(w)
    stored = pickle.dumps(packed)
    assert w.data.tobytes() in stored and packed.data.tobytes() not in stored
    for restored in (pickle.loads(stored), copy.deepcopy(packed)):
        assert restored.scale_layout == packed.scale_layout
        assert_same_bytes(restored, w)


def test_refusals_name_the_cause(rng):
    w = weights(rng, (32, 128), "nvfp4", (0, 127))
    packed = pack(w)
    x = np.zeros((32, 128), np.float16)

    def wrap(data=packed.data, scales=packed.scales, layout="packed"):
        return qt.ScaledTensor(data, scales, "nvfp4", scale_layout=layout)

    for call, message in [
        (lambda: qt.pack(x), "must be a ScaledTensor"),
        (lambda: qt.pack(w, target="sm_9"), "target must be one of"),
        (lambda: wrap(data=packed.data[:, :32]), "cannot be sliced"),
        (lambda: wrap(data=packed.data[:20]), "cannot be sliced"),
        (lambda: wrap(scales=w.scales), "packed scales must have shape"),
        (lambda: wrap(layout="packed:33x128"), "is not what qt.pack gives"),
        (lambda: wrap(layout="packed_narrow"), "no scale_layout"),
        (lambda: wrap(layout="natural"), "scales must have shape"),
        (lambda: qt.quantize(x, "nvfp4", out=packed), "out must not be packed"),
        (lambda: qt.ops.gemm(x, np.zeros((128, 128), np.float16), out=packed), "not be packed"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_a_layer_runs_packed_and_saves_the_usual_state(place, format):
    import torch

    from quartile.torch import QuantizedLinear

    first, second = (qt.quantize(torch.randn(40, 96, device=place), format) for _ in range(2))
    layer, x = QuantizedLinear(pack(first)), torch.randn(5, 96, device=place).bfloat16()
    address = layer.weight.data.data_ptr()
    for weight in (first, second):
        usual = QuantizedLinear(weight)
        layer.load_state_dict(usual.state_dict())
        assert layer.weight.data.data_ptr() == address
        torch.testing.assert_close(layer.state_dict(), usual.state_dict(), rtol=0, atol=0)
        for each in (layer, pickle.loads(pickle.dumps(layer))):
            assert each.weight.scale_layout.startswith("packed")
            torch.testing.assert_close(each(x), usual(x))
    assert layer.weight.data.cpu().numpy().tobytes() not in pickle.dumps(layer)


def test_compiled_code_takes_packed_weights(place):
    import torch

    x = torch.randn(5, 96, device=place).bfloat16()
    ws = [qt.quantize(torch.randn(rows, 96, device=place), "mxfp4") for rows in (40, 64)]

    def run(x, ws):
        return [qt.ops.gemm(x, ws[0]), *qt.ops.grouped_gemm([x, x], ws)]

    compiled = torch.compile(run, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(x, list(map(pack, ws))), run(x, ws))


def test_compiled_code_takes_packed_weights_of_changing_shapes(place):
    import torch

    compiled = torch.compile(lambda x, w: qt.ops.gemm(x, w), backend="aot_eager", fullgraph=True)
    x = torch.randn(5, 96, device=place).bfloat16()
    for rows in (40, 50):
        w = qt.quantize(torch.randn(rows, 96, device=place), "mxfp4")
        torch.testing.assert_close(compiled(x, pack(w)), qt.ops.gemm(x, w))


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_a_packed_layer_may_start_on_the_meta_device(place, format):
    import torch

    from quartile.torch import QuantizedLinear

    empty = QuantizedLinear(pack(qt.quantize(torch.empty(40, 96, device="meta"), format)))
    usual = QuantizedLinear(qt.quantize(torch.randn(40, 96, device=place), format))
    layer, x = copy.deepcopy(empty), torch.randn(5, 96, device=place).bfloat16()
    assert layer.state_dict()["weight_data"].shape == (40, 48)
    layer.load_state_dict(usual.state_dict(), assign=True)
    assert layer.weight.scale_layout.startswith("packed")
    torch.testing.assert_close(layer(x), usual(x))


def test_assigning_a_state_leaves_the_old_weights_alone(place):
    import torch

    from quartile.torch import QuantizedLinear

    first, second = (qt.quantize(torch.randn(40, 96, device=place), "mxfp4") for _ in range(2))
    old = pack(first)
    QuantizedLinear(old).load_state_dict(QuantizedLinear(second).state_dict(), assign=True)
    assert torch.equal(old.dequantize(), first.dequantize())
