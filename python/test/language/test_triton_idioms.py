"""The Python and the names that kernels written for Triton rely on."""

import inspect
from typing import NamedTuple

import numpy as np
import pytest
from kernel_text import define
from launching import launch, once, poisoned

import quartile as qt
import quartile.language as tl

PREAMBLE = """
from quartile.language.core import _unwrap_if_constexpr, builtin
from quartile.language.standard import _log2

@qt.jit
def larger(a, b):
    is_float: tl.constexpr = (a + tl.zeros((1,), tl.int1)).dtype.is_floating()
    return tl.where((a > b) | (is_float and a != a), a, b)

@builtin
def doubled(x, count, _semantic=None):
    assert isinstance(count, tl.constexpr)
    return x.__mul__(count, _semantic=_semantic) + tl.full([], count, x.dtype, _semantic=_semantic)

@qt.constexpr_function
def grown(shape):
    return shape + [2]

class Scope:
    def __enter__(self):
        return 5

    def __exit__(self, *problem):
        pass

SCOPE = tl.constexpr(Scope())
"""

#: `n` is 6, and `x` counts from 0 to 31 in the shape [4, 8].
PROGRAMS = {
    "y = x.shape == [4, 8] and [4, 8] == x.shape and x.shape != [4] and x.shape[:0] == []": 1,
    "y = x.reshape(x.shape[:1] + [2, 4]).shape[2] + len([1] * 2 + x.shape)": 8,
    "y = tl.join(x, x).shape == grown(x.shape)": 1,
    "y = tl.sum(x < 30, dtype=tl.int1) + 10 * tl.sum(x < 31, dtype=tl.int1)": 10,
    "y = tl.sum(x, dtype=tl.int8)": -16,
    "y = tl.reduce(x, None, larger) + tl.reduce(x * 0.5, None, larger)": 46,
    "y = out.dtype.element_ty.int_bitwidth + tl.bfloat16.fp_mantissa_width": 39,
    "y = tl.int32.value.is_int32() and x.dtype is tl.dtype('int32') != tl.float8e4b15": 1,
    "y = tl.core.get_int_dtype(16, signed=False) == _unwrap_if_constexpr(tl.uint16)": 1,
    "y = _log2(x.numel) + x.shape[1].value + 2 ** tl.standard._log2(8)": 21,
    "y = isinstance(8, tl.constexpr) + 2 * isinstance(n, tl.constexpr)": 1,
    "tl.store(out, 4, cache_modifier=None)\ny = tl.load(out, cache_modifier=None)": 4,
    "y = (z := n + 1) * z": 49,
    "y = 255 >> (n - 2).to(tl.uint8)": 15,
    "y = doubled(n, 3)": 21,
    "y = x.unsqueeze(1).squeeze(1).sum(0).flip().gather(tl.arange(0, 1), 0).item()": 76,
    "with SCOPE as five:\n    y = n + five": 11,
    "y, i = 0, 0\nwhile tl.condition(y < n, disable_licm=True):\n"
    "    for i in range(4):\n        y += i": 6,
    "y = n\nif n > 9:\n    assert False": 6,
    "tl.store(table, out.to(tl.int64))\n"
    "y = tl.load(table.to(tl.pointer_type(out.dtype))) == out": 1,
}


@once
@pytest.mark.parametrize("program", PROGRAMS)
def test_program(device, tmp_path, program):
    body = f"x = tl.arange(0, 32).reshape(4, 8)\n{program}\ntl.store(out, y)"
    kernel = define(tmp_path / "program.py", "n, table, out", body, PREAMBLE)
    out = poisoned(1, np.int32)
    launch(device, kernel, (1,), 6, np.zeros(1, np.int64), out)
    assert out[0] == PROGRAMS[program]


@tl.aggregate
class Moments:
    total: tl.tensor
    squares: tl.tensor
    weight: tl.constexpr = 1

    @qt.jit
    def __add__(self, x):
        return tl.aggregate_replace(
            self, total=self.total + x * self.weight, squares=self.squares + x * x
        )


class Rows(NamedTuple):
    base: object
    count: int


@once
def test_aggregates_and_named_tuples(device, rng):
    @qt.jit
    def kernel(rows, out, WIDTH: tl.constexpr | None):
        i = tl.arange(0, WIDTH)
        moments = Moments(tl.zeros_like(i), squares=tl.zeros_like(i), weight=3)
        for row in range(rows.count):
            if row != 1:
                moments += tl.load(rows.base + row * WIDTH + i)
        tl.store(out + i, moments.total - moments.squares)

    x, out = rng.integers(-9, 9, (5, 32), np.int32), poisoned(32, np.int32)
    launch(device, kernel, (1,), Rows(device.put(x), 5), out, 32)
    np.testing.assert_array_equal(out, np.delete(3 * x - x * x, 1, 0).sum(0))


@qt.jit
def halvings(x, limit):
    steps = 0
    while x > limit:
        x, steps = x // 2, steps + 1
    return steps, x * 0.5


@qt.jit
def swap_pair(a, b):
    return b, a


@once
def test_map_elementwise(device, rng):
    @qt.jit
    def kernel(x, out):
        i = tl.arange(0, 256)
        steps, rest = tl.map_elementwise(halvings, tl.load(x + i), 3)
        tl.store(out + i, tl.map_elementwise(swap_pair, steps + rest, pack=2))

    x, out = rng.integers(0, 999, 256, np.int32), poisoned(256)
    launch(device, kernel, (1,), x, out)
    expected = np.array([sum(halvings.fn(each, 3)) for each in x])
    np.testing.assert_array_equal(out, expected.reshape(-1, 2)[:, ::-1].ravel())


def test_constants_serve_on_the_host():
    block = tl.constexpr(tl.constexpr(48))
    assert (100 // block, block + 1, block == 48, [0] * block == [0] * 48) == (2, 49, True, True)


def test_every_name_and_parameter_of_triton():
    theirs = pytest.importorskip("triton.language")
    for name in theirs.__all__:
        item, ours = getattr(theirs, name), getattr(tl, name)
        function = getattr(item, "fn", item)
        if inspect.isfunction(function) and name != "static_print":
            wanted = {each for each in inspect.signature(function).parameters if each[0] != "_"}
            assert wanted <= set(inspect.signature(ours).parameters), name


def test_types_have_the_members_of_triton():
    theirs = pytest.importorskip("triton.language")
    facts = [
        "primitive_bitwidth",
        "itemsize",
        "int_bitwidth",
        "fp_mantissa_width",
        "exponent_bias",
        "name",
    ]
    calls = [name for name in dir(theirs.dtype) if name.startswith("is_")]
    calls = {"codegen_name", "mangle", *calls} - {"is_dtype", "is_void"}
    for name in theirs.dtype.SINT_TYPES + theirs.dtype.UINT_TYPES + theirs.dtype.FP_TYPES:
        ours, other = tl.dtype(name), theirs.dtype(name)
        assert ours == getattr(tl, other.codegen_name())
        for fact in facts:
            assert getattr(ours, fact, None) == getattr(other, fact, None), (name, fact)
        for call in calls:
            assert getattr(ours, call)() == getattr(other, call)(), (name, call)
