"""Quantised layers that are divided between two processes, on gloo and the simulator."""

import copy
import datetime

import pytest
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.parallel import parallelize_module

import quartile as qt
from quartile.torch import QuantizedExperts, quantize_model
from quartile.torch.parallel import ColwiseParallel, ExpertParallel, RowwiseParallel


def assert_near(found, expected):
    assert found.shape == expected.shape
    assert (found - expected).norm() < 0.01 * expected.norm()


def make_network(*sizes):
    layers = nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:])
    return quantize_model(nn.Sequential(*layers), "nvfp4")


def check_linears(mesh):
    x, hidden = torch.randn(2, 3, 64), torch.randn(4, 96)
    whole = make_network(64, 96, 41)
    # Rank 0 gives the weights.
    model = make_network(64, 96, 41) if mesh.get_rank() else copy.deepcopy(whole)
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    assert (model[0].weight.shape, model[2].weight.shape) == ((48, 64), (41, 48))
    assert_near(model(x), whole(x))

    for style in [
        ColwiseParallel(output_layouts=Replicate()),
        ColwiseParallel(use_local_output=False),
        RowwiseParallel(input_layouts=Replicate(), output_layouts=Shard(0), use_local_output=False),
    ]:
        y = parallelize_module(copy.deepcopy(whole[2]), mesh, style)(hidden)
        assert_near(y.full_tensor() if isinstance(y, DTensor) else y, whole[2](hidden))

    odd = make_network(48, 16, 8)
    with pytest.raises(qt.Error, match="shards of 24, which would cut a block"):
        parallelize_module(odd, mesh, {"0": RowwiseParallel()})
    assert odd[0].weight.shape == (16, 48)
    with pytest.raises(qt.Error, match="already divided"):
        parallelize_module(model, mesh, {"0": ColwiseParallel()})


def check_rotations(mesh):
    whole, x = make_network(96, 16, 8), torch.randn(3, 96)
    model = copy.deepcopy(whole)
    model[0].rotation = torch.eye(32)
    style = {"0": RowwiseParallel(input_layouts=Replicate())}
    with pytest.raises(qt.Error, match="shards of 48, which would cut a run"):
        parallelize_module(model, mesh, style)
    whole[0].rotation = torch.randn(16, 16)
    model[0].rotation = torch.eye(16) if mesh.get_rank() else whole[0].rotation
    assert_near(parallelize_module(model, mesh, style)(x), whole(x))


def check_experts(mesh):
    weights = [qt.pack(qt.quantize(torch.randn(3, n, 64) / 8, "mxfp4")) for n in (128, 64)]
    whole = QuantizedExperts(*weights, bias2=torch.randn(3, 64))
    inputs = torch.randn(6, 64), torch.randint(-1, 3, (6, 2)), torch.rand(6, 2)
    layer = parallelize_module(copy.deepcopy(whole), mesh, ExpertParallel())
    assert len(layer.up.weight) == 2 - mesh.get_rank()
    assert_near(layer(*inputs), whole(*inputs))

    layer = parallelize_module(copy.deepcopy(whole), mesh, ExpertParallel(input_layouts=Shard(0)))
    *own, expected = (each.chunk(2)[mesh.get_rank()] for each in (*inputs, whole(*inputs)))
    assert_near(layer(*own), expected)


def run_rank(rank, file):
    store, patience = distributed.FileStore(file, 2), datetime.timedelta(minutes=3)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=patience)
    mesh = init_device_mesh("cpu", (2,))
    with qt.simulate("sm_90a"), torch.no_grad():
        for check in (check_linears, check_rotations, check_experts):
            torch.manual_seed(0)
            check(mesh)
    distributed.destroy_process_group()


def test_two_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(run_rank, (str(tmp_path / "store"),), nprocs=2)
