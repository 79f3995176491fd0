"""Random operands on the GPU, with the float64 values that they stand for."""

import torch

import quartile as qt

E2M1 = [sign * size for sign in (1, -1) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]


def nvfp4(*shape):
    """Every code in both nibbles, and natural scales in [1/8, 2)."""
    *leading, depth = shape
    data = torch.randint(256, (*leading, depth // 2), dtype=torch.uint8, device="cuda")
    scales = torch.randint(0x20, 0x40, (*leading, depth // 16), dtype=torch.uint8, device="cuda")
    codes = torch.stack((data % 16, data // 16), -1).flatten(-2)
    values = torch.tensor(E2M1, dtype=torch.float64, device="cuda")[codes.int()]
    values *= scales.view(torch.float8_e4m3fn).double().repeat_interleave(16, -1)
    return qt.ScaledTensor(data, scales, "nvfp4"), values
