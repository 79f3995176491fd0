"""The narrow and block-scaled forms of `mma.sync`, and the `ldmatrix` forms that feed them."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from sim_support import aligned, module, registers

import quartile as qt

# The type, its bits, and where it starts in a byte of its own.
ELEMENTS = {
    "e4m3": (ml_dtypes.float8_e4m3fn, 8, 0),
    "e5m2": (ml_dtypes.float8_e5m2, 8, 0),
    "e3m2": (ml_dtypes.float6_e3m2fn, 6, 0),
    "e2m3": (ml_dtypes.float6_e2m3fn, 6, 0),
    "e2m1": (ml_dtypes.float4_e2m1fn, 4, 2),
}
SCALES = {"ue4m3": (ml_dtypes.float8_e4m3fn, 128), "ue8m0": (ml_dtypes.float8_e8m0fnu, 256)}
NVFP4 = "m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3"
WARPS = 32


def decode(codes, dtype):
    return codes.view(dtype).astype(np.float64)


def fragments(rows):
    """[warp, row, 32 bytes] as [warp, lane, register]."""
    words = np.ascontiguousarray(rows).view(np.uint32).reshape(WARPS, -1, 8, 2, 4)
    return words.transpose(0, 2, 4, 3, 1).reshape(WARPS, 32, -1)


def multiply(form, a, b, c, scales=None, selectors="{0, 0}, {0, 0}", before="", version="8.8"):
    """One MMA in each warp. `a` and `b` are rows of bytes; `scales` are [warp, lane, 8 bytes]."""
    words = np.zeros((WARPS, 32, 12), np.uint32)
    words[..., :4], words[..., 4:6] = fragments(a), fragments(b)
    words[..., 6:10] = (
        c.view(np.uint32).reshape(-1, 2, 8, 4, 2).transpose(0, 2, 3, 1, 4).reshape(-1, 32, 4)
    )
    tail = ""
    if scales is not None:
        words[..., 10:] = scales.view(np.uint32)
        tail = ", %r10, {}}}, %r11, {}".format(*selectors.split("}, "))
    loads = "".join(f"ld.global.b32 %r{i}, [%d1 + {4 * i}];" for i in range(12))
    body = f"""mad.wide.u32 %d1, %t, 48, %in; {loads} {before}
        mma.sync.aligned.{form} {registers(20, 4)}, {registers(0, 4)}, {registers(4, 2)},
            {registers(6, 4)} {tail};
        mad.wide.u32 %d1, %t, 16, %out; st.global.v4.b32 [%d1], {registers(20, 4)};"""
    ptx = module(body, target="sm_120a", pointers=("in", "out")).replace("8.8", version, 1)
    out = aligned(np.full((WARPS, 8, 4, 2, 2), 12345, np.float32))
    qt.sim.launch(ptx, 1, 32 * WARPS, [aligned(words), out])
    return out.transpose(0, 3, 1, 2, 4).reshape(WARPS, 16, 8)


def operand(rng, element, rows, depth):
    """Every code, with few enough that are not finite to leave most results finite."""
    dtype, bits, shift = ELEMENTS[element]
    codes = rng.integers(0, 2**bits, (WARPS, rows, depth), np.uint8)
    codes[4:][~np.isfinite(decode(codes[4:], dtype))] = 0
    stored = codes[..., ::2] | codes[..., 1::2] << 4 if depth == 64 else codes << shift
    return stored, decode(codes, dtype)


def check(result, a, b, c):
    with np.errstate(invalid="ignore", over="ignore"):
        products = a[:, :, None] * b[:, None]
        exact = products.sum(-1) + c
        expected = exact.astype(np.float32)
    finite = np.isfinite(expected)
    assert finite.mean() > 0.4
    np.testing.assert_array_equal(result[~finite], expected[~finite])
    bound = 2.0**-19 * (np.abs(products).sum(-1) + np.abs(c))
    assert (np.abs(result[finite] - exact[finite]) <= bound[finite]).all()


def check_scaled(rng, form, elements, count, scale, chosen, in_registers=False, **options):
    depth = 64 if "k64" in form else 32
    (a, a_values), (b, b_values) = (
        operand(rng, e, n, depth) for e, n in zip(elements, (16, 8), strict=True)
    )
    c = rng.standard_normal((WARPS, 16, 8), np.float32)
    dtype, codes = SCALES[scale]
    scales = rng.integers(0, codes, (WARPS, 32, 8), np.uint8)
    if scale == "ue8m0":
        # Most warps take scales that are close, so that no block hides the others.
        scales[8:] = 125 + scales[8:] % 4

    a_byte, a_thread, b_byte, b_thread = chosen
    a_lanes = [4 * (row % 8) + 2 * a_thread + row // 8 for row in range(16)]
    a_scales = decode(scales, dtype)[:, a_lanes, a_byte : a_byte + count]
    b_scales = decode(scales, dtype)[:, b_thread::4, 4 + b_byte : 4 + b_byte + count]
    if in_registers:
        options["before"] = "".join(f"mov.b16 %h{i}, {value};" for i, value in enumerate(chosen))
        chosen = [f"%h{i}" for i in range(4)]
    result = multiply(form, a, b, c, scales, "{{{}, {}}}, {{{}, {}}}".format(*chosen), **options)
    a_values *= np.repeat(a_scales, depth // count, -1)
    check(result, a_values, b_values * np.repeat(b_scales, depth // count, -1), c)


@pytest.mark.parametrize("elements", list(itertools.product(ELEMENTS, repeat=2)), ids="-".join)
def test_every_pair_of_elements(rng, elements):
    types = "f32.{}.{}.f32".format(*elements)
    (a, a_values), (b, b_values) = (
        operand(rng, elements[0], 16, 32),
        operand(rng, elements[1], 8, 32),
    )
    c = rng.standard_normal((WARPS, 16, 8), np.float32)
    check(multiply(f"m16n8k32.row.col.kind::f8f6f4.{types}", a, b, c), a_values, b_values, c)
    form = f"kind::mxf8f6f4.block_scale.m16n8k32.row.col.{types}.ue8m0"
    check_scaled(rng, form, elements, 1, "ue8m0", (0, 0, 0, 0))


@pytest.mark.parametrize(
    ("depth", "kind", "count", "scale"),
    [
        (64, "mxf4nvf4.scale_vec::4X", 4, "ue4m3"),
        (64, "mxf4nvf4.scale_vec::4X", 4, "ue8m0"),
        (64, "mxf4nvf4.scale_vec::2X", 2, "ue8m0"),
        (64, "mxf4.scale_vec::2X", 2, "ue8m0"),
        (64, "mxf4", 2, "ue8m0"),
        (32, "mxf8f6f4.scale_vec::1X", 1, "ue8m0"),
    ],
)
def test_every_selector(rng, depth, kind, count, scale):
    form = f"m16n8k{depth}.row.col.block_scale.kind::{kind}.f32.e2m1.e2m1.f32.{scale}"
    bytes_ = range(0, 4, count)
    for chosen in itertools.product(bytes_, range(2), bytes_, range(4)):
        in_registers = rng.random() < 0.5
        check_scaled(rng, form, ("e2m1", "e2m1"), count, scale, chosen, in_registers, version="9.1")


def multiply_zeros(form=NVFP4, **options):
    a, b = np.zeros((WARPS, 16, 32), np.uint8), np.zeros((WARPS, 8, 32), np.uint8)
    scales = np.zeros((WARPS, 32, 8), np.uint8) if "block_scale" in form else None
    return multiply(form, a, b, np.ones((WARPS, 16, 8), np.float32), scales, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selectors": "{2, 0}, {0, 0}"}, "the byte selector of A is 2, not a multiple of 4"),
        ({"selectors": "{0, 0}, {4, 0}"}, "the byte selector of B is 4"),
        ({"selectors": "{0, 2}, {0, 0}"}, "the thread selector of A is 2, not below 2"),
        ({"selectors": "{0, 0}, {0, 4}"}, "the thread selector of B is 4, not below 4"),
        (
            {"selectors": "{0, %h1}, {0, 0}", "before": "selp.b16 %h1, 1, 0, %first;"},
            "check: uniform-operand",
        ),
        ({"form": NVFP4.replace("4X", "2X")}, "do not go together"),
        ({"form": NVFP4.replace("mxf4nvf4", "mxf4")}, "do not go together"),
        ({"form": NVFP4.replace(".scale_vec::4X", "").replace("ue4m3", "ue8m0")}, "do not go"),
        ({"form": NVFP4.replace("ue4m3", "ue8m0")}, r"needs PTX version 9\.1"),
        ({"form": NVFP4.replace("k64", "k32")}, "is not implemented"),
        ({"before": "@%first mov.b32 %r10, %r99;"}, "check: poison"),
        ({"before": "mov.b32 %r11, 0x8000;"}, "check: poison"),
        (
            {
                "form": "m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32",
                "before": "mov.b32 %r0, 1;",
            },
            "check: poison",
        ),
    ],
)
def test_misuse(options, message):
    with pytest.raises(qt.SimulationError, match=message):
        multiply_zeros(**options)


def test_scales_that_are_not_selected_may_be_unwritten():
    form = "m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0"
    before = "@%first mov.b32 %r10, %r99; and.b32 %r11, %r99, 0xFFFF;"
    assert (multiply_zeros(form, selectors="{0, 1}, {2, 0}", before=before) == 1).all()


@pytest.mark.parametrize(
    ("shape", "source", "bits"),
    [
        *((shape, "b8x16.b4x16_p64", 4) for shape in ("m8n16", "m16n16.trans")),
        *((shape, "b8x16.b6x16_p32", 6) for shape in ("m8n16", "m16n16.trans")),
        ("m16n16.trans", "b8", 8),
    ],
)
def test_ldmatrix_of_bytes(rng, shape, source, bits):
    rows = 16 if "trans" in shape else 8
    codes = rng.integers(0, 2**bits, (32, 16), np.uint8)
    stream = np.unpackbits(codes[..., None], -1, count=bits, bitorder="little")
    packed = aligned(np.packbits(stream.reshape(32, -1), -1, bitorder="little"))
    # The padding is never written, and lane t addresses what lane 31 - t stored.
    copies = "".join(
        f"ld.global.b32 %r1, [%d1 + {i}]; st.shared.b32 [%r2 + {i}], %r1;"
        for i in range(0, 2 * bits, 4)
    )
    for count in (2, 4) if rows == 16 else (1, 2, 4):
        stores = "".join(f"st.global.b32 [%d1 + {128 * i}], %r{10 + i};" for i in range(count))
        body = f"""mad.wide.u32 %d1, %t, {2 * bits}, %in; mad.lo.u32 %r2, %t, 16, %s; {copies}
            bar.warp.sync -1; sub.u32 %r2, 31, %t; mad.lo.u32 %r2, %r2, 16, %s;
            ldmatrix.sync.aligned.{shape}.x{8 * count // rows}.shared.{source}
                {registers(10, count)}, [%r2];
            mad.wide.u32 %d1, %t, 4, %out; {stores}"""
        out = aligned(np.full((count * 8 // rows, rows, 16), 0xFF, np.uint8))
        ptx = module(body, target="sm_120a", pointers=("in", "out"))
        qt.sim.launch(ptx, 1, 32, [packed, out], shared_bytes=512)
        expected = codes[::-1][: 8 * count].reshape(out.shape)
        np.testing.assert_array_equal(out, expected.swapaxes(1, 2) if rows == 16 else expected)
