"""Accesses to global memory: their width, their order, and who performs them."""

import ml_dtypes
import numpy as np
import pytest

import quartile as qt
import quartile.language as tl


@qt.jit
def copy_tile(source, target, row, column, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    target.store((0, 0), source.load((row, column), (ROWS, COLUMNS)))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("origin", [(0, 0), (-3, -16), (30, 5), (-7, 41), (100, 0)])
def test_view_reads_zero_outside(device, rng, dtype, origin):
    x = rng.integers(1, 100, (37, 48)).astype(dtype)
    out = device.put(np.full((32, 64), -1, dtype))
    copy_tile[(1,)](qt.view(device.put(x)), qt.view(out), *origin, 32, 64)
    row, column = (128 + offset for offset in origin)
    expected = np.pad(x, 128)[row : row + 32, column : column + 64]
    np.testing.assert_array_equal(device.get(out), expected)


@qt.jit
def transpose(source, target, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    target.store((column, row), source.load((row, column), (TILE, TILE)).T)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_transpose_moves_16_bytes_at_a_time(device, rng, dtype):
    x = rng.integers(-100, 100, (144, 208)).astype(dtype)
    out = device.put(np.full((208, 144), -1, dtype))
    ptx = transpose[(2, 2)](qt.view(device.put(x)), qt.view(out), 128).asm["ptx"]
    np.testing.assert_array_equal(device.get(out), x.T)
    accesses = [line for line in ptx.splitlines() if "ld.global" in line or "st.global" in line]
    assert accesses and all(".v4.b32" in line for line in accesses)


@qt.jit
def read_wrapped(x, out, start, size, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + 512 + (start + i) % size))


def test_wrapped_offsets_stay_wide(device):
    x, out = np.arange(1024, dtype=np.int32), device.put(np.zeros(512, np.int32))
    ptx = read_wrapped[(1,)](device.put(x), out, 32, 48, 512).asm["ptx"]
    np.testing.assert_array_equal(device.get(out), 512 + (32 + np.arange(512)) % 48)
    assert "ld.global.nc.v4.b32" in ptx


def test_wrapped_offsets_that_break_a_vector_are_read_one_by_one(target):
    x, out = np.arange(1024, dtype=np.int32), np.zeros(512, np.int32)
    read_wrapped[(1,)](x, out, -48, 48, 512)
    np.testing.assert_array_equal(out, 512 + np.fmod(np.arange(512) - 48, 48))


@qt.jit
def rotate(x, out, start, size, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + ((start + i) % size + size) % size))


def test_negative_offsets_may_be_wrapped_into_range(device):
    x, out = np.arange(48, dtype=np.int32), device.put(np.zeros(512, np.int32))
    rotate[(1,)](device.put(x), out, -96, 48, 512)
    np.testing.assert_array_equal(device.get(out), np.arange(512) % 48)


@qt.jit
def reverse_and_count(x, count, trips, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    for _ in range(trips):
        tl.store(x + i, tl.load(x + (BLOCK - 1 - i)) + tl.load(count))
        tl.store(count, tl.load(count) + 1)


@pytest.mark.parametrize("block", [16, 512])
def test_a_program_sees_its_own_writes(device, block):
    x, count = device.put(np.arange(block, dtype=np.int32)), device.put(np.ones(1, np.int32))
    reverse_and_count[(1,)](x, count, 3, block)
    np.testing.assert_array_equal(device.get(x), np.arange(block)[::-1] + 6)
    assert device.get(count) == 4


@qt.jit
def scale_in_place(x, size, BLOCK: tl.constexpr):
    for start in range(0, size, BLOCK):
        i = start + tl.arange(0, BLOCK)
        tl.store(x + i, 2 * tl.load(x + i, i < size), i < size)


def test_threads_that_keep_to_their_elements_need_no_barrier(device):
    x = device.put(np.arange(2000, dtype=np.float32))
    ptx = scale_in_place[(1,)](x, 2000, 512).asm["ptx"]
    np.testing.assert_array_equal(device.get(x), 2 * np.arange(2000))
    assert "bar.sync" not in ptx


@qt.jit
def take_tickets(counters, tickets, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    old = tl.atomic_add(counters + i, 1)
    spread = old[:, None] + tl.zeros((BLOCK, 256), tl.int32)
    tl.store(tickets + tl.program_id(0) * BLOCK + i, tl.min(spread, axis=1))


@pytest.mark.parametrize("block", [1, 8, 32])
def test_copies_share_one_atomic(device, block):
    counters, tickets = (device.put(np.zeros(shape, np.int32)) for shape in (block, (5, block)))
    take_tickets[(5,)](counters, tickets, block)
    assert (device.get(counters) == 5).all()
    assert np.sort(device.get(tickets), axis=0).T.tolist() == [[0, 1, 2, 3, 4]] * block


@qt.jit
def accumulate(x, total, size, SEM: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.atomic_add(total + i, tl.load(x + tl.program_id(0) * BLOCK + i), i < size, sem=SEM)


@pytest.mark.parametrize(
    "dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.int64]
)
@pytest.mark.parametrize("size, sem", [(1008, "relaxed"), (1008, "acq_rel"), (1001, "relaxed")])
def test_atomic_sums(device, rng, dtype, size, sem):
    x = rng.integers(-9, 9, (4, 1024)).astype(dtype)
    total = device.put(np.zeros(1024, dtype))
    accumulate[(4,)](device.put(x), total, size, sem, 1024)
    expected = np.where(np.arange(1024) < size, x.astype(np.float64).sum(0), 0)
    np.testing.assert_array_equal(device.get(total).astype(np.float64), expected)


@qt.jit
def add_under_lock(lock, total, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + i)
    tl.atomic_xchg(lock, 0)


def test_a_lock_covers_every_thread(device):
    lock, total = device.put(np.zeros(1, np.int32)), device.put(np.zeros(512, np.int32))
    add_under_lock[(6,)](lock, total, 512)
    np.testing.assert_array_equal(device.get(total), 6 * np.arange(512))
