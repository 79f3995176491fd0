"""The checker finds planted faults, and the reducer shrinks them."""

import planted
import pytest

import quartile as qt
import quartile.language as tl
from quartile import _frontend
from quartile._fuzz import campaign, check, reducer
from quartile._fuzz.places import open_place
from quartile._fuzz.reference import Ambiguous


def judge(program, compiled_as=None):
    """The compiler gets the text of `compiled_as`, and the reference that of `program`."""
    ready = check.Check(program.define(), program.launch)
    if compiled_as:
        ready._kernel = check._Kernel(compiled_as.define(), 1)
    return ready.judge(open_place("sm_100a"))


def test_a_right_program():
    verdict = judge(planted.program(persistent=True))
    assert verdict.status == check.RIGHT and "TMA" in verdict.schedules


STORE = "tl.store(p + 3, tl.load(q).to(tl.float32))"


@pytest.mark.parametrize(
    ("compiled", "status", "words"),
    [
        ("tl.store(p + 3, tl.load(q).to(tl.float32) * 1.0000002)", check.WRONG, "1 of the 316"),
        ("tl.store(p + 3, tl.load(q).to(tl.float32), False)", check.WRONG, "is nan at offset 3"),
        (f"{STORE}\ntl.store(p + 17, 0.0)", check.WRONG, "is 0 at offset 17, for nan"),
        (f"{STORE}\ntl.store(q + 1, 9.0)", check.WRONG, "input has been overwritten"),
        (f"{STORE}\ntl.store(p + 316, 0.0)", check.REPORTED, "out-of-bounds"),
        (f"{STORE}\ntl.arange(0, 3)", check.REFUSED, "powers of two"),
    ],
    ids=["last bits", "no store", "gap", "input", "past the end", "refusal"],
)
def test_planted_faults(compiled, status, words):
    verdict = judge(planted.program(STORE), planted.program(compiled))
    assert verdict.status == status and words in verdict.message, verdict


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (qt.OutOfResources("k.py:1:1: error: out of resources"), check.NO_ROOM),
        (qt.CompileError("k.py:1:1: error: a tile is too wide\n    x = tile.T"), check.REFUSED),
        (qt.CompileError("k.py:1:1: error: 'tile.dot' op has no layout"), check.INTERNAL),
        (qt.CompileError("error: failed to legalize an operation"), check.INTERNAL),
        (qt.CompileError("ptxas cannot assemble kernel for sm_90a:"), check.INTERNAL),
        (qt.LaunchError("cuLaunchKernelEx: CUDA_ERROR_INVALID_VALUE"), check.INTERNAL),
        (KeyError("x"), check.INTERNAL),
    ],
    ids=str,
)
def test_errors_are_told_apart(monkeypatch, error, status):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(_frontend, "generate", fail)
    assert judge(planted.program()).status == status


@pytest.mark.parametrize(
    ("body", "grid", "reason"),
    [
        ("tl.store(p, tl.program_id(0))", (2,), "race"),
        ("tl.store(p + tl.arange(0, 4) // 2, tl.arange(0, 4))", (1,), "race"),
        ("tl.store(p + 316, 1.0)", (1,), "out of bounds"),
        ("tl.store(p, tl.load(q + 70))", (1,), "not finite"),
        ("tl.store(p, tl.load(q) * 0.1)", (1,), "rounded"),
        ("x = a.load((0, 0), (16, 64))\ntl.dot(x, x.T, 2.0**23)", (1,), "rounded"),
        ("x = a.load((0, 0), (16, 64)).to(tl.float8e5)\ntl.dot(x, x.T, 2.0**14)", (1,), "rounded"),
    ],
)
def test_a_program_without_one_right_result(body, grid, reason):
    with pytest.raises(Ambiguous, match=reason):
        judge(planted.program(body, grid))


def test_a_wrong_result_is_reduced(monkeypatch):
    def judge_if_valid(program):
        try:
            return judge(program)
        except (NameError, Ambiguous):
            return None

    monkeypatch.setattr(tl, "maximum", tl.minimum)
    program, verdict = reducer.shrink(planted.program(num_stages=2), judge_if_valid)
    assert verdict.status == check.WRONG and not program.launch.options
    assert program.source == (
        "def kernel(c):\n"
        "    acc = tl.zeros((16, 16), tl.float32)\n"
        "    acc = tl.maximum(acc, 4.0)\n"
        "    c.store((0, 0), acc)\n"
    )


def test_terms_of_a_mask_and_branches_are_dropped_but_a_while_loop_still_ends():
    body = """
        k = 0
        while k < 2:
            if k == 0:
                first = 1
            else:
                mask = (k > 0) & (k < 7) & (k != 5)
            k += 1
    """

    def judge_text(program):
        assert "while" not in program.body or "k += 1" in program.body
        is_kept = "while" in program.body and "k < 7" in program.body
        return check.Verdict(check.WRONG if is_kept else check.RIGHT)

    program, _ = reducer.shrink(planted.program(body), judge_text)
    assert program.body == "while k < 2:\n    mask = k < 7\n    k += 1"


@pytest.mark.parametrize(
    ("server", "status"),
    [(planted.CrashesOnMaximum, check.CRASH), (planted.HangsOnMaximum, check.HANG)],
)
def test_a_crash_or_a_hang_is_reduced(monkeypatch, server, status):
    monkeypatch.setattr(reducer, "Server", server)
    whole = planted.program("x = tl.load(q)\ny = tl.maximum(x, 1.0)\ntl.store(p, y)")
    program, verdict = reducer.reduce(whole, "sm_90a", seconds=3)
    assert (verdict.status, program.body) == (status, "x = tl.load(q)\ny = tl.maximum(x, 1.0)")


def test_a_crash_costs_one_program_in_one_place(monkeypatch):
    monkeypatch.setattr(campaign, "Server", planted.CrashesOnOneSeed)
    places = ["sm_90a", "sm_100a", "sm_103a"]
    found = [(*key, verdict.status) for *key, verdict in campaign.run(range(3), places, 1, 60)]
    assert sorted(found) == sorted(
        (seed, place, check.CRASH if (seed, place) == (1, "sm_100a") else check.RIGHT)
        for seed in range(3)
        for place in places
    )
