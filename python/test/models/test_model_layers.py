"""`quantize_model` and its layers, on models of plain PyTorch."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
from torch import nn

import quartile as qt
from quartile.torch import (
    QuantizedExperts,
    QuantizedLinear,
    calibrate,
    quantize_model,
    share_input,
    warm_up,
)


class Projections(nn.Module):
    def __init__(self, bias=True, widths=(64, 24, 40)):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(64, width, bias) for width in widths)

    def forward(self, x, other=None):
        return self.k(x), self.q(x), self.v(x if other is None else other)


def expected_of(layer, x):
    bias = 0 if layer.bias is None else layer.bias.double()
    return (x.double() @ layer.weight.dequantize().double().T + bias).to(x.dtype)


def assert_near(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-2, atol=1e-2)


def test_layers_are_swapped_in_place(place):
    shared = nn.Linear(32, 32)
    layers = {"a": shared, "b": shared, "odd": nn.Linear(40, 8), "lm_head": nn.Linear(32, 8)}
    layers |= {"block": nn.Sequential(nn.Linear(32, 8)), "attention": nn.MultiheadAttention(32, 2)}
    model = nn.ModuleDict(layers).to(place)
    expected = qt.quantize(shared.weight, "nvfp4").dequantize()
    with pytest.warns(UserWarning, match="no multiple of 16: odd"):
        assert quantize_model(model, "nvfp4", skip=("lm_head", "blo*")) is model
    swapped = [name for name, each in model.named_modules() if isinstance(each, QuantizedLinear)]
    assert swapped == ["a"] and model["a"] is model["b"]
    assert model["a"].weight.scale_layout.startswith("packed")
    assert torch.equal(model["a"].weight.dequantize(), expected)


def test_a_weight_that_the_forward_pass_reads_stays(place):
    class Model(nn.ModuleList):
        def forward(self, x):
            return self.project(x) + len("block.called.weight")

        def project(self, x):
            return sum(block.called(x) @ block.read.weight for block in self)

        def load(self, other):
            self[0].called.weight.copy_(other.called.weight)

    block = nn.ModuleDict({"called": nn.Linear(32, 32), "read": nn.Linear(32, 32)})
    quantize_model(Model([block]).to(place), "nvfp4")
    assert (type(block.called), type(block.read)) == (QuantizedLinear, nn.Linear)


def test_a_refusal_changes_nothing(hopper):
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 32))
    calibrated = {"activation_format": "nvfp4"}
    for message, format, options in [
        ("format must be one of", "int4", {}),
        ("blocks of 16", "nvfp4", {"activation_format": "mxfp8"}),
        ("matches no module", "nvfp4", {"skip": "head"}),
        ("calibration needs", "nvfp4", {"calibration": [torch.ones(32)]}),
        ("any batches", "nvfp4", {**calibrated, "calibration": []}),
        ("NaN", "nvfp4", {**calibrated, "calibration": [torch.full((32,), torch.nan)]}),
    ]:
        with pytest.raises(qt.Error, match=message):
            quantize_model(model, format, **options)
    model[1].weight.data[3, 4] = torch.inf
    with pytest.raises(qt.Error, match=r"1\.weight holds a NaN or an infinity"):
        quantize_model(model, "nvfp4")
    assert all(type(each) is nn.Linear for each in model)


def test_calibration_finds_the_largest_inputs(place):
    model = nn.Sequential(nn.Linear(32, 32), nn.Dropout(), nn.Linear(32, 16)).to(place)
    batches = [torch.randn(5, 32) * size for size in (1, 3, 2)]
    quantize_model(model, "nvfp4", activation_format="nvfp4", calibration=iter(batches))
    x = torch.cat(batches).to(place)
    for layer, inputs in [(model[0], x), (model[2], expected_of(model[0], x))]:
        assert layer.activation_scale.item() == pytest.approx(inputs.abs().max().item() / 2688)
    assert model.training
    calibrate(model, {"input": x[:1]})
    assert model[0].activation_scale.item() == pytest.approx(x[0].abs().max().item() / 2688)


def test_a_layer_follows_its_buffers(place):
    layer, other = (
        QuantizedLinear.from_linear(nn.Linear(64, 32, device=place), "nvfp4") for _ in range(2)
    )
    x = torch.randn(2, 6, 64, device=place).half()[:, ::2]
    assert_near(layer(x), expected_of(layer, x))
    assert torch.equal(torch.func.functional_call(layer, other.state_dict(), x), other(x))
    layer.weight_global_scale.data = (layer.weight.global_scale * 4).view(torch.int32)
    assert_near(layer(x), expected_of(layer, x))
    old = weakref.ref(layer.bias)
    layer.half()
    assert old() is None
    layer.bias = nn.Parameter(layer.bias + 1, requires_grad=False)
    assert_near(layer(x), expected_of(layer, x))


@pytest.mark.parametrize(("format", "bias"), [("nvfp4", True), ("mxfp4", False)])
@torch.no_grad()
def test_layers_that_share_an_input_take_one_launch(place, format, bias):
    model = quantize_model(Projections(bias).to(place, torch.bfloat16), format)
    share_input(model, "q", "k", "v")
    x, other = torch.randn(2, 1, 5, 64, device=place).bfloat16()
    expected = tuple(expected_of(each, x) for each in (model.k, model.q, model.v))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for each in (model, compiled, pickle.loads(pickle.dumps(model))):
        with qt.sim.profile() as launches:
            assert_near(each(x), expected)
        assert len(launches) == (place == "cpu")
    assert_near(model(x, other)[2], expected_of(model.v, other))

    # Outside the module's own call, no result is kept for later.
    model.q(x)
    assert_near(model.k(x.neg_()), expected_of(model.k, x))
    gc.disable()
    try:
        twin = copy.deepcopy(model)
        twin(x)
        weight = weakref.ref(twin.q.weight_data)
        del twin
        assert weight() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("activations", [None, "nvfp4"])
@pytest.mark.parametrize("tokens", [1, 300])
@torch.no_grad()
def test_a_repeated_call_takes_its_own_arrays(place, monkeypatch, activations, tokens):
    def make():
        weights = [qt.quantize(torch.randn(4, n, 64, device=place), "nvfp4") for n in (128, 64)]
        experts = QuantizedExperts(*map(qt.pack, weights), activation_format=activations)
        linear = nn.Sequential(nn.Linear(64, 320, device=place))
        quantize_model(linear, "nvfp4", activation_format=activations)
        x, scores = (torch.randn(tokens, n, device=place).half() for n in (64, 4))
        return lambda: (linear(x), experts(x / 8, *reversed(scores.topk(2))))

    first, second = make(), make()
    for module in ("quantization", "tensor"):  # Kernels convert, as they do on a GPU.
        monkeypatch.setattr(f"quartile._formats.{module}.HOST", None)
    expected = second()
    other = first()
    monkeypatch.setattr(qt.JITFunction, "__getitem__", None)
    assert all(map(torch.equal, second(), expected))
    assert not any(map(torch.equal, other, expected))


def test_a_call_that_does_more_than_launch_is_not_repeated(hopper):
    layer = QuantizedLinear.from_linear(nn.Linear(64, 32), "mxfp4", activation_format="mxfp8")
    for x in torch.randn(2, 3, 64):  # NumPy quantises them.
        assert_near(layer(x), expected_of(layer, qt.quantize(x, "mxfp8").dequantize()))


def squared(sums):
    return sums.relu() ** 2


@pytest.mark.parametrize(("activation", "rows"), [("silu", 64), (squared, 32)])
def test_experts(place, activation, rows):
    w13, w2 = (
        qt.pack(qt.quantize(torch.randn(3, *shape, device=place) / 8, "nvfp4"))
        for shape in [(rows, 64), (64, 32)]
    )
    bias = torch.randn(3, 64, device=place)
    layer = QuantizedExperts(w13, w2, bias2=bias, activation=activation)
    x, weights = torch.randn(6, 64, device=place).bfloat16(), torch.rand(6, 2, device=place)
    ids = torch.randint(3, (6, 2), device=place)
    ids[1, 0], ids[2, 1] = -1, 3

    sums = torch.einsum("th,enh->ten", x.float(), w13.dequantize())
    gate, up = sums.chunk(2, -1)
    hidden = squared(sums) if callable(activation) else nn.functional.silu(gate) * up
    parts = torch.einsum("tei,ehi->teh", hidden, w2.dequantize()) + bias
    shares = ((ids[..., None] == torch.arange(3, device=place)) * weights[..., None]).sum(1)
    expected = (parts * shares[..., None]).sum(1)
    for each in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        assert (each(x, ids, weights) - expected).norm() < 0.01 * expected.norm()
    with pytest.raises(qt.Error, match="ids and weights must both be"):
        layer(x, ids[:5], weights[:5])


def test_after_the_warm_up_no_length_compiles(place, compilations):
    model = quantize_model(nn.Sequential(nn.Linear(128, 48)).to(place, torch.float16), "nvfp4")
    compilations.clear()  # On a GPU, quantising and packing took kernels too.
    warm_up(model)
    assert 0 < len(compilations) < 16
    compilations.clear()
    x = torch.randn(20000, 128, device=place).half()
    with qt.compile_only():
        for tokens in [*range(1, 600), *range(600, 20000, 613)]:
            model(x[:tokens])
    assert_near(model(x[:301]), expected_of(model[0], x[:301]))
    assert not compilations


@pytest.mark.slow
@pytest.mark.parametrize("target", ["sm_90a", "sm_100a", "sm_89"])
@pytest.mark.parametrize("activations", [None, "nvfp4"])
def test_the_warm_up_covers_every_kind_of_layer(target, activations, compilations):
    with qt.simulate(target):
        model = quantize_model(Projections().bfloat16(), "nvfp4", activation_format=activations)
        share_input(model, "q", "k", "v")
        weights = [qt.pack(qt.quantize(torch.randn(8, n, 64), "nvfp4")) for n in (128, 64)]
        model.experts = QuantizedExperts(*weights, activation_format=activations)
        warm_up(model, experts_per_token=2)
        compilations.clear()
        with qt.compile_only(), torch.no_grad():
            for tokens in [*range(1, 520), *range(520, 40000, 383), 1280, 40960]:
                x = torch.empty(tokens, 64, dtype=torch.bfloat16)
                model(x)
                model.experts(x, torch.empty(tokens, 2, dtype=torch.int64), torch.empty(tokens, 2))
    assert not compilations


def test_hooks_move_to_the_new_layer_and_a_patched_layer_stays(hopper):
    model, x = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64)), torch.randn(3, 64)
    handle = model[0].register_forward_hook(lambda module, inputs, result: result * 3)
    model[1].forward = lambda x: x
    tripled = quantize_model(model, "mxfp8")(x)
    handle.remove()
    assert [type(each) for each in model] == [QuantizedLinear, nn.Linear]
    assert torch.equal(tripled, model(x) * 3)
