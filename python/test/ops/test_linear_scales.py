"""The global scales of `QuantizedLinear`: of its input, and in its state."""

import copy
import math
import pickle

import pytest

import quartile as qt

torch = pytest.importorskip("torch")
QuantizedLinear = pytest.importorskip("quartile.torch").QuantizedLinear


def make_layer(place="cpu", format="nvfp4", **options):
    linear = torch.nn.Linear(64, 32, bias=False, device=place)
    return QuantizedLinear.from_linear(linear, format, activation_format=format, **options)


@pytest.mark.parametrize(
    ("format", "scale"), [("nvfp4", None), ("nvfp4", 4 / 2688), ("mxfp4", None)]
)
def test_no_row_depends_on_its_neighbour(place, format, scale):
    layer, x = make_layer(place, format, activation_scale=scale), torch.randn(4, 64, device=place)
    clean, exact = layer(x)[:3], x[:3] @ layer.weight.dequantize().T
    assert (clean - exact).norm() < 0.15 * exact.norm()
    for stale in (1e6, 3e38, 1e-30, 0, math.inf, math.nan):
        x[3] = stale
        assert torch.equal(layer(x)[:3], clean)


def test_rows_of_any_size_are_accurate(place):
    layer = make_layer(place)
    x = torch.randn(4, 64, device=place) * torch.tensor([[1e-12], [1], [1e6], [1e15]], device=place)
    exact = x.double() @ layer.weight.dequantize().double().T
    assert ((layer(x) - exact).norm(dim=1) < 0.15 * exact.norm(dim=1)).all()


@pytest.mark.parametrize("scale", [0.0004, torch.tensor([0.0004]), torch.tensor(0.0004).double()])
def test_a_calibrated_scale_is_used(place, scale):
    layer, x = make_layer(place, activation_scale=scale).half(), torch.randn(4, 64, device=place)
    seen = qt.quantize(x, "nvfp4", global_scale=0.0004).dequantize()
    assert seen.abs().max() < 1.08 < x.abs().max()
    expected = seen.double() @ layer.weight.dequantize().double().T
    torch.testing.assert_close(layer(x), expected.float(), rtol=1e-4, atol=1e-5)


def test_a_bad_activation_scale_is_refused():
    for scale in (0.0, -1.0, math.nan, math.inf, torch.zeros(1), torch.ones(2), "row"):
        with pytest.raises(qt.LaunchError, match="activation_scale must be"):
            make_layer(activation_scale=scale)
    with pytest.raises(qt.LaunchError, match="needs an activation_format"):
        QuantizedLinear(make_layer().weight, activation_scale=0.5)


@pytest.mark.parametrize("assign", [False, True])
def test_a_state_brings_its_scales(assign):
    weight = qt.quantize(torch.randn(32, 64), "nvfp4", global_scale="row")
    saved = QuantizedLinear(weight, activation_format="nvfp4", activation_scale=0.25)
    empty = qt.empty_scaled((32, 64), "nvfp4", like=weight)
    for layer in (make_layer(), QuantizedLinear(empty, activation_format="nvfp4")):
        state = torch.nn.Sequential(saved).state_dict()
        torch.nn.Sequential(layer).load_state_dict(state, assign=assign)
        for each in (layer, pickle.loads(pickle.dumps(layer))):
            assert each.activation_scale == 0.25
            assert torch.equal(each.weight.dequantize(), weight.dequantize())


def test_a_scale_may_be_loaded_as_a_float():
    shared = torch.tensor(0.5)
    layer, other = make_layer(activation_scale=shared), make_layer(activation_scale=shared)
    floats = dict.fromkeys(["weight_global_scale", "activation_scale_bits"], torch.tensor(0.125))
    layer.load_state_dict(layer.state_dict() | floats)
    assert layer.weight.global_scale == layer.activation_scale == 0.125
    assert other.activation_scale == shared == 0.5


def test_values_are_not_loaded_without_their_scale():
    nvfp4, mxfp4 = make_layer(), make_layer(format="mxfp4")
    for layer, other in [(nvfp4, mxfp4), (mxfp4, nvfp4)]:
        with pytest.raises(RuntimeError, match="has weight_global_scale and the"):
            layer.load_state_dict(other.state_dict(), strict=False)
    with pytest.raises(RuntimeError, match=r"Missing key.*activation_scale"):
        make_layer(activation_scale=0.5).load_state_dict(nvfp4.state_dict())


def test_quantising_into_a_layer_changes_its_scale(place):
    layer, new = make_layer(place), torch.randn(32, 64, device=place) * 100
    qt.quantize(new, "nvfp4", out=copy.deepcopy(layer.weight))
    assert layer.weight.dequantize().abs().max() < 1
    qt.quantize(new, "nvfp4", out=layer.weight)
    assert torch.equal(layer.weight.dequantize(), qt.quantize(new, "nvfp4").dequantize())
