"""NVFP4 in hand-tuned Triton, for GPUs where its `dot_scaled` does not take the format.

Decoding yields a byte's two values as separate tiles, so a decoded row holds its
even elements and then its odd ones. Both operands are permuted alike, which
leaves their product as it was.
"""

import functools
import itertools
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

import quartile as qt
from problems.candidates import Config, Setting

# A code moved to the top of a float16, with its sign, is its value times 2^-14.
# This does that for the eight codes in a register.
DECODE = tl.constexpr("""{
    .reg .b32 size, sign, top;
    and.b32 size, $4, 0x07070707;
    shl.b32 size, size, 1;
    shl.b32 sign, $4, 4;
    lop3.b32 top, sign, 0x80808080, size, 0xea;
    prmt.b32 $0, 0, top, 0x5040;
    prmt.b32 $1, 0, top, 0x7060;
    and.b32 size, $4, 0x70707070;
    shr.u32 size, size, 3;
    lop3.b32 top, $4, 0x80808080, size, 0xea;
    prmt.b32 $2, 0, top, 0x5040;
    prmt.b32 $3, 0, top, 0x7060;
}""")

# Half of the 2^14 goes into the scale, which must stay finite; the caller applies the rest.
HALF_SHIFT = tl.constexpr(128.0)


@triton.jit
def load_packed(data, scales, rows, first_byte, K: tl.constexpr, BYTES: tl.constexpr):
    packed = tl.load(data + rows[:, None] * (K // 2) + first_byte + tl.arange(0, BYTES))
    scale = tl.load(scales + rows[:, None] * (K // 16) + first_byte // 8 + tl.arange(0, BYTES // 8))
    return packed, scale


@triton.jit
def load_decoded(data, scales, rows, first_byte, K: tl.constexpr, BYTES: tl.constexpr):
    packed, scale = load_packed(data, scales, rows, first_byte, K, BYTES)
    even, odd = tl.inline_asm_elementwise(
        DECODE, "=&r,=&r,=&r,=&r,r", [packed], (tl.float16, tl.float16), is_pure=True, pack=4
    )
    scale = scale.to(tl.float16) * HALF_SHIFT
    scale = tl.broadcast_to(scale[:, :, None], (rows.shape[0], BYTES // 8, 8)).reshape(packed.shape)
    return even * scale, odd * scale


@triton.jit
def dequantize_kernel(data, scales, out, K: tl.constexpr, ROWS: tl.constexpr, BYTES: tl.constexpr):
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    first_byte = tl.program_id(0) * BYTES
    even, odd = load_decoded(data, scales, rows, first_byte, K, BYTES)
    place = out + rows[:, None] * K + first_byte + tl.arange(0, BYTES)
    tl.store(place, even * HALF_SHIFT)
    tl.store(place + K // 2, odd * HALF_SHIFT)


@triton.jit
def gate(x, y):
    return x * tl.sigmoid(x) * y


@triton.jit
def gemm_kernel(
    a,
    a_scales,
    b,
    b_scales,
    out,
    tiles,
    M,
    N: tl.constexpr,
    K: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SPLITS: tl.constexpr,
    MODE: tl.constexpr,
    DUAL: tl.constexpr,
):
    # The product is transposed, since wgmma takes only its first operand from registers.
    i, split = tl.arange(0, BN), tl.program_id(2)
    if DUAL:
        # Rows of the two weights alternate by eights, which puts each pair in one thread.
        n = tl.program_id(1) * (BN // 2) + tl.arange(0, BN // 2)
        b_rows = tl.program_id(1) * (BN // 2) + i // 16 * 8 + i % 8 + i // 8 % 2 * N
    else:
        n = tl.program_id(1) * BN + i
        b_rows = n
    if tiles is None:
        m = tl.program_id(0) * BM + tl.arange(0, BM)
        a_rows, inside = m, None
    else:
        entry = tiles + 3 * tl.program_id(0)
        m, end = tl.load(entry) + tl.arange(0, BM), tl.load(entry + 1)
        a_rows, inside = tl.minimum(m, end - 1), m[None, :] < end
        b_rows += tl.load(entry + 2) * N

    steps: tl.constexpr = K // BK // SPLITS
    acc = tl.zeros((BN, BM), tl.float32)
    for step in range(steps):
        first_byte = (split * steps + step) * (BK // 2)
        if MODE == "dot_scaled":
            x, x_scales = load_packed(a, a_scales, a_rows, first_byte, K, BK // 2)
            y, y_scales = load_packed(b, b_scales, b_rows, first_byte, K, BK // 2)
            acc = tl.dot_scaled(y, y_scales, "e2m1", x.T, x_scales, "e2m1", acc)
        else:
            if MODE == "decode both":
                a_even, a_odd = load_decoded(a, a_scales, a_rows, first_byte, K, BK // 2)
            else:
                place = a + a_rows[:, None] * K + first_byte + tl.arange(0, BK // 2)
                a_even, a_odd = tl.load(place), tl.load(place + K // 2)
            b_even, b_odd = load_decoded(b, b_scales, b_rows, first_byte, K, BK // 2)
            acc = tl.dot(b_odd, a_odd.T, tl.dot(b_even, a_even.T, acc))
    if MODE != "dot_scaled":
        acc *= HALF_SHIFT * HALF_SHIFT if MODE == "decode both" else HALF_SHIFT

    if DUAL:
        pairs = acc.reshape(BN // 16, 2, 8, BM).permute(0, 2, 3, 1).reshape(BN // 2, BM, 2)
        x, y = pairs.split()
        if SPLITS == 1:
            tl.store(out + m[None, :] * N + n[:, None], gate(x, y), inside)
        else:
            both = out + (split * M + m[None, :]) * 2 * N + n[:, None]
            tl.store(both, x, inside)
            tl.store(both + N, y, inside)
    else:
        tl.store(out + (split * M + m[None, :]) * N + n[:, None], acc, inside)


@triton.jit
def finish_kernel(
    parts, out, size, N: tl.constexpr, SPLITS: tl.constexpr, DUAL: tl.constexpr, BLOCK: tl.constexpr
):
    index, split = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, SPLITS)[:, None]
    if DUAL:
        place = parts + 2 * split * size + index // N * N + index
        x, y = tl.load(place).to(tl.float32), tl.load(place + N).to(tl.float32)
        tl.store(out + index, gate(x.sum(0), y.sum(0)))
    else:
        tl.store(out + index, tl.load(parts + split * size + index).sum(0))


def _arrays(tensor: qt.ScaledTensor) -> tuple[torch.Tensor, torch.Tensor]:
    return tensor.data, tensor.scales.view(torch.float8_e4m3fn)


def dequantize(tensor: qt.ScaledTensor) -> torch.Tensor:
    """Float16 rows, even elements first. The scales are natural."""
    rows, depth = tensor.shape
    out = torch.empty(rows, depth, dtype=torch.float16, device=tensor.data.device)
    dequantize_kernel[depth // 512, rows // 8](*_arrays(tensor), out, depth, ROWS=8, BYTES=256)
    return out


def finish(parts: torch.Tensor, out: torch.Tensor) -> None:
    """Sums `[splits, M, N]` into `out`. Rows of `2 N` are summed and then gated."""
    size, N = out.numel(), out.shape[1]
    finish_kernel[(size // 1024,)](parts, out, size, N, len(parts), parts.shape[2] > N, BLOCK=1024)


@functools.cache
def _tile_table(groups: tuple[int, ...], BM: int, device: torch.device) -> torch.Tensor:
    """For each tile of rows: its first, the end of its group, and the group."""
    bounds = itertools.pairwise(itertools.accumulate(groups, initial=0))
    table = [(m, end, i) for i, (start, end) in enumerate(bounds) for m in range(start, end, BM)]
    return torch.tensor(table, dtype=torch.int32, device=device)


def gemm(
    a: qt.ScaledTensor,
    b: qt.ScaledTensor,
    *,
    out: torch.Tensor,
    dual: bool = False,
    groups: tuple[int, ...] | None = None,
    mode: str,
    BM: int,
    BN: int,
    BK: int,
    num_warps: int,
    splits: int,
) -> None:
    """`a @ b.T`, in one launch but for dequantising `a` and summing the splits of K.

    If `dual`, the halves of `b` give the gate and what it multiplies. With `groups`,
    each run of that many rows of `a` takes the next N rows of `b`.
    """
    (M, N), K = out.shape, a.shape[1]
    width = 2 * N if dual else N
    parts = out if splits == 1 else torch.empty(splits, M, width, device=out.device)
    left = (dequantize(a), None) if mode == "dequantise A" else _arrays(a)
    tiles = _tile_table(groups, BM, out.device) if groups else None
    gemm_kernel[len(tiles) if groups else M // BM, width // BN, splits](
        *(*left, *_arrays(b), parts, tiles, M, N, K, BM, BN, BK, splits, mode, dual),
        num_warps=num_warps,
        num_stages=3,
    )
    if splits > 1:
        finish(parts, out)


Tile = tuple[int, int, int, int, int]
"""BM, BN, BK, warps and splits."""

TILES_FOR_FEW_ROWS: list[Tile] = [
    *((128, 64, 128, 4, splits) for splits in (1, 2, 4)),
    *((128, 128, 128, 8, splits) for splits in (2, 4)),
    (128, 64, 256, 4, 2),
]
TILES_FOR_MANY_ROWS: list[Tile] = [
    (128, 128, 64, 4, 1),
    (128, 128, 128, 8, 1),
    (128, 256, 128, 8, 1),
    (256, 128, 64, 8, 1),
    (256, 128, 128, 8, 1),
]
ALL_TILES = TILES_FOR_FEW_ROWS + TILES_FOR_MANY_ROWS


def configs(setting: Setting, tiles: Sequence[Tile]) -> list[Config]:
    modes = ["dequantise A", "decode both", *(["dot_scaled"] if setting.is_blackwell else [])]
    names = ("mode", "BM", "BN", "BK", "num_warps", "splits")
    return [dict(zip(names, (mode, *tile), strict=True)) for mode in modes for tile in tiles]
