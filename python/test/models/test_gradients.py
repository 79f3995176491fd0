"""Gradients through frozen FP4 weights, against float64 on the dequantised values."""

import pytest
import torch
from torch.nn import functional

import quartile as qt
from quartile.torch import QuantizedExperts, QuantizedLinear, share_input


def leaf(place, *shape, dtype=torch.bfloat16):
    return torch.randn(shape, device=place).to(dtype).requires_grad_()


def frozen(place, format, *shape, target=None):
    weight = qt.quantize(torch.randn(shape, device=place) / shape[-1] ** 0.5, format)
    return weight if target is None else qt.pack(weight, target=target)


def assert_gradients(function, reference, leaves, tolerance=0.012):
    wide = [each.detach().double().requires_grad_() for each in leaves]
    y, expected = function(*leaves), reference(*wide)
    d_out = torch.randn_like(y)
    found = torch.autograd.grad(y, leaves, d_out)
    for ours, right in zip(found, torch.autograd.grad(expected, wide, d_out.double()), strict=True):
        assert (ours - right).norm() < tolerance * right.norm()


@pytest.mark.parametrize(
    ("format", "target", "dtype"),
    [
        ("nvfp4", "sm_90a", torch.bfloat16),
        ("mxfp4", None, torch.float16),
        ("mxfp8", None, torch.bfloat16),
    ],
)
def test_gemm(place, format, target, dtype):
    w = frozen(place, format, 43, 96, target=target)
    leaves = leaf(place, 2, 9, 96, dtype=dtype), leaf(place, 43)
    real = w.dequantize().double()
    assert_gradients(lambda x, b: qt.ops.gemm(x, w, b), lambda x, b: x @ real.T + b, leaves)


def test_plain_factors_get_gradients_on_both_sides(place):
    leaves = leaf(place, 3, 1, 9, 32), leaf(place, 2, 20, 32)
    assert_gradients(qt.ops.gemm, lambda a, b: a @ b.mT, leaves)


def test_the_dual_product(place):
    weights = [frozen(place, "nvfp4", 40, 64) for _ in range(2)]
    gate, up = (each.dequantize().double().T for each in weights)
    assert_gradients(
        lambda x: qt.ops.dual_gemm_silu(x, *weights),
        lambda x: functional.silu(x @ gate) * (x @ up),
        [leaf(place, 9, 64)],
    )


@pytest.mark.parametrize("how", ["function", "module", "compiled"])
def test_experts(place, how):
    target = "sm_90a" if how == "module" else None
    w13, w2 = frozen(place, "nvfp4", 3, 96, 64, target=target), frozen(place, "nvfp4", 3, 64, 48)
    ids = torch.randint(-1, 3, (37, 2), device=place)
    leaves = leaf(place, 37, 64), leaf(place, 37, 2), leaf(place, 3, 96), leaf(place, 3, 64)

    def ours(x, weights, bias13, bias2):
        if how != "module":
            return qt.ops.moe(x, w13, w2, ids, weights, bias13=bias13, bias2=bias2)
        layer = QuantizedExperts(w13, w2)
        layer.up.bias, layer.down.bias = bias13, bias2
        return layer(x, ids, weights)

    def reference(x, weights, bias13, bias2):
        sums = torch.einsum("tjnk,tk->tjn", w13.dequantize().double()[ids], x) + bias13[ids]
        hidden = functional.silu(sums[..., :48]) * sums[..., 48:]
        parts = torch.einsum("tjnk,tjk->tjn", w2.dequantize().double()[ids], hidden) + bias2[ids]
        return (parts * (weights * (ids >= 0))[..., None]).sum(1)

    if how == "compiled":
        ours = torch.compile(ours, fullgraph=True, backend="aot_eager")
    assert_gradients(ours, reference, leaves, 0.02)


def test_a_padding_token_spoils_no_gradient(place):
    layer = QuantizedExperts(frozen(place, "mxfp4", 2, 64, 32), frozen(place, "mxfp4", 2, 32, 32))
    x, weights = torch.randn(4, 32, device=place), torch.rand(4, 1, device=place)
    x[3] = weights[3] = torch.nan
    leaves = x.requires_grad_(), weights.requires_grad_()
    y = layer(x, torch.tensor([[0], [1], [1], [-1]], device=place), weights)
    for gradient in torch.autograd.grad(y.sum(), leaves):
        assert gradient[:3].isfinite().all() and gradient[:3].any() and not gradient[3].any()


class Pair(torch.nn.Module):
    def __init__(self, place, inputs):
        super().__init__()
        self.a, self.b = (
            QuantizedLinear(
                frozen(place, "nvfp4", 24, 64), leaf(place, 24), activation_format=inputs
            )
            for _ in range(2)
        )
        share_input(self, "a", "b")

    def forward(self, x):
        return self.a(x) - 2 * self.b(x)


@pytest.mark.parametrize(("inputs", "is_compiled"), [(None, False), ("nvfp4", False), (None, True)])
def test_layers(place, inputs, is_compiled):
    model = Pair(place, inputs)
    real = model.a.weight.dequantize().double() - 2 * model.b.weight.dequantize().double()
    run = torch.compile(model, fullgraph=True, backend="aot_eager") if is_compiled else model
    leaves = leaf(place, 2, 5, 64, dtype=torch.float32), model.a.bias.requires_grad_()
    assert_gradients(lambda x, _: run(x), lambda x, bias: x @ real.T + bias, leaves)


def test_the_result_of_a_layer_may_change_in_place(place):
    layer = QuantizedLinear(frozen(place, "nvfp4", 48, 64))
    for _ in range(2):  # The second call is replayed.
        x = leaf(place, 2, 3, 64)
        (changed,) = torch.autograd.grad(layer(x).relu_().sum(), x)
        assert torch.equal(changed, torch.autograd.grad(layer(x).relu().sum(), x)[0])


def test_nothing_large_is_saved(place):
    layer, saved = QuantizedLinear(frozen(place, "nvfp4", 128, 128)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        layer(leaf(place, 2, 128))
    assert 0 < sum(each.nbytes for each in saved) < 0.35 * 2 * 128 * 128


@pytest.mark.parametrize("how", ["layer", "left", "right", "experts"])
def test_an_input_is_not_saved_for_frozen_weights(place, how):
    """So it may be changed in place afterwards, as with a frozen `nn.Linear`."""
    w, counts = frozen(place, "nvfp4", 24, 64), torch.tensor([9], device=place)
    multiply = {
        "layer": QuantizedLinear(w),
        "left": lambda x: qt.ops.gemm(x, w),
        "right": lambda x: qt.ops.gemm(w, x).T,
        "experts": lambda x: qt.ops.moe_gemm(x, w[None], counts),
    }[how]

    def run(x):
        y = multiply(hidden := x.clone())
        hidden.zero_()
        return y

    assert_gradients(run, lambda x: x @ w.dequantize().double().T, [leaf(place, 9, 64)])


def test_no_output_features(place):
    x, bias = leaf(place, 3, 64), leaf(place, 0)
    qt.ops.gemm(x, frozen(place, "nvfp4", 0, 64), bias).sum().backward()
    assert bias.grad.shape == (0,) and not x.grad.any()


def test_what_has_no_gradient_says_so(place):
    y = qt.ops.moe_gemm(leaf(place, 4, 32), leaf(place, 1, 8, 32), torch.tensor([4], device=place))
    with pytest.raises(qt.Error, match="no gradient for a scale, or for the weights of experts"):
        y.sum().backward()
