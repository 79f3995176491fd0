"""A mistake in a kernel is reported at its line, with the values involved."""

import re

import numpy as np
import pytest
from kernel_text import define
from reference import random_scaled

import quartile as qt
import quartile.language as tl

PREAMBLE = """
TABLE = [1, 2]

def plain(x):
    return x

@qt.jit
def forever(x):
    return forever(x)

@qt.jit
def add(a, b):
    return a + b
"""

# The line that is to be blamed ends in `#!`, unless it is the only one.
MISTAKES = {
    "missing": "`missing` is not defined",
    "tl.argsort(tl.arange(0, 4))": "tl has no attribute `argsort`",
    "tl.core.dispatch": "tl.core.dispatch is part of Triton's compiler, and is not supported",
    "n.to(tl.float8e4b8)": "values of type float8e4b8 are not supported",
    "tl.lod(p)": "did you mean tl.load?",
    "tl.arange(0, 4).argsort()": "int32[4] has no attribute `argsort`",
    "tl.topk(tl.arange(0, 4), 3)": "k must be a power of two up to 4, not 3",
    "tl.sort(tl.zeros((48,), tl.int32))": "cannot sort int32[48] along axis 0",
    "tl.arange(0, 4).gather(tl.zeros((4,), tl.float32), 0)": "must be a tile of integers",
    "tl.rand(0.5, n)": "philox takes an integer seed",
    "tl.make_block_ptr(p, (n, n), (n,), (0,), (4,), (0,))": "needs as many extents",
    "tl.make_block_ptr(p, n, 1, 0, 4, 0).advance(4)": "leaves the old one where it is",
    "tl.load(tl.make_block_ptr(p, n, 1, 0, 4, 0), n > 0)": "takes boundary_check, not `mask`",
    "tl.load(tl.make_block_ptr(p, n, 1, 0, 4, 0), boundary_check=(1,))": "must name distinct axes",
    "tl.load(p, boundary_check=(0,))": "are for block pointers",
    "tl.atomic_load(p, sem='release')": "an atomic load is acquire or relaxed, not release",
    "tl.store(p.to(tl.pointer_type(tl.float32, const=True)), 1)": "is marked tl.const",
    "v.atomic_add": "a view of rank 2 of float16 has no attribute `atomic_add`",
    "tl.load(p, masks=1)": "unexpected keyword argument 'masks'",
    "plain(n)": "`plain` is neither a `jit` function",
    "open('x')": "the built-in `open` is not supported",
    "TABLE[0]": "`TABLE` is a list",
    "add(n)": "cannot call `add`: missing a required argument: 'b'",
    "import os": "`import` is not supported",
    "x = {1: 2}": "a dict is not supported",
    "x = lambda: 0": "`lambda` is not supported",
    "p[0] = 1": "only names can be assigned to",
    "x, y = 1, 2, 3": "cannot unpack 3 values into 2",
    "return n": "a kernel returns nothing",
    "tl.arange(0, 3)": "powers of two, not [3]",
    "tl.arange(0, n)": "only known at run time",
    "tl.zeros((2048, 1024), tl.int8)": "at most 1048576 elements",
    "tl.zeros((4,), 'float32')": "expected a type such as tl.float32",
    "tl.arange(0, 4) + tl.arange(0, 8)": "the shapes 4 and 8 cannot be broadcast",
    "tl.arange(0, 4)[4]": "index 4 is out of range for an axis of 4",
    "tl.arange(0, 4)[1:3]": "starts at a multiple of its length, but this one is 1:3:1",
    "tl.arange(0, 4)[::2]": "has a step of 1",
    "tl.arange(0, 4)[tl.program_id(0)]": "known at compile time",
    "tl.arange(0, 4).reshape(2, 4)": "cannot reshape 4 (4 elements) to 2x4",
    "tl.sum(tl.arange(0, 4), 1)": "axis 1 is out of range",
    "tl.program_id(3)": "the grid has axes 0, 1 and 2, not 3",
    "n.to(tl.int8) + 300": "300 is out of range for int8",
    "n // n.to(tl.uint32)": "mixes signed and unsigned",
    "n // 0": "division by zero",
    "1 // 0": "ZeroDivisionError",
    "tl.load(p) & 1": "`&` is not defined on float32 and int32",
    "n ** 2": "`**` takes compile-time values",
    "tl.exp(n)": "`exp` takes floats, not int32",
    "n.to(tl.float16, bitcast=True)": "cannot bitcast int32 (32 bits) to float16 (16 bits)",
    "p + 1.5": "only be advanced by integers",
    "tl.load(n)": "expected a pointer",
    "tl.load(p, mask=n)": "a mask must be boolean, not int32",
    "tl.load(p, cache_modifier='.wb')": "a load cannot have the cache modifier .wb",
    "tl.store(p, tl.arange(0, 4))": "a single pointer cannot take",
    "tl.atomic_add(p, 1, sem='strong')": "sem must be one of",
    "tl.atomic_or(p, 1)": "there is no atomic or on 'f32'",
    "v.load((0,), (4,))": "needs 2 offsets, not 1",
    "a.load((0, 8), (16, 64))": "the K offset 8 is not a multiple of the block size 16",
    "a.load((0, 0), (16, 8))": "holds blocks of 16, but the shape is [16, 8]",
    "a.store((0, 0), b.load((0, 0), (16, 64)))": "cannot store an mxfp4 tile",
    "a.load((0, 0), (16, 64)).values.nothing": "float4_e2m1fn[16, 64] has no attribute",
    "tl.quantize(v.load((0, 0), (16, 64)), 'fp4')": "format must be one of 'nvfp4'",
    "tl.dot(v.load((0, 0), (16, 64)), v.load((0, 0), (32, 64)))": "lhs is 16x64 (K = 64)",
    "tl.dot(a.load((0, 0), (64, 64)), a.load((0, 0), (64, 64)))": "pass its transpose",
    "tl.dot(v.load((0, 0), (64, 64)), a.load((0, 0), (64, 64)))": "the blocks of rhs do not lie",
    "tl.dot(a.load((0, 0), (16, 64)), b.load((0, 0), (16, 64)).T)": "nvfp4 by mxfp4",
    "tl.dot(tl.arange(0, 4), tl.arange(0, 4))": "a dot takes two matrices",
    "tl.static_assert(1 > 2, f'got {n}')": "static assertion failed: got int32",
    "(v, a)[n]": "must have one type",
    "if tl.arange(0, 4) > n: pass": "a condition must be a scalar, not bool[4]",
    "while True: pass": "this loop never ends",
    "for i in range(0, n, 0): pass": "must not be zero",
    "for i in range(0.5): pass": "must be scalar integers",
    "for i in range(n):\n    break #!": "`break` is not supported",
    "for i in range(n):\n    return #!": "not supported inside a run-time loop",
    "x = 0\nfor i in range(n): #!\n    x += 0.5": "`x` is int32 before the loop but float32",
    "for i in range(n):\n    x = i\ntl.store(p, x) #!": "defined only inside the run-time loop",
    "if n:\n    x = 1\ntl.store(p, x) #!": "defined on only one side",
    "x = 1\nif n:\n    x = p\ntl.store(p, x) #!": "has two types after the `if`",
    "for i in tl.static_range(10**12): pass": "unrolled at most 4096 times",
    "x = 9 ** 9 ** 9": "grows beyond",
    "x = (0,) * 10**12": "grows beyond",
}


@pytest.fixture
def compile_body(tmp_path, rng):
    def compile_body(body):
        kernel = define(tmp_path / "mistake.py", "p, n, v, a, b", body, PREAMBLE)
        a, b = (random_scaled(rng, (64, 64), format)[0] for format in ("nvfp4", "mxfp4"))
        arguments = np.zeros(4, np.float32), 5, qt.view(np.zeros((64, 64), np.float16)), a, b
        with qt.simulate("sm_100a"), pytest.raises(qt.CompileError) as caught:
            kernel.warmup(*arguments, grid=(1,))
        return str(caught.value)

    return compile_body


@pytest.mark.parametrize("body", MISTAKES)
def test_mistake(compile_body, body):
    message = compile_body(body)
    assert MISTAKES[body] in message
    heading, quoted, caret = message.splitlines()[:3]
    assert re.search(r"mistake\.py:\d+:\d+: error: ", heading)
    assert re.fullmatch(r" +\^~*", caret)
    assert quoted.endswith("#!") or quoted.strip() in (body, "def kernel(p, n, v, a, b):")


def test_caret_counts_characters(compile_body):
    assert compile_body("größe = n + fehlt").splitlines()[1:] == [
        "    größe = n + fehlt",
        "                ^~~~~",
    ]


def test_error_in_a_helper_names_the_call(compile_body):
    lines = compile_body("add(p, p)").splitlines()
    assert lines[1].strip() == "return a + b"
    assert lines[3].endswith("note: called from here")
    assert lines[4].strip() == "add(p, p)"


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ("forever(n)", "calls nest more than 32 deep"),
        ("if n == 0: return\n" * 60, "nest more than 48 deep"),
        ("x = " + "n + " * 900 + "n", "nest too deeply"),
    ],
    ids=["calls", "branches", "expression"],
)
def test_depth_is_limited(compile_body, body, limit):
    assert limit in compile_body(body)


def test_size_is_limited(compile_body, monkeypatch):
    loops = "for i in tl.static_range(4096):\n    for j in tl.static_range(4096):\n        "
    monkeypatch.setattr("quartile.language._emitter.MAX_OPERATIONS", 1000)
    monkeypatch.setattr("quartile._frontend.expressions.MAX_STEPS", 10_000)
    assert "beyond 1000 operations" in compile_body(loops + "n += n")
    assert "more than 10000 steps" in compile_body(loops + "pass")


def test_the_code_of_a_thread_is_limited(compile_body):
    body = """
        x = v.load((0, 0), (256, 512))
        for i in tl.static_range(2000):  # Too many for 16 warps as well.
            x = x * x
        v.store((0, 0), x)
    """
    assert "500000 is the most; unroll less" in compile_body(body)


def test_language_outside_a_kernel():
    with pytest.raises(qt.CompileError, match="only be used inside a `jit` function"):
        tl.arange(0, 4)
