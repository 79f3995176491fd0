"""`TrainingLinear`, alone and under PyTorch's ways to run a model."""

import copy
import datetime

import pytest
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.checkpoint import checkpoint

import quartile as qt
from quartile.torch import TrainingLinear


def make(place, format="nvfp4", **recipe):
    return TrainingLinear.from_linear(nn.Linear(64, 40, device=place), format, **recipe)


def gradients(run, layer, x, seed=0):
    torch.manual_seed(seed)
    y = run(x)
    d_out = torch.sin(torch.arange(y.numel(), device=x.device)).view(y.shape).to(y.dtype)
    x.grad = None
    layer.zero_grad()
    y.backward(d_out)
    return y.detach(), x.grad, layer.weight.grad, layer.bias.grad, d_out


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize(("format", "tokens"), [("nvfp4", 1), ("nvfp4", 75), ("mxfp4", 33)])
def test_each_product_is_that_of_its_quantised_factors(place, format, tokens):
    layer, x = make(place, format), torch.randn(tokens, 64, device=place, requires_grad=True)
    *found, d_out = gradients(layer, layer, x)

    def both(matrix, **recipe):
        pair = qt.quantize_both_ways(matrix.detach(), format, scale_rule="rceil", **recipe)
        return [each.dequantize().double() for each in pair]

    torch.manual_seed(0)
    seed, side = torch.randint(1 << 62, (), device=place), 16 if format == "nvfp4" else 32
    inputs, weights = both(x, hadamard=True), both(layer.weight, block=(side, side))
    d_outs = both(d_out, rounding="stochastic", seed=seed, hadamard=True)
    exact = inputs[0] @ weights[0].T + layer.bias, d_outs[0] @ weights[1].T, d_outs[1] @ inputs[1].T
    for ours, expected in zip(found, (*exact, d_out.sum(0)), strict=True):
        assert distance(ours, expected) < 1e-5
    assert distance(found[1], d_out @ layer.weight) < 0.3 > distance(found[2], d_out.T @ x)


def test_no_tokens(place):
    layer, x = make(place), torch.zeros(3, 0, 64, device=place, requires_grad=True)
    y, d_x, d_weight, *_ = gradients(layer, layer, x)
    assert (y.shape, d_x.shape) == ((3, 0, 40), x.shape) and not d_weight.any()


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
@pytest.mark.parametrize("value", [torch.inf, torch.nan])
@pytest.mark.parametrize("spoilt", ["x", "weight", "d_out"])
def test_what_is_not_finite_stays_so(place, format, value, spoilt):
    layer, x = make(place, format), torch.randn(21, 64, device=place, requires_grad=True)
    d_out = torch.randn(21, 40, device=place)
    {"x": x, "weight": layer.weight, "d_out": d_out}[spoilt].data[3, 5] = value

    def find_finite(run):
        y = run(x, layer.weight, layer.bias)
        return [each.isfinite() for each in (y, *torch.autograd.grad(y, (x, layer.weight), d_out))]

    pairs = zip(find_finite(lambda x, *_: layer(x)), find_finite(nn.functional.linear), strict=True)
    for found, expected in pairs:
        assert not (found & ~expected).any() and found.all() == expected.all()


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_scaler_of_the_loss_sees_an_overflow(place, is_compiled):
    layer = make(place).requires_grad_(False)
    before, scaler = layer.weight.requires_grad_().clone(), torch.amp.GradScaler(place, 2.0**20)
    run = torch.compile(layer, fullgraph=True, backend="aot_eager") if is_compiled else layer
    with torch.autocast(place, torch.float16):
        y = run(torch.randn(21, 64, device=place))
    scaler.scale(y.float().sum()).backward()
    scaler.step(torch.optim.SGD([layer.weight], 1))
    scaler.update()
    assert scaler.get_scale() == 2.0**19 and torch.equal(layer.weight, before)


def test_a_frozen_weight_saves_no_input(place):
    layer, saved = make(place).requires_grad_(False), []
    x = torch.randn(1000, 64, device=place, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        _, d_x, *_, d_out = gradients(layer, layer, x)
    assert sum(each.nbytes for each in saved) < x.numel() / 8
    assert distance(d_x, d_out @ layer.weight) < 0.3


def test_autocast(place):
    layer, x = make(place), torch.randn(2, 9, 64, device=place, requires_grad=True)
    y, d_x, d_weight, *_ = gradients(torch.autocast(place, torch.bfloat16)(layer.forward), layer, x)
    assert (y.dtype, d_x.dtype, d_weight.dtype) == (torch.bfloat16, torch.float32, torch.float32)


@pytest.mark.parametrize("is_training", [True, False])
@pytest.mark.parametrize("how", ["checkpoint", "reentrant", "compile", "dynamic"])
def test_the_same_bits_come_again(place, how, is_training):
    layer, x = make(place).train(is_training), torch.randn(21, 64, device=place, requires_grad=True)
    model = nn.Sequential(layer, nn.Dropout(0.25 * (how in ("checkpoint", "reentrant"))))
    runs = {
        "checkpoint": lambda x: checkpoint(model, x, use_reentrant=False),
        "reentrant": lambda x: checkpoint(model, x, use_reentrant=True),
        "compile": torch.compile(model, fullgraph=True, backend="aot_eager"),
        "dynamic": torch.compile(model, fullgraph=True, backend="aot_eager", dynamic=True),
    }
    expected = gradients(model, layer, x)
    assert all(map(torch.equal, gradients(runs[how], layer, x), expected))
    assert not torch.equal(gradients(layer, layer, x, 1)[1], gradients(layer, layer, x, 2)[1])


@pytest.mark.parametrize(("target", "mma"), [("sm_100a", "tcgen05.mma"), ("sm_120a", "mma.sync")])
@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_all_three_products_are_block_scaled(target, mma, format, monkeypatch, tmp_path):
    monkeypatch.setenv("QUARTILE_DUMP_DIR", str(tmp_path))
    layer, x = make("cpu", format), torch.randn(48, 64, requires_grad=True)
    with qt.simulate(target), qt.sim.profile() as launches:
        gradients(layer, layer, x)
    assert [set(each.total.flops) for each in launches] == [{"f4"}] * 3
    texts = [each.read_text() for each in tmp_path.glob("gemm*.ptx")]
    assert texts and all(mma in text and "block_scale" in text for text in texts)


def test_refusals():
    with pytest.raises(qt.Error, match="format must be one of"):
        make("cpu", "mxfp8")
    with pytest.raises(qt.Error, match="rounding must be one of"):
        make("cpu", rounding="down")


def test_it_keeps_the_hooks_of_the_layer_that_it_replaces(place):
    linear, x = nn.Linear(64, 8, device=place), torch.randn(3, 64, device=place)
    handle = linear.register_forward_hook(lambda layer, inputs, y: -y)
    layer = TrainingLinear.from_linear(linear, "nvfp4")
    negated = layer(x)
    handle.remove()
    assert torch.equal(negated, -layer(x))


def test_a_layer_that_it_cannot_replace_is_refused():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    for linear, message in [
        (Doubled(4, 4), "forward of its own"),
        (nn.LazyLinear(4), "UninitializedParameter in place of a plain parameter"),
        (nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)), "in place of a plain parameter"),
    ]:
        with pytest.raises(qt.Error, match=message):
            TrainingLinear.from_linear(linear, "nvfp4")
    assert TrainingLinear.from_linear(make("cpu"), "mxfp4").format == "mxfp4"


def run_rank(rank, file):
    store, patience = distributed.FileStore(file, 2), datetime.timedelta(minutes=3)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=patience)
    torch.manual_seed(0)
    layer, batches = make("cpu"), torch.randn(2, 20, 64)
    with qt.simulate("sm_90a"):
        alone = [gradients(layer, layer, x.clone().requires_grad_())[2].clone() for x in batches]
        replicated, sharded = copy.deepcopy(layer), copy.deepcopy(layer)
        fully_shard(sharded, mesh=init_device_mesh("cpu", (2,)))
        x = batches[rank].clone().requires_grad_()
        by_ddp = gradients(nn.parallel.DistributedDataParallel(replicated), replicated, x)[2]
        by_fsdp = gradients(sharded, sharded, x)[2].full_tensor()
    for found in (by_ddp, by_fsdp):
        torch.testing.assert_close(found, sum(alone) / 2)
    distributed.destroy_process_group()


def test_two_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(run_rank, (str(tmp_path / "store"),), nprocs=2)
