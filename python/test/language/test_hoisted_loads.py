"""A load that leaves its loop reads nothing that the loop would not have read."""

import numpy as np
import pytest
from launching import launch, poisoned, small_integers

import quartile as qt
import quartile.language as tl


@qt.jit
def add_repeatedly(tiles, out, index, trips, COUNTS: tl.constexpr):
    tile = tl.make_tensor_descriptor(tiles + index * 256, [16, 16], [16, 1], [16, 16])
    total = tl.zeros((16, 16), tl.float32)
    if COUNTS:
        for _ in range(trips):
            total += tile.load([0, 0])
    else:
        while trips > 0:
            total += tile.load([0, 0])
            trips -= 1
    tl.store(out, tl.sum(total))


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize(("index", "trips"), [(-(2**20), 0), (1, 3)])
def test_a_descriptor_that_is_valid_only_if_the_loop_runs(device, rng, counts, index, trips):
    tiles, out = small_integers(rng, (2, 16, 16), np.float32), poisoned(1)
    launch(device, add_repeatedly, (1,), tiles, out, index, trips, counts)
    assert out[0] == trips * tiles[1].sum()
