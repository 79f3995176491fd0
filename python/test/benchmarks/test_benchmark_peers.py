"""Every suite's candidates pass its own check in the simulator, at small shapes."""

import math
import shutil
from pathlib import Path

import pytest
import torch

import quartile as qt
import run
import suites.dual
import suites.gemm
import suites.gemv
import suites.grouped
import suites.host
import suites.library
import suites.quantize
import suites.rows
import suites.source
import suites.tuning
from harness import gpu, precompile
from peers import cuda
from problems.candidates import Setting
from reports import goals

pytestmark = pytest.mark.filterwarnings("ignore:This process.*fork:DeprecationWarning")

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
            assert not candidate.check.error() < 1e-3
            candidate.run(*candidate.inputs, **config)
            assert candidate.check.error() < 1e-3, (candidate.name, config)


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
        (suites.source, (32, 32, 32)),
        (suites.quantize, (128, 1024)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_products_and_copies(setting, suite, shape, chosen):
    verify(suite.candidates(setting, *shape), chosen)


@pytest.mark.parametrize("is_scaled", [True, False])
def test_library(setting, is_scaled):
    verify(suites.library.candidates(setting, 8, 64, 256, is_scaled))


@pytest.mark.parametrize("kernel", suites.rows.REFERENCES)
def test_rows(setting, kernel):
    verify(suites.rows.candidates(setting, kernel, 8, 384), slice(1))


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
    assert {row.goal for row in rows} == set(goals.GOALS)
    assert len({row.name for row in rows}) == len(rows)
