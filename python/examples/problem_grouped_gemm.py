"""GPU MODE's NVFP4 grouped GEMM problem. Its tensors are viewed, and never copied."""

import quartile as qt


def nvfp4(values, six_axis_scales):
    """The problem puts the batch axis last in a shape, though it is outermost in memory."""
    return qt.ScaledTensor(
        values.permute(2, 0, 1), six_axis_scales, "nvfp4", scale_layout="blocked"
    )


def custom_kernel(data):
    tensors, _, scales, _ = data
    qt.ops.grouped_gemm(
        [nvfp4(a, sfa) for (a, _, _), (sfa, _) in zip(tensors, scales, strict=True)],
        [nvfp4(b, sfb) for (_, b, _), (_, sfb) in zip(tensors, scales, strict=True)],
        out=[c.permute(2, 0, 1) for _, _, c in tensors],
    )
    return [c for _, _, c in tensors]
