"""One case for each form of the instructions that compute lane by lane."""

import itertools

import ml_dtypes
import numpy as np

from conformance.case import Case, noise

THREADS = 1024
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
ROUNDINGS = ("rn", "rz", "rm", "rp")
INTEGERS = ("s16", "u16", "s32", "u32", "s64", "u64")


def width(kind):
    """Of the register that holds a value. A `count` is a small u32."""
    if kind in ("pred", "count"):
        return 1 if kind == "pred" else 32
    if kind.startswith("e"):
        return 16
    return max(16, int(kind.removesuffix("x2").lstrip("bfstu")) * (1 + kind.endswith("x2")))


def samples(kind, name, position):
    """Special values in every pairing with the other operands, then random ones."""
    random = noise(f"{name} {position}", THREADS, np.uint64)
    if kind in ("pred", "count"):
        return random % np.uint64(2 if kind == "pred" else 70)
    if kind.removesuffix("x2") in FLOATS and kind.endswith("x2"):
        return samples(kind[:-2], name, position) | samples(kind[:-2], name, position + 5) << 16

    if kind in FLOATS:
        info, code = ml_dtypes.finfo(FLOATS[kind]), f"u{width(kind) // 8}"
        special = [0, 1, 2.5, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
        special = np.array(special + [-x for x in special], FLOATS[kind]).view(code)
        # Few digits make ties; near exponents make sums that keep something of both.
        digits = (random % 2**24).astype(np.int64) - 2**23 >> (random >> 24).astype(np.int64) % 24
        near = np.ldexp(digits, (random >> 32).astype(np.int64) % 24 - 24)
        with np.errstate(over="ignore"):
            random[::2] = near.astype(FLOATS[kind]).view(code)[::2]
    else:
        top = 2 ** (width(kind) - 1)
        special = [1, 2, 3, 127, 128, 255, 256, top - 1, top, top + 1, 0x7F7F, 0x7C7E, 0]
        special = np.array([*special, 2 * top - 1, 2 * top - 2, 2 * top - 128], np.uint64)
        random[::2] >>= random[::2] % np.uint64(64)
    index = np.arange(256)
    random[:256] = special[(index, index // 16, index * 7 + index // 16)[position % 3] % 16]
    return random & np.uint64(2 ** width(kind) - 1)


def _one_nan(kind):
    """For results whose NaN is not specified."""

    def normalize(output):
        bits = output.view(np.uint64).copy()
        for shift in range(0, width(kind), width(kind.removesuffix("x2"))):
            dtype = np.dtype(FLOATS[kind.removesuffix("x2")])
            is_nan = np.isnan((bits >> shift).astype(f"u{dtype.itemsize}").view(dtype))
            bits[is_nan] |= np.uint64((2 ** (8 * dtype.itemsize) - 1) << shift)
        return bits

    return normalize


def case(opcode, result, *sources, suffix=""):
    def register(kind, index):
        return {1: "%p", 16: "%h", 32: "%r", 64: "%d"}[width(kind)] + str(index)

    lines = ["mul.wide.u32 %d8, %t, 8; add.u64 %d9, %in, %d8; add.u64 %d8, %out, %d8;"]
    for i, kind in enumerate(sources, 1):
        lines.append(f"ld.global.u64 %d{i}, [%d9 + {(i - 1) * 8 * THREADS}];")
        lines.append(f"cvt.u32.u64 %r{i}, %d{i}; cvt.u16.u64 %h{i}, %d{i};")
        lines.append(f"setp.ne.u32 %p{i}, %r{i}, 0;" if kind == "pred" else "")
    operands = [register(kind, i) for i, kind in enumerate((result, *sources))]
    lines.append(f"{opcode} {', '.join(operands)}{suffix};")
    widen = {
        1: "selp.u64 %d0, 1, 0, %p0;",
        16: "cvt.u64.u16 %d0, %h0;",
        32: "cvt.u64.u32 %d0, %r0;",
    }
    lines += [widen.get(width(result), ""), "st.global.u64 [%d8], %d0;"]

    data = np.stack([samples(kind, opcode, i) for i, kind in enumerate(sources)])
    if opcode.startswith(("div", "rem")) and result in INTEGERS:
        data[1, data[1] == 0] = 7
    made = Case(opcode + suffix, "\n".join(lines), data, 8 * THREADS, THREADS)
    keeps_payload = opcode.startswith(("neg", "abs")) or opcode.endswith((".f64", "f32.bf16"))
    if result.removesuffix("x2") in FLOATS and (keeps_payload or result == "f64"):
        made.normalize = _one_nan(result)
    return made


def uniform(opcodes, kinds, arity):
    for opcode, kind in itertools.product(opcodes.split(), kinds):
        yield case(f"{opcode}.{kind}", *[kind] * (arity + 1))


def integer_cases():
    yield from uniform("add sub mul.lo mul.hi div rem min max", INTEGERS, 2)
    yield from uniform("mad.lo mad.hi sad", ("s16", "u32", "s64"), 3)
    yield from uniform("neg abs", ("s16", "s32", "s64"), 1)
    yield from uniform("add.sat sub.sat min.relu mul24.lo mul24.hi", ("s32",), 2)
    yield from uniform("add min max", ("s16x2", "u16x2"), 2)
    for kind in INTEGERS[:4]:
        wide = f"{kind[0]}{2 * width(kind)}"
        yield case(f"mul.wide.{kind}", wide, kind, kind)
        yield case(f"mad.wide.{kind}", wide, kind, kind, wide)
    for name, a, b in itertools.product(("dp4a", "dp2a.hi"), ("u32", "s32"), ("u32", "s32")):
        yield case(f"{name}.{a}.{b}", *["u32"] * 4)


def bit_cases():
    yield from uniform("and or xor", ("pred", "b16", "b64"), 2)
    yield from uniform("not cnot", ("b16", "b32"), 1)
    yield from uniform("brev", ("b32", "b64"), 1)
    for table in (0x96, 0xEA, 0x1B):
        yield case("lop3.b32", *["b32"] * 4, suffix=f", {table}")
    for mode in ("", ".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16"):
        yield case(f"prmt.b32{mode}", *["b32"] * 4)
    for kind in INTEGERS:
        yield case(f"shr.{kind}", kind, kind, "count")
    for kind in ("b16", "b32", "b64"):
        yield case(f"shl.{kind}", kind, kind, "count")
    for mode in ("l.clamp", "l.wrap", "r.clamp", "r.wrap"):
        yield case(f"shf.{mode}.b32", "b32", "b32", "b32", "count")
    for kind in INTEGERS[2:]:
        yield case(f"bfe.{kind}", kind, kind, "count", "count")
        yield case(f"bfind.{kind}", "u32", kind)
        yield case(f"bfind.shiftamt.{kind}", "u32", kind)
    for kind in ("b32", "b64"):
        yield case(f"bfi.{kind}", kind, kind, kind, "count", "count")
        yield case(f"popc.{kind}", "u32", kind)
        yield case(f"clz.{kind}", "u32", kind)
    for mode in ("clamp", "wrap"):
        yield case(f"szext.{mode}.s32", "s32", "s32", "count")
        yield case(f"bmsk.{mode}.b32", "b32", "count", "count")


def float_cases():
    halves = ("f16", "f16x2", "bf16", "bf16x2")
    for rounding in ROUNDINGS:
        yield from uniform(f"add.{rounding} mul.{rounding} div.{rounding}", ("f32", "f64"), 2)
        yield from uniform(f"fma.{rounding}", ("f32", "f64"), 3)
        yield from uniform(f"sqrt.{rounding} rcp.{rounding}", ("f32", "f64"), 1)
    yield from uniform("add.rn mul.rn", halves, 2)
    yield from uniform("sub.rn min max min.NaN max.xorsign.abs", (*halves, "f32"), 2)
    yield from uniform("fma.rn fma.rn.relu", halves, 3)
    yield from uniform("add.rn.ftz add.rn.sat mul.rn.sat max.ftz", ("f16x2", "f32"), 2)
    yield from uniform("min max", ("f64",), 2)
    yield from uniform("copysign", ("f32", "f64"), 2)
    yield from uniform("neg abs", (*halves, "f32", "f64"), 1)
    for test in ("finite", "infinite", "number", "notanumber", "normal", "subnormal"):
        yield case(f"testp.{test}.f32", "pred", "f32")


def comparison_cases():
    for relation, kind in itertools.product(("eq", "lt", "ge"), INTEGERS):
        yield case(f"setp.{relation}.{kind}", "pred", kind, kind)
    for relation, kind in itertools.product(("ne", "le", "gtu", "neu", "num", "nan"), FLOATS):
        yield case(f"setp.{relation}.{kind}", "pred", kind, kind)
    yield case("setp.lt.xor.ftz.f32", "pred", "f32", "f32", "pred")
    yield case("set.gt.u32.f32", "u32", "f32", "f32")
    yield case("set.le.f32.s32", "f32", "s32", "s32")
    yield case("set.lt.f16x2.f16x2", "f16x2", "f16x2", "f16x2")
    yield case("set.geu.u32.bf16x2", "u32", "bf16x2", "bf16x2")
    yield case("selp.b64", "b64", "b64", "b64", "pred")
    yield case("slct.b32.f32", "b32", "b32", "b32", "f32")


def conversion_cases():
    def convert(modifiers, to, source):
        count = 2 if to.endswith("x2") and not source.endswith("x2") else 1
        return case(f"cvt{modifiers}.{to}.{source}", to, *[source] * count)

    for to, source in itertools.product(("s8", "u8", "s16", "u32", "s64"), ("s8", "u16", "s32")):
        yield convert("", to, source)
    for to, source in (("s8", "s32"), ("u16", "s32"), ("s32", "u64"), ("u64", "s64")):
        yield convert(".sat", to, source)
    for rounding in ROUNDINGS:
        for to, source in (("f16", "f32"), ("bf16", "f32"), ("f32", "f64"), ("f16", "f64")):
            yield convert(f".{rounding}", to, source)
        for to, source in (("f32", "s32"), ("f32", "u64"), ("f64", "s64"), ("f16", "s32")):
            yield convert(f".{rounding}", to, source)
        for to, source in (("s32", "f32"), ("u64", "f32"), ("u32", "f64"), ("s16", "f16")):
            yield convert(f".{rounding}i", to, source)
        yield convert(f".{rounding}i", "f32", "f32")
    for to, source in (("f32", "f16"), ("f32", "bf16"), ("f64", "f32"), ("f64", "f16")):
        yield convert("", to, source)
    for modifiers, to in itertools.product(
        (".rn", ".rz", ".rn.relu", ".rn.satfinite"), ("f16x2", "bf16x2")
    ):
        yield convert(modifiers, to, "f32")
    for narrow in ("e4m3x2", "e5m2x2"):
        yield convert(".rn.satfinite", narrow, "f32")
        yield convert(".rn.satfinite.relu", narrow, "f32")
        yield convert(".rn.satfinite", narrow, "f16x2")
        yield convert(".rn", "f16x2", narrow)
    yield convert(".rn", "bf16", "f16")
    yield convert(".rn", "f16", "bf16")
    yield convert(".rn", "tf32", "f32")
    yield convert(".sat", "f32", "f32")
    yield convert(".rn.ftz", "f32", "f64")


def all_cases():
    for family in (integer_cases, bit_cases, float_cases, comparison_cases, conversion_cases):
        yield from family()
