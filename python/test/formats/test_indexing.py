"""Scaled tensors that are indexed, joined and moved as arrays are."""

import pickle

import numpy as np
import pytest

import quartile as qt

S = np.s_
INDICES = [
    *(S[1], S[-1, 3:20], S[::2], S[:, 5], S[..., 32:96], S[[2, 0]], S[None, 1], S[:, ::3, :64]),
    *(S[1:1], S[[0, 2], [5, 7]], S[:, [4, 4, 1]], S[np.array([True, False, True])], S[...]),
]


def make(rng, kind, layout, scale, shape=(3, 20, 96)):
    x = rng.standard_normal(shape, np.float32) * rng.uniform(1, 9)
    scale = np.arange(1, 4, dtype=np.float32).reshape(3, 1, 1) / 99 if scale == "matrix" else scale
    if kind == "torch":
        torch = pytest.importorskip("torch")
        x, scale = (torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in (x, scale))
    if layout == "row":
        return qt.quantize(x, "mxfp8", global_scale=scale, scale_layout=layout)
    w = qt.quantize(x, "nvfp4", global_scale=scale)
    return qt.pack(w, target="sm_90a") if layout == "packed" else w.with_scale_layout(layout)


@pytest.mark.parametrize("scale", [None, "row", "matrix"])
@pytest.mark.parametrize("layout", ["natural", "blocked", "packed", "row"])
@pytest.mark.parametrize("kind", ["numpy", "torch"])
def test_an_index_means_what_it_does_for_the_values(rng, kind, layout, scale):
    w = make(rng, kind, layout, scale)
    for index in INDICES:
        part = w[index]
        assert part.scale_layout.startswith(layout)
        for each in (part, pickle.loads(pickle.dumps(part))):
            np.testing.assert_array_equal(each.dequantize(), w.dequantize()[index], strict=True)
    assert [each.shape for each in w] == [(20, 96)] * 3


@pytest.mark.parametrize("scale", [None, "row", "matrix"])
@pytest.mark.parametrize("layout", ["natural", "blocked", "packed", "row"])
@pytest.mark.parametrize("kind", ["numpy", "torch"])
def test_joining_changes_no_value(rng, kind, layout, scale):
    a, b = (
        make(rng, kind, layout, scale),
        make(rng, kind, "row" if layout == "row" else "natural", None),
    )
    join = np.concatenate if kind == "numpy" else pytest.importorskip("torch").cat
    for parts, axis in [([a, b], 0), ([a, b[:, :7]], -2), ([a, a[..., :32]], 2)]:
        expected = join([each.dequantize() for each in parts], axis)
        for found in (qt.cat(parts, axis), join(parts, axis)):
            np.testing.assert_array_equal(found.dequantize(), expected, strict=True)


def test_what_has_no_meaning_is_refused(rng):
    w, other = (make(rng, "numpy", "natural", None) for _ in range(2))
    for message, call in [
        ("would cut a block", lambda: w[..., 8:40]),
        ("step of 1", lambda: w[..., ::2]),
        ("step of 1", lambda: w[0, 0, 0]),
        ("one row needs a slice", lambda: w[0, 0]),
        ("same global scales", lambda: qt.cat([w, other], -1)),
        ("must agree", lambda: qt.cat([w, other[:, :4]])),
        ("not empty", lambda: qt.cat([])),
        ("use dequantize", lambda: w.to("float16")),
    ]:
        with pytest.raises(qt.LaunchError, match=message):
            call()
    with pytest.raises(IndexError):
        w[3]
    with pytest.raises(TypeError, match="dequantize"):
        np.sum(w)


def test_a_slice_of_natural_scales_is_a_view(rng):
    w = make(rng, "numpy", "natural", None)
    assert np.shares_memory(w[1, 2:, 32:].data, w.data)
    assert (w.device, w.ndim, w.nbytes) == ("cpu", 3, 3 * 20 * (48 + 6))


@pytest.mark.parametrize("kind", ["numpy", "torch"])
def test_moving(rng, place, kind):
    w = make(rng, kind, "packed", "row")
    moved = w.to(place)
    assert moved.device.type == place and moved.to(place) is moved and moved.nbytes == w.nbytes
    np.testing.assert_array_equal(moved.cpu().dequantize(), np.asarray(w.dequantize()))
    assert w.to("meta").shape == w.shape
