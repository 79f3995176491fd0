"""A launch whose arguments break a variant's assumptions gets one that does without."""

import mmap

import numpy as np
import pytest
import reference
import torch
from launching import poisoned, product, small_integers
from numpy.lib.stride_tricks import as_strided

import quartile as qt
import quartile.language as tl
from quartile._runtime.jit import JITFunction
from quartile.tools.tensor_descriptor import TensorDescriptor

STEPS, SIDE = 4, 64


@qt.jit
def tile_at(pointer, step):
    return pointer + step * SIDE * SIDE + tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)


@qt.jit
def recur(source, result, w):
    for step in range(STEPS):
        x = tl.dot(tl.load(tile_at(source, step)), tl.load(tile_at(w, 0)))
        tl.store(tile_at(result, step), x)
        tl.debug_barrier()


@qt.jit
def recur_in_list(pair, w):
    recur(pair[0], pair[1], w)


@qt.jit
def recur_described(source, result, w):
    for step in range(STEPS):
        x = tl.dot(source.load([step * SIDE, 0]), tl.load(tile_at(w, 0)))
        result.store([step * SIDE, 0], x)
        tl.debug_barrier()


@qt.jit
def recur_by_distance(source, other, w):
    distance = (source.to(tl.int64) - other.to(tl.int64)) // 2
    recur(source, other + distance + SIDE * SIDE, w)


@qt.jit
def recur_by_address(source, address, w):
    recur(source, address.to(tl.pointer_type(tl.float16)), w)


@qt.jit
def recur_by_table(source, table, w):
    recur(source, tl.load(table).to(tl.pointer_type(tl.float16)), w)


@qt.jit
def recur_by_choice(source, other, w):
    recur(source, tl.where(tl.program_id(0) == 0, source + SIDE * SIDE, other), w)


def start(rng, states=None):
    """States of which the first is set, a signed permutation, and what the states become."""
    w = (np.eye(SIDE)[rng.permutation(SIDE)] * rng.choice([-2, 2], SIDE)).astype(np.float16)
    expected = [small_integers(rng, (SIDE, SIDE))]
    for _ in range(STEPS):
        expected.append(product(expected[-1], w))
    states = np.empty((STEPS + 1, SIDE, SIDE), np.float16) if states is None else states
    states[0], states[1:] = expected[0], np.nan
    return states, w, np.array(expected)


def assumes_overlap(compiled):
    return "tile.may_alias" in compiled.asm["tile"]


def test_pointers_into_one_array(device, rng):
    states, w, expected = start(rng)
    states = device.put(states)
    recur[(1,)](states[0], states[1], device.put(w))
    np.testing.assert_array_equal(device.get(states), expected)


def from_bytes(buffer, offset=0, count=-1):
    return np.frombuffer(buffer, np.float16, count, offset)


SLICES = {
    "single elements": lambda h: (h[0, 0, :1], h[1, 0, :1]),
    "empty": lambda h: (h[0, :0], h[1, :0]),
    "stride tricks": lambda h: (as_strided(h[0], (4,), (2,)), as_strided(h[1], (4,), (2,))),
    "memoryviews": lambda h: [from_bytes(memoryview(each)) for each in h[:2]],
    "torch": lambda h: torch.from_numpy(h)[:2].unbind(),
    "torch, detached": lambda h: [each.data for each in torch.from_numpy(h)[:2]],
    "numpy of torch": lambda h: [each.numpy() for each in torch.from_numpy(h)[:2]],
    "torch beside numpy": lambda h: (torch.from_numpy(h)[0], h[1]),
    "dlpack beside numpy": lambda h: (reference.Foreign(h[0]), h[1]),
}


@pytest.mark.parametrize("kind", SLICES)
def test_every_library_tells_its_storage(rng, kind):
    states, w, expected = start(rng)
    with qt.simulate("sm_90a"):
        assert assumes_overlap(recur[(1,)](*SLICES[kind](states), w))
        np.testing.assert_array_equal(states, expected)
        if "dlpack" not in kind:
            source, result = SLICES[kind](states)[0], SLICES[kind](states.copy())[1]
            assert not assumes_overlap(recur.warmup(source, result, w))


@pytest.mark.parametrize("allocate", [bytearray, lambda size: mmap.mmap(-1, size)])
def test_arrays_over_one_buffer(rng, allocate):
    buffer = allocate((STEPS + 1) * SIDE * SIDE * 2)
    states, w, expected = start(rng, from_bytes(buffer).reshape(-1, SIDE, SIDE))
    with qt.simulate("sm_90a"):
        recur[(1,)](from_bytes(buffer, 0, 1), from_bytes(buffer, SIDE * SIDE * 2, 1), w)
    np.testing.assert_array_equal(states, expected)


@pytest.mark.parametrize("wrap", [reference.Foreign, np.from_dlpack])
def test_a_pointer_of_unknown_storage_may_meet_anything(target, rng, wrap):
    states, w, _ = start(rng)
    assert assumes_overlap(recur.warmup(wrap(states[0]), wrap(states[1]), w))


def test_pointers_in_a_list(target, rng):
    states, w, expected = start(rng)
    recur_in_list[(1,)]([states[0], states[1]], w)
    np.testing.assert_array_equal(states, expected)


def test_descriptors_reach_what_they_describe(device, rng):
    def describe(array, rows):
        return TensorDescriptor(array, [rows, SIDE], [SIDE, 1], [SIDE, SIDE])

    states, w, expected = start(rng)
    states, w = device.put(states), device.put(w)
    recur_described[(1,)](describe(states[0], STEPS * SIDE), describe(states[1], STEPS * SIDE), w)
    np.testing.assert_array_equal(device.get(states), expected)
    apart = describe(states[0], SIDE), describe(states[1], SIDE)
    assert not assumes_overlap(recur_described.warmup(*apart, w))


def test_a_view_is_bounded_but_a_pointer_can_reach_it(target, rng):
    @qt.jit
    def copy(source, result):
        result.store((0, 0), source.load((0, 0), (SIDE, SIDE)))

    @qt.jit
    def copy_from_pointer(source, result):
        result.store((0, 0), tl.load(tile_at(source, 0)))

    states, _, _ = start(rng)
    assert not assumes_overlap(copy[(1,)](qt.view(states[0]), qt.view(states[1])))
    assert assumes_overlap(copy_from_pointer[(1,)](states[0], qt.view(states[2])))
    np.testing.assert_array_equal(states[1:3], states[[0, 0]])


@pytest.mark.parametrize("how", ["distance", "address", "table", "choice"])
def test_pointers_that_the_kernel_makes(device, rng, how):
    states, w, expected = start(rng)
    states = device.put(states)
    address = states[1].data_ptr() if device.name == "gpu" else states[1].ctypes.data
    other = device.put(np.zeros(8, np.float16))
    kernel, argument = {
        "distance": (recur_by_distance, other),
        "address": (recur_by_address, address),
        "table": (recur_by_table, device.put(np.int64([address]))),
        "choice": (recur_by_choice, other),
    }[how]
    kernel[(1,)](states, argument, device.put(w))
    np.testing.assert_array_equal(device.get(states), expected)


def test_the_simulator_still_stops_at_a_lone_slice_and_at_a_storage(target, rng):
    states, w, _ = start(rng)
    for source, result in ((states[0], states.copy()), (states[0], states[0]), states[1:3]):
        with pytest.raises(qt.SimulationError, match="out-of-bounds"):
            recur[(1,)](source, result, w)


@qt.jit
def square_rows(a, c, m, n, DIVISOR: tl.constexpr):
    rows = (m * n).to(tl.int32) // DIVISOR
    x = tl.make_tensor_descriptor(a, [rows, SIDE], [SIDE, 1], [SIDE, SIDE]).load([0, 0])
    tl.store(tile_at(c, 0), tl.dot(x, x))


@pytest.mark.parametrize(
    ("m", "n", "divisor", "rows"),
    [(5, 6, 1, 30), (2**16 + 2, 2**16, 2**12, 32), (2**40 + 2**15, 2, 2**12, 16)],
    ids=["fits", "product wraps", "cast wraps"],
)
def test_the_launcher_follows_arithmetic_that_wraps(device, rng, m, n, divisor, rows):
    a, c = small_integers(rng, (SIDE, SIDE)), device.put(poisoned((SIDE, SIDE)))
    compiled = square_rows[(1,)](device.put(a), c, m, n, divisor)
    a[rows:] = 0
    np.testing.assert_array_equal(device.get(c), product(a, a))
    assert ("cp.async.bulk.tensor" in compiled.asm["ptx"]) == (m * n < 2**31)


def test_the_launcher_reads_an_unsigned_argument_as_the_kernel_does(device, rng):
    @qt.jit
    def square_last(a, c, count: tl.uint32):
        square_rows(a, c, tl.minimum(count.to(tl.int32), 60) + 40, 1, 1)

    a, c = small_integers(rng, (SIDE, SIDE)), device.put(poisoned((SIDE, SIDE)))
    square_last[(1,)](device.put(a), c, 2**32 - 8)
    a[32:] = 0
    np.testing.assert_array_equal(device.get(c), product(a, a))


@qt.jit
def long_product(a, b, c):
    acc = tl.zeros((SIDE, SIDE), tl.float32)
    for k in range(0, a.shape[1], SIDE):
        acc = tl.dot(a.load((0, k), (SIDE, SIDE)), b.load((0, k), (SIDE, SIDE)).T, acc)
    c.store((0, 0), acc)


def refuse_variants(monkeypatch, is_refused, error):
    compile_variant = JITFunction._compile

    def compile_or_refuse(kernel, arguments, options, backend):
        if is_refused(options):
            raise error
        return compile_variant(kernel, arguments, options, backend)

    monkeypatch.setattr(JITFunction, "_compile", compile_or_refuse)


def test_advice_is_dropped_only_for_want_of_resources(monkeypatch, rng):
    a, c = small_integers(rng, (SIDE, 2048)), poisoned((SIDE, SIDE))
    with qt.simulate("sm_90a"):
        refuse_variants(monkeypatch, lambda options: options.split_k, qt.OutOfResources("full"))
        qt.jit(long_product.fn)[(1,)](*map(qt.view, (a, a, c)))
        np.testing.assert_array_equal(c, product(a, a.T))

        refuse_variants(monkeypatch, lambda options: options.split_k, qt.CompileError("a fault"))
        with pytest.raises(qt.CompileError, match="a fault"):
            qt.jit(long_product.fn)[(1,)](*map(qt.view, (a, a, c)))


def test_a_fallback_that_does_not_fit_names_its_cause(monkeypatch, target, rng):
    states, w, _ = start(rng)
    refuse_variants(monkeypatch, lambda options: options.may_alias, qt.OutOfResources("full"))
    with pytest.raises(qt.OutOfResources, match=r"full\n.*arguments that may overlap"):
        qt.jit(recur.fn)[(1,)](states[0], states[1], w)
