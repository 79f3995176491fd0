"""Every suite's candidates pass its own check in the simulator, at small shapes."""

import dataclasses
import math
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import quartile as qt
import run
import suites.dense
import suites.dual
import suites.experts
import suites.gemm
import suites.gemv
import suites.grouped
import suites.host
import suites.library
import suites.loops
import suites.moe
import suites.quantize
import suites.rows
import suites.schedules
import suites.source
import suites.tuning
import suites.unpacked
import suites.user
from harness import gpu, precompile
from peers import cuda
from problems import models, operands
from problems.candidates import DTYPES, Role, Setting
from problems.models import Layer, Mixture
from reports import goals

pytestmark = pytest.mark.filterwarnings("ignore:This process.*fork:DeprecationWarning")

STREAMED = suites.schedules.with_and_without("stream_k", suites.schedules.WIDE)
PROGRAM = """
import triton
import triton.language as tl

@triton.jit
def product(a, b, c, SIDE: tl.constexpr):
    index = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    tl.store(c + index, tl.dot(tl.load(a + index), tl.load(b + index)))

def launch(a, b, c):
    product[(1,)](a, b, c, len(a))
"""


def simulate_triton(compiled, grid, arguments):
    kinds = compiled.src.signature.values()
    values = [each for each, kind in zip(arguments, kinds, strict=False) if kind != "constexpr"]
    threads, shared = 32 * compiled.metadata.num_warps, compiled.metadata.shared
    qt.sim.launch(compiled.asm["ptx"], grid, threads, [*values, None, None], shared_bytes=shared)


def simulate_cuda(setting, name, grid, threads, *arguments):
    ptx = cuda.build(setting, "ptx").read_text()
    qt.sim.launch(ptx, grid, threads, arguments, entry=name)


@pytest.fixture
def setting(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(cuda, "launch", simulate_cuda)
    (tmp_path / "program.txt").write_text(PROGRAM)
    source = tmp_path / "program.txt", "launch"
    with qt.simulate("sm_90a"), precompile.triton_without_gpu("sm_90a", simulate_triton):
        yield Setting("sm_90a", tmp_path, multiprocessors=1, device="cpu", gemm_source=source)


def verify(candidates, chosen=slice(None)):
    for candidate in candidates:
        for config in candidate.configs[chosen] or candidate.configs[:1]:
            candidate.check.spoil()
            assert not candidate.check.error() < candidate.check.tolerance
            candidate.run(*candidate.inputs, **config)
            assert candidate.check.error() < candidate.check.tolerance, (candidate.name, config)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_gemv(setting):
    verify(suites.gemv.candidates(setting, 24, 4096, 2))


@pytest.mark.parametrize(
    "chosen", [slice(1, 2), pytest.param(slice(None), marks=pytest.mark.slow)], ids=["one", "all"]
)
@pytest.mark.parametrize(
    ("suite", "shape"),
    [
        (suites.gemm, (128, 128, 512)),
        (suites.dual, (256, 256, 512)),
        (suites.grouped, ((136, 24), 256, 512)),
        (suites.tuning, (128, 128, 512)),
        (suites.schedules, ("packed", (16, 64, 512), suites.schedules.ways_to_fill())),
        (suites.schedules, ("float16", (128, 256, 128), STREAMED)),
        (suites.source, (32, 32, 32)),
        (suites.user, (Layer("a layer", "nvfp4", 64, 256), 16)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_products(setting, suite, shape, chosen):
    verify(suite.candidates(setting, *shape), chosen)


@pytest.mark.parametrize("is_scaled", [True, False])
def test_library(setting, is_scaled):
    verify(suites.library.candidates(setting, 8, 64, 256, is_scaled, torch.bfloat16))


@pytest.mark.parametrize("kernel", suites.rows.REFERENCES)
def test_rows(setting, kernel):
    verify(suites.rows.candidates(setting, kernel, 8, 384, torch.bfloat16), slice(1))


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_loops(setting, monkeypatch, dtype):
    for name, size in {"HEADS": 2, "STATE_HEADS": 1, "TOKENS": 128, "GEMM_SIZE": 128}.items():
        monkeypatch.setattr(suites.loops, name, size)
    kernels = suites.loops.delta_rule, suites.loops.gemm_without_roles
    found = [
        suites.loops.attention(setting, 64, True, dtype),
        *(each(setting, dtype) for each in kernels),
    ]
    verify([ours for ours, _ in found], slice(1))


@pytest.mark.parametrize(("format", "fp8"), [("nvfp4", False), ("mxfp4", False), ("mxfp4", True)])
def test_dense_layers(setting, format, fp8):
    found = suites.dense.candidates(setting, Layer("a layer", format, 64, 256), 5, fp8)
    assert [each.dtype for each in found if each.name == "Quartile"] == list(DTYPES)
    verify(found)


def test_unpacked_weights(setting):
    verify(suites.unpacked.candidates(setting, Layer("a layer", "mxfp4", 64, 256), 5))


def test_experts(setting):
    verify(suites.experts.candidates(setting, Layer("experts", "mxfp4", 64, 128, (), 4, 2), 9))


@pytest.mark.parametrize(("format", "is_gpt_oss"), [("nvfp4", False), ("mxfp4", True)])
def test_whole_layers(setting, format, is_gpt_oss):
    model = Mixture("a model", format, 128, 64, 4, 2, (), is_gpt_oss)
    verify(suites.moe.candidates(setting, model, 9))


class PlainLayer(torch.nn.Module):
    """Takes what Humming's layer takes, and keeps the weights as they come."""

    def __init__(self, columns, depth, weight_config, input_config, **_):
        super().__init__()
        self.humming_config = "nvfp4" if weight_config["group_size"] == 16 else "mxfp4"
        self.weight_scale_2, self.locks = torch.zeros(1), None

    def load_from_tensors(self, tensors):
        vars(self).update(tensors)

    def transform(self):
        pass


def plain_forward(format, x, weight, scales, *, outputs, expert_layout, weight_scale_2, **_):
    w = qt.ScaledTensor(weight.view(torch.uint8), scales, format).dequantize()
    w = w * weight_scale_2 if format == "nvfp4" else w
    counts = None if expert_layout is None else expert_layout.diff()
    outputs.copy_(models.product(x, w, counts))


def test_humming_gets_the_problem_that_is_checked(setting, monkeypatch):
    stand_in = SimpleNamespace(
        HummingLayer=PlainLayer,
        humming_forward=plain_forward,
        get_heuristics_config=lambda *_, **__: None,
    )
    for name in ("", ".layer", ".forward", ".tune"):
        monkeypatch.setitem(sys.modules, f"humming{name}", stand_in)
    setting = dataclasses.replace(setting, has_humming=True)
    model = Mixture("a model", "mxfp4", 128, 64, 4, 2, (), is_gpt_oss=True)
    for found in (
        suites.dense.candidates(setting, Layer("a layer", "nvfp4", 64, 256), 5),
        suites.experts.candidates(setting, model.up, 9),
        suites.moe.candidates(setting, model, 9),
    ):
        [peer] = [each for each in found if each.role is Role.PEER]
        assert peer.dtype == "bfloat16"
        verify([peer])


@pytest.mark.parametrize("problem", suites.quantize.PROBLEMS[:-3], ids=str)
def test_quantizers(setting, problem):
    with precompile.quantizing_by_kernels():
        verify(suites.quantize.candidates(setting, problem._replace(shape=(24, 320))), slice(1))


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_weights_without_data_are_packed_as_those_with_it(tmp_path, target, format):
    def describe(setting):
        w = operands.packed(setting, operands.weights(setting, format, 3, 48, 320))
        return w.scale_layout, w.data.shape, w.scales.shape

    setting = Setting(target, tmp_path, device="cpu")
    assert describe(dataclasses.replace(setting, has_data=False)) == describe(setting)


def test_host_times(setting, monkeypatch):
    monkeypatch.setattr(gpu, "wait", lambda: None)
    monkeypatch.setattr(suites.host, "SHAPE", (128, 128, 64))
    monkeypatch.setattr(suites.host, "LAUNCHES", 1)
    first, _, launch = (row.candidates() for row in suites.host.rows(setting))
    assert all(each.microseconds() > 0 for each in first + launch)
    caches = [folder for folder in setting.scratch.iterdir() if folder.is_dir()]
    assert sum(any(folder.iterdir()) for folder in caches) >= 2


def test_compiling_ahead_leaves_nothing_to_compile(setting, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache" / "triton"))
    monkeypatch.setenv("QUARTILE_CACHE_DIR", str(tmp_path / "cache" / "quartile"))
    monkeypatch.setattr(suites.source, "HALF_SHAPES", [(64, 64, 64)])
    assert run.compile_ahead(["source"], setting, math.inf) == 0
    files = set((tmp_path / "cache").rglob("*"))
    assert {".entry", ".cubin"} <= {each.suffix for each in files}
    verify(suites.source.candidates(setting, 64, 64, 64))
    assert set((tmp_path / "cache").rglob("*")) == files


def test_every_goal_has_rows_with_names_of_their_own(tmp_path):
    rows = run.find_rows(run.SUITES, Setting("sm_90a", tmp_path, gemm_source=(Path(), "launch")))
    rows += run.find_rows(["portable"], Setting("sm_80", tmp_path))
    assert {row.goal for row in rows} == {
        key for key, goal in goals.GOALS.items() if not goal.format
    }
    assert {row.format for row in rows} == {goal.format for goal in goals.GOALS.values()}
    assert len({row.name for row in rows}) == len(rows)
