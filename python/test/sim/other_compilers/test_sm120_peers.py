"""The block-scaled GEMMs of Triton 3.9 and CuTe DSL, which their users run on sm_120."""

import ml_dtypes
import numpy as np
import pytest

pytest.importorskip("triton")

from sim_support import SCALED_FORMATS, scaled_matrix

from other_compilers import cute_peer, triton_peer
from other_compilers import triton_kernels as kernels
from other_compilers.test_triton_peers import scaled_constants, unwritten

pytestmark = pytest.mark.slow

FORMS = {
    "nvfp4": ["kind::mxf4nvf4", "scale_vec::4X", "e2m1.e2m1.f32.ue4m3"],
    "mxfp4": ["kind::mxf4", "scale_vec::2X", "e2m1.e2m1.f32.ue8m0"],
    "mxfp8": ["kind::mxf8f6f4", "scale_vec::1X", "e4m3.e4m3.f32.ue8m0"],
}


def check_forms(ptx, name):
    instructions = {word for word in ptx.split() if word.startswith("mma.sync")}
    assert instructions
    assert all(form in each for form in FORMS[name] for each in instructions)


@pytest.mark.parametrize("capability", [120, 121])
@pytest.mark.parametrize("name", SCALED_FORMATS)
def test_triton_through_pointers(rng, name, capability):
    constants = scaled_constants(name, 64, specialize=False)
    m, n, k = 128, 128, 3 * constants["BK"]
    a, b = scaled_matrix(rng, name, m, k), scaled_matrix(rng, name, n, k)
    c = unwritten(m, n)
    arguments = [a.data, a.scales, b.data, b.scales, c, n, k]
    kernel = kernels.scaled_pointers
    compiled = triton_peer.build(kernel, capability, arguments, constants, newer=True, num_stages=2)
    triton_peer.launch(compiled, (1, 2), arguments)
    assert compiled.release.startswith("3.9")
    check_forms(compiled.asm["ptx"], name)
    np.testing.assert_array_equal(c, a.values @ b.values.T)


@pytest.mark.parametrize("name", SCALED_FORMATS)
def test_triton_through_tma(rng, name):
    constants = scaled_constants(name, 128, specialize=False)
    a, b = (scaled_matrix(rng, name, 256, 5 * constants["BK"]) for _ in range(2))
    c = unwritten(256, 256)
    arguments = triton_peer.describe_scaled(a, b, c, constants)
    options = {"num_stages": 2, "num_warps": 8}
    compiled = triton_peer.build(
        kernels.scaled_tma, 120, arguments, constants, newer=True, **options
    )
    triton_peer.launch(compiled, (2, 2), arguments)
    check_forms(compiled.asm["ptx"], name)
    np.testing.assert_array_equal(c, a.values @ b.values.T)


@pytest.mark.parametrize("name", SCALED_FORMATS)
def test_cute_dsl(rng, name):
    a, b = (scaled_matrix(rng, name, 384, 1280) for _ in range(2))
    ptx, results = cute_peer.multiply(name, a, b, seeds=range(3))
    check_forms(ptx, name)
    assert ("kind::mxf4." in ptx) == (name == "mxfp4")  # Only this peer spells it as we do.
    expected = (a.values @ b.values.T).astype(np.float32).astype(ml_dtypes.bfloat16)
    for result in results:
        np.testing.assert_array_equal(result.astype(np.float32), expected.astype(np.float32))
