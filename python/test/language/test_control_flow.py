"""Branches, loops and calls give what the same Python gives."""

import numpy as np
import pytest
from launching import AsView, launch, poisoned

import quartile as qt
import quartile.language as tl


@qt.jit
def collatz(x):
    steps = 0
    while x > 1:
        x = x // 2 if x % 2 == 0 else 3 * x + 1
        steps += 1
    return steps


@qt.jit
def early_returns(x):
    if x < 2:
        return -1
    for divisor in (2, 3):
        if x % divisor == 0:
            if x > 8:
                return divisor
            x += 1
    return x


@qt.jit
def ranges(x):
    total, pair = 0, (1, 1)
    for i in range(x, 2, -3):
        total = total * 2 + i
        for j in range(i, 12, x):
            pair = pair[1], (pair[0] + pair[1] + j) % 1000
    return total + pair[0]


@qt.jit
def conditions(x):
    value = 0
    if 3 < x <= 6 or not x:
        value = 1
    elif x % 2 == 1 and x != 9:
        value, x = 2, -x
    return value + max(x, -9) + abs(x) + (10, 20, 30)[x % 3]


@qt.jit
def apply(out, FUNCTION: tl.constexpr):
    tl.store(out + tl.program_id(0), FUNCTION(tl.program_id(0) + (FUNCTION is ranges)))


@pytest.mark.parametrize(
    "function", [collatz, early_returns, ranges, conditions], ids=lambda each: each.name
)
def test_as_python(device, function):
    out = poisoned(14, np.int32)
    launch(device, apply, (14,), out, function)
    assert out.tolist() == [function.fn(x + (function is ranges)) for x in range(14)]


@qt.jit
def pick_a_view(first, second, count):
    if tl.program_id(0) >= count:
        return
    target = first
    if tl.program_id(0) % 2:
        target = second
    target.store((tl.program_id(0), 0), tl.arange(0, 8) + tl.program_id(0))


def test_views_pass_through_branches(device):
    first, second = np.zeros((2, 5, 6), np.int32)
    launch(device, pick_a_view, (5,), AsView(first), AsView(second), 3)
    expected = np.arange(6) + np.arange(5)[:, None]
    np.testing.assert_array_equal(first, expected * np.array([[1], [0], [1], [0], [0]]))
    np.testing.assert_array_equal(second, expected * np.array([[0], [1], [0], [0], [0]]))


@qt.jit
def checks(x, step):
    for i in range(0, 2, step):
        tl.device_print("value", tl.load(x + i))
    assert tl.load(x + tl.arange(0, 2)) > 0, "all must be positive"


def test_asserts_and_prints(target, capfd):
    checks[(1,)](np.int32([7, 9]), 2)
    assert "value" in (printed := capfd.readouterr().out)
    assert printed.split()[-1] == "7"
    with pytest.raises(qt.SimulationError, match="all must be positive"):
        checks[(1,)](np.int32([7, 0]), 2)
    with pytest.raises(qt.SimulationError, match="must be positive"):
        checks[(1,)](np.int32([7, 9]), 0)
