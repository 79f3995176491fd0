"""Attention under autograd, `torch.compile` and CUDA graphs."""

import pytest

import quartile as qt

torch = pytest.importorskip("torch")


def normal(place, *shape):
    return torch.randn(shape, device=place).to(torch.bfloat16)


def relative_error(found, expected):
    return ((found.double() - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("mode", ["eager", "compiled", "mxfp8"])
def test_gradients(place, mode):
    arrays = [normal(place, 1, heads, 70, 64).requires_grad_() for heads in (2, 1, 1)]
    d_out = normal(place, 1, 2, 70, 64)

    def layer(q, k, v):
        return qt.ops.attention(q, k, v, causal=True, format=mode if mode == "mxfp8" else None)

    if mode == "compiled":
        layer = torch.compile(layer, fullgraph=True, backend="aot_eager")
    found = torch.autograd.grad(layer(*arrays), arrays, d_out)
    wide = [each.detach().double().requires_grad_() for each in arrays]
    result = torch.nn.functional.scaled_dot_product_attention(
        *wide, is_causal=True, enable_gqa=True
    )
    expected = torch.autograd.grad(result, wide, d_out.double())
    assert max(map(relative_error, found, expected)) < 0.01


def test_lengths_may_be_dynamic(place):
    def layer(q, k, sinks):
        return qt.ops.attention(q, k, k, causal=True, window=20, sinks=sinks)

    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for stance, tokens in (("default", 30), ("fail_on_recompile", 50)):
        arrays = normal(place, 1, 4, tokens, 64), normal(place, 1, 2, tokens + 7, 64)
        sinks = normal(place, 4).requires_grad_()
        with torch.compiler.set_stance(stance):
            results = [run(*arrays, sinks) for run in (compiled, layer)]
        gradients = [torch.autograd.grad(each.sum(), sinks)[0] for each in results]
        assert torch.equal(*results) and torch.equal(*gradients) and gradients[0].all()


def make_step(place, format):
    """A step of decoding, its cache, and the tensors that a server changes between steps."""
    shape = (4, 1, 16, 64)
    caches = [torch.zeros(shape, dtype=torch.bfloat16, device=place) for _ in range(2)]
    if format:
        settings = {"global_scale": 0.01, "scale_layout": "natural"}
        caches = [qt.quantize(each, format, **settings) for each in caches]
    table = torch.tensor([[2, 0], [3, 1]], device=place)

    def step(q, k, v, lengths):
        qt.ops.append_kv(k, v, *caches, table[:, 0] * 16 + lengths - 1)
        return qt.ops.paged_attention(q, *caches, table, lengths)

    return step


def make_inputs(place, length):
    arrays = [normal(place, 2, heads, 64) for heads in (4, 1, 1)]
    return *arrays, torch.full((2,), length, device=place)


@pytest.mark.parametrize("format", [None, "nvfp4"])
def test_a_compiled_step_writes_its_cache(place, format):
    eager = make_step(place, format)
    compiled = torch.compile(make_step(place, format), fullgraph=True, backend="aot_eager")
    for length in (1, 2):
        inputs = make_inputs(place, length)
        expected = eager(*inputs)
        assert expected.any() and torch.equal(compiled(*inputs), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("format", [None, "nvfp4"])
def test_a_graph_follows_new_lengths(format):
    eager, captured, held = (
        make_step("cuda", format),
        make_step("cuda", format),
        make_inputs("cuda", 1),
    )
    sequence = [normal("cuda", 1, 2, 200, 64) for _ in range(3)]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found, prefilled = captured(*held), qt.ops.attention(*sequence, format=format)
    for length in (1, 2, 3):
        for each, fresh in zip(held, make_inputs("cuda", length), strict=True):
            each.copy_(fresh)
        graph.replay()
        assert torch.equal(found, eager(*held))
    assert torch.equal(prefilled, qt.ops.attention(*sequence, format=format))


def test_halves_that_are_merged_by_lse_have_the_gradients_of_the_whole(place):
    arrays = q, k, v = [normal(place, 1, 2, 64, 32).requires_grad_() for _ in range(3)]
    halves = zip(k.chunk(2, 2), v.chunk(2, 2), strict=True)
    outs, sums = zip(*(qt.ops.attention(q, *each, return_lse=True) for each in halves), strict=True)
    merged = (torch.stack(outs) * torch.stack(sums).softmax(0)[..., None]).sum(0)
    d_out = normal(place, *q.shape)
    wide = [each.detach().double().requires_grad_() for each in arrays]
    whole = torch.nn.functional.scaled_dot_product_attention(*wide)
    expected = torch.autograd.grad(whole, wide, d_out.double())
    assert max(map(relative_error, torch.autograd.grad(merged, arrays, d_out), expected)) < 0.01
