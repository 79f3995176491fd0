"""Every function of libdevice, other libraries of bitcode, and mathematics in float64."""

import collections
import re

import numpy as np
import pytest
from launching import launch, once, poisoned, product, small_integers
from libdevice_references import APPROXIMATE, EXACT, rounded
from ml_dtypes import bfloat16, finfo

import quartile as qt
import quartile.language as tl
from quartile.language.core import extern, extern_elementwise
from quartile.language.extra import libdevice
from quartile.language.extra.cuda._signatures import list_functions

SIZE = 128
NUMPY_TYPES = {
    tl.float32: np.float32,
    tl.float64: np.float64,
    tl.int32: np.int32,
    tl.int64: np.int64,
    tl.uint32: np.uint32,
    tl.uint64: np.uint64,
}
#: Near their zeros, these have only an absolute bound.
OSCILLATING = {"j0", "j1", "jn", "y0", "y1", "yn", "lgamma", "sinpi", "cospi"}
ABSOLUTE_ERRORS = {np.float32: 3e-6, np.float64: 5e-12}

BY_SIGNATURE = collections.defaultdict(list)
for name, overloads in list_functions().items():
    for arguments, (_, result) in overloads.items():
        BY_SIGNATURE[(*arguments, result)].append(name)


@qt.jit
def apply_all(inputs, out, MODULE: tl.constexpr, NAMES: tl.constexpr):
    i = tl.arange(0, SIZE)
    arguments = [tl.load(each + i) for each in inputs]
    for row in tl.static_range(len(NAMES)):
        function = getattr(libdevice if MODULE == "libdevice" else tl, NAMES[row])
        tl.store(out + row * SIZE + i, function(*arguments))


def apply(device, names, inputs, result, module="libdevice", **options):
    out = poisoned((len(names), SIZE), result)
    launch(device, apply_all, (1,), inputs, out, module, tuple(names), **options)
    return out


def draw(rng, dtype, beside_floats):
    if np.dtype(dtype).kind == "f":
        halves = rng.integers(-6, 6, 16) + 0.5
        parts = [rng.uniform(-1, 1, 48), rng.uniform(-12, 12, SIZE - 64), halves]
        return rng.permutation(np.concatenate(parts)).astype(dtype)
    if beside_floats:
        return rng.integers(0, 7, SIZE, dtype)
    limits = np.iinfo(dtype)
    whole = rng.integers(limits.min, limits.max, SIZE, dtype, endpoint=True)
    return whole >> (rng.integers(0, limits.bits, SIZE) * rng.integers(0, 2, SIZE)).astype(dtype)


def check(name, actual, inputs):
    dtype = actual.dtype
    if name in APPROXIMATE:
        wide = [each.astype(float) if each.dtype.kind == "f" else each for each in inputs]
        is_coarse = name.startswith("fast_") or name == "rcp64h"
        # The references of these two magnify the rounding of their arguments.
        units = 256 if name in ("erfcx", "normcdf") and dtype == np.float64 else 12
        absolute = ABSOLUTE_ERRORS[dtype.type] if name in OSCILLATING else np.finfo(dtype).tiny
        np.testing.assert_allclose(
            actual,
            APPROXIMATE[name](*wide).astype(dtype),
            rtol=1e-3
            if name == "fast_tanf"
            else 2e-5
            if is_coarse
            else units * np.finfo(dtype).eps,
            atol=4e-6 if is_coarse else absolute,
            err_msg=name,
        )
        return
    expected = EXACT[name](*inputs) if name in EXACT else rounded(name, dtype, inputs)
    if dtype.kind != "f":
        expected = np.array([int(each) % 2**64 for each in expected], np.uint64)
    np.testing.assert_array_equal(actual, np.asarray(expected).astype(dtype), err_msg=name)


@once
@pytest.mark.parametrize("signature", BY_SIGNATURE, ids=lambda types: "-".join(map(str, types)))
def test_every_function(device, rng, signature):
    *types, result = (NUMPY_TYPES[each] for each in signature)
    has_floats = any(np.dtype(each).kind == "f" for each in types)
    inputs = [draw(rng, each, has_floats) for each in types]
    names = BY_SIGNATURE[signature]
    for name, actual in zip(names, apply(device, names, inputs, result), strict=True):
        with np.errstate(all="ignore"):
            check(name, actual, inputs)


def test_names_and_types_are_those_of_triton(monkeypatch):
    theirs = pytest.importorskip("triton.language.extra.cuda.libdevice")
    tables = []

    def record(library, path, arguments, table, **options):
        tables.append(table)
        raise StopIteration

    def spell(table):
        rows = ((*taken, *given) for taken, given in table.items())
        return {tuple(re.sub("^float", "fp", str(each)) for each in row) for row in rows}

    monkeypatch.setattr(theirs.core, "extern_elementwise", record)
    ours = list_functions()
    functions = {name: each for name, each in vars(theirs).items() if hasattr(each, "__wrapped__")}
    assert ours.keys() - functions.keys() <= {"fast_tanhf"}
    for name, function in functions.items():
        with pytest.raises(StopIteration):
            function.__wrapped__(*next(iter(ours[name])))
        assert spell(ours[name]) == spell(tables.pop()), name


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_angles_and_special_values(device, rng, dtype):
    """Large angles take the slow path, with its table, local array and call."""
    exponents = rng.integers(0, np.finfo(dtype).maxexp - 1, SIZE)
    x = np.ldexp(rng.uniform(-1, 1, SIZE), exponents).astype(dtype)
    x[:5] = 0.0, -0.0, np.inf, -np.inf, np.nan
    names = ["sin", "cos", "tan", "exp", "log1p", "atan", "erf", "isnan", "isinf"]
    for name, actual in zip(names, apply(device, names, [x], dtype), strict=True):
        with np.errstate(all="ignore"):
            check(name, actual, [x])


def test_the_language_computes_in_float64(device, rng):
    names = ["exp", "exp2", "log", "log2", "sin", "cos", "tanh", "erf", "sqrt", "rsqrt", "floor"]
    x = draw(rng, np.float64, True)
    *rows, sigmoid = apply(device, [*names, "sigmoid"], [x], np.float64, "tl")
    for name, actual in zip(names, rows, strict=True):
        with np.errstate(all="ignore"):
            check(name, actual, [x])
    np.testing.assert_allclose(sigmoid, 1 / (1 + np.exp(-x)), rtol=1e-15)


@qt.jit
def beside_numbers(x, out):
    i = tl.arange(0, SIZE)
    value = tl.load(x + i)
    rows = [tl.fma(value, 0.1, 0), tl.clamp(value, -0.1, 0.3), tl.fdiv(0.1, value), value / 0.3]
    for row in tl.static_range(len(rows)):
        tl.store(out + row * SIZE + i, rows[row])


@once
def test_numbers_keep_their_bits_beside_float64(device, rng):
    x, out = rng.normal(size=SIZE), poisoned((4, SIZE), np.float64)
    launch(device, beside_numbers, (1,), x, out)
    np.testing.assert_array_equal(out, [x * 0.1, np.clip(x, -0.1, 0.3), 0.1 / x, x / 0.3])


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_fma_of_16_bits_rounds_once(device, rng, dtype):
    """Each product is a tie, and float32 has no room for the term that breaks it."""
    unit = 2.0 ** (14 - finfo(dtype).nmant)
    x = 2**14 + unit * (2 * rng.integers(0, 16, SIZE) + 1)
    y, z = np.full(SIZE, 1.5), rng.choice([-1, 1], SIZE) * 2.0**-14
    (actual,) = apply(device, ["fma"], [each.astype(dtype) for each in (x, y, z)], dtype, "tl")
    np.testing.assert_array_equal(actual.astype(float), x * y + np.sign(z) * unit / 2)


@qt.jit
def two_ways(x, out):
    i = tl.arange(0, SIZE)
    value = tl.load(x + i)
    tl.store(out + i, tl.tanh(value))
    tl.store(out + SIZE + i, libdevice.tanh(value))


@once
def test_only_libdevice_flushes_subnormals(device, rng):
    x = rng.integers(1, 1 << 23, SIZE, np.int32).view(np.float32)
    out = poisoned((2, SIZE))
    launch(device, two_ways, (1,), x, out)
    assert (out[0] == x).all()
    assert not out[1].any()


@qt.jit
def mixed_shapes(x, out):
    i = tl.arange(0, 16)
    value = tl.load(x + i)
    angles = libdevice.atan2(value[:, None], value[None, :]) + libdevice.pow(tl.load(x), 3)
    quotients = tl.fdiv(libdevice.hypot(arg1=2.0, arg0=value), value, approx=True)
    total = tl.reduce(tl.abs(value), 0, hypotenuse)
    tl.store(out + i[:, None] * 16 + i, angles + quotients + total)


@qt.jit
def hypotenuse(a, b):
    return libdevice.hypot(a, b)


def test_scalars_broadcasts_and_combiners(device, rng):
    x, out = rng.normal(size=16).astype(np.float32), poisoned((16, 16))
    launch(device, mixed_shapes, (1,), x, out)
    expected = np.arctan2(x[:, None], x) + x[0] ** 3 + np.hypot(x, 2) / x + np.linalg.norm(x)
    np.testing.assert_allclose(out, expected, rtol=1e-6, atol=1e-5)


@qt.jit
def capped_product(a, b, out):
    acc = tl.zeros((128, 64), tl.float32)
    for k in range(0, a.shape[1], 64):
        acc += libdevice.tanh(tl.dot(a.load((0, k), (128, 64)), b.load((k, 0), (64, 64))) / 64)
    out.store((0, 0), libdevice.sin(acc))


def test_beside_tensor_cores(device, rng):
    a, b = small_integers(rng, (128, 128)), small_integers(rng, (128, 64))
    out = device.put(poisoned((128, 64)))
    compiled = capped_product[(1,)](qt.view(device.put(a)), qt.view(device.put(b)), qt.view(out))
    total = sum(np.tanh(product(a[:, k : k + 64], b[k : k + 64]) / 64) for k in (0, 64))
    np.testing.assert_allclose(device.get(out), np.sin(total), atol=2e-6)
    assert not re.search(r"\bcall\b", compiled.asm["ptx"]), "a call would serialise wgmma"


LIBRARY = """
declare float @__nv_cbrtf(float)
define float @scaled_root(float %x) {
  %root = call float @__nv_cbrtf(float %x)
  %scaled = fmul float %root, FACTOR
  ret float %scaled
}
define i32 @count(ptr %counter) {
  %old = atomicrmw add ptr %counter, i32 1 monotonic
  ret i32 %old
}
@elsewhere = external addrspace(1) global float
define float @read_elsewhere(float %x) {
  %value = load float, ptr addrspace(1) @elsewhere
  ret float %value
}
"""


@extern
def call(path, symbol, argument, result, is_pure=True, _semantic=None):
    table = {(argument.dtype,): (symbol, result)}
    return extern_elementwise("", path, [argument], table, is_pure, _semantic=_semantic)


def make_user():
    @qt.jit
    def user(x, out, counters, PATH: tl.constexpr, SYMBOL: tl.constexpr):
        i = tl.arange(0, 256)
        tl.store(out + i, call(PATH, SYMBOL, tl.load(x + i), tl.float32))
        call(PATH, "count", counters + i // 64, tl.int32, is_pure=False)

    return user


@once
def test_a_library_of_the_user(device, rng, tmp_path):
    path, x = tmp_path / "library.ll", rng.normal(size=256).astype(np.float32)
    for factor in (2.0, 3.0):  # The disk cache must not give the first kernel again.
        path.write_text(LIBRARY.replace("FACTOR", str(factor)))
        out, counters = poisoned(256), np.zeros(4, np.int32)
        launch(device, make_user(), (1,), x, out, counters, str(path), "scaled_root", num_warps=4)
        np.testing.assert_allclose(out, factor * np.cbrt(x), rtol=1e-6)
        assert (counters == 64).all()


@pytest.mark.parametrize(
    ("text", "symbol", "message"),
    [
        (LIBRARY, "__nv_unheard_of", "no library has the function '__nv_unheard_of'"),
        (LIBRARY, "__nv_cbrt", r"has the type double \(double\), but is called as float \(float\)"),
        (LIBRARY, "read_elsewhere", "a library uses 'elsewhere', which no library defines"),
        ("no IR", "scaled_root", "cannot read the library .*expected top-level entity"),
        (None, "scaled_root", "cannot read the library .*No such file"),
    ],
    ids=["name", "type", "variable", "contents", "file"],
)
def test_a_call_that_cannot_be_linked(tmp_path, text, symbol, message):
    path, x = tmp_path / "library.ll", np.zeros(256, np.float32)
    if text:
        path.write_text(text.replace("FACTOR", "1.0"))
    with qt.simulate("sm_90a"), pytest.raises(qt.CompileError, match=message):
        make_user()[(1,)](x, x.copy(), np.zeros(4, np.int32), str(path), symbol)


def test_types_are_not_converted():
    message = r"`libdevice.asin` takes \(f\w+32\) or \(f\w+64\), not \(f\w+16\)"
    with qt.simulate("sm_90a"), pytest.raises(qt.CompileError, match=message):
        apply_all[(1,)]([np.zeros(SIZE, np.float16)], poisoned(SIZE), "libdevice", ("asin",))
