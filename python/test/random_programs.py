"""Seeded random kernels that are valid in Triton and have exactly one right result.

Floats only ever hold small integers, so no rounding depends on the order of operations.
Which type each result has is left to the compiler under test.

As a script, `random_programs.py FOLDER COUNT` saves what Triton's interpreter makes of them.
"""

import math
import random
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np
from kernel_text import import_file

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "float32", "float64")
TYPES = INTEGERS + FLOATS

#: The elements of each input, and of each result's slot in the output.
SLOT = 4096
STATEMENTS = 12
PARAMETERS = ", ".join([*(f"{name}_ptr" for name in TYPES), "out, n"])


class Variable(NamedTuple):
    name: str
    dtype: str
    shape: tuple


def positions(shape, strides=None):
    strides = strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    terms = []
    for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
        index = ", ".join(":" if each == axis else "None" for each in range(len(shape)))
        terms.append(f"tl.arange(0, {extent})[{index}] * {stride}")
    return f"({' + '.join(terms) or '0'})"


class Program:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.lines = []
        self.variables = []
        self.results = 0
        self.num_warps = self.random.choice([1, 2, 4, 4, 8])
        self.extents = [self.random.choice([1, 2, 4, 8, 16, 32, 64]) for _ in range(2)]
        steps = [self.load, self.arithmetic, self.arithmetic, self.bitwise, self.select]
        steps += [self.rearrange, self.rearrange, self.reduce, self.scan, self.branch, self.loop]
        steps += [self.dot]
        self.load()
        for _ in range(STATEMENTS - 1):
            self.random.choice(steps)()

    def make_arguments(self):
        """The inputs, the output and a scalar: fresh each time, but equal."""
        rng = np.random.default_rng(self.seed)
        inputs = [rng.integers(-4 * (name[0] != "u"), 5, 4 * SLOT).astype(name) for name in TYPES]
        out = np.full((STATEMENTS, SLOT + 1), -99, np.int64)
        return *inputs, out, int(rng.choice([2, 7, 16, 33]))

    @property
    def body(self):
        return "\n".join(self.lines)

    def define(self, expression, shape):
        """Stores the result with the width of its type, and keeps a small copy for later use."""
        slot, self.results = self.results * (SLOT + 1), self.results + 1
        variable = Variable(f"v{self.results}", self.random.choice(TYPES), tuple(shape))
        kind = "t.dtype.primitive_bitwidth + t.dtype.is_int_signed() + 2 * t.dtype.is_floating()"
        small = "t.to(tl.int64) & 7" if variable.dtype[0] == "u" else "(t.to(tl.int64) & 7) - 4"
        self.lines += [
            f"t = {expression}",
            f"tl.store(out + {slot}, {kind})",
            f"tl.store(out + {slot + 1} + {positions(shape)}, t.to(tl.int64))",
            f"{variable.name} = ({small}).to(tl.{variable.dtype})",
        ]
        self.variables.append(variable)
        return variable

    def pick(self):
        return self.random.choice(self.variables)

    def pick_tile(self):
        return self.random.choice([each for each in self.variables if each.shape])

    def partner(self, first):
        """A variable that broadcasts to the shape of `first`."""
        fits = [
            each
            for each in self.variables
            if len(each.shape) <= len(first.shape)
            and all(a in (1, b) for a, b in zip(each.shape[::-1], first.shape[::-1], strict=False))
        ]
        return self.random.choice(fits)

    def loaded(self, shape, dtype):
        strides, step = [0] * len(shape), 1
        for axis in self.random.sample(range(len(shape)), len(shape)):
            strides[axis] = step
            step *= shape[axis] + self.random.choice([0, 0, 1])
        offsets = f"{positions(shape, strides)} + {self.random.choice([0, 0, 3, 'n'])}"
        bound = self.random.choice(["n", "n * 16", "48", "2000"])
        mask = f", {offsets} < {bound}, {self.random.randrange(3)}"
        return f"tl.load({dtype}_ptr + {offsets}{self.random.choice(['', mask])})"

    def load(self):
        shape = self.random.choice([self.extents, self.extents, self.extents[1:]])
        if math.prod(shape) <= SLOT // 4 and self.random.random() < 0.2:
            shape = [self.random.choice([2, 4]), *shape]
        self.define(self.loaded(shape, self.random.choice(TYPES)), shape)

    def arithmetic(self):
        a = self.pick()
        b = self.random.choice([self.partner(a).name, self.partner(a).name, "3", "2.0", "n"])
        x, y = self.random.sample([a.name, b], 2)
        forms = [f"{x} {op} {y}" for op in ("+", "-", "*", "<", ">=", "==", "!=")]
        forms += [f"tl.minimum({x}, {y})", f"tl.maximum({x}, {y})", f"tl.abs({a.name})"]
        forms += [f"{a.name} / 2 * 2", f"-{a.name}"]
        self.define(self.random.choice(forms), a.shape)

    def bitwise(self):
        a, dtype = self.pick(), self.random.choice(INTEGERS)
        x, y = (f"{each.name}.to(tl.int32).to(tl.{dtype})" for each in (a, self.partner(a)))
        forms = [f"({x} * 29) {op} ({y} | 1)" for op in ("//", "%", "&", "|", "^")]
        forms += [f"({x} * 29) {op} ({y} & 3)" for op in ("<<", ">>")] + [f"~{x}"] * (
            dtype[0] == "i"
        )
        self.define(self.random.choice(forms), a.shape)

    def select(self):
        a = self.pick()
        b, c = self.partner(a), self.partner(a)
        other = self.random.choice([c.name, "1"])
        self.define(f"tl.where({b.name} > 1, {a.name}, {other})", a.shape)

    def rearrange(self):
        name, _, shape = self.pick_tile()
        order = self.random.sample(range(len(shape)), len(shape))
        count = math.prod(shape)
        cut = 2 ** self.random.randrange(count.bit_length())
        forms = [
            (f"tl.permute({name}, {order})", [shape[axis] for axis in order]),
            (f"tl.reshape({name}, {cut}, {count // cut})", [cut, count // cut]),
        ]
        if count < SLOT and len(shape) < 4:
            forms += [
                (f"tl.join({name}, {name} + 1)", [*shape, 2]),
                (f"tl.interleave({name}, {name} * 2)", [*shape[:-1], 2 * shape[-1]]),
                (f"tl.broadcast_to(tl.expand_dims({name}, 0), {[2, *shape]})", [2, *shape]),
            ]
        if count > 2:
            half = self.random.randrange(2)
            forms.append((f"tl.split(tl.reshape({name}, {count // 2}, 2))[{half}]", [count // 2]))
        self.define(*self.random.choice(forms))

    def reduce(self):
        name, _, shape = self.pick_tile()
        axis, keep = self.random.randrange(len(shape)), self.random.random() < 0.5
        function = self.random.choice(["sum", "max", "min", "argmax", "argmin"])
        source = f"{name}.to(tl.float32)" if function == "sum" and shape[axis] > 256 else name
        result = [*shape[:axis], *[1] * keep, *shape[axis + 1 :]]
        self.define(f"tl.{function}({source}, {axis}, keep_dims={keep})", result)

    def scan(self):
        name, _, shape = self.pick_tile()
        axis, reverse = self.random.randrange(len(shape)), self.random.random() < 0.5
        source = f"{name}.to(tl.float32)" if shape[axis] > 256 else name
        self.define(f"tl.cumsum({source}, {axis}, reverse={reverse})", shape)

    def update(self, a):
        b = self.partner(a).name
        value = f"(w.to(tl.int32) * 3 + {b}.to(tl.int32) + i) & 7"
        if a.shape and self.random.random() < 0.5:
            axis = self.random.randrange(len(a.shape))
            value += f" ^ tl.max(w, {axis}, keep_dims=True).to(tl.int32) & 3"
        return f"w = ({value}).to(tl.{a.dtype})"

    def branch(self):
        a = self.pick()
        test = self.random.choice(
            ["n > 5", f"tl.sum({self.pick_tile().name}.to(tl.int32)) % 2 == 0"]
        )
        self.lines += [f"w = {a.name}", "i = n", f"if {test}:", f"    {self.update(a)}"]
        if self.random.random() < 0.5:
            self.lines += ["else:", f"    {self.update(a)}"]
        self.define("w", a.shape)

    def loop(self):
        a = self.pick()
        bounds = self.random.choice(["3", "2, 2", "1, 9, 4", "7, 0, -3"])
        heading = self.random.choice(
            [
                [f"for i in range({bounds}):"],
                [f"for i in tl.static_range({bounds}):"],
                ["i = n", "while i > 2:", "    i = i // 3"],
            ]
        )
        self.lines += [f"w = {a.name}", *heading, f"    {self.update(a)}"]
        self.define("w", a.shape)

    def dot(self):
        m, n, k = (self.random.choice([16, 32, 64]) for _ in range(3))
        dtype = self.random.choice(["float16", "float16", "float32"])
        fitting = [each for each in self.variables if math.prod(each.shape) == m * k]
        a = self.loaded((m, k), dtype)
        if fitting:
            a = f"tl.reshape({self.random.choice(fitting).name}, {m}, {k}).to(tl.{dtype})"
        self.define(f"tl.dot({a}, {self.loaded((k, n), dtype)})", (m, n))


@np.errstate(all="ignore")
def interpret(folder, seed):
    import torch

    program, path = Program(seed), folder / f"peer{seed}.py"
    heading = f"import triton\nimport triton.language as tl\n@triton.jit\ndef kernel({PARAMETERS}):"
    path.write_text(f"{heading}\n{textwrap.indent(program.body, '    ')}\n")
    *arrays, n = program.make_arguments()
    import_file(path).kernel[(1,)](*map(torch.from_numpy, arrays), n)
    np.savez_compressed(folder / f"{seed}.npz", out=arrays[-1])


if __name__ == "__main__":
    for seed in range(int(sys.argv[2])):
        interpret(Path(sys.argv[1]), seed)
