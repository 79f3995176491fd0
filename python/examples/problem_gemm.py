"""GPU MODE's NVFP4 GEMM problem. Its tensors are viewed, and never copied."""

import quartile as qt


def nvfp4(values, six_axis_scales):
    """The problem puts the batch axis last in a shape, though it is outermost in memory."""
    return qt.ScaledTensor(
        values.permute(2, 0, 1), six_axis_scales, "nvfp4", scale_layout="blocked"
    )


def custom_kernel(data):
    a, b, _, _, sfa, sfb, c = data
    qt.ops.gemm(nvfp4(a, sfa), nvfp4(b, sfb), out=c.permute(2, 0, 1))
    return c
