"""Races between the programs of a kernel, and the ways in which kernels avoid them."""

import inspect
import re

import numpy as np
import pytest
from launching import poisoned, small_integers

import quartile as qt
import quartile.language as tl


@pytest.fixture(autouse=True)
def finding_races(monkeypatch):
    monkeypatch.setenv("QUARTILE_SIM_GLOBAL_RACES", "1")


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.__wrapped__)
    (index,) = (index for index, line in enumerate(lines) if text in line)
    return f"test_program_races.py:{first + index}"


def expect_race(message=""):
    return pytest.raises(qt.SimulationError, match=rf"(?s){message}.*check: global-race")


@qt.jit
def shift(n, x):
    i = tl.program_id(1) * 64 + tl.arange(0, 64)
    values = tl.load(x + i + 1, i + 1 < n)
    tl.store(x + i, values + 1)


def test_the_report_has_the_element_both_programs_and_both_lines(target):
    with pytest.raises(qt.SimulationError) as caught:
        shift[(1, 2)](128, np.zeros(200, np.float16)[8:])
    headline, _, first, second, _ = str(caught.value).splitlines()
    assert headline == (
        "shift: race on element 64 of x: "
        "a write by program (0, 1, 0) is not ordered after a read by program (0, 0, 0)"
    )
    assert line_of(shift, "tl.load") in first and line_of(shift, "tl.store") in second


def test_it_is_an_option(monkeypatch):
    def launch(**checks):
        with qt.simulate("sm_90a", **checks):
            shift[(1, 2)](128, np.zeros(128, np.float16))

    launch(global_races=False)
    launch(waive="global-race")
    monkeypatch.delenv("QUARTILE_SIM_GLOBAL_RACES")
    launch()
    with expect_race():
        launch(global_races=True)
    monkeypatch.setenv("QUARTILE_SIM_GLOBAL_RACES", "yes")
    with pytest.raises(qt.LaunchError, match="QUARTILE_SIM_GLOBAL_RACES must be 0 or 1"):
        launch()


@qt.jit
def add_under_lock(x, total, lock, TAKE: tl.constexpr, GIVE: tl.constexpr):
    i = tl.arange(0, 256)
    row = tl.load(x + tl.program_id(0) * 256 + i)
    while tl.atomic_cas(lock, 0, 1, sem=TAKE) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + row)
    tl.atomic_xchg(lock, 0, sem=GIVE)


@qt.jit
def last_adds_up(x, total, count, TAKE: tl.constexpr, GIVE: tl.constexpr):
    i = tl.arange(0, 256)
    row = x + tl.program_id(0) * 256 + i
    tl.store(row, tl.load(row) * 2)
    if tl.atomic_add(count, 1, sem=GIVE) == tl.num_programs(0) - 1:
        tl.atomic_add(count, 0, sem=TAKE)
        doubled = tl.zeros((256,), tl.float32)
        for other in range(tl.num_programs(0)):
            doubled += tl.load(x + other * 256 + i)
        tl.store(total + i, doubled / 2)
        tl.store(count, 0)


@qt.jit
def add_in_turn(x, total, turn, TAKE: tl.constexpr, GIVE: tl.constexpr):
    i = tl.arange(0, 256)
    while tl.atomic_add(turn, 0, sem=TAKE) != tl.program_id(0):
        pass
    tl.store(total + i, tl.load(total + i) + tl.load(x + tl.program_id(0) * 256 + i))
    tl.atomic_add(turn, 1, sem=GIVE)


@pytest.mark.parametrize("kernel", [add_under_lock, last_adds_up, add_in_turn], ids=repr)
def test_synchronisation_needs_its_release_and_its_acquire(kernel, rng):
    def launch(take, give, seed):
        x, total = small_integers(rng, (160, 256), np.float32), np.zeros(256, np.float32)
        expected = x.sum(0)
        with qt.simulate("sm_90a", seed):
            kernel[(160,)](x, total, np.zeros(1, np.int32), take, give)
        np.testing.assert_array_equal(total, expected)

    for seed in range(2):
        launch(None, None, seed)
        launch("acquire", "release", seed)
        for orders in [("relaxed", "release"), ("acquire", "relaxed")]:
            with expect_race():
                launch(*orders, seed)


@qt.jit
def add_rows(x, total, CLEARS: tl.constexpr):
    i = tl.arange(0, 512)
    if CLEARS and tl.program_id(0) == 0:
        tl.store(total + i, 0)
    tl.atomic_add(total + i, tl.load(x + tl.program_id(0) * 512 + i))


def test_atomic_sums_race_only_with_a_program_that_clears_them(target, rng):
    x, total = small_integers(rng, (6, 512)), np.zeros(512, np.float16)
    add_rows[(6,)](x, total, False)
    np.testing.assert_array_equal(total, x.sum(0))
    with expect_race(r"of total: a write by program \(0, 0, 0\) .* after an atomic write"):
        add_rows[(6,)](x, total, True)


@qt.jit
def take_tickets(out, count, STRIDE: tl.constexpr):
    ticket = tl.atomic_add(count, 1, sem="relaxed")
    while ticket < 8:
        tl.store(out + ticket * STRIDE + tl.arange(0, 32), ticket)
        ticket = tl.atomic_add(count, 1, sem="relaxed")


def test_work_from_a_queue_is_spread_over_the_programs(target):
    out = poisoned(256, np.int32)
    take_tickets[(4,)](out, np.zeros(1, np.int32), 32)
    np.testing.assert_array_equal(out, np.arange(256) // 32)
    with expect_race("of out"):
        take_tickets[(4,)](out, np.zeros(1, np.int32), 31)


@qt.jit
def collide(out, one, other):
    number = tl.program_id(0) + 100 * tl.program_id(1) + 10_000 * tl.program_id(2)
    tl.store(out, number, (number == one) | (number == other))


@pytest.mark.parametrize("height", [2, 99])
def test_the_programs_of_a_persistent_kernel_are_told_apart(height):
    programs = re.escape("program (9, 1, 2) is not ordered after a write by program (3, 1, 0)")
    out = poisoned(1, np.int32)
    with qt.simulate("sm_90a"):
        collide[(11, height, 3)](out, 103, 103, persistent=True)
        assert out[0] == 103
        with expect_race(programs):
            collide[(11, height, 3)](out, 103, 20_109, persistent=True)


@qt.jit
def multiply(a, b, c, STEP: tl.constexpr):
    row = tl.program_id(0) * 128
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, a.shape[1], 64):
        acc = tl.dot(a.load((row, k), (128, 64)), b.load((0, k), (128, 64)).T, acc)
    c.store((tl.program_id(0) * STEP, 0), acc)


@pytest.mark.parametrize("options", [{"split_k": 2}, {"async_stores": True}], ids=str)
def test_tiles_of_a_product_that_overlap(target, rng, options):
    a, b = small_integers(rng, (256, 256)), small_integers(rng, (128, 256))
    c = poisoned((256, 128))
    multiply[(2,)](qt.view(a), qt.view(b), qt.view(c), 128, **options)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T)
    with qt.simulate(target, strict=False), expect_race(r"element 163\d\d|element 162\d\d"):
        multiply[(2,)](qt.view(a), qt.view(b), qt.view(c), 127, **options)
