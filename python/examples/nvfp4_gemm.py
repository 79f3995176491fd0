"""An NVFP4 GEMM, in the simulator. With PyTorch tensors on a GPU, leave `qt.simulate` out."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import quartile as qt
import quartile.language as tl


@qt.jit
def gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], BK):
        x = a.load((m, k), (BM, BK))  # values and their scales; reads past the edge give zero
        y = b.load((n, k), (BN, BK))
        acc = tl.dot(x, y.T, acc)  # tcgen05.mma ... block_scale on sm_100a
    c.store((m, n), acc.to(tl.float16))  # writes past the edge are dropped


def simulate(launch, a, b, c):
    with qt.simulate(os.environ.get("QUARTILE_SIMULATE") or "sm_100a"):
        return launch(a, b, c)


def main(run=simulate, place="in the simulator"):
    M, N, K = 200, 384, 1024
    rng = np.random.default_rng(0)
    a = qt.quantize(rng.standard_normal((M, K), np.float32), "nvfp4")
    b = qt.quantize(rng.standard_normal((N, K), np.float32), "nvfp4")
    c = np.full((M, N), np.nan, np.float16)
    expected = a.dequantize().astype(np.float64) @ b.dequantize().astype(np.float64).T

    def launch(a, b, c):
        grid = (qt.cdiv(M, 128), qt.cdiv(N, 128))
        return gemm[grid](a, b, qt.view(c), BM=128, BN=128, BK=256)

    kernel = run(launch, a, b, c)
    path = Path(tempfile.mkdtemp(prefix="quartile-"), f"gemm-{kernel.target}.ptx")
    path.write_text(kernel.asm["ptx"])
    error = np.linalg.norm(c - expected) / np.linalg.norm(expected)
    print(f"NVFP4 GEMM, {M} x {N} x {K}, compiled for {kernel.target} and run {place}")
    print(f"relative error against NumPy: {error:.1e}")
    print(f"PTX: {path}")
    return 0 if error < 1e-3 else 1


if __name__ == "__main__":
    sys.exit(main())
