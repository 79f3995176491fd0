"""`append_kv` and `paged_attention` against float64."""

from contextlib import nullcontext

import attention_support as reference
import numpy as np
import pytest
from attention_support import ROUNDING, assert_rows_close, normal
from devices import Device
from launching import poisoned
from ops_support import HALVES, Framed
from reference import BLOCK, blocked, decode
from warp_targets import checking_launches

import quartile as qt
from quartile._native import cost


def empty_cache(device, shape, kind, dtype, layout="heads first", global_scale=None):
    """Pages that are full of NaN."""
    pages, heads, tokens, size = shape

    def arrange(width, dtype):
        if layout == "tokens first":
            return device.put(poisoned((pages, tokens, heads, width), dtype)).swapaxes(1, 2)
        return device.put(poisoned((pages, heads, tokens, width), dtype))

    if kind not in BLOCK:
        return arrange(size, HALVES[dtype])
    data = arrange(size // 2 if kind == "nvfp4" else size, np.uint8)
    scales = arrange(size // BLOCK[kind], np.uint8)
    if layout == "blocked":
        scales = device.put(blocked(device.get(scales)))
    name = "blocked" if layout == "blocked" else "natural"
    return qt.ScaledTensor(
        data, scales, kind, scale_layout=name, global_scale=device.put(global_scale)
    )


def read(device, cache):
    if not isinstance(cache, qt.ScaledTensor):
        return device.get(cache).astype(np.float64)
    natural, factor = cache.with_scale_layout("natural"), cache.global_scale
    factor = device.get(factor) if hasattr(factor, "shape") else factor or 1
    return decode(device.get(natural.data), device.get(natural.scales), cache.format) * factor


def stored_form(x, kind, global_scale):
    if kind not in BLOCK:
        return x.astype(np.float64)
    if np.ndim(global_scale):
        global_scale = global_scale[:, 0]
    return qt.quantize(
        x, kind, global_scale=1.0 if global_scale is None else global_scale
    ).dequantize()


def check(device, rng, kind, heads=(8, 2), size=128, page=16, lengths=(300, 0, 17), **settings):
    dtype, layout = settings.pop("dtype", "bfloat16"), settings.pop("layout", "heads first")
    factor = settings.pop("global_scale", 0.02 if kind == "nvfp4" else None)
    most = qt.cdiv(max(lengths), page) + 1
    shape = (len(lengths) * most, heads[1], page, size)
    table = rng.permutation(shape[0]).reshape(-1, most)
    caches = [empty_cache(device, shape, kind, dtype, layout, factor) for _ in range(2)]

    places = [(row[:, None] * page + np.arange(page)).ravel() for row in table]
    slots = [each[:length] for each, length in zip(places, lengths, strict=True)]
    given = np.concatenate([*slots, [-1, shape[0] * page, -(2**40), 2**40]])
    k, v = (normal(rng, (len(given), heads[1], size), dtype) for _ in range(2))
    qt.ops.append_kv(device.put(k), device.put(v), *caches, device.put(given))
    by_slot = [read(device, each).swapaxes(1, 2).reshape(-1, *k.shape[1:]) for each in caches]
    for found, x in zip(by_slot, (k, v), strict=True):
        np.testing.assert_allclose(found[given[:-4]], stored_form(x[:-4], kind, factor), rtol=1e-6)
        assert np.isnan(np.delete(found, given[:-4], 0)).all()

    for row, length in zip(table, lengths, strict=True):
        row[qt.cdiv(length, page) :] = -7
    q = normal(rng, (len(lengths), heads[0], size), dtype)
    out, sinks = Framed(device, q.shape), settings.get("sinks")
    indices = (device.put(np.asarray(each, np.int32)) for each in (table, lengths))
    options = {**settings, "sinks": device.put(sinks), "out": out.array}
    qt.ops.paged_attention(device.put(q), *caches, *indices, **options)
    expected = [
        reference.attend(
            row[None, :, None], *(x[at].swapaxes(0, 1)[None] for x in by_slot), **settings
        )
        for row, at in zip(q, slots, strict=True)
    ]
    assert_rows_close(out.read(), np.concatenate(expected)[:, :, 0], ROUNDING[dtype])


@pytest.mark.parametrize("kind", ["plain", "nvfp4", "mxfp8"])
def test_each_kind_of_cache(device, rng, kind):
    check(device, rng, kind)


@pytest.mark.parametrize("target", ["sm_80", "sm_120a"])
def test_a_window_and_sinks(rng, target):
    sinks = rng.uniform(0, 5, 6).astype(np.float32)
    settings = {"window": 90, "sinks": sinks, "layout": "tokens first", "dtype": "float16"}
    with qt.simulate(target):
        check(Device(target), rng, "nvfp4", (6, 2), 64, 32, (150, 0, 3), **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("plain", {"size": 80, "page": 48, "layout": "tokens first", "window": 100}),
        ("plain", {"size": 256, "heads": (40, 1), "page": 256, "dtype": "float16"}),
        ("plain", {"size": 64, "heads": (3, 3), "lengths": (5, 9), "sinks": np.ones(3, "f2")}),
        ("nvfp4", {"size": 80, "layout": "blocked", "scale": 0.2}),
        ("nvfp4", {"size": 256, "global_scale": np.array([[[0.01]], [[0.3]]], np.float32)}),
        ("nvfp4", {"size": 96, "global_scale": np.array(0.01, np.float32), "dtype": "float16"}),
        ("mxfp8", {"size": 96, "dtype": "float16", "layout": "tokens first"}),
        ("mxfp8", {"size": 64, "heads": (16, 1), "layout": "blocked"}),
    ],
)
def test_other_shapes(device, rng, kind, settings):
    check(device, rng, kind, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "nvfp4", "mxfp8"])
@pytest.mark.parametrize("size", [64, 128, 256])
@pytest.mark.parametrize("target", cost.TARGETS)
def test_every_target(rng, target, size, kind):
    """Hopper's longest tile of NVFP4 spills one word in the role that loads."""
    with qt.simulate(target), nullcontext() if target == "sm_90a" else checking_launches():
        check(Device(target), rng, kind, (4, 1), size, lengths=(150, 7))


def test_data_and_scales_that_lie_together_in_each_page(device, rng):
    """As in vLLM: the data of K, its scales, the data of V and its scales."""
    pool = device.put(poisoned((3000, 2, 2 * 16 * 72), np.uint8))
    caches = [
        qt.ScaledTensor(
            *(each.reshape(3000, 2, 16, -1) for each in (side[:, :2048], side[:, 2048:])),
            "nvfp4",
            global_scale=0.01,
        )
        for side in (pool[:, 0], pool[:, 1])
    ]
    k, v, q = (normal(rng, shape) for shape in ((10, 2, 128), (10, 2, 128), (1, 8, 128)))
    qt.ops.append_kv(device.put(k), device.put(v), *caches, device.put(np.arange(10) + 2999 * 16))
    assert (device.get(pool[:2999]) == 0xFF).all() and (device.get(pool[2999]) != 0xFF).any()
    found = qt.ops.paged_attention(
        device.put(q), *caches, *map(device.put, (np.array([[2999]]), np.array([10])))
    )
    held = (stored_form(each, "nvfp4", 0.01).swapaxes(0, 1)[None] for each in (k, v))
    assert_rows_close(device.get(found), reference.attend(q[:, :, None], *held)[:, :, 0], 8e-3)


def test_entries_and_lengths_out_of_range_reach_no_memory(device, rng):
    pages, q = normal(rng, (3, 1, 16, 64)), normal(rng, (4, 2, 64))
    table = np.array([[3, -1], [2**32, 2**31 - 1], [1, 2], [1, 2]])
    lengths = np.array([32, 32, -5, 2**40])
    found = device.get(qt.ops.paged_attention(*map(device.put, (q, pages, pages, table, lengths))))
    held = pages[1:].reshape(1, 1, 32, 64)
    assert not found[:3].any()
    assert_rows_close(found[3], reference.attend(q[3:, :, None], held, held)[0, :, 0], 8e-3)


def test_a_sequence_keeps_its_bits_under_batch_invariance(rng):
    pages, q = normal(rng, (40, 1, 16, 64)), normal(rng, (2, 2, 64))
    table, lengths = rng.permutation(40).reshape(2, 20), np.array([150, 320])
    with qt.simulate("sm_90a"), qt.ops.batch_invariant():
        among = qt.ops.paged_attention(q, pages, pages, table, lengths)
        alone = qt.ops.paged_attention(q[:1], pages, pages, table[:1, :10], lengths[:1])
    assert (alone == among[:1]).all()


def test_refusals(rng):
    pages, q = normal(rng, (3, 2, 16, 64)), normal(rng, (1, 4, 64))
    table, lengths = np.zeros((1, 2), np.int32), np.ones(1, np.int32)
    for arguments, message in [
        ((q[:, :3], pages, pages, table, lengths), "2 heads of k_pages must divide the 3 heads"),
        ((q, pages, pages[:2], table, lengths), "v_pages must have the shape of k_pages"),
        ((q, pages, pages.astype(np.float16), table, lengths), "v_pages must be bfloat16 like q"),
        ((q, pages, pages, table[0], lengths), r"table must have axes \[batch, most pages\]"),
        ((q, pages, pages, table, lengths.astype(np.float32)), "lengths must be int32 or int64"),
    ]:
        with qt.simulate("sm_90a"), pytest.raises(qt.LaunchError, match=message):
            qt.ops.paged_attention(*arguments)
    with qt.simulate("sm_90a"), pytest.raises(qt.LaunchError, match="v_pages must not share"):
        qt.ops.append_kv(q[:, :2], q[:, :2], pages, pages, lengths)
