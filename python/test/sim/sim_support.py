"""Data and PTX scaffolding for the simulator's tests. Nothing here uses the compiler."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import quartile as qt

SEEDS = range(6)
SCALED_FORMATS = {"nvfp4": ("e2m1", 16), "mxfp4": ("e2m1", 32), "mxfp8": ("e4m3", 32)}
E2M1_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# Of the strict checks, Triton and CUTLASS are held to the lane and the base of tensor memory.
PEER_CHECKS = {
    "strict": True,
    "waive": [
        "tensor-memory-column",
        "tcgen05-fence",
        "load-before-dealloc",
        "pair-allocation",
        "every-proxy-fence",
        "lane-order",
        "relaxed-order",
        "missed-phase",
        "mbarrier-reuse",
        "wgmma-operands",
        "quiet-exit",
        "dependent-launch",
    ],
}


def aligned(array, offset=0):
    """A contiguous copy that starts `offset` bytes after where a GPU allocation would."""
    storage = np.empty(array.nbytes + 256, np.uint8)
    start = (offset - storage.ctypes.data) % 256
    copy = storage[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def small_integers(rng, shape, dtype):
    """Values whose products and sums are exact in every format."""
    return aligned(rng.integers(-4, 5, shape).astype(np.float32).astype(dtype))


class ScaledMatrix(NamedTuple):
    data: np.ndarray
    scales: np.ndarray
    values: np.ndarray


def scaled_matrix(rng, name, rows, depth):
    """Uses every FP4 code and scales of 0.5, 1 and 2, so that dot products are exact."""
    element, block = SCALED_FORMATS[name]
    codes = rng.integers(0, 16, (rows, depth), np.uint8)
    exponents = rng.integers(-1, 2, (rows, depth // block))
    if element == "e2m1":
        data = codes[:, ::2] | codes[:, 1::2] << 4
    else:
        data = E2M1_VALUES[codes].astype(ml_dtypes.float8_e4m3fn)
    if name == "nvfp4":
        scales = (2.0**exponents).astype(ml_dtypes.float8_e4m3fn)
    else:
        scales = (127 + exponents).astype(np.uint8)
    values = E2M1_VALUES[codes] * np.repeat(2.0**exponents, block, axis=1)
    return ScaledMatrix(aligned(data), aligned(scales), values)


def block_scales(scales):
    """Row-major scales as [row block, atom, 32, 4, 4]."""
    rows, columns = scales.shape
    return aligned(scales.reshape(rows // 128, 4, 32, columns // 4, 4).transpose(0, 3, 2, 1, 4))


def module(body, *, target="sm_90a", pointers=("out",), maps=(), header=""):
    """A kernel around `body`.

    Each pointer and tensor map is in the register of its name. `%t` is the thread, `%warp` its
    warp, `%first` whether it is thread 0, and `%s` the address of dynamic shared memory.
    """
    parameters = [f".param .u64 {name}_" for name in pointers]
    parameters += [f".param .align 64 .b8 {name}_[128]" for name in maps]
    loads = [f".reg .b64 %{name}; ld.param.u64 %{name}, [{name}_];" for name in pointers]
    loads += [
        f".reg .b64 %{name}; mov.b64 %{name}, {name}_; cvta.param.u64 %{name}, %{name};"
        for name in maps
    ]
    return f""".version 8.8
        .target {target}
        .address_size 64
        .extern .shared .align 1024 .b8 smem[];
        {header}
        .visible .entry test({", ".join(parameters)}) {{
        .reg .pred %p<8>, %first; .reg .b8 %b<4>; .reg .b16 %h<8>;
        .reg .b32 %r<160>, %t, %warp, %s; .reg .b64 %d<16>;
        {" ".join(loads)}
        mov.u32 %t, %tid.x; shr.u32 %warp, %t, 5; setp.eq.u32 %first, %t, 0; mov.u32 %s, smem;
        {body}
        ret;
        }}"""


def wait(barrier, parity=0):
    return f"""{{ .reg .pred done;
        again: mbarrier.try_wait.parity.shared::cta.b64 done, [{barrier}], {parity};
        @!done bra again; }}"""


def registers(first, count):
    return "{" + ", ".join(f"%r{first + i}" for i in range(count)) + "}"


def run(body, threads=32, *, words=1024, grid=1, target="sm_90a", header="", **options):
    """Runs `body` with 32 KiB of shared memory, and returns the words at `%out`."""
    out = aligned(np.zeros(words, np.uint32))
    ptx = module(body, target=target, header=header)
    qt.sim.launch(ptx, grid, threads, [out], **{"shared_bytes": 32768, **options})
    return out


def edit(text, **changes):
    """Replaces each piece `<name: ...>` with its change, or with what it holds."""
    assert all(f"<{name}:" in text for name in changes)
    return re.sub(r"<(\w+):(.*?)>", lambda m: changes.get(m[1], m[2]), text, flags=re.DOTALL)


def expect_under_every_seed(launch, text, changes, message):
    for seed in SEEDS:
        with pytest.raises(qt.SimulationError, match=re.compile(message, re.DOTALL)):
            launch(edit(text, **changes), seed=seed)


def descriptor(register, offset, version):
    return f"""add.u32 %r9, %s, {offset}; shr.u32 %r9, %r9, 4; and.b32 %r9, %r9, 0x3FFF;
        cvt.u64.u32 {register}, %r9;
        or.b64 {register}, {register}, {0x1000080000 | version << 46};"""
