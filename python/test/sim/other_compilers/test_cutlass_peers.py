"""CUTLASS's GEMMs, the only evidence for scales in pairs, for K = 96 and for padded FP4."""

import numpy as np
import pytest
from sim_support import scaled_matrix

from other_compilers import cutlass_peer

pytestmark = pytest.mark.slow

NVFP4, MXFP4, MXFP8 = (2 * (name,) for name in ("nvfp4", "mxfp4", "mxfp8"))


@pytest.mark.parametrize(
    ("architecture", "formats", "tile", "cluster", "forms"),
    [
        (100, NVFP4, (128, 192), (1, 1), ["tcgen05.mma.cta_group::1.kind::mxf4nvf4"]),
        (
            100,
            NVFP4,
            (256, 256),
            (2, 2),
            ["tcgen05.mma.cta_group::2.kind::mxf4nvf4", "multicast::cluster"],
        ),
        (100, NVFP4, (256, 192), (4, 2), ["tcgen05.mma.cta_group::2", "multicast::cluster"]),
        (100, ("mxfp8", "mxfp4"), (256, 256), (2, 1), ["cta_group::2.kind::mxf8f6f4"]),
        (103, NVFP4, (256, 256), (2, 1), ["cta_group::2.kind::mxf4nvf4.block_scale.block16"]),
        (103, MXFP4, (128, 128), (1, 1), ["cta_group::1.kind::mxf4nvf4.block_scale.block32"]),
        (120, NVFP4, (128, 128), (1, 1), ["mma.sync", "kind::mxf4nvf4", "scale_vec::4X"]),
        (120, MXFP4, (128, 128), (1, 1), ["mma.sync", "kind::mxf4nvf4", "scale_vec::2X"]),
        (120, MXFP8, (128, 128), (1, 1), ["mma.sync", "kind::mxf8f6f4", "scale_vec::1X"]),
        (120, ("mxfp8", "mxfp4"), (128, 128), (1, 1), ["e4m3.e2m1", "b8x16.b4x16_p64"]),
        (120, ("mxfp4", "mxfp8"), (128, 128), (1, 1), ["e2m1.e4m3", "b8x16.b4x16_p64"]),
    ],
    ids=[
        "one CTA",
        "pairs with multicast",
        "four pairs of 192 columns",
        "padded",
        "sm_103a-nvfp4",
        "sm_103a-mxfp4",
        "sm_120a-nvfp4",
        "sm_120a-mxfp4",
        "sm_120a-mxfp8",
        "sm_120a-mixed",
        "sm_120a-mixed-reversed",
    ],
)
def test_scaled_gemm(rng, architecture, formats, tile, cluster, forms):
    ptx, host = cutlass_peer.build(architecture, formats, tile, cluster)
    for form in forms:
        assert form in ptx

    m, n, k = 768, 768, 1280
    a, b = scaled_matrix(rng, formats[0], m, k), scaled_matrix(rng, formats[1], n, k)
    for result in cutlass_peer.multiply(ptx, host, a, b, cluster, seeds=range(3)):
        np.testing.assert_array_equal(result, a.values @ b.values.T)
