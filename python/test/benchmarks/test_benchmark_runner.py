"""The method and the recovery from faults, on host tensors with a made-up clock."""

import ctypes
import json
import math
import os
import time

import pytest
import torch

import quartile as qt
import run
from harness import gpu, supervisor, timing
from peers import humming_layers
from problems.candidates import Candidate, HostCandidate, Role, Row, close_to, in_both_types

CACHE_BYTES = 64
clock = ctypes.c_double()

pytestmark = pytest.mark.filterwarnings("ignore:This process.*fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def made_up_gpu(monkeypatch):
    def launch_spacer():
        clock.value += 64

    def replay(graph, count):
        clock.value = 0
        graph()
        return [clock.value] * count

    monkeypatch.setattr(gpu, "describe", lambda: ("Made-up", "sm_90a", 1))
    monkeypatch.setattr(gpu, "cache_bytes", lambda: CACHE_BYTES)
    monkeypatch.setattr(gpu, "wait", lambda: None)
    monkeypatch.setattr(gpu, "capture", lambda launch: launch)
    monkeypatch.setattr(gpu, "replay", replay)
    monkeypatch.setattr(gpu, "launch_spacer", launch_spacer)


def doubling(name, role, *behaviours, seen=None):
    """Each configuration takes as long as a number says, or goes wrong as a word does."""
    x, out, calls = torch.arange(1.0, 9), torch.empty(8), []

    def double(x, how):
        calls.append(x.data_ptr())
        if how == "dies":
            os._exit(3)
        if how == "hangs":
            time.sleep(60)
        if how == "too large":
            raise qt.OutOfResources("too large")
        if how != "lazy" and (how != "only once" or len(calls) == 1):
            out.copy_(x * (3 if how == "wrong" else 2))
        clock.value += 1 if isinstance(how, str) else how
        if seen is not None:
            seen.add(x.data_ptr())

    check = close_to(out, lambda: 2 * x.double())
    return Candidate(name, role, double, [x], check, [{"how": each} for each in behaviours])


def row(name, ours, *peer):
    return Row(
        name, "gemv", lambda: [doubling("we", Role.OURS, *ours), doubling("it", Role.PEER, *peer)]
    )


def outcomes(*rows, seconds=math.inf):
    results = supervisor.measure(rows, time.monotonic() + seconds)
    return {(r.problem, r.candidate): r.failure or r.microseconds for r in results}


def test_the_best_right_configuration_is_timed_on_rotating_inputs():
    seen = set()
    candidate = doubling("it", Role.PEER, 5, "wrong", 3, "lazy", "too large", 4, seen=seen)
    result = timing.Bench(Row("p", "gemv", list)).measure(candidate, lambda index: None, {})
    assert (result.microseconds, result.config, result.error) == (3, {"how": 3}, 0)
    assert [index for index, trial in enumerate(result.search) if "fault" in trial] == [1, 3]
    assert len(seen) * candidate.inputs[0].nbytes == 40 * CACHE_BYTES


def test_inputs_that_are_read_in_part_rotate_through_more_copies():
    seen = set()
    candidate = doubling("it", Role.PEER, 5, seen=seen)
    timing.Bench(Row("p", "gemv", list, share_read=0.5)).measure(candidate, lambda index: None, {})
    assert len(seen) * candidate.inputs[0].nbytes == 80 * CACHE_BYTES


def test_faults_cost_only_their_own_candidate(monkeypatch):
    monkeypatch.setattr(supervisor, "SILENCE_SECONDS", 2)
    found = outcomes(
        row("a", ["dies"], 2),
        row("b", [1, "wrong"], 5, "dies", 4),
        Row("c", "gemv", lambda: 1 / 0),
        row("d", ["hangs"], *["dies"] * 5),
        Row("e", "launch", lambda: [HostCandidate("we", Role.OURS, lambda: 1 / 0)]),
        row("f", ["only once"], 7),
    )
    assert found == {
        ("a", "we"): "the process ended with status 3",
        ("a", "it"): 2,
        ("b", "we"): "WrongResult: relative error 0.5",
        ("b", "it"): 4,
        ("c", "set-up"): "ZeroDivisionError: division by zero",
        ("d", "we"): "no progress in 2 s",
        ("d", "it"): "the process ended with status 3",
        ("e", "we"): "ZeroDivisionError: division by zero",
        ("f", "we"): "WrongResult: relative error nan",
        ("f", "it"): 7,
    }


def test_a_time_limit_keeps_what_was_measured():
    found = outcomes(row("a", [1], "hangs"), row("b", [1], 1), seconds=2)
    assert found == {("a", "we"): 1, ("a", "it"): "not reached"}


def test_the_command(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(run, "find_rows", lambda *_: [row("a", [2], 3), row("b", [2], 4)])
    arguments = ["rows", "--json", str(tmp_path / "r.json"), "--chart", str(tmp_path / "r.svg")]
    assert run.main(arguments) == 0
    assert "| 1.732 | 1.500 | met |" in capsys.readouterr().out
    results = json.loads((tmp_path / "r.json").read_text())["results"]
    assert [each["microseconds"] for each in results] == [2, 3, 2, 4]
    assert "2.00" in (tmp_path / "r.svg").read_text()


def test_a_run_without_humming_says_so(monkeypatch, capsys):
    def both_types():
        return in_both_types(lambda dtype: [doubling("we", Role.OURS, 2)])

    monkeypatch.setattr(humming_layers, "PACKAGE", "an-absent-package")
    layer = Row("layer", "few tokens", both_types, format="nvfp4")
    monkeypatch.setattr(run, "find_rows", lambda *_: [layer])
    assert run.main(["serving"]) == 0
    text = capsys.readouterr().out
    assert "Humming was skipped" in text
    assert "| layer | 2.00 / 2.00 | none / none |" in text
