"""16-bit activations by 16-bit or FP4 weights in Triton, compiled for sm_80 to sm_89.

A later card runs that PTX too. A configuration counts only if the target has the shared memory.
"""

from typing import Any
from unittest import mock

import torch
import triton
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend

import quartile as qt
from peers.triton_nvfp4 import DECODE, finish
from problems.candidates import Config
from quartile._native import cost

BAND = tl.constexpr(8)


@triton.jit
def decode(packed, scales, IS_MX: tl.constexpr):
    """The even and the odd values in float16. Those of NVFP4 are 2^7 too small."""
    even, odd = tl.inline_asm_elementwise(
        DECODE, "=&r,=&r,=&r,=&r,r", [packed], (tl.float16, tl.float16), is_pure=True, pack=4
    )
    # Both are right only for usual scales, which favours this peer.
    if IS_MX:
        scale = ((scales.to(tl.int16) - 98) << 10).to(tl.float16, bitcast=True)
    else:
        scale = ((scales.to(tl.int16) << 7) + (15 << 10)).to(tl.float16, bitcast=True)
    pairs: tl.constexpr = packed.shape[1] // scales.shape[1]
    scale = tl.broadcast_to(scale[:, :, None], (scales.shape[0], scales.shape[1], pairs))
    return even * scale.reshape(packed.shape), odd * scale.reshape(packed.shape)


@triton.jit
def kernel(
    x,
    w,
    scales,
    out,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    BLOCK: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SPLITS: tl.constexpr,
    MODE: tl.constexpr,
):
    i, j = tl.swizzle2d(0, tl.program_id(0), tl.cdiv(M, BM), N // BN, BAND)
    m, n = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN)
    rows, first = x + (m % M)[:, None] * K, tl.program_id(1) * (K // SPLITS)
    is_swapped: tl.constexpr = MODE != "plain" and MODE != "dot_scaled"
    acc = tl.zeros((BN, BM) if is_swapped else (BM, BN), tl.float32)
    for step in range(K // SPLITS // BK):
        k = first + step * BK
        if MODE == "plain":
            along = k + tl.arange(0, BK)
            acc = tl.dot(tl.load(rows + along), tl.load(w + n[:, None] * K + along).T, acc)
        else:
            pairs, blocks = k // 2 + tl.arange(0, BK // 2), k // BLOCK + tl.arange(0, BK // BLOCK)
            packed = tl.load(w + n[:, None] * (K // 2) + pairs)
            scale = tl.load(scales + n[:, None] * (K // BLOCK) + blocks)
            if MODE == "decode":
                even, odd = decode(packed, scale, BLOCK == 32)
                acc = tl.dot(even, tl.load(rows + pairs).T, acc)
                acc = tl.dot(odd, tl.load(rows + K // 2 + pairs).T, acc)
            else:
                tile = tl.load(rows + k + tl.arange(0, BK))
                kind: tl.constexpr = "fp16" if tile.dtype == tl.float16 else "bf16"
                if is_swapped:
                    acc = tl.dot_scaled(packed, scale, "e2m1", tile.T, None, kind, acc)
                else:
                    acc = tl.dot_scaled(tile, None, kind, packed.T, scale, "e2m1", acc)
    if is_swapped:
        acc = acc.T
    if BLOCK == 16:
        acc *= 128.0
    tl.store(out + (tl.program_id(1) * M + m[:, None]) * N + n, acc, m[:, None] < M)


def separate_parities(x: torch.Tensor) -> torch.Tensor:
    """What the mode "decode" takes. It stands for weights that were reordered at load time."""
    return torch.cat([x[:, 0::2], x[:, 1::2]], dim=1)


_make_ptx = CUDABackend.make_ptx


def _make_ptx_for_arch(
    backend: CUDABackend, source: str, metadata: Any, options: Any, _: int
) -> str:
    """Triton schedules for the option `arch`, but would write PTX for the card."""
    return _make_ptx(backend, source, metadata, options, int(options.arch.removeprefix("sm")))


@mock.patch.object(CUDABackend, "make_ptx", _make_ptx_for_arch)
def gemm(
    x: torch.Tensor,
    separated: torch.Tensor,
    w: torch.Tensor | qt.ScaledTensor,
    *,
    out: torch.Tensor,
    target: str,
    mode: str,
    tile: tuple[int, int, int],
    num_warps: int,
    num_stages: int,
    splits: int,
) -> None:
    """`x @ w.T`. The splits of K are added by a second launch."""
    (M, N), K = out.shape, x.shape[1]
    weights = (w.data, w.scales) if isinstance(w, qt.ScaledTensor) else (w, None)
    block = 0 if weights[1] is None else K // weights[1].shape[1]
    parts = out if splits == 1 else torch.empty(splits, M, N, device=out.device)
    compiled = kernel[triton.cdiv(M, tile[0]) * (N // tile[1]), splits](
        *(separated if mode == "decode" else x, *weights, parts, M, N, K, block),
        *(*tile, splits, mode),
        num_warps=num_warps,
        num_stages=num_stages,
        arch=target.replace("_", ""),
    )
    if compiled and compiled.metadata.shared > (most := cost.TARGETS[target].shared_bytes):
        raise triton.OutOfResources(compiled.metadata.shared, most, "shared memory")
    if splits > 1:
        finish(parts, out)


# BM, BN, BK, warps, stages and splits.
_FEW_ROWS = [
    (16, 32, 256, 2, 4, 1),
    (16, 64, 256, 4, 3, 1),
    (16, 64, 128, 4, 4, 4),
    (16, 128, 128, 4, 3, 8),
]
_SOME_ROWS = [(64, 64, 128, 4, 3, 1), (64, 64, 128, 4, 3, 4), (64, 128, 64, 4, 4, 4)]
_MANY_ROWS = [
    (64, 128, 64, 4, 4, 1),
    (128, 128, 32, 4, 4, 1),
    (128, 128, 64, 4, 3, 1),
    (128, 128, 64, 8, 3, 1),
    (128, 256, 32, 8, 4, 1),
    (128, 256, 64, 8, 3, 1),
    (256, 128, 64, 8, 3, 1),
]


def configs(rows: int, format: str | None, dtype: torch.dtype, target: str) -> list[Config]:
    """`format` is that of the weights, or None for 16 bits. `dot_scaled` takes only MX."""
    modes = ["plain"] if format is None else ["decode"] * (dtype == torch.float16)
    # It decodes to float16 through FP8, which `ptxas` refuses before sm_89.
    if format == "mxfp4" and (dtype == torch.bfloat16 or target == "sm_89"):
        modes += ["dot_scaled", "dot_scaled, swapped"]
    tiles = _FEW_ROWS if rows <= 16 else _SOME_ROWS if rows <= 64 else _MANY_ROWS
    names = ("mode", "tile", "num_warps", "num_stages", "splits")
    return [
        dict(zip(names, (mode, each[:3], *each[3:]), strict=True))
        for mode in modes
        for each in tiles
        if format is None or each[2] >= 64
    ]
