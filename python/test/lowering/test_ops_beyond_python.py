"""Ops that the lowering takes, though no function of the language makes them alone."""

import ml_dtypes
import numpy as np
import pytest
from ir_programs import Layout, run

SIZE = 2048
LAYOUT = Layout(SIZE, [1, 2, 512, 1024], [4, 8, 16, 32, 64], [128, 256])
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 3.0, 1e-40, 3e38, np.inf, -np.inf, np.nan]


def apply(element, lines, x):
    """`lines` compute `%y` from `%x`, and write `<f32>` for a tile of f32."""
    body = "\n".join(lines)
    for name in ("i1", "i32", "f8E8M0FNU", "f16", "bf16", "f32", "f64"):
        body = body.replace(f"<{name}>", LAYOUT.tensor(name))
    return run(body, element, LAYOUT, LAYOUT, x)[0]


def apply_to_pairs(element, op, x, y):
    """Applies `op` to the halves of a tile, and repeats the result in both."""
    half = Layout(SIZE // 2, LAYOUT.registers[:-1], LAYOUT.lanes, LAYOUT.warps)
    whole, part = LAYOUT.tensor(element), half.tensor(element)
    body = f"""
        %a = tile.slice %x [0] : {whole} -> {part}
        %b = tile.slice %x [{SIZE // 2}] : {whole} -> {part}
        {op} %a, %b : {part}"""
    return run(body, element, LAYOUT, half, np.concatenate([x, y]))[0]


def draw_floats(rng, size, scale):
    return np.concatenate([SPECIAL, rng.normal(0, scale, size - len(SPECIAL))]).astype(np.float32)


def assert_close(actual, reference, *operands):
    with np.errstate(all="ignore"):
        expected = reference(*(x.astype(np.float64) for x in operands)).astype(np.float32)
    np.testing.assert_allclose(actual, expected, rtol=6e-7, atol=1e-44)


@pytest.mark.parametrize("scale", [1e-3, 1])
@pytest.mark.parametrize(
    "name, reference",
    [
        ("tan", np.tan),
        ("expm1", np.expm1),
        ("log1p", np.log1p),
        ("log10", np.log10),
        ("trunc", np.trunc),
        ("roundeven", np.rint),
        ("round", lambda x: np.trunc(x + np.copysign(0.5, x))),
    ],
)
def test_function(rng, name, reference, scale):
    x = draw_floats(rng, SIZE, scale)
    assert_close(apply("f32", [f"%y = math.{name} %x : <f32>"], x), reference, x)


def test_power(rng):
    special = np.array(np.meshgrid(SPECIAL, SPECIAL)).reshape(2, -1)
    count = SIZE // 2 - special.shape[1]
    ordinary = [rng.uniform(0, 4, count), rng.normal(0, 20, count)]
    x, y = np.concatenate([special, ordinary], axis=1).astype(np.float32)
    assert_close(apply_to_pairs("f32", "%y = math.powf", x, y), np.power, x, y)


@pytest.mark.parametrize(
    "op, reference",
    [
        ("%y = arith.floordivsi", lambda x, y: x // y),
        ("%y = arith.ceildivsi", lambda x, y: -(-x // y)),
        ("%y = arith.ceildivui", lambda x, y: -(-(x % 2**32) // (y % 2**32))),
        ("%low, %y = arith.mulsi_extended", lambda x, y: x * y >> 32),
    ],
)
def test_integer_op(rng, op, reference):
    x = rng.integers(-(2**31), 2**31, SIZE // 2)
    y = rng.choice([-70000, -4, -3, 1, 2, 5, 70000], SIZE // 2)
    actual = apply_to_pairs("i32", op, x.astype(np.int32), y.astype(np.int32))
    np.testing.assert_array_equal(actual, reference(x, y).astype(np.int32))


def round_through(element, narrow, mode, x):
    lines = [
        f"%n = arith.truncf %x {mode} : <{element}> to <{narrow}>",
        f"%y = arith.extf %n : <{narrow}> to <{element}>",
    ]
    return apply(element, lines, x)


def test_f64_is_rounded_once():
    tie = 1 + 2.0**-11
    x = np.resize([tie, np.nextafter(tie, 2), np.nextafter(tie, 0), 1e300, np.nan], SIZE)
    expected = np.resize([1, 1 + 2.0**-10, 1, np.inf, np.nan], SIZE)
    np.testing.assert_array_equal(round_through("f64", "f16", "", x), expected)


def test_rounding_toward_zero(rng):
    x = rng.normal(0, 100, SIZE).astype(np.float32)
    expected = (x.view(np.uint32) >> 16).astype(np.uint16).view(ml_dtypes.bfloat16)
    actual = round_through("f32", "bf16", "toward_zero", x)
    np.testing.assert_array_equal(actual, expected.astype(np.float32))


@pytest.mark.parametrize("mode, to_integer", [("upward", np.ceil), ("toward_zero", np.floor)])
def test_rounding_to_a_power_of_two(rng, mode, to_integer):
    x = (2.0 ** (rng.integers(-520, 511, SIZE) / 4)).astype(np.float32)
    expected = 2.0 ** np.clip(to_integer(np.log2(x.astype(np.float64))), -127, 127)
    np.testing.assert_array_equal(round_through("f32", "f8E8M0FNU", mode, x), expected)
