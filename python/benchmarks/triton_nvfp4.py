"""NVFP4 in hand-tuned Triton, for GPUs where its `dot_scaled` does not take the format.

Decoding yields a byte's two values as separate tiles, so a decoded row holds its
even elements and then its odd ones. Both operands are permuted alike, which
leaves their product as it was.
"""

import torch
import triton
import triton.language as tl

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
def load_decoded(data, scales, rows, first_byte, K: tl.constexpr, BYTES: tl.constexpr):
    packed = tl.load(data + rows[:, None] * (K // 2) + first_byte + tl.arange(0, BYTES))
    scale = tl.load(scales + rows[:, None] * (K // 16) + first_byte // 8 + tl.arange(0, BYTES // 8))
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
def gemm_kernel(
    a,
    b,
    b_scales,
    out,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SPLITS: tl.constexpr,
):
    # The product is transposed, since wgmma takes only its first operand from registers.
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    split = tl.program_id(2)
    steps: tl.constexpr = K // BK // SPLITS
    acc = tl.zeros((BN, BM), tl.float32)
    for step in range(steps):
        first_byte = (split * steps + step) * (BK // 2)
        b_even, b_odd = load_decoded(b, b_scales, n, first_byte, K, BK // 2)
        a_even = a + m[:, None] * K + first_byte + tl.arange(0, BK // 2)
        acc = tl.dot(b_even, tl.load(a_even).T, acc)
        acc = tl.dot(b_odd, tl.load(a_even + K // 2).T, acc)
    tl.store(out + split * M * N + m[None, :] * N + n[:, None], acc * HALF_SHIFT)


@triton.jit
def sum_kernel(parts, out, SIZE: tl.constexpr, SPLITS: tl.constexpr, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, tl.load(parts + tl.arange(0, SPLITS)[:, None] * SIZE + index).sum(0))


def dequantize(data, scales):
    """Float16 rows, even elements first. The scales are natural."""
    rows, depth = data.shape[0], 2 * data.shape[1]
    out = torch.empty(rows, depth, dtype=torch.float16, device=data.device)
    scales = scales.view(torch.float8_e4m3fn)
    dequantize_kernel[depth // 512, rows // 8](data, scales, out, depth, ROWS=8, BYTES=256)
    return out


def gemm(a, a_scales, b, b_scales, out, BM, BN, BK, num_warps, splits):
    """Dequantises A, the smaller operand, and decodes B inside the GEMM."""
    (M, N), K = out.shape, 2 * a.shape[1]
    parts = out if splits == 1 else torch.empty(splits, M, N, device=out.device)
    operands = dequantize(a, a_scales), b, b_scales.view(torch.float8_e4m3fn)
    gemm_kernel[M // BM, N // BN, splits](
        *operands, parts, M, N, K, BM, BN, BK, splits, num_warps=num_warps, num_stages=3
    )
    if splits > 1:
        sum_kernel[(M * N // 1024,)](parts, out, M * N, splits, BLOCK=1024)


def configs(M):
    if M <= 128:
        narrow = [(128, 64, 128, 4, splits) for splits in (1, 2, 4)] + [(128, 64, 256, 4, 2)]
        choices = narrow + [(128, 128, 128, 8, splits) for splits in (2, 4)]
    else:
        wide = [(128, 128, 128), (256, 128, 64), (128, 256, 128), (256, 128, 128)]
        choices = [(*tile, 8, 1) for tile in wide] + [(128, 128, 64, 4, 1)]
    names = ("BM", "BN", "BK", "num_warps", "splits")
    return [dict(zip(names, choice, strict=True)) for choice in choices]
