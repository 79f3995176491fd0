"""The shapes of the public NVFP4 problems. The suites time them, and the tests simulate them."""

GEMV = [(7168, 16384, 1), (4096, 7168, 8), (7168, 2048, 4)]
"""M, K and batches."""

GEMM = [(128, 7168, 16384), (128, 4096, 7168), (128, 7168, 2048)]
DUAL = [(256, 4096, 7168), (512, 4096, 7168), (256, 3072, 4096), (512, 3072, 7168)]
"""M, N and K."""

GROUPED = [
    ((80, 176, 128, 72, 64, 248, 96, 160), 4096, 7168),
    ((40, 76, 168, 72, 164, 148, 196, 160), 7168, 2048),
    ((192, 320), 3072, 4096),
    ((128, 384), 4096, 1536),
]
"""The M of each group, N and K."""

RECORDS = {
    "GEMV": (18.4, 28.0, 12.6),
    "GEMM": (18.8, 10.3, 6.8),
    "Dual": (12.4, 16.4, 9.4, 16.3),
    "Grouped": (27.9, 19.4, 8.5, 6.4),
}
"""The best microseconds of each shape on a B200, in github.com/gau-nernst/gpu-mode-kernels."""
