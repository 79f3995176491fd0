"""The library under `torch.compile` and CUDA graphs, `scaled_mm` and the linear layer."""

import copy
import subprocess
import sys

import numpy as np
import pytest
from reference import random_scaled

import quartile as qt

torch = pytest.importorskip("torch")
qt_torch = pytest.importorskip("quartile.torch")

NARROW = {
    "nvfp4": (torch.float4_e2m1fn_x2, torch.float8_e4m3fn),
    "mxfp4": (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu),
    "mxfp8": (torch.float8_e4m3fn, torch.float8_e8m0fnu),
}


def compiled(function, place, **options):
    """On the host Inductor would spend most of a minute in the C++ compiler."""
    backend = "inductor" if place == "cuda" else "aot_eager"
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def narrow_operand(rng, place, shape, format):
    tensor, values = random_scaled(rng, shape, format, exact=True)
    parts = zip((tensor.data, tensor.scales), NARROW[format], strict=True)
    data, scales = (torch.from_numpy(array).to(place).view(dtype) for array, dtype in parts)
    return data, scales, torch.from_numpy(values).to(place)


def test_quartile_does_not_import_pytorch():
    check = "import sys, quartile; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_tracing_needs_no_import_of_the_operators():
    script = """
import torch, quartile as qt
ones = torch.ones(4, 32)
round_trip = lambda x: qt.quantize(x, "mxfp4").dequantize()
compiled = torch.compile(round_trip, fullgraph=True, backend="eager")
assert torch.equal(compiled(ones), ones)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_whole_library_traces(place):
    def model(x, w, experts, counts, bias, out):
        a, b = qt.quantize(x, "nvfp4"), qt.quantize(w, "nvfp4", global_scale=0.01)
        qt.ops.gemm(a, b, bias, out=out)
        hidden = qt.empty_scaled((x.shape[0], w.shape[0]), "mxfp4", like=x)
        return [
            qt.ops.dual_gemm_silu(a, b, b, out=hidden).dequantize(),
            qt.ops.gemv(b, x[:1], out_dtype="float32"),
            qt.ops.moe_gemm(x, qt.quantize(experts, "mxfp8"), counts),
            *qt.ops.grouped_gemm([x, x[:5]], [b, b]),
        ]

    shapes = [(20, 64), (32, 64), (2, 32, 64)]
    inputs = [torch.randn(shape, device=place).bfloat16() for shape in shapes]
    inputs += [torch.tensor([13, 7], device=place), torch.randn(32, device=place)]
    eager, traced = torch.full((2, 20, 32), np.nan, device=place)
    expected, found = model(*inputs, eager), compiled(model, place)(*inputs, traced)
    torch.testing.assert_close([*found, traced], [*expected, eager], rtol=0, atol=0)


@pytest.mark.parametrize(("format", "scale"), [("nvfp4", None), ("nvfp4", 0.01), ("mxfp8", None)])
def test_a_norm_traces(place, format, scale):
    def model(x, weight):
        out = qt.empty_scaled(x.shape, format, like=x, scale_layout="natural")
        qt.ops.rms_norm_quantize(x, weight, format, eps=0.5, global_scale=scale, out=out)
        made = qt.ops.rms_norm_quantize(x, weight, format, global_scale=scale)
        return out.dequantize(), made.dequantize()

    weight, traced = torch.randn(64, device=place), compiled(model, place)
    for rows in (20, 7):
        x = torch.randn(rows, 64, device=place).bfloat16()
        torch.testing.assert_close(traced(x, weight), model(x, weight), rtol=0, atol=0)


@pytest.mark.gpu
def test_a_norm_in_a_graph_follows_its_input():
    x, weight = torch.randn(2, 5, 256, device="cuda").half(), torch.randn(256, device="cuda")
    expected = qt.ops.rms_norm_quantize(x[1], weight, "nvfp4").dequantize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = qt.ops.rms_norm_quantize(x[0], weight, "nvfp4")
    x[0] = x[1]
    graph.replay()
    assert torch.equal(found.dequantize(), expected)


@pytest.mark.parametrize("format", [None, "mxfp8"])
def test_a_layer_of_experts_traces(place, format):
    w13, w2 = (qt.quantize(torch.randn(4, n, 64, device=place) / 8, "mxfp4") for n in (128, 64))
    bias = torch.randn(4, 64, device=place)

    def layer(x, scores):
        weights, ids = scores.topk(2)
        options = {"activation": "gpt_oss", "interleaved": True, "activation_format": format}
        return qt.ops.moe(x, w13, w2, ids, weights, bias2=bias, **options)

    traced = compiled(layer, place)
    for tokens in (5, 9):
        inputs = [torch.randn(tokens, n, device=place).bfloat16() for n in (64, 4)]
        assert torch.equal(traced(*inputs), layer(*inputs))


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [1, 50])
def test_a_graph_of_a_layer_replays_with_new_ids(tokens):
    w13, w2 = (qt.quantize(torch.randn(4, n, 64, device="cuda") / 8, "nvfp4") for n in (128, 64))
    x, weights = (torch.randn(tokens, n, device="cuda").bfloat16() for n in (64, 2))
    ids, graph = torch.zeros(tokens, 2, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        y = qt.ops.moe(x, w13, w2, ids, weights)
    for _ in range(3):
        ids.random_(-1, 4)
        graph.replay()
        assert torch.equal(y, qt.ops.moe(x, w13, w2, ids, weights))


def test_packed_depth_is_not_logical_depth_under_tracing(place):
    def square(data, scales):
        a = qt.ScaledTensor(data, scales, "mxfp4")
        return qt.ops.gemm(a, a)

    data = torch.full((128, 128), 0x22, dtype=torch.uint8, device=place)
    scales = torch.full((128, 8), 127, dtype=torch.uint8, device=place)
    assert (square(data, scales) == 256).all()
    assert (compiled(square, place)(data, scales) == 256).all()
    for function in (square, torch.compile(square, backend="eager")):
        with pytest.raises(qt.LaunchError, match=r"shape \(128, 8\)"):
            function(data, scales[:, :4])


@pytest.mark.parametrize("format", NARROW)
def test_scaled_mm(place, rng, format):
    a, scale_a, x = narrow_operand(rng, place, (20, 96), format)
    b, scale_b, y = narrow_operand(rng, place, (48, 96), format)
    bias = torch.arange(48, device=place).bfloat16()
    arguments = (a, b.t(), scale_a.flatten(), scale_b.view(32, -1), bias)
    found = qt_torch.scaled_mm(*arguments, out_dtype=torch.float32)
    torch.testing.assert_close(found.double(), x @ y.T + bias, rtol=1e-4, atol=0.5)
    traced = compiled(qt_torch.scaled_mm, place)(*arguments, out_dtype=torch.float32)
    assert torch.equal(traced, found)


def test_scaled_mm_refuses_what_is_not_block_scaled(rng):
    a, scales, _ = narrow_operand(rng, "cpu", (16, 64), "mxfp8")
    half = {"out_dtype": torch.float16}
    for message, arguments, options in [
        ("input and scale_a must be NVFP4", (a, a.t(), torch.ones(()), scales), half),
        ("scale_b must be 512 contiguous", (a, a.t(), scales, scales.flatten()[:32]), half),
        ("scale_result must be None", (a, a.t(), scales, scales, None, torch.ones(())), half),
        ("out_dtype must be given", (a, a.t(), scales, scales), {}),
    ]:
        with pytest.raises(qt.LaunchError, match=message):
            qt_torch.scaled_mm(*arguments, **options)


@pytest.mark.parametrize("activations", [None, "nvfp4"])
def test_linear(place, activations):
    linear = torch.nn.Linear(64, 40, device=place)
    layer = qt_torch.QuantizedLinear.from_linear(linear, "nvfp4", activation_format=activations)
    traced = compiled(layer, place, dynamic=True)
    for length in (3, 5):
        x = torch.randn(2, length, 64, device=place)
        seen = (
            qt.quantize(x, activations, global_scale="row").dequantize()
            if activations
            else x.bfloat16()
        )
        expected = seen.double() @ layer.weight.dequantize().double().T + linear.bias
        torch.testing.assert_close(layer(x), expected.float(), rtol=1e-4, atol=1e-4)
        assert torch.equal(traced(x), layer(x))
    assert layer(x[:0]).shape == (0, 5, 40)


def test_linear_weights_survive_casts_and_state_dicts():
    first, second = (
        qt_torch.QuantizedLinear.from_linear(torch.nn.Linear(64, 40), "nvfp4") for _ in range(2)
    )
    second.load_state_dict(copy.deepcopy(first).half().state_dict())
    assert torch.equal(second.weight.dequantize(), first.weight.dequantize())
    with pytest.raises(qt.LaunchError, match=r"x must be \[..., 64\]"):
        first(torch.ones(3, 32))


@pytest.mark.gpu
def test_a_graph_replays_with_new_scales_and_counts():
    def ones(*shape):
        data = torch.full((*shape, 32), 0x22, dtype=torch.uint8, device="cuda")
        return qt.ScaledTensor(data, torch.full_like(data[..., :4], 0x38), "nvfp4")

    a, b, experts = ones(16), ones(32), ones(2, 32)
    counts = torch.tensor([8, 8], device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        dense = qt.ops.gemm(a, b)
        (grouped,) = qt.ops.grouped_gemm([a], [b])
        routed = qt.ops.moe_gemm(a, experts, counts)
    a.scales.fill_(0x40)
    counts.fill_(3)
    graph.replay()
    assert (dense == 128).all() and (grouped == 128).all()
    assert (routed[:6] == 128).all() and (routed[6:] == 0).all()


@pytest.mark.gpu
def test_linear_under_compiled_graphs():
    linear = torch.nn.Linear(256, 128, device="cuda", dtype=torch.bfloat16)
    layer = qt_torch.QuantizedLinear.from_linear(linear, "nvfp4", activation_format="nvfp4")
    graphed = torch.compile(layer, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        x = torch.randn(8, 256, device="cuda", dtype=torch.bfloat16)
        assert torch.equal(graphed(x), layer(x))
