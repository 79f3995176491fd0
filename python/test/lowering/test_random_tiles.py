"""Seeded random programs that stress layout assignment and the alignment analysis.

Each program is built twice, as kernel source and as NumPy values. `QUARTILE_FUZZ_SEEDS` sets
how many of each kind to run.
"""

import importlib.util
import math
import operator
import os

import numpy as np
import pytest

import quartile as qt

SEEDS = range(int(os.environ.get("QUARTILE_FUZZ_SEEDS", "24")))
MEMORY = 1 << 17


def load_kernel(path, parameters, lines):
    header = ["import quartile as qt", "import quartile.language as tl", "@qt.jit"]
    body = [f"    {line}" for line in lines]
    path.write_text("\n".join([*header, f"def kernel({parameters}):", *body, ""]))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


def along(source, axis, rank):
    return f"{source}[{', '.join(':' if each == axis else 'None' for each in range(rank))}]"


class Tiles:
    """A chain of ops on the tile `x`, which joins fresh loads on the way."""

    def __init__(self, rng):
        self.rng, self.lines = rng, []
        self.dtype = rng.choice(["int8", "int16", "int32", "int64"])
        self.memory = rng.integers(-100, 100, MEMORY).astype(self.dtype)
        source, self.x = self.load(self.draw_shape(1 << int(rng.integers(3, 13))))
        self.lines.append(f"x = {source}")

    def draw_shape(self, size):
        cuts = np.sort(self.rng.integers(0, size.bit_length(), self.rng.integers(3)))
        return tuple(1 << int(bits) for bits in np.diff([0, *cuts, size.bit_length() - 1]))

    def offsets(self, shape):
        """Dense offsets with the axes in any order, aligned or not."""
        start = int(self.rng.choice([0, 0, 64, 3]))
        source, values, stride = str(start), np.full(shape, start), 1
        for axis in self.rng.permutation(len(shape)):
            source += f" + {along(f'tl.arange(0, {shape[axis]})', axis, len(shape))} * {stride}"
            values = values + np.indices(shape)[axis] * stride
            stride *= shape[axis]
        return source, values

    def load(self, shape):
        source, offsets = self.offsets(shape)
        return f"tl.load(memory + ({source}))", self.memory[offsets]

    def update(self, source, values):
        self.lines.append(f"x = ({source}).to(tl.{self.dtype})")
        self.x = values.astype(self.dtype)

    def permute(self):
        order = tuple(map(int, self.rng.permutation(self.x.ndim)))
        self.update(f"tl.permute(x, {order})", self.x.transpose(order))

    def reshape(self):
        shape = self.draw_shape(self.x.size)
        self.update(f"tl.reshape(x, {shape})", self.x.reshape(shape))

    def add(self):
        shape = tuple(int(self.rng.choice([1, extent, extent])) for extent in self.x.shape)
        source, values = self.load(shape)
        self.update(f"x + {source}", self.x + values)

    def select(self):
        source, values = self.load(self.x.shape)
        self.update(f"tl.where({source} > 0, x, 7)", np.where(values > 0, self.x, 7))

    def centre(self):
        axis = int(self.rng.integers(self.x.ndim))
        source = f"x - tl.max(x, {axis}, keep_dims=True)"
        self.update(source, self.x - self.x.max(axis, keepdims=True))

    def reduce(self):
        axis = int(self.rng.integers(self.x.ndim))
        self.update(f"tl.sum(x, {axis}, keep_dims=True)", self.x.sum(axis, keepdims=True))

    def scan(self):
        axis = int(self.rng.integers(self.x.ndim))
        self.update(f"tl.cumsum(x, {axis})", self.x.cumsum(axis))

    def join(self):
        if self.x.size <= 2048:
            source, values = self.load(self.x.shape)
            self.update(f"tl.join(x, {source})", np.stack([self.x, values], -1))

    def split(self):
        if self.x.size >= 2:
            self.lines.append(f"a, b = tl.split(tl.reshape(x, ({self.x.size // 2}, 2)))")
            self.update("a - b", self.x.ravel()[::2] - self.x.ravel()[1::2])

    def loop(self):
        shape = self.x.shape
        self.lines += [
            "for trip in range(trips):",
            "    if trip != 1:",
            f"        x += tl.reshape(tl.permute(x, {tuple(range(len(shape)))[::-1]}), {shape})",
        ]
        for _ in range(2):
            self.x = self.x + self.x.T.reshape(shape)


@pytest.mark.parametrize("seed", SEEDS)
def test_rearrangements(tmp_path, seed):
    rng = np.random.default_rng(seed)
    tiles = Tiles(rng)
    steps = "permute permute reshape reshape add add select centre reduce scan join split loop"
    for step in rng.choice(steps.split(), 6):
        getattr(tiles, step)()
    source, offsets = tiles.offsets(tiles.x.shape)
    lines = [*tiles.lines, f"tl.store(out + ({source}), x)"]
    kernel = load_kernel(tmp_path / "tiles.py", "memory, out, trips", lines)

    out = np.full(MEMORY, 85, tiles.dtype)
    expected = out.copy()
    expected[offsets] = tiles.x
    with qt.simulate("sm_90a", seed=seed):
        kernel[(1,)](tiles.memory, out, 3, num_warps=1 << int(rng.integers(4)))
    np.testing.assert_array_equal(out, expected, "\n".join(lines))


class Indices:
    """Integer expressions over a row, a column and two arguments."""

    def __init__(self, rng):
        self.rng = rng
        self.shape = (int(rng.choice([1, 4, 16])), int(rng.choice([64, 256])))
        self.scalars = {name: int(rng.choice([-48, -5, 7, 16, 32, 48, 96])) for name in "pq"}

    def uniform(self):
        if self.rng.random() < 0.4:
            name = str(self.rng.choice(list(self.scalars)))
            return name, self.scalars[name]
        value = int(self.rng.choice([-16, -1, 1, 2, 3, 4, 8, 15, 16, 24, 31, 32, 63, 64]))
        return f"({value})", value

    def draw(self, depth):
        if depth == 0:
            axis = int(self.rng.random() < 0.8)
            return "ij"[axis], np.indices(self.shape)[axis]
        left, x = self.draw(depth - 1)
        right, y = self.uniform()
        kind = self.rng.choice([*"+++--*/%%&|^", ">>", "<<", "sum", "sum", "min", "where", "cast"])
        if kind in "/%":
            quotient = np.trunc(x / y).astype(np.int64)
            if kind == "/":
                return f"({left} // {right})", quotient
            return f"({left} % {right})", x - quotient * y
        if kind in ("<<", ">>"):
            bits = int(self.rng.integers(4))
            return f"({left} {kind} {bits})", x << bits if kind == "<<" else x >> bits
        if kind == "min":
            return f"tl.minimum({left}, {right})", np.minimum(x, y)
        if kind == "cast":
            narrow = self.rng.choice(["int8", "uint8", "int64"])
            return f"{left}.to(tl.{narrow}).to(tl.int32)", x.astype(narrow).astype(np.int64)
        if kind == "where":
            (condition, mask), (right, y) = self.condition(), self.draw(depth - 1)
            return f"tl.where({condition}, {left}, {right})", np.where(mask, x, y)
        if kind == "sum":
            kind, (right, y) = "+", self.draw(depth - 1)
        if self.rng.random() < 0.3:
            left, x, right, y = right, y, left, x
        names = dict(zip("+-*&|^", ["add", "sub", "mul", "and_", "or_", "xor"], strict=True))
        return f"({left} {kind} {right})", getattr(operator, names[kind])(x, y)

    def condition(self):
        sides = [self.draw(int(self.rng.integers(2))), self.uniform()]
        (left, x), (right, y) = sides[:: int(self.rng.choice([1, -1]))]
        names = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
        symbol = str(self.rng.choice(list(names)))
        return f"({left} {symbol} {right})", getattr(operator, names[symbol])(x, y)


@pytest.mark.parametrize("seed", SEEDS)
def test_addresses(tmp_path, seed):
    """Leaves out negative offsets made with `%`, which may trap."""
    rng = np.random.default_rng(seed)
    indices, middle = Indices(rng), MEMORY // 2
    rows, columns = indices.shape
    lines = [
        f"i = tl.broadcast_to(tl.arange(0, {rows})[:, None], {indices.shape})",
        f"j = tl.broadcast_to(tl.arange(0, {columns})[None, :], {indices.shape})",
    ]
    memory = rng.integers(1, 1 << 15, MEMORY).astype(np.int16)
    expected = []
    while len(expected) < 6:
        (source, offsets), (condition, mask) = indices.draw(rng.integers(1, 4)), indices.condition()
        if np.abs(offsets).max() >= middle or ("%" in source and offsets.min() < 0):
            continue
        start = len(expected) * math.prod(indices.shape)
        value = f"tl.load(memory + {middle} + {source}, {condition}, -1)"
        lines.append(f"tl.store(out + {start} + i * {columns} + j, {value})")
        expected.append(np.where(mask, memory[middle + offsets], -1))
    kernel = load_kernel(tmp_path / "indices.py", "memory, out, p, q", lines)

    out = np.zeros_like(expected, np.int16)
    with qt.simulate("sm_90a"):
        kernel[(1,)](memory, out, *indices.scalars.values(), num_warps=1)
    np.testing.assert_array_equal(out, expected, "\n".join(lines))
