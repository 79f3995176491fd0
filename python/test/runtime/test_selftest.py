"""`quartile selftest`: in the simulator, on a driver that runs nothing, and on a GPU."""

import ctypes
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import quartile as qt
from quartile import _cli
from quartile._checking import memory, reference
from quartile._cli import selftest
from quartile._cli.selftest import probes, report
from quartile._cli.selftest.cases import CASES, Case
from quartile._native import runtime
from quartile._runtime.compiled import CompiledKernel


def command(tmp_path, *arguments, **environment):
    path = tmp_path / "report.json"
    done = subprocess.run(
        [sys.executable, "-m", "quartile", "selftest", "--report", path, *arguments],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    return done, json.loads(path.read_text()) if path.exists() else None


def count_cases(target):
    return sum(case.suits(target) for case in CASES)


def test_in_the_simulator(tmp_path):
    done, found = command(tmp_path, "--simulate", "sm_100a", "--only", "short", "--only", "dequant")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (found["simulated"], found["target"], found["summary"]) == (True, "sm_100a", "2 passed")
    assert 0 < found["cases"][0]["error"] < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("target", ["sm_100a", "sm_90a"])
def test_every_case_in_the_simulator(tmp_path, target):
    """test_hardware_evidence.py runs them on the other targets."""
    done, found = command(tmp_path, "--simulate", target, "--timeout", "300")
    assert found["summary"] == f"{count_cases(target)} passed", done.stdout


@pytest.mark.gpu
def test_every_case_on_the_gpu(tmp_path):
    done, found = command(tmp_path)
    assert (done.returncode, found["summary"]) == (0, f"{count_cases(found['target'])} passed"), (
        done.stdout
    )
    assert found["ptxas"].startswith("release") and not found["simulated"]


def test_without_a_gpu(tmp_path):
    done, found = command(tmp_path, CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, found) == (1, None)
    assert "no GPU found" in done.stderr and "--simulate" in done.stderr


@pytest.mark.parametrize(
    "arguments", ["--jobs 0", "--timeout nan", "--timeout soon", "--simulate sm_75"]
)
def test_unreadable_options(arguments):
    with pytest.raises(SystemExit, match="2"):
        _cli.main(["selftest", *arguments.split()])


def test_refusals_come_before_any_case(tmp_path, capsys):
    assert _cli.main(["selftest", "--simulate", "sm_90a", "--only", "gemmm"]) == 1
    assert "no case has 'gemmm'" in capsys.readouterr().err
    assert _cli.main(["selftest", "--simulate", "sm_90a", "--report", f"{tmp_path}/no/file"]) == 1
    assert capsys.readouterr().out == ""


def test_list(capsys):
    assert _cli.main(["selftest", "--list"]) == 0
    names = capsys.readouterr().out.splitlines()
    assert len(set(names)) == len(CASES)


def process_id(memory):
    return float(os.getpid())


def hang(memory):
    ptx = ".version 8.8\n.target sm_90a\n.address_size 64\n.entry hang() { again: bra again; }"
    qt.sim.launch(ptx, 1, 32, [], max_steps=2**63)


def crash(memory):
    os.kill(os.getpid(), signal.SIGKILL)


def refuse(memory):
    raise qt.CompileError(f"{__file__}:3: no")


def write_nothing(memory):
    return reference.compare(memory.get(memory.poisoned((2, 3), np.float16)), np.ones((2, 3)))


def write_beside(memory):
    out = memory.poisoned((4,), np.float32)
    ctypes.memset(out.ctypes.data, 0, out.nbytes + 1)
    memory.get(out)


def test_it_survives_whatever_a_case_does(tmp_path, monkeypatch, capsys):
    steps = [process_id, refuse, write_nothing, write_beside, process_id]
    steps += [hang, process_id, crash, process_id]
    monkeypatch.setattr(selftest, "CASES", [Case(str(i), step) for i, step in enumerate(steps)])
    path = tmp_path / "report.json"
    options = ["--simulate", "sm_90a", "--jobs", "1", "--timeout", "4", "--report", str(path)]
    assert _cli.main(["selftest", *options]) == 1

    cases = json.loads(path.read_text())["cases"]
    assert ", ".join(case["status"] for case in cases) == (
        "passed, failed, wrong, wrong, passed, timed out, passed, crashed, passed"
    )
    assert cases[1]["message"] == "CompileError: test_selftest.py:3: no"
    assert "6 are NaN" in cases[2]["message"] and "outside the result" in cases[3]["message"]
    processes = [int(case["error"]) for case in cases if case["status"] == "passed"]
    assert processes[0] == processes[1] and len(set(processes)) == 3
    assert not any(Path(f"/proc/{process}").exists() for process in processes)
    assert "4 passed" in capsys.readouterr().out


def test_one_wrong_term_is_found(rng):
    x = reference.decode(*reference.random_bytes(rng, (64, 4096), "nvfp4"), "nvfp4")
    expected = x[:32] @ x[32:].T
    assert reference.compare(expected.astype(np.float16), expected) < 0.01
    found = expected.astype(np.float32)
    found[3, 5] += 2
    with pytest.raises(reference.WrongResult, match=r"(?s)1 of 1024 .* at \[3, 5\]"):
        reference.compare(found, expected)


def test_messages_lose_their_paths(monkeypatch):
    monkeypatch.setenv("HOME", "/home/Ada King")
    text = "'/home/Ada King/my/k.py':3: x / 2, a/b; /home/Ada King is full (see /scratch/ada)"
    assert report.without_paths(text) == "'k.py':3: x / 2, a/b; <path> is full (see <path>)"


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float16, ml_dtypes.bfloat16])
def test_how_an_array_on_the_gpu_is_described(dtype):
    array = memory._GpuArray(0x7F00_0000_0400, np.zeros((2, 3), dtype))
    described = (2, 3), (3, 1), np.dtype(dtype).name, 0, 0x7F00_0000_0400, False
    assert runtime.describe_array(array) == described


@pytest.fixture
def idle_driver(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source = Path(__file__).with_name("idle_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1"], check=True)
    return {"LD_LIBRARY_PATH": f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")}


TWO_CASES = ("--only", "quantize mxfp4", "--only", "dequantize", "--jobs", "1")


def test_a_gpu_that_writes_nothing_does_not_pass(tmp_path, idle_driver):
    done, found = command(tmp_path, *TWO_CASES, **idle_driver)
    assert (done.returncode, found["summary"]) == (1, "2 wrong"), done.stdout + done.stderr
    assert (found["device"], found["target"], found["driver_cuda"]) == (
        "Idle GPU",
        "sm_90a",
        "13.0",
    )
    assert all("83200 are NaN" in case["message"] for case in found["cases"])


def test_a_fault_does_not_spoil_the_next_case(tmp_path, idle_driver):
    _, found = command(tmp_path, *TWO_CASES, IDLE_DRIVER_FAULTS="1", **idle_driver)
    # In a spoilt context, the second case would fail to allocate.
    message = "Error: cuCtxSynchronize gave CUDA_ERROR_ILLEGAL_ADDRESS (700)"
    assert [case["message"] for case in found["cases"]] == [message] * 2


def test_attention_slices_and_programs_fail_on_a_gpu_that_writes_nothing(tmp_path, idle_driver):
    only = [f"--only={text}" for text in ("Q FP8", "broadcast batch", "programs 0 ")]
    _, found = command(tmp_path, *only, "--jobs", "1", **idle_driver)
    assert found["summary"] == "3 wrong", found


@pytest.mark.parametrize("target", ["sm_100a", "sm_90a"])
def test_attention_slices_and_programs_in_the_simulator(tmp_path, target):
    only = [f"--only={text}" for text in ("attention", "sliced", "programs 10 ")]
    done, found = command(tmp_path, "--simulate", target, *only, "--jobs", "1")
    assert found["summary"] == "12 passed", done.stdout


def test_probes_in_the_simulator(tmp_path):
    done, found = command(tmp_path, "--simulate", "sm_120a", "--only", "probe", "--jobs", "1")
    assert found["summary"] == "19 passed", done.stdout


@pytest.mark.parametrize(
    ("format", "selector"),
    [("nvfp4", 1), ("nvfp4", 3), *itertools.product(["mxfp4", "mxfp8"], range(4))],
)
def test_a_probe_notices_a_selector_that_is_ignored(monkeypatch, format, selector):
    """The selectors are A's byte and thread, and then B's."""
    stage = CompiledKernel._stage

    def clear(instruction):
        parts = list(instruction.groups())
        parts[1 + 2 * selector] = "0"
        return "".join(parts)

    def edit(kernel, name):
        pattern = r"(block_scale[^;]*\{)(\S+)(, )(\S+)(\},[^;]*\{)(\S+)(, )(\S+)(\};)"
        return re.sub(pattern, clear, stage(kernel, name))

    monkeypatch.setattr(CompiledKernel, "_stage", edit)
    monkeypatch.setattr(probes.kernels.product, "_variants", {})
    host = memory.HostMemory("sm_120a")
    with host.use(), pytest.raises(reference.WrongResult):
        probes.single_terms(host, format, format)


def test_cases_for_clusters_are_left_out_where_there_are_none(tmp_path):
    done, found = command(tmp_path, "--simulate", "sm_86", "--only", "pair", "--only", "short")
    assert [case["name"] for case in found["cases"]] == ["gemm nvfp4 one short tile"]
    done, _ = command(tmp_path, "--simulate", "sm_86", "--only", "pair")
    assert done.returncode == 1 and "need clusters, which sm_86 lacks" in done.stderr
