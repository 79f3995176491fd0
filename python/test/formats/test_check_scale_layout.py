import numpy as np
import pytest
import reference
import torch

import quartile as qt

NATURAL = np.random.default_rng(0).integers(0, 0x7F, (2, 200, 10), np.uint8)
BLOCKED = reference.blocked(NATURAL)
SIX_AXIS = BLOCKED.transpose(3, 4, 1, 5, 2, 0)


@pytest.mark.parametrize(
    ("natural", "candidate", "form"),
    [
        (NATURAL, BLOCKED, "blocked"),
        (NATURAL, BLOCKED.ravel(), "blocked"),
        (NATURAL[0], BLOCKED[0].reshape(256, 12), "blocked"),
        (NATURAL, SIX_AXIS, "six-axis"),
        (torch.from_numpy(NATURAL).permute(1, 2, 0), torch.from_numpy(SIX_AXIS), "six-axis"),
    ],
)
def test_right_layouts(natural, candidate, form):
    report = qt.check_scale_layout(natural, candidate)
    assert report.ok
    assert form in str(report)


@pytest.mark.parametrize(
    ("candidate", "cause"),
    [
        (NATURAL, "natural layout; convert"),
        (NATURAL.swapaxes(1, 2).copy(), "a transpose"),
        (np.pad(NATURAL, ((0, 0), (0, 56), (0, 2))), "padded but not rearranged"),
        (SIX_AXIS.copy(), ".contiguous()"),
        (np.asfortranarray(BLOCKED), "must be contiguous"),
        (BLOCKED.swapaxes(1, 2).copy(), "transpose of the atoms"),
        (BLOCKED.swapaxes(3, 4).copy(), "row order"),
        (reference.blocked(NATURAL.swapaxes(1, 2)), "transposed before"),
        (BLOCKED.ravel()[: NATURAL.size], "missing padding"),
    ],
)
def test_usual_mistakes(candidate, cause):
    report = qt.check_scale_layout(NATURAL, candidate)
    assert not report.ok
    assert "first wrong position" in str(report)
    assert cause in str(report).partition("likely cause")[2]


def test_one_wrong_byte_is_located():
    candidate = BLOCKED.copy()
    candidate[1, 1, 2, 3, 1, 0] ^= 1
    assert "scale [1, 163, 8]" in str(qt.check_scale_layout(NATURAL, candidate))


def test_right_bytes_in_a_shape_that_is_not_accepted():
    report = qt.check_scale_layout(NATURAL, BLOCKED.reshape(-1, 16))
    assert not report.ok
    assert "blocked order, but" in str(report)
