"""Random layouts, written as IR, through conversions, reductions and scans."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import quartile as qt
from quartile._native import compiler

SCRATCH_BYTES = 16384
TYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}


def run_tool(name, *arguments, text):
    tool = shutil.which(name, path=Path(compiler.__file__).parent) or name
    done = subprocess.run([tool, *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Layout:
    """A layout of one axis: a basis for each register, lane and warp bit."""

    def __init__(self, size, registers, lanes, warps):
        self.size, self.registers, self.lanes, self.warps = size, registers, lanes, warps

    @classmethod
    def random(cls, rng, size, num_warps, warps=None):
        """Some lanes and warps hold copies. `warps` fixes the bases of those."""
        left = [1 << int(bit) for bit in rng.permutation(size.bit_length() - 1)]
        left = [bit for bit in left if bit not in (warps or [])]

        def deal(count):
            return [left.pop() if left and rng.random() > 0.1 else 0 for _ in range(count)]

        lanes = deal(5)
        warps = deal(num_warps.bit_length() - 1) if warps is None else warps
        return cls(size, left, lanes, warps)

    def tensor(self, element, columns=None):
        """The tensor type, with the axis cut into rows of `columns` if given."""
        shape = f"{self.size // columns}x{columns}" if columns else self.size
        registers, lanes, warps = (
            [list(divmod(basis, columns)) if columns else [basis] for basis in bases]
            for bases in (self.registers, self.lanes, self.warps)
        )
        layout = f"{shape}, register = {registers}, lane = {lanes}, warp = {warps}"
        return f"tensor<{shape}x{element}, #tilegpu.layout<{layout}>>"

    def rows(self, columns):
        """What is left when each row is reduced to one element."""
        registers, lanes, warps = (
            [basis // columns for basis in bases]
            for bases in (self.registers, self.lanes, self.warps)
        )
        return Layout(self.size // columns, list(filter(None, registers)), lanes, warps)


def run(body, element, source, result, values):
    """Loads `%x` in the layout `source`, and stores the `%y` that `body` makes of it."""
    pointer = f"!tile.ptr<{element}>"
    num_warps = 1 << len(source.warps)

    def pointers(name, layout):
        indices, tile = layout.tensor("i32"), layout.tensor(pointer)
        return f"""
            %{name}_indices = tile.arange 0 : {indices}
            %{name}_base = tile.splat %{name} : {tile}
            %{name}_all = tile.addptr %{name}_base, %{name}_indices : {tile}, {indices}"""

    aligned = f"{pointer} {{tile.divisibility = 16 : i32}}"
    module = f"""
        module attributes {{tilegpu.target = "sm_90a"}} {{
          func.func @kernel(%in: {aligned}, %out: {aligned}) {{
            tilegpu.roles {{
              tilegpu.role "compute" warps {num_warps} scratch 0 {{
                {pointers("in", source)}
                %x = tile.load %in_all : {source.tensor(pointer)}
                {body}
                {pointers("out", result)}
                tile.store %out_all, %y : {result.tensor(pointer)}
              }}
            }}
            return
          }}
        }}"""
    lowered = run_tool("quartile-opt", "--convert-tilegpu-to-nvvm", text=module)
    ptx = run_tool("quartile-translate", "--to-ptx", text=lowered)
    out = np.full(result.size, 0x55, values.dtype)
    qt.sim.launch(ptx, 1, 32 * num_warps, [values, out], shared_bytes=SCRATCH_BYTES, strict=True)
    return out, ptx


def draw(seed, least_size=2):
    rng = np.random.default_rng(seed)
    element = str(rng.choice(list(TYPES)))
    num_warps = 1 << int(rng.integers(4))
    size = max(least_size, num_warps << int(rng.integers(2, 10)))
    limits = np.iinfo(TYPES[element])
    values = rng.integers(limits.min, limits.max, size, TYPES[element])
    return rng, element, Layout.random(rng, size, num_warps), values


def convert(element, source, result, values):
    body = f"%y = tilegpu.convert_layout %x : {source.tensor(element)} -> {result.tensor(element)}"
    out, ptx = run(body, element, source, result, values)
    np.testing.assert_array_equal(out, values)
    return ptx


@pytest.mark.parametrize("seed", range(40))
def test_conversion_keeps_every_element(seed):
    rng, element, source, values = draw(seed)
    warps = source.warps if seed % 2 else None
    convert(element, source, Layout.random(rng, source.size, 1 << len(source.warps), warps), values)


@pytest.mark.parametrize("element", ["i16", "i32"])
def test_large_transpose_takes_several_rounds(rng, element):
    low, high = [1 << bit for bit in range(7)], [1 << bit for bit in range(7, 14)]
    source, result = (
        Layout(1 << 14, low, high[:5], high[5:]),
        Layout(1 << 14, high, low[:5], low[5:]),
    )
    ptx = convert(element, source, result, rng.integers(0, 1 << 15, 1 << 14, TYPES[element]))
    assert ptx.count("bar.sync") >= 4


def test_trading_register_bits_for_lane_bits_needs_no_memory(rng):
    source = Layout(1024, [1, 8, 16], [2, 4, 32, 64, 128], [256, 512])
    result = Layout(1024, [1, 2, 4], [8, 16, 32, 64, 128], [256, 512])
    ptx = convert("i16", source, result, rng.integers(0, 1 << 15, 1024, np.int16))
    assert ptx.count("shfl.sync") == 4 and "bar.sync" not in ptx


def combiner(element, *lines):
    return f"{{ ^bb0(%a: {element}, %b: {element}): {' '.join(lines)} tile.yield %c : {element} }}"


@pytest.mark.parametrize("seed", range(100, 124))
def test_reduction(seed):
    rng, element, source, values = draw(seed)
    columns = 1 << int(rng.integers(1, source.size.bit_length()))
    matrix, result = source.tensor(element, columns), source.rows(columns)
    body = f"""
        %m = tile.reshape %x : {source.tensor(element)} -> {matrix}
        %y = tile.reduce %m axis 1 : ({matrix}) -> {result.tensor(element)}
        {combiner(element, f"%c = arith.addi %a, %b : {element}")}"""
    out, _ = run(body, element, source, result, values)
    np.testing.assert_array_equal(out, values.reshape(-1, columns).sum(1, values.dtype))


@pytest.mark.parametrize("seed", range(200, 224))
def test_scan_keeps_its_order(seed):
    """Carries the latest value that is not zero, which does not commute."""
    rng, element, source, values = draw(seed)
    values[rng.random(values.size) < 0.9] = 0
    columns = 1 << int(rng.integers(1, source.size.bit_length()))
    axis, reverse = seed % 2, seed % 4 >= 2
    flat, matrix = source.tensor(element), source.tensor(element, columns)
    latest = combiner(
        element,
        f"%zero = arith.constant 0 : {element}",
        f"%empty = arith.cmpi eq, %b, %zero : {element}",
        f"%c = arith.select %empty, %a, %b : {element}",
    )
    body = f"""
        %m = tile.reshape %x : {flat} -> {matrix}
        %s = tile.scan %m axis {axis} {"reverse" * reverse} : ({matrix}) -> {matrix} {latest}
        %y = tile.reshape %s : {matrix} -> {flat}"""
    out, _ = run(body, element, source, source, values)

    expected = values.reshape(-1, columns).copy()
    lines = np.moveaxis(expected, axis, 0)[:: -1 if reverse else 1]
    for before, line in zip(lines, lines[1:], strict=False):
        line[line == 0] = before[line == 0]
    np.testing.assert_array_equal(out, expected.ravel())
