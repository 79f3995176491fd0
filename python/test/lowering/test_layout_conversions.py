"""Random layouts, written as IR, through conversions, reductions and scans."""

import itertools

import numpy as np
import pytest
from ir_programs import Layout, run

TYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}


def draw(seed):
    rng = np.random.default_rng(seed)
    element = str(rng.choice(list(TYPES)))
    num_warps = 1 << int(rng.integers(4))
    size = num_warps << int(rng.integers(2, 10))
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
    for before, line in itertools.pairwise(lines):
        line[line == 0] = before[line == 0]
    np.testing.assert_array_equal(out, expected.ravel())
