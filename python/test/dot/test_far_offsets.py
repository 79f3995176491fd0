"""Rows that lie more than 2^32 bytes apart, in memory that is reserved but never touched."""

import mmap

import numpy as np
import pytest
from gemm_kernels import wide_gemm
from reference import decode, random_bytes, random_scaled

import quartile as qt

ROWS = 6
MAP_NORESERVE = 0x4000


def far_rows(pitch):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE
    return np.frombuffer(mmap.mmap(-1, ROWS * pitch, flags=flags), np.uint8).reshape(ROWS, pitch)


@pytest.mark.parametrize("pitch", [2**30, 2**30 + 4], ids=["tma", "threads"])
def test_scaled_loads_and_view_stores(target, rng, pitch):
    data, scales = random_bytes(rng, (ROWS, 256), "nvfp4", exact=True)
    source, destination = far_rows(pitch), far_rows(pitch)
    source[:, :128], source[:, 128:144] = data, scales
    a = qt.ScaledTensor(source[:, :128], source[:, 128:144], "nvfp4")
    b, b_values = random_scaled(rng, (16, 256), exact=True)
    c = destination[:, :64].view(np.float32)
    c[:] = np.nan
    compiled = wide_gemm[(1, 1)](a, b, qt.view(c), 128, 16, 256)
    np.testing.assert_array_equal(c, decode(data, scales, "nvfp4") @ b_values.T)
    assert any("'a' is loaded by TMA" in each for each in compiled.remarks) == (pitch % 16 == 0)
