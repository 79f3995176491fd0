"""Raising a pointer load to a view must not change which elements are read."""

import numpy as np
import pytest
from launching import launch, poisoned, small_integers

import quartile as qt
import quartile.language as tl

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
