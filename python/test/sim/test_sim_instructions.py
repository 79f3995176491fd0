"""Instructions that a Hopper card cannot confirm: those of Blackwell, and the approximate ones."""

import ml_dtypes
import numpy as np
import pytest
from conformance import scalar
from sim_support import E2M1_VALUES, aligned, module, registers, run, wait

import quartile as qt


def elementwise(body, *inputs):
    """Runs `body` with one word of each input in %r1, %r2...; returns the words of %r0."""
    data = aligned(np.stack([np.asarray(x).view(np.uint32) for x in inputs]))
    out = aligned(np.zeros(data.shape[1], np.uint32))
    text = "mad.wide.u32 %d1, %t, 4, %in;"
    text += "".join(f"ld.global.b32 %r{i + 1}, [%d1 + {i * out.nbytes}];" for i in range(len(data)))
    text += body + "mad.wide.u32 %d1, %t, 4, %out; st.global.b32 [%d1], %r0;"
    qt.sim.launch(module(text, target="sm_100a", pointers=("out", "in")), 1, out.size, [out, data])
    return out


def test_e2m1_to_half():
    codes = np.arange(256, dtype=np.uint32)
    halves = elementwise("cvt.u8.u32 %b1, %r1; cvt.rn.f16x2.e2m1x2 %r0, %b1;", codes)
    expected = np.stack([E2M1_VALUES[codes % 16], E2M1_VALUES[codes // 16]], 1).astype(np.float16)
    assert halves.tobytes() == expected.tobytes()


def test_float_to_e2m1():
    x = np.append(np.arange(-64, 65) / 8, [np.inf, -np.inf, -1e-9, np.nan]).astype(np.float32)
    codes = x.astype(ml_dtypes.float4_e2m1fn).view(np.uint8).astype(np.uint32)
    codes[-1] = 7
    body = "cvt.rn.satfinite.e2m1x2.f32 %b1, %r1, %r2; cvt.u32.u8 %r0, %b1;"
    np.testing.assert_array_equal(elementwise(body, x, x[::-1].copy()), codes << 4 | codes[::-1])


@pytest.mark.parametrize(
    ("modifiers", "codes"),
    [
        ("rz.satfinite", [0, 0, 127, 127, 128, 254, 254, 255]),
        ("rp.satfinite", [0, 0, 127, 128, 129, 254, 254, 255]),
        ("rp", [0, 0, 127, 128, 129, 255, 255, 255]),
    ],
)
def test_float_to_ue8m0(modifiers, codes):
    x = np.array([0, 2.0**-127, 1, 1.01, -3, 3e38, np.inf, np.nan], np.float32)
    body = f"cvt.{modifiers}.ue8m0x2.f32 %h1, %r1, 0f3F800000; cvt.u32.u16 %r0, %h1;"
    assert list(elementwise(body, x)) == [code << 8 | 127 for code in codes]


def test_ue8m0_to_bfloat():
    codes = np.array([0x7F00, 0xFF01], np.uint32)
    body = "cvt.u16.u32 %h1, %r1; cvt.rn.bf16x2.ue8m0x2 %r0, %h1;"
    assert list(elementwise(body, codes)) == [0x3F800040, 0x7FFF0080]


def test_packed_and_three_way_floats(rng):
    a, b, c = rng.standard_normal((3, 64), np.float32)
    body = """mov.b64 %d2, {%r1, %r2}; mov.b64 %d3, {%r3, %r3}; mul.rn.f32x2 %d2, %d2, %d3;
        mov.b64 {%r4, %r5}, %d2; max.f32 %r0, %r4, %r5, %r1;"""
    expected = np.max([a * c, b * c, a], axis=0)
    np.testing.assert_array_equal(elementwise(body, a, b, c).view(np.float32), expected)


def test_mixed_precision(rng):
    a, b = rng.standard_normal((2, 64)).astype(np.float16).astype(np.float32)
    body = """cvt.rn.f16.f32 %h1, %r1; cvt.rn.bf16.f32 %h2, 0f40400000;
        fma.rn.f32.f16 %r3, %h1, %h1, %r2; sub.rn.f32.bf16 %r0, %h2, %r3;"""
    np.testing.assert_array_equal(elementwise(body, a, b).view(np.float32), 3 - (a * a + b))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("ex2", np.exp2),
        ("lg2", np.log2),
        ("sin", np.sin),
        ("cos", np.cos),
        ("tanh", np.tanh),
        ("sqrt", np.sqrt),
        ("rcp", np.reciprocal),
        ("rsqrt", lambda x: 1 / np.sqrt(x)),
    ],
)
def test_approximate_function(name, function):
    case = scalar.case(f"{name}.approx.f32", "f32", "f32")
    x = case.data[0].astype(np.uint32).view(np.float32)
    result = case.simulate().view(np.float32)[::2]
    with np.errstate(all="ignore"):
        expected = function(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(result, expected, rtol=2e-7)


TENSOR_MEMORY = """setp.eq.u32 %p1, %warp, 0; @%first mbarrier.init.shared.b64 [%s + 8], 1;
    @%p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s], 64; bar.sync 0;
    ld.shared.b32 %r100, [%s]; shl.b32 %r101, %warp, 21; add.u32 %r101, %r101, %r100;"""
FREE = """tcgen05.wait::ld.sync.aligned; bar.sync 0;
    @%p1 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r100, 64;"""


def store_registers(count):
    stores = "".join(f"st.global.b32 [%d1 + {4 * i}], %r{i};" for i in range(count))
    return f"mad.wide.u32 %d1, %t, {4 * count}, %out; {stores}"


@pytest.mark.parametrize(
    ("shape", "half_offset", "thread", "cells"),
    [
        ("16x64b.x4", "", 7, [(9, 1), (9, 3), (9, 5), (9, 7)]),
        ("16x128b.x2", "", 7, [(1, 3), (9, 3), (1, 7), (9, 7)]),
        ("16x256b.x1", "", 7, [(1, 6), (1, 7), (9, 6), (9, 7)]),
        ("16x32bx2.x4", ", 4", 23, [(7, 4), (7, 5), (7, 6), (7, 7)]),
    ],
)
def test_shapes_of_tensor_memory_loads(shape, half_offset, thread, cells):
    body = TENSOR_MEMORY + "".join(f"mad.lo.u32 %r{i}, %t, 100, {i};" for i in range(8))
    body += f"""tcgen05.st.sync.aligned.32x32b.x8.b32 [%r101], {registers(0, 8)};
        tcgen05.wait::st.sync.aligned;
        tcgen05.ld.sync.aligned.{shape}.b32 {registers(0, 4)}, [%r101 + 0x100000]{half_offset};
        {store_registers(4)} {FREE}"""
    loaded = run(body, 128, target="sm_100a").reshape(-1, 4)[32 + thread]
    assert list(loaded) == [100 * (48 + lane) + column for lane, column in cells]


def scaled_mma(form, descriptor, a, b, a_scales, b_scales):
    """One MMA in which every row of each operand is the same. Returns D[0][0]."""
    image = np.zeros(4096, np.uint8)
    for offset, row in ((0, a), (256, b)):
        image[offset : offset + 256] = np.repeat(row.reshape(2, 1, 16), 8, axis=1).ravel()
    image[512:640] = np.tile(a_scales, 32)
    image[640:768] = np.tile(b_scales, 32)
    start = (1024 + 1024) >> 4
    a_at, b_at, a_scales_at, b_scales_at = (1 << 46 | 8 << 16 | start + i for i in (0, 16, 32, 40))
    body = f"""{TENSOR_MEMORY} mad.wide.u32 %d1, %t, 8, %out; mad.lo.u32 %r1, %t, 8, %s;
        ld.global.b64 %d2, [%d1]; st.shared.b64 [%r1 + 1024], %d2; fence.proxy.async; bar.sync 0;
        @%first tcgen05.cp.cta_group::1.32x128b.warpx4 [%r100 + 32], {a_scales_at};
        @%first tcgen05.cp.cta_group::1.32x128b.warpx4 [%r100 + 36], {b_scales_at};
        @%first tcgen05.mma.cta_group::1.kind::{form} [%r100], {a_at}, {b_at}, {descriptor},
            [%r100 + 32], [%r100 + 36], 0;
        @%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%s + 8];
        {wait("%s + 8")} tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r0}}, [%r101];
        {store_registers(1)} {FREE}"""
    image = aligned(image)
    qt.sim.launch(module(body, target="sm_100a"), 1, 128, [image], shared_bytes=2048)
    return image.view(np.float32)[0]


K = np.arange(64)
A_CODES, B_CODES = K % 16, (3 * K + K // 16) % 16
A, B = ((codes[::2] | codes[1::2] << 4).astype(np.uint8) for codes in (A_CODES, B_CODES))
NVFP4, MXFP4 = "mxf4nvf4.block_scale.block16", "mxf4.block_scale.block32"


def test_block_scaled_products():
    """The values are those of MMA-Sim, a bit-accurate model of the tensor core."""
    nvfp4 = scaled_mma(NVFP4, 0x08040480, A, B, [0x38, 0x2A, 0x7E, 1], [0x40, 0x33, 9, 0x55])
    assert nvfp4.view(np.uint32) == 0x4417E420
    mxfp4 = scaled_mma(MXFP4, 0x48840480, A, B, [0, 0, 127, 130], [120, 126, 0, 0])
    assert mxfp4.view(np.uint32) == 0x43994300


def test_scales_at_the_ends_of_their_range():
    result = scaled_mma(MXFP4, 0x08840480, A, B, [254, 0, 0, 0], [0, 254, 0, 0])
    assert result == E2M1_VALUES[A_CODES] @ E2M1_VALUES[B_CODES] != 0


def test_nan_and_negative_scales():
    ones = [0x38] * 4
    assert np.isnan(scaled_mma(NVFP4, 0x08040480, 0 * A, B, [0x38, 0x7F, 0x38, 0x38], ones))
    with pytest.raises(qt.SimulationError, match="poison reaches"):
        scaled_mma(NVFP4, 0x08040480, A, B, [0x38, 0xB8, 0x38, 0x38], ones)


@pytest.mark.parametrize("operation", ["div.rn.f64 %d2, %d3, %d3", "sqrt.rn.f64 %d2, %d4"])
def test_an_invalid_double_is_the_same_nan_on_every_host(operation):
    setup = "mov.b64 %d3, 0; mov.b64 %d4, 0xBFF0000000000000;"
    words = run(f"{setup} {operation}; st.global.b64 [%out], %d2;", threads=1)
    assert list(words[:2]) == [0, 0xFFF80000]
