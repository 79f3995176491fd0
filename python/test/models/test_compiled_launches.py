"""A user's own kernels under `torch.compile` and `torch.export`."""

import pytest
import torch

import quartile as qt
import quartile.language as tl


def compiled(function, place, **options):
    backend = "inductor" if place == "cuda" else "aot_eager"
    return torch.compile(function, fullgraph=True, backend=backend, **options)


@qt.jit
def twice(x):
    return x * 2


@qt.jit
def apply(x, out, total, n, shift, F: tl.constexpr, DTYPE: tl.constexpr, BLOCK: tl.constexpr = 32):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = F(tl.load(x + i, i < n, 0.0)).to(DTYPE) + shift
    tl.store(out + i, values, i < n)
    if total is not None:
        tl.atomic_add(total, tl.sum(tl.where(i < n, values, 0.0)))


def cover(n):
    return lambda meta: (qt.cdiv(n, meta["BLOCK"]),)


def run_apply(x, total):
    out = torch.empty_like(x)
    apply[cover(len(x))](x + 1, out, total, len(x), 0.5, twice, DTYPE=tl.float32, num_warps=2)
    return out - 1


def test_one_graph_serves_every_length(place):
    function = compiled(run_apply, place, dynamic=True)
    for length in (40, 64, 7):
        x, total = torch.arange(float(length), device=place), torch.ones(1, device=place)
        with torch.compiler.set_stance("default" if length == 40 else "fail_on_recompile"):
            assert torch.equal(function(x, total), 2 * x + 1.5)
        assert total.item() == 1 + (2 * x + 2.5).sum().item()


@pytest.mark.parametrize("strict", [False, True])
def test_only_what_the_kernel_writes_is_mutated(place, strict):
    class Model(torch.nn.Module):
        def forward(self, x, out, total):
            apply[(1,)](x, out[8:], total, 8, 0.0, twice, tl.float32)
            return out + total

    inputs = [torch.ones(n, device=place) for n in (8, 16, 1)]
    program = torch.export.export(Model(), tuple(inputs), strict=strict).run_decompositions()
    assert set(program.graph_signature.user_inputs_to_mutate.values()) == {"out", "total"}
    assert program.module()(*inputs).tolist() == [18] * 8 + [19] * 8


def test_an_array_that_is_read_and_written(place):
    def function(x):
        y = x * 3
        before = y.sum()
        apply[(1,)](y, y, None, 16, 0.0, twice, tl.float32)
        return y, before

    y, before = compiled(function, place)(torch.ones(16, device=place))
    assert (y == 6).all() and before == 48


@qt.jit
def convert(sources, out, TILE: tl.constexpr):
    tile = sources[0].load((0, 0), TILE) + sources[1].load((0, 0), TILE)
    out.store((0, 0), tl.quantize(tile, out.format))


def test_views_lists_and_scaled_tensors(place):
    def function(a, b):
        out = qt.empty_scaled(a.shape, "mxfp4", like=a, scale_layout="natural")
        convert[(1,)]([qt.view(a), qt.view(b.T)], out, (16, 64))
        return out.dequantize()

    a, b = torch.randn(16, 64, device=place), torch.randn(64, 16, device=place)
    assert torch.equal(compiled(function, place)(a, b), qt.quantize(a + b.T, "mxfp4").dequantize())


@qt.autotune([qt.Config({"BLOCK": 16}), qt.Config({"BLOCK": 64}, num_warps=2)], key=["n"])
@qt.heuristics({"EVEN": lambda named: named["n"] % named["BLOCK"] == 0})
@qt.jit
def negate(x, out, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, -tl.load(x + i, EVEN | (i < n)), EVEN | (i < n))


def test_autotuning_picks_the_grid_of_its_choice(place):
    def function(x):
        out = torch.full_like(x, torch.nan)
        negate[cover(len(x))](x, out, len(x))
        return out

    x = torch.randn(80, device=place)
    assert torch.equal(compiled(function, place)(x), -x)


def test_a_kernel_that_does_not_compile_says_why(hopper):
    def function(x):
        apply[(1,)](x, x, None, 8, 0.0, twice, tl.float32, BLOCK=-3)

    with pytest.raises(Exception, match="arange"):
        compiled(function, "cpu")(torch.ones(8))


@qt.jit
def store_by_assembly(out):
    text = "st.global.f32 [$1], 0f40A00000; mov.b32 $0, 0;"
    tl.inline_asm_elementwise(text, "=r,l", [out + tl.arange(0, 4)], tl.int32, False, 1)


def test_a_store_in_assembly_is_a_write(place):
    def function(x):
        y = x * 0
        store_by_assembly[(1,)](y)
        return y + 1

    assert compiled(function, place)(torch.ones(4, device=place)).tolist() == [6] * 4
