"""Launching and compiling leave nothing behind."""

import ctypes
import gc
import os
import sys

import numpy as np
import pytest

import quartile as qt
import quartile.language as tl


class MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ("arena", "a", "b", "c", "mapped", "d", "e", "allocated", "f", "g")
    ]


def measure():
    """Bytes from `malloc`, Python's own blocks, and open files."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocInfo
    sys._clear_type_cache()
    gc.collect()
    info = mallinfo2()
    files = os.listdir("/proc/self/fd")
    return np.array([info.allocated + info.mapped, sys.getallocatedblocks(), len(files)])


def assert_steady(step, count, slack_bytes):
    """Counts what `count` steps leave, after others have filled whatever is cached."""
    warm_up = count // 2
    if sys.version_info < (3, 11):  # It gives a function an opcode cache at its 1024th call.
        warm_up = max(warm_up, 1100)
    for index in range(warm_up):
        step(index)
    before = measure()
    for index in range(warm_up, warm_up + count):
        step(index)
    heap, blocks, files = measure() - before
    print(f"{count} steps: {heap} bytes, {blocks} blocks")
    assert heap < slack_bytes
    assert blocks < count / 2
    assert files == 0


def fill(out, pointer, value, SCALE: tl.constexpr):
    out.store((0,), tl.full((32,), value * SCALE, tl.int32))
    tl.store(pointer, value)


def launch(kernel, value, scale):
    out = np.zeros(32, np.int32)
    kernel[(1,)](qt.view(out), np.zeros(1, np.int32), value, scale, num_warps=1)
    assert out[31] == value * scale


@pytest.mark.parametrize("count", [4000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_launches(count):
    kernel = qt.jit(fill)
    with qt.simulate("sm_90a"):
        assert_steady(lambda index: launch(kernel, index, 3), count, slack_bytes=32_000)


@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_compiles(count, tmp_path, monkeypatch):
    monkeypatch.setenv("QUARTILE_CACHE_DIR", str(tmp_path))

    def step(index):
        launch(qt.jit(fill), 5, index)
        with pytest.raises(qt.CompileError):
            launch(qt.jit(fill), 5, "not a number")

    with qt.simulate("sm_90a"):
        assert_steady(step, count, slack_bytes=32_000)


def test_hashes_are_not_interned(tmp_path, monkeypatch):
    """Python 3.12 never frees such strings, a leak that other versions would hide."""
    monkeypatch.setenv("QUARTILE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("QUARTILE_DUMP_DIR", str(tmp_path / "dump"))
    interned, intern = [], sys.intern
    monkeypatch.setattr(sys, "intern", lambda text: interned.append(text) or intern(text))
    with qt.simulate("sm_90a"):
        launch(qt.jit(fill), 5, 7)

    hashes = [name[:8] for name in os.listdir(tmp_path / "cache")]
    assert hashes
    assert [text for text in interned if any(start in text for start in hashes)] == []
