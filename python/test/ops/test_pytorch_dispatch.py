"""Tracers, transforms, autograd, and tensors that are more than their memory."""

import io
import warnings

import pytest

import quartile as qt
import quartile.language as tl

torch = pytest.importorskip("torch")

from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing._internal.two_tensor import TwoTensor  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from quartile.torch import QuantizedLinear  # noqa: E402

pytestmark = [
    pytest.mark.filterwarnings("error::torch.jit.TracerWarning"),
    pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning"),
]

ACTIVATIONS = [
    {},
    {"activation_format": "nvfp4"},
    {"activation_format": "nvfp4", "activation_scale": 0.002},
]


def make_layer(place, **options):
    return QuantizedLinear.from_linear(torch.nn.Linear(64, 32, device=place), "nvfp4", **options)


def halves(place, *shape):
    return torch.randn(shape, device=place).half()


def negated(tensor):
    """The same values, as a lazy view of their opposites."""
    view = torch.complex(torch.zeros_like(tensor), -tensor).conj().imag
    assert view.is_neg()
    return view


def library(x, w, counts):
    a, b = qt.quantize(x, "nvfp4", global_scale="row"), qt.quantize(w, "nvfp4")
    hidden = qt.empty_scaled((8, 32), "mxfp4", like=x)
    return (
        qt.ops.gemm(a, b.with_scale_layout("natural"), out=x.new_empty(8, 32)),
        qt.ops.dual_gemm_silu(x, b, b, out=hidden).dequantize(),
        qt.ops.gemv(b, x[:1]),
        qt.ops.moe_gemm(x, w[None], counts),
        *qt.ops.grouped_gemm([x, x], [b, b]),
    )


def library_inputs(place):
    return halves(place, 8, 64), halves(place, 32, 64), torch.tensor([8], device=place)


@qt.jit
def double(x, out):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i) * 2)


TRACERS = {
    "make_fx": lambda f, *x: make_fx(f)(*x),
    "pre_dispatch": lambda f, *x: make_fx(f, pre_dispatch=True)(*x),
    "symbolic": lambda f, *x: make_fx(f, tracing_mode="symbolic", _allow_non_fake_inputs=True)(*x),
    "jit": lambda f, *x: torch.jit.trace(f, x, check_trace=False),
}


@pytest.mark.parametrize("options", ACTIVATIONS)
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_of_a_layer_holds_its_product(place, tracer, options):
    layer = make_layer(place, **options)
    traced = TRACERS[tracer](layer, halves(place, 3, 64))
    assert "quartile" in str(traced.graph) and "gemm" in str(traced.graph)
    x = halves(place, 5 if tracer in ("symbolic", "jit") else 3, 64)
    assert torch.equal(traced(x), layer(x))


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_of_the_library_follows_new_inputs(place, tracer):
    traced = TRACERS[tracer](library, *library_inputs(place))
    inputs = library_inputs(place)
    torch.testing.assert_close(traced(*inputs), library(*inputs), rtol=0, atol=0)


def test_a_jit_trace_is_saved(place):
    layer, x, file = (
        make_layer(place, activation_format="nvfp4"),
        halves(place, 3, 64),
        io.BytesIO(),
    )
    torch.jit.save(torch.jit.trace(layer, halves(place, 3, 64)), file)
    file.seek(0)
    assert torch.equal(torch.jit.load(file)(x), layer(x))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("options", ACTIVATIONS)
def test_export_with_dynamic_rows(place, options, strict):
    layer = make_layer(place, **options)
    shapes = [{0: torch.export.Dim("rows")}]
    for example in (4, 300):
        exported = torch.export.export(
            layer, (halves(place, example, 64),), dynamic_shapes=shapes, strict=strict
        )
    for rows in (3, 130):
        x = halves(place, rows, 64)
        assert torch.equal(exported.module()(x), layer(x))


def test_export_of_a_layer_with_a_bias_and_no_global_scale(place):
    layer = QuantizedLinear.from_linear(torch.nn.Linear(64, 32, device=place), "mxfp4")
    x = halves(place, 4, 64)
    assert torch.equal(torch.export.export(layer, (x,), strict=False).module()(x), layer(x))


def test_export_with_dynamic_batches(place):
    class Model(torch.nn.Module):
        def forward(self, x, w):
            hidden = qt.empty_scaled((*x.shape[:-1], 32), "nvfp4", like=x, global_scale=0.1)
            qt.ops.gemm(qt.quantize(x, "nvfp4", global_scale="row"), w, out=hidden)
            return hidden.dequantize()

    shapes = [{0: torch.export.Dim("batch"), 1: torch.export.Dim("rows")}, None]
    w = halves(place, 32, 64)
    exported = torch.export.export(Model(), (halves(place, 3, 5, 64), w), dynamic_shapes=shapes)
    x = halves(place, 2, 130, 64)
    assert torch.equal(exported.module()(x, w), Model()(x, w))


@pytest.mark.parametrize("kind", ["meta", "fake", "fake, after its mode"])
def test_tensors_without_memory_give_shapes(kind):
    place = "meta" if kind == "meta" else "cpu"

    def run(layer, inputs):
        return (layer(inputs[0][1:]), *library(*inputs))

    with torch.device("meta") if kind == "meta" else FakeTensorMode(allow_non_fake_inputs=True):
        made = make_layer(place, **ACTIVATIONS[2]), library_inputs(place)
        results = run(*made)
    if kind != "fake":
        results = run(*made)
    shapes = [(7, 32), (8, 32), (8, 32), (32, 1), (8, 32), (8, 32), (8, 32)]
    assert [each.shape for each in results] == shapes
    assert all(each.untyped_storage().device.type == "meta" for each in results)


def test_tensors_without_memory_are_checked_too():
    x = torch.empty(4, 64, dtype=torch.float16, device="meta")
    for message, call in [
        ("x must be one of float16", lambda: qt.quantize(x.int(), "nvfp4")),
        ("scale_rule must be", lambda: qt.quantize(x, "mxfp4", scale_rule="up")),
        ("bias must have shape", lambda: qt.ops.gemm(x, x, x[0])),
        ("b must be on cpu", lambda: qt.ops.gemm(halves("cpu", 4, 64), x)),
    ]:
        with pytest.raises(qt.LaunchError, match=message):
            call()


def test_a_dispatch_mode_sees_the_operator(place):
    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    seen, x, w = [], halves(place, 8, 64), halves(place, 32, 64)
    with Log():
        found = qt.ops.gemm(x, w)
    assert seen == [torch.ops.quartile.gemm.default]
    assert torch.equal(found, qt.ops.gemm(x, w))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_transforms(place):
    layer, x = make_layer(place, activation_format="nvfp4"), halves(place, 2, 3, 64)
    assert torch.equal(torch.vmap(layer)(x), layer(x))
    assert torch.equal(torch.func.functionalize(layer)(x), layer(x))
    with pytest.raises(RuntimeError, match="autograd"):
        torch.func.grad(lambda x: (layer(x).sum() + x.sum()).float())(x)
    with pytest.raises(qt.LaunchError, match="no derivative"):
        torch.func.jvp(layer, (x,), (x,))
    ad = torch.autograd.forward_ad
    with ad.dual_level(), pytest.raises(qt.LaunchError, match="no derivative"):
        layer(ad.make_dual(x, x))


def test_a_subclass_does_its_own_dispatch(place):
    a, b, w = halves(place, 8, 64), halves(place, 8, 64), halves(place, 32, 64)
    found = qt.ops.gemm(TwoTensor(a, b), w)
    assert torch.equal(found.a, qt.ops.gemm(a, w)) and torch.equal(found.b, qt.ops.gemm(b, w))


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_negated_views_are_resolved(place):
    x, w, bias = halves(place, 8, 64), halves(place, 32, 64), torch.randn(32, device=place)
    a = qt.quantize(x, "nvfp4", global_scale="row")
    assert torch.equal(qt.quantize(negated(x), "nvfp4", global_scale="row").data, a.data)
    expected = qt.ops.gemm(x, w, bias)
    assert torch.equal(qt.ops.gemm(negated(x), negated(w), negated(bias)), expected)
    assert torch.equal(qt.ops.gemm(x, w, bias, out=negated(torch.ones_like(expected))), expected)

    scale = negated(a.global_scale)
    lazy = qt.ScaledTensor(a.data, a.scales, "nvfp4", scale_layout="blocked", global_scale=scale)
    out = negated(torch.ones(8, 64, device=place))
    assert torch.equal(qt.dequantize(lazy, out=out), a.dequantize())
    assert torch.equal(QuantizedLinear(lazy).weight.dequantize(), a.dequantize())
    found, wanted = (qt.ops.grouped_gemm(*each) for each in [([lazy], [negated(w)]), ([a], [w])])
    assert torch.equal(found[0], wanted[0])


@pytest.mark.filterwarnings("ignore:.*(prototype|beta)")
def test_a_kernel_refuses_a_tensor_that_is_not_its_memory(place):
    x = torch.ones(16, device=place)
    freed = x.clone()
    rest = freed[8:]
    freed.untyped_storage().resize_(0)
    with FakeTensorMode():
        fake = torch.ones(16)[8:]
    for tensor, message in [
        (negated(x), "resolve_neg"),
        (qt.view(negated(x)), "resolve_neg"),
        (rest, "no memory"),
        (fake, "no memory"),
        (TwoTensor(x, x)[8:], "no memory"),
        (torch._efficientzerotensor(16)[8:], "no memory"),
        (x.to_sparse(), "cannot reach"),
    ]:
        with pytest.raises(qt.LaunchError, match=f"argument 'x': .*{message}"):
            double[(1,)](tensor, x)

    matrix = torch.ones(4, 32)
    for tensor in (
        matrix.to_sparse(),
        matrix.to_sparse_csr(),
        torch.nested.as_nested_tensor([matrix]),
    ):
        with pytest.raises(qt.LaunchError, match="x must be a dense tensor"):
            qt.quantize(tensor, "nvfp4")
    with pytest.raises(qt.LaunchError, match="no memory"):
        qt.quantize(torch._efficientzerotensor(4, 32)[1:], "nvfp4")


@pytest.mark.parametrize("tracer", ["make_fx", "pre_dispatch", "jit"])
def test_a_launch_is_not_left_out_of_a_trace(place, tracer):
    def run(x: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        double[(1,)](x, out)
        return out

    x = torch.arange(8.0, device=place)
    with pytest.raises(qt.LaunchError, match="its graph would lack this launch"):
        TRACERS[tracer](run, x)
    operator = torch.library.custom_op(f"tests::double_{tracer}_{place}", run, mutates_args=())
    assert torch.equal(TRACERS[tracer](lambda x: operator(x), -x)(x), 2 * x)


WRITERS = {
    "gemm": lambda x, w, out: qt.ops.gemm(x, w, out=out),
    "slice": lambda x, w, out: qt.ops.gemm(x[:4], w, out=out[4:]),
    "grouped": lambda x, w, out: qt.ops.grouped_gemm(
        [x[:4], x[4:]], [w, w], out=[out[:4], out[4:]]
    ),
    "moe": lambda x, w, out: qt.ops.moe_gemm(x, w[None], x.new_full([1], 8).int(), out=out),
    "dequantize": lambda x, w, out: qt.dequantize(qt.quantize(x[:, :32], "nvfp4"), out=out),
    "kernel": lambda x, w, out: double[(1,)](x, out),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_autograd_hears_of_a_write(place, writer):
    x, w, out = halves(place, 8, 64), halves(place, 32, 64), halves(place, 8, 32)
    p = torch.ones((), device=place, requires_grad=True)
    of_out, of_x = (p * out).sum(), (p * x).sum()
    WRITERS[writer](x, w, out)
    of_x.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        of_out.backward()


def test_a_scaled_result_counts_as_written(place):
    x, w = halves(place, 8, 64), halves(place, 64, 64)
    out = qt.empty_scaled((8, 64), "nvfp4", like=x)
    for write in (lambda: qt.ops.gemm(x, w, out=out), lambda: qt.quantize(x, "nvfp4", out=out)):
        before = out.data._version, out.scales._version
        write()
        assert out.data._version > before[0] and out.scales._version > before[1]


def test_what_was_overwritten_gets_no_gradient(place):
    p = halves(place, 8, 32).requires_grad_()
    out = p + 1
    qt.ops.gemm(halves(place, 8, 64), halves(place, 32, 64), out=out)
    out.sum().backward()
    assert not p.grad.any()


def test_a_gradient_is_not_dropped_in_silence(place):
    x, w = halves(place, 8, 64).requires_grad_(), torch.nn.Parameter(halves(place, 32, 64))
    with pytest.warns(UserWarning, match="argument of grouped_gemm requires a gradient"):
        assert not qt.ops.grouped_gemm([x.detach()], [w])[0].requires_grad
    with pytest.warns(UserWarning, match="argument of gemm requires a gradient"):
        qt.ops.gemm(x, w, out=qt.empty_scaled((8, 32), "nvfp4", like=x))
    with pytest.warns(UserWarning, match="argument of quantize requires a gradient"):
        qt.quantize(x, "nvfp4")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        qt.dequantize(qt.quantize(w, "nvfp4"), out=w)
        with torch.no_grad():
            qt.ops.gemm(x, w)


def test_inference_mode(place):
    layer, x = make_layer(place, activation_format="nvfp4"), halves(place, 8, 64)
    with torch.inference_mode():
        found = layer(x)
        out = qt.dequantize(qt.quantize(x, "mxfp8"), out=torch.empty_like(x))
    assert torch.equal(found, layer(x))
    assert torch.equal(out, qt.quantize(x, "mxfp8").dequantize("float16"))
