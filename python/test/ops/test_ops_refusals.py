"""A bad argument is named, and nothing is launched."""

import ml_dtypes
import numpy as np
import pytest

import quartile as qt
from quartile.ops import dual_gemm_silu, gemm, gemv, grouped_gemm, moe_gemm


def scaled(*shape, format="nvfp4", **settings):
    return qt.quantize(np.ones(shape, np.float32), format, **settings)


def plain(*shape, dtype=np.float16):
    return np.ones(shape, dtype)


def read_only(array):
    array = array.view()
    array.flags.writeable = False
    return array


A, B, EXPERTS = scaled(8, 64), scaled(32, 64), scaled(2, 32, 64)
COUNTS = np.array([4, 4], np.int32)

REFUSALS = {
    "a must be a NumPy, PyTorch or DLPack array, not a list": lambda c: gemm([[1.0]], B, out=c),
    "a must be a ScaledTensor, or .* not uint8": lambda c: gemm(A.data, B, out=c),
    r"b must have axes \[..., rows, K\]": lambda c: gemm(A, plain(64), out=c),
    r"b must be .* K = 64 .* \(32, 128\)": lambda c: gemm(A, scaled(32, 128), out=c),
    "b must have blocks of 16 .* mxfp4": lambda c: gemm(A, scaled(32, 64, format="mxfp4"), out=c),
    "b must be float16 like a": lambda c: gemm(
        plain(8, 64), plain(32, 64, dtype=ml_dtypes.bfloat16), out=c
    ),
    r"batch axes of b, \(2,\), .* \(3,\)": lambda c: gemm(scaled(3, 8, 64), EXPERTS, out=c),
    r"bias must have shape \(32,\), not \(8,\)": lambda c: gemm(A, B, plain(8), out=c),
    "bias must be .* not int32": lambda c: gemm(A, B, plain(32, dtype=np.int32), out=c),
    "out_dtype must be .* not 'int8'": lambda c: gemm(A, B, out=c, out_dtype="int8"),
    "out must be float32, as out_dtype says": lambda c: gemm(A, B, out=c, out_dtype=np.float32),
    "out must be .* not int16": lambda c: gemm(A, B, out=c.view(np.int16)),
    r"out must have shape \(8, 32\), not \(32, 8\)": lambda c: gemm(A, B, out=c.T),
    "out must be writable": lambda c: gemm(A, B, out=read_only(c)),
    "out must not be broadcast": lambda c: gemm(
        A, B, out=np.lib.stride_tricks.as_strided(c, strides=(0, 2))
    ),
    "out must not share memory with a": lambda c: gemm(c, plain(32, 32), out=c),
    "out must not share memory with bias": lambda c: gemm(A, B, c[7], out=c),
    "b must have one row": lambda c: gemv(A, B, out=c),
    "b2 must have the shape of b1": lambda c: dual_gemm_silu(A, B, A, out=c),
    "a_list must be a list": lambda c: grouped_gemm(A, [B], out=[c]),
    "b_list must have 1 entries": lambda c: grouped_gemm([A], [B, B], out=[c]),
    "out must be a list": lambda c: grouped_gemm([A], [B], out=c),
    r"out\[1\] must have shape \(8, 8\)": lambda c: grouped_gemm([A, A], [B, A], out=[c, c]),
    r"out\[1\] must not share memory with out\[0\]": lambda c: grouped_gemm(
        [A, A], [B, B], out=[c, c]
    ),
    r"b_list\[1\] must be like b_list\[0\], .* blocked .* natural": lambda c: grouped_gemm(
        [A, A], [B, B.with_scale_layout("natural")], out=[c, plain(8, 32)]
    ),
    r"a_list\[0\] must have an array as its global scale": lambda c: grouped_gemm(
        [A, scaled(8, 64, global_scale=plain(8, 1, dtype=np.float32))], [B, B], out=[c, c]
    ),
    r"a must have axes \[rows, K\]": lambda c: moe_gemm(EXPERTS, EXPERTS, COUNTS, out=c),
    r"b must have axes \[experts, N, K\]": lambda c: moe_gemm(A, B, COUNTS, out=c),
    r"counts must have shape \(2,\)": lambda c: moe_gemm(A, EXPERTS, COUNTS[:1], out=c),
    "counts must be int32 or int64": lambda c: moe_gemm(A, EXPERTS, plain(2), out=c),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    c = np.full((8, 32), 7, np.float16)
    with qt.simulate(), pytest.raises(qt.LaunchError, match=message) as raised:
        REFUSALS[message](c)
    assert isinstance(raised.value, ValueError)
    assert (c == 7).all()


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_operands_on_different_devices(device):
    with pytest.raises(qt.LaunchError, match="b must be on cuda:0 with a, not on cpu"):
        gemm(device.put(A), B)


def test_a_good_call_does_not_vouch_for_a_bad_one():
    x, c = plain(32, 32), plain(32, 32)
    with qt.simulate():
        gemm(x, x, out=c)
        for message, call in [
            ("share memory", lambda: gemm(x, x, out=x)),
            ("writable", lambda: gemm(x, x, out=read_only(c))),
            ("bias", lambda: gemm(x, x, 1.0, out=c)),
            ("out_dtype", lambda: gemm(x, x, out=c, out_dtype=float)),
        ]:
            with pytest.raises(qt.LaunchError, match=message):
                call()


def test_a_result_does_not_overwrite_a_global_scale(target):
    x, out = np.ones((4, 32), np.float16), np.ones((4, 4), np.float32)
    w = qt.quantize(x, "nvfp4", global_scale=out[:, :1].copy())
    qt.ops.gemm(x, w, out=out)
    w = qt.ScaledTensor(w.data, w.scales, "nvfp4", scale_layout="blocked", global_scale=out[:, :1])
    with pytest.raises(qt.LaunchError, match="share memory with the global scale of b"):
        qt.ops.gemm(x, w, out=out)
