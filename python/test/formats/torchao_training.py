"""Saves what torchao's Blackwell quantisers make of a matrix. Run it under `quartile.triton`."""

import sys
from unittest import mock

import torch

import quartile as qt

with mock.patch("torch.utils._triton.has_triton", lambda: True):
    from torchao.prototype.moe_training.nvfp4_training import (
        hadamard_quantize_row_col_triton,
        hadamard_utils,
        quantize_2d_triton,
    )

x, signs, amax = torch.load(sys.argv[1])
M, N = x.shape
TILE = {"BLOCK_M": 128, "BLOCK_N": 128, "GROUP_SIZE_N": 8, "NUM_SMS": 2, "NUM_STAGES": 1}


def make_result(rows, columns):
    scales = torch.zeros(rows * columns // 16, dtype=torch.float8_e4m3fn)
    return torch.zeros(rows, columns // 2, dtype=torch.uint8), scales


square, rotated = ([make_result(M, N), make_result(N, M)] for _ in range(2))
with qt.simulate("sm_100a"):
    quantize_2d_triton.triton_quantize_2d_weight.fn[(2,)](
        x, *square[0], *square[1], amax, M, N, **TILE
    )
    hadamard_quantize_row_col_triton._hadamard_quantize_row_col_kernel.fn[(2,)](
        *(x, hadamard_utils.get_rht_matrix(signs, "cpu", x.dtype, 16), amax, amax),
        *(*rotated[1], *rotated[0], 0, 0, 0, 0, M, N),
        STOCHASTIC_ROUNDING=False,
        **TILE,
    )
torch.save([square, rotated], sys.argv[1])
