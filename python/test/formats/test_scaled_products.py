"""Every pair of scaled formats: the instruction that multiplies it, and its use as an output."""

import numpy as np
import pytest
import reference
from nvfp4_gemm import gemm

import quartile as qt


@pytest.mark.parametrize("layout", ["blocked", "natural"])
@pytest.mark.parametrize(
    ("formats", "kind"),
    [
        (("nvfp4", "nvfp4"), "mxf4nvf4"),
        (("mxfp4", "mxfp4"), "mxf4"),
        (("mxfp8", "mxfp8"), "mxf8f6f4"),
        (("mxfp8", "mxfp4"), "mxf8f6f4"),
        (("mxfp4", "mxfp8"), "mxf8f6f4"),
    ],
    ids=str,
)
def test_blackwell_applies_the_scales_in_its_mma(rng, formats, kind, layout):
    a, b = (reference.random_scaled(rng, (128, 512), each, layout)[0] for each in formats)
    with qt.simulate("sm_100a"):
        compiled = gemm.warmup(a, b, qt.view(np.empty((128, 128), np.float16)), 128, 128, 128)
    assert f"kind::{kind}.block_scale" in compiled.asm["ptx"]


@pytest.mark.parametrize(("format", "layout"), [("mxfp4", "blocked"), ("mxfp8", "natural")])
def test_a_product_is_stored_in_an_mx_format(device, rng, format, layout):
    (a, x), (b, y) = (reference.random_scaled(rng, (n, 128), exact=True) for n in (37, 96))
    expected = qt.quantize((x @ y.T).astype(np.float32), format, scale_layout=layout)
    out = qt.empty_scaled((37, 96), format, like=x, scale_layout=layout)
    out.data[...] = out.scales[...] = 0xFF
    out = qt.ops.gemm(device.put(a), device.put(b), out=device.put(out))
    np.testing.assert_array_equal(device.get(out.data), expected.data)
    np.testing.assert_array_equal(device.get(out.scales), expected.scales)
