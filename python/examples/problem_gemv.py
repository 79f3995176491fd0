"""GPU MODE's NVFP4 GEMV problem. Its tensors are viewed, and never copied."""

import quartile as qt


def nvfp4(values, six_axis_scales):
    """The problem puts the batch axis last in a shape, though it is outermost in memory."""
    return qt.ScaledTensor(
        values.permute(2, 0, 1), six_axis_scales, "nvfp4", scale_layout="blocked"
    )


def custom_kernel(data):
    a, b, _, _, sfa, sfb, c = data
    # Only row 0 of b counts. The scales of its other 127 rows pass for padding.
    qt.ops.gemv(nvfp4(a, sfa), nvfp4(b[:1], sfb), out=c.permute(2, 0, 1))
    return c
