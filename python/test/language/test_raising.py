"""Raising a pointer load to a view must not change which elements are read."""

import os
import random

import numpy as np
import pytest
from kernel_text import define
from launching import launch, poisoned, product, small_integers

import quartile as qt
import quartile.language as tl

SEEDS = int(os.environ.get("QUARTILE_TEST_SEEDS", "12"))
SIZE = tl.constexpr(64)


@qt.jit
def plain(rows, columns, shift, bound, table):
    return rows + shift, columns, None


@qt.jit
def by_program(rows, columns, shift, bound, table):
    rows += tl.program_id(0) * shift
    return rows, columns, rows < bound


@qt.jit
def halo(rows, columns, shift, bound, table):
    rows += tl.program_id(0) * 32 - shift
    return rows, columns, (rows >= 0) & (bound > rows) & (columns <= 40)


@qt.jit
def backwards(rows, columns, shift, bound, table):
    return rows - tl.program_id(0) * 16, columns, None


@qt.jit
def wrapped(rows, columns, shift, bound, table):
    return (rows + tl.program_id(0) * shift) % bound, columns, None


@qt.jit
def clamped(rows, columns, shift, bound, table):
    rows += tl.program_id(0) * shift
    return tl.where(rows < bound, rows, 0), columns, None


@qt.jit
def gathered(rows, columns, shift, bound, table):
    return tl.load(table + rows), columns, None


@qt.jit
def loaded_start(rows, columns, shift, bound, table):
    return rows + tl.load(table + tl.program_id(0)), columns, None


@qt.jit
def triangle(rows, columns, shift, bound, table):
    return rows, columns, columns <= rows


@qt.jit
def strided(rows, columns, shift, bound, table):
    return rows, 2 * columns, None


@qt.jit
def read(
    x, out, shift, bound, table, INDEX: tl.constexpr, THROUGH_DOT: tl.constexpr, OTHER: tl.constexpr
):
    """Copies a tile from the middle of `x`, directly or by multiplying it with the identity."""
    span = tl.arange(0, SIZE)
    rows, columns, mask = INDEX(span[:, None], span[None, :], shift, bound, table)
    pointers = x + (rows + 128) * 128 + columns
    tile = tl.load(pointers) if mask is None else tl.load(pointers, mask, OTHER)
    if THROUGH_DOT:
        tile = tl.dot(tile, (span[:, None] == span[None, :]).to(tl.float16))
    tl.store(out + (tl.program_id(0) * SIZE + span[:, None]) * SIZE + span[None, :], tile)


@pytest.mark.parametrize(
    ("index", "shift", "bound", "other", "remark"),
    [
        (plain, -48, 0, 0.0, "is affine"),
        (by_program, 32, 80, 0.0, "is affine"),
        (by_program, 32, 80, 3.0, "is affine"),
        (by_program, -32, 48, 0.0, "do not suit TMA"),
        (halo, 3, 70, 0.0, "is affine"),
        (backwards, 0, 0, 0.0, "do not suit TMA"),
        (wrapped, 64, 192, 0.0, "is affine"),
        (wrapped, 64, 176, 0.0, "wrap around"),
        (clamped, 64, 176, 0.0, "wrap around"),
        (gathered, 0, 0, 0.0, "come from memory"),
        (loaded_start, 0, 0, 0.0, "may be negative"),
        (triangle, 0, 0, 0.0, "not a bound on one axis"),
        (strided, 0, 0, 0.0, "stride of 1"),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_same_elements(device, rng, index, shift, bound, other, remark):
    x, table = small_integers(rng, (384, 128)), rng.integers(-100, 100, 64, np.int32)
    direct, raised = poisoned((2, 3, 64, 64))
    launch(device, read, (3,), x, direct, shift, bound, table, index, False, other)
    compiled = launch(device, read, (3,), x, raised, shift, bound, table, index, True, other)
    np.testing.assert_array_equal(raised, direct)
    assert not np.isnan(direct).any()
    assert any(remark in line and "test_raising.py:" in line for line in compiled.remarks)


@qt.jit
def per_batch(x, out, height):
    own = x + tl.program_id(0) // 2 * height * SIZE
    tile = tl.make_tensor_descriptor(own, [height, SIZE], [SIZE, 1], [SIZE, SIZE]).load([0, 0])
    span = tl.arange(0, SIZE)
    tl.store(out + (tl.program_id(0) * SIZE + span[:, None]) * SIZE + span, tl.dot(tile, tile.T))


def test_descriptor_of_one_batch(device, rng):
    x, out = small_integers(rng, (3, 50, 64)), poisoned((6, 64, 64))
    compiled = launch(device, per_batch, (6,), x, out, 50)
    padded = np.pad(x, ((0, 0), (0, 14), (0, 0))).repeat(2, 0)
    np.testing.assert_array_equal(out, product(padded, padded.mT))
    assert "cp.async.bulk.tensor" in compiled.asm["ptx"]


def random_walk(choose):
    """The body of a kernel that sums tiles along some affine path through an array."""

    def term():
        counters = ["p", "q", "p // 2", "(p + q) % 2", "min(p, 1)", "2 - p", "p.to(tl.int64)", "1"]
        return f"({choose(counters)}) * {choose(['0', '16', '16', '32', '-16', 'a', 'b'])}"

    def bounds(index):
        upper = [f"({index} < a + 40)", f"({index} <= 47)", f"(b + 50 > {index})"]
        return choose([[], [], [choose(upper)], [choose(upper), f"({index} >= {choose('0ab')})"]])

    row_step, column_step = choose([("16", "0"), ("0", "32"), ("0", "a"), ("b", "16")])
    strides = choose([("ld", "1"), ("1", "ld"), ("512", "1")])

    def address(row, column):
        return f"({row}) * {strides[0]} + ({column}) * {strides[1]}"

    tests = bounds("r") + bounds("c")
    mask = f", {' & '.join(tests)}, {choose(['0.0', '0.0', '1.0'])}" if tests else ""
    loop = f"""
for _ in range({choose(["2", "0", "q + 1", "p, 3", "3, 0, -2", "b, 20, 16"])}):
    r, c = rows + trips * {row_step}, columns + trips * {column_step}
    tile = tl.load({choose(["moving", f"x + {address('r', 'c')}"])}{mask})
    acc += tl.dot(tile, identity) if THROUGH_DOT else tile.to(tl.float32)
    moving += {address(row_step, column_step)}
    trips += 1"""
    return f"""
p, q, trips = tl.program_id(0), tl.program_id(1), 0
span = tl.arange(0, 32)
identity = (span[:, None] == span).to(tl.float16)
x += 512 * 513 + {term()}
rows, columns = {term()} + span[:, None], {term()} + span[None, :]
moving = x + {address("rows", "columns")}
acc = tl.zeros((32, 32), tl.float32){loop * choose([1, 1, 2])}
tl.store(out + ((p * 2 + q) * 32 + span[:, None]) * 32 + span, acc)"""


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_walk(device, rng, tmp_path, seed):
    choose = random.Random(seed).choice
    parameters = "x, out, ld, a, b, THROUGH_DOT: tl.constexpr"
    kernel = define(tmp_path / "walk.py", parameters, random_walk(choose))
    x = rng.integers(-4, 5, 1024 * 1024, np.int8).astype(np.float16)
    scalars = choose([512, 256]), choose([16, 32, -16, 5]), choose([0, 16, 16, -16])
    direct, raised = poisoned((2, 6, 32, 32))
    launch(device, kernel, (3, 2), x, direct, *scalars, False)
    launch(device, kernel, (3, 2), x, raised, *scalars, True)
    np.testing.assert_array_equal(raised, direct)
