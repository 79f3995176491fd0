"""Inside `batch_invariant()`, a row's result has the same bits whatever rows come with it."""

import threading

import numpy as np
import pytest
from ops_support import HALVES, PAIRS
from reference import random_scaled

import quartile as qt
from quartile.ops._invariance import is_batch_invariant

BATCHES = slice(7, 8), slice(3, 20)
"""Among all 140 rows. Their sizes lead to different tiles."""


class Rows:
    """Random rows whose sums round, of which any run can be made an operand."""

    def __init__(self, device, rng, shape, kind):
        self._device = device
        if kind in HALVES:
            self._whole = rng.standard_normal(shape).astype(HALVES[kind])
            self.values = self._whole.astype(np.float64)
        else:
            self._whole, self.values = random_scaled(rng, shape, kind, "natural")

    def __getitem__(self, rows):
        whole = self._whole
        if not isinstance(whole, qt.ScaledTensor):
            return self._device.put(whole[rows].copy())
        parts = whole.data[rows].copy(), whole.scales[rows].copy()
        return self._device.put(qt.ScaledTensor(*parts, whole.format, global_scale=0.3))

    def all(self):
        return self[...]


def assert_invariant(device, multiply):
    """`multiply(rows)` gives the result of a run of rows. Returns that of all."""
    with qt.ops.batch_invariant():
        whole = device.get(multiply(slice(0, 140)))
        for rows in BATCHES:
            np.testing.assert_array_equal(device.get(multiply(rows)), whole[rows])
    assert np.isfinite(whole).all()
    return whole


@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_gemm(device, rng, kinds):
    a, b = (Rows(device, rng, (n, 608), kind) for n, kind in zip((140, 72), kinds, strict=True))
    bias = rng.standard_normal(72).astype(np.float32)
    w, added = b.all(), device.put(bias)
    found = assert_invariant(device, lambda r: qt.ops.gemm(a[r], w, added, out_dtype="float32"))
    wanted = a.values @ b.values.T * 0.3 ** sum(kind not in HALVES for kind in kinds) + bias
    assert np.linalg.norm(found - wanted) < 1e-4 * np.linalg.norm(wanted)


@pytest.mark.parametrize("kind", ["bfloat16", "nvfp4"])
def test_a_long_k_is_still_split(device, rng, kind):
    a, w = Rows(device, rng, (140, 4160), kind), Rows(device, rng, (64, 4160), "nvfp4").all()
    assert_invariant(device, lambda rows: qt.ops.gemm(a[rows], w, out_dtype="float32"))
    with qt.ops.batch_invariant():
        tile = qt.ops._dense._plan_gemm(a.all(), w, None, None, None).choose_tile()
    assert tile.splits == (1 if device.target.startswith("sm_8") else 2)


@pytest.mark.parametrize("kinds", [("bfloat16", "nvfp4"), ("float16", "mxfp4"), ("row", "mxfp4")])
def test_packed_weights(device, rng, kinds):
    a = Rows(device, rng, (140, 4224), "bfloat16" if kinds[0] == "row" else kinds[0])
    w = qt.pack(device.put(qt.quantize(rng.standard_normal((64, 4224)), kinds[1])))

    def multiply(rows):
        x = qt.quantize(a[rows], "mxfp8", scale_layout="row") if kinds[0] == "row" else a[rows]
        return qt.ops.gemm(x, w, out_dtype="float32")

    assert_invariant(device, multiply)


def test_a_result_between_the_rows_of_an_input(device, rng):
    both = device.put(rng.standard_normal((20, 4096 + 64)).astype(np.float16))
    w = device.put(qt.quantize(rng.standard_normal((64, 4096)), "nvfp4"))
    x, out = both[:, :4096], both[:, 4096:]
    with qt.ops.batch_invariant():
        apart = device.get(qt.ops.gemm(x, w))
        np.testing.assert_array_equal(device.get(qt.ops.gemm(x, w, out=out)), apart)


def test_gemv_and_dual(device, rng):
    a, b1, b2 = (Rows(device, rng, (n, 608), "nvfp4") for n in (140, 72, 72))
    vector, weights = b1[:1], (b1.all(), b2.all())
    assert_invariant(device, lambda r: qt.ops.gemv(a[r], vector, out_dtype="float32"))
    assert_invariant(device, lambda r: qt.ops.dual_gemm_silu(a[r], *weights, out_dtype="float32"))


def test_a_dual_product_of_float16_in_two_parts(device, rng):
    a = Rows(device, rng, (140, 8192), "float16")
    weights = [Rows(device, rng, (72, 8192), "mxfp4").all() for _ in range(2)]
    weights = [each.with_scale_layout("blocked") for each in weights]
    assert_invariant(device, lambda r: qt.ops.dual_gemm_silu(a[r], *weights, out_dtype="float32"))


def test_beside_a_row_with_extreme_scales(device, rng):
    x, w = (rng.standard_normal((n, 128)) * 2.0 ** rng.integers(-8, 8, (n, 128)) for n in (140, 72))
    x[0] *= 2.0**-60
    b = device.put(qt.quantize(w, "mxfp8"))

    def multiply(rows):
        return qt.ops.gemm(device.put(qt.quantize(x[rows], "mxfp8")), b, out_dtype="float32")

    assert_invariant(device, multiply)


def test_groups_and_experts(device, rng):
    a, b = Rows(device, rng, (140, 608), "bfloat16"), Rows(device, rng, (2, 72, 608), "mxfp4")

    def groups(rows):
        others = slice(0, rows.start)
        return qt.ops.grouped_gemm([a[rows], a[others]], [b[0], b[1]], out_dtype="float32")[0]

    def experts(rows):
        counts = device.put(np.array([rows.start, rows.stop - rows.start]))
        return qt.ops.moe_gemm(a[: rows.stop], b.all(), counts, out_dtype="float32")[rows]

    assert_invariant(device, groups)
    assert_invariant(device, experts)


def test_it_nests_and_belongs_to_its_thread():
    seen = []
    with qt.ops.batch_invariant():
        with pytest.raises(KeyError), qt.ops.batch_invariant():
            raise KeyError
        thread = threading.Thread(target=lambda: seen.append(is_batch_invariant()))
        thread.start()
        thread.join()
        seen.append(is_batch_invariant())
    assert [*seen, is_batch_invariant()] == [False, True, False]


@pytest.mark.parametrize("activations", [None, "nvfp4"])
def test_a_layer_eager_and_compiled(place, activations):
    torch = pytest.importorskip("torch")
    from quartile.torch import QuantizedLinear

    linear = torch.nn.Linear(2048, 64, device=place)
    layer = QuantizedLinear.from_linear(linear, "nvfp4", activation_format=activations)
    x = torch.randn(40, 2048, device=place)

    def inside(rows):
        with qt.ops.batch_invariant():
            return layer(rows)

    whole = inside(x)
    compiled, around = (
        torch.compile(f, fullgraph=True, backend="aot_eager") for f in (inside, layer)
    )
    assert not torch.equal(around(x[:1]), whole[:1])
    assert torch.equal(compiled(x[:1]), whole[:1]) and not is_batch_invariant()
    with qt.ops.batch_invariant():
        assert torch.equal(around(x[:1]), whole[:1]) and torch.equal(layer(x[3:9]), whole[3:9])
