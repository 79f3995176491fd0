"""Accesses are merged into vectors only as far as wrapping integers and hints allow."""

import numpy as np
import pytest
from launching import launch

import quartile as qt
import quartile.language as tl


@qt.jit
def mark_by_hash(out, DIVIDES: tl.constexpr):
    lanes = tl.arange(0, 512)
    hashed = tl.program_id(0) * 0x50000000 + lanes
    chosen = hashed // 4 % 2 == 0 if DIVIDES else hashed % 8 < 0
    tl.store(out + tl.program_id(0) * 512 + lanes, 1, mask=chosen)


@pytest.mark.parametrize("divides", [False, True])
def test_a_mask_from_a_hash_that_wraps(device, divides):
    out = np.zeros((4, 512), np.int32)
    launch(device, mark_by_hash, (4,), out, divides)
    hashed = (np.arange(4)[:, None] * 0x50000000 + np.arange(512)).astype(np.int32)
    expected = np.trunc(hashed / 4) % 2 == 0 if divides else np.fmod(hashed, 8) < 0
    np.testing.assert_array_equal(out, expected)


@qt.jit
def mark_rows(indices, out):
    places = tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64)[None, :]
    rows = tl.max_contiguous(tl.multiple_of(tl.load(indices + places), [1, 16]), [1, 16])
    tl.store(out + rows[:, :, None] * 9 + tl.arange(0, 8)[None, None, :], 1)


def test_a_hint_on_runs_says_nothing_of_their_other_elements(device):
    out = np.zeros((1024, 9), np.int32)
    launch(device, mark_rows, (1,), np.arange(1024, dtype=np.int32), out)
    assert (out[:, :8] == 1).all() and (out[:, 8] == 0).all()
