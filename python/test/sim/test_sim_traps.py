"""A trap says why it happened."""

import inspect
import re

import numpy as np
import pytest
from sim_support import module, run

import quartile as qt
import quartile.language as tl


def report(body):
    with pytest.raises(qt.SimulationError) as error:
        run(body)
    return str(error.value)


def test_a_comment_is_the_reason():
    text = report("trap; // n is 50% of {m}; caf\\303\\251 \r\n // not this")
    assert text.startswith("test: lane 0 traps: n is 50% of {m}; café\n")


def test_a_comment_on_another_line_is_not():
    assert "gives no reason\n  in warp 0" in report("// before\n trap;\n // after\n")


@pytest.mark.parametrize(
    ("body", "lane", "condition"),
    [
        ("@%p1 trap;", 5, "true at PTX line {}: trap"),
        ("@!%p1 brkpt;", 0, "false at PTX line {}: brkpt"),
        ("@%p1 bra fine; mov.b32 %r1, 0; trap; fine:", 0, "false at PTX line {}: bra"),
        ("@%p1 bra hop; ret; bad: trap; hop: bra bad;", 5, "true at PTX line {}: bra"),
    ],
)
def test_without_a_reason_the_condition_is_given(body, lane, condition):
    line = module("HERE").splitlines().index("        HERE") + 1
    text = report(f"setp.ge.u32 %p1, %t, 5;\n{body}")
    assert f"lane {lane} traps" in text
    assert f"because %p1 is {condition.format(line + 1)}" in text
    assert f"%p1 is set at PTX line {line}: setp.ge.u32" in text


def test_no_condition_is_guessed():
    assert "because" not in report("@%first bra bad; setp.eq.u32 %p1, %t, 1; @%p1 ret; bad: trap;")


@qt.jit
def checked_square(a, out, n, WITH_DOT: tl.constexpr):
    tl.device_assert(n > 0, "größe $n {must} be 100% \\ positive")
    tile = a.load((0, 0), (64, 64))
    out.store((0, 0), tl.dot(tile, tile) if WITH_DOT else tile.to(tl.float32))


@pytest.mark.parametrize("with_dot", [False, True])
def test_a_failed_assertion_gives_its_message_and_line(target, with_dot):
    """Beside `wgmma` it is a trap, and elsewhere a call."""
    a, out = qt.view(np.ones((64, 64), np.float16)), qt.view(np.zeros((64, 64), np.float32))
    checked_square[(1,)](a, out, 2, with_dot)
    with pytest.raises(qt.SimulationError) as error:
        checked_square[(1,)](a, out, -2, with_dot)
    line = inspect.getsourcelines(checked_square.fn)[1] + 2
    assert "größe $n {must} be 100% \\ positive" in str(error.value)
    assert re.search(rf"test_sim_traps\.py:{line}\b", str(error.value))
    assert "check: trap" in str(error.value)
