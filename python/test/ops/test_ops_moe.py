"""`qt.ops.moe`, against a loop over the pairs in float64."""

import math

import numpy as np
import pytest
from ops_support import HALVES, Framed, make
from reference import BLOCK

import quartile as qt
from quartile._runtime.compiled import CompiledKernel


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


ACTIVATIONS = {
    "silu": lambda g, u: g * sigmoid(g) * u,
    "gelu": lambda g, u: g * (0.5 + 0.5 * np.vectorize(math.erf)(g / math.sqrt(2))) * u,
    "gpt_oss": lambda g, u: (
        np.minimum(g, 7) * sigmoid(1.702 * np.minimum(g, 7)) * (np.clip(u, -7, 7) + 1)
    ),
}


class Layer:
    """Random weights on a device, with their values. Gates come out near the activations' bends."""

    def __init__(self, device, rng, kind, dtype, experts=5, size=192, inner=128, **settings):
        self.device, self.rng, self.dtype = device, rng, HALVES[dtype]
        self.activation = settings.pop("activation", "silu")
        self.interleaved = settings.pop("interleaved", False)
        has_bias, layout = settings.pop("bias", False), settings.pop("layout", "natural")
        by_row = settings.pop("by_row", False)
        self.matrices, self.values, self.biases = [], [], []
        for shape in [(experts, 2 * inner, size), (experts, size, inner)]:
            scale = rng.uniform(0.5, 2, (experts, shape[1] if by_row else 1, 1)).astype(np.float32)
            stored = "natural" if layout == "packed" else layout
            matrix, values = make(device, rng, shape, kind, stored, global_scale=scale)
            matrix = qt.pack(matrix, target="sm_90a") if layout == "packed" else matrix
            self.matrices.append(matrix)
            self.values.append(values)
            spread = 2 if not self.biases else 20
            bias = rng.normal(0, spread, shape[:2]).astype(self.dtype)
            self.biases.append(bias if has_bias else None)
        self.spread = 4 / max(
            np.linalg.norm(self.values[0]) / math.sqrt(max(2 * experts * inner, 1)), 1
        )

    def route(self, tokens, choices, dtype=np.int32):
        experts, _, size = self.values[0].shape
        x = self.rng.normal(0, self.spread, (tokens, size)).astype(self.dtype)
        ids = self.rng.integers(0, max(experts, 1), (tokens, choices)).astype(dtype)
        return x, ids, self.rng.uniform(-1, 1, ids.shape).astype(np.float32)

    def call(self, x, ids, weights, **options):
        x, ids, weights, bias13, bias2 = map(self.device.put, (x, ids, weights, *self.biases))
        options |= {"activation": self.activation, "interleaved": self.interleaved}
        return qt.ops.moe(x, *self.matrices, ids, weights, bias13=bias13, bias2=bias2, **options)

    def run(self, x, ids, weights, dtype=np.float32, **options):
        out = Framed(self.device, x.shape, dtype)
        assert self.call(x, ids, weights, out=out.array, **options) is out.array
        return out.read()

    def expect(self, x, ids, weights, narrow=lambda row: row):
        """The result, and the root of the sum of its terms' squares."""
        total, squares = np.zeros(x.shape), np.zeros(x.shape)
        for (token, choice), expert in np.ndenumerate(ids):
            if not 0 <= expert < len(self.values[0]):
                continue
            w13, w2 = (each[expert] for each in self.values)
            b13, b2 = (0 if b is None else b[expert].astype(np.float64) for b in self.biases)
            both = w13 @ narrow(x[token].astype(np.float64)) + b13
            gate, up = (both[::2], both[1::2]) if self.interleaved else np.split(both, 2)
            hidden = narrow(ACTIVATIONS[self.activation](gate, up)) if len(both) else both
            weight = float(weights[token, choice])
            total[token] += weight * (w2 @ hidden + b2)
            squares[token] += weight**2 * (w2**2 @ hidden**2 + b2**2)
        return total, np.sqrt(squares)

    def check(self, x, ids, weights, dtype=np.float32):
        """Each hidden value is rounded to 16 bits, and those errors are independent."""
        expected, size = self.expect(x, ids, weights)
        found = self.run(x, ids, weights, dtype)
        step = 2.0**-10 if self.dtype == np.float16 else 2.0**-7
        assert (abs(found - expected) <= step * (2 if dtype == np.float32 else 6) * size).all()


@pytest.mark.parametrize(
    ("kind", "dtype", "settings"),
    [
        ("nvfp4", "bfloat16", {"by_row": True}),
        ("nvfp4", "float16", {"layout": "blocked", "activation": "gelu", "interleaved": True}),
        ("mxfp4", "bfloat16", {"activation": "gpt_oss", "interleaved": True, "bias": True}),
        ("nvfp4", "bfloat16", {"layout": "packed", "by_row": True, "bias": True}),
        ("mxfp4", "float16", {"layout": "packed", "size": 96, "inner": 160, "interleaved": True}),
        ("mxfp4", "float16", {"size": 96, "inner": 160, "bias": True}),
        ("bfloat16", "bfloat16", {"size": 72, "inner": 21, "bias": True}),
    ],
    ids=str,
)
@pytest.mark.parametrize("tokens", [1, 37])
def test_layers(device, rng, kind, dtype, settings, tokens):
    layer = Layer(device, rng, kind, dtype, **settings)
    layer.check(*layer.route(tokens, 3))


@pytest.mark.parametrize("tokens", [1, 12, 200])
def test_one_choice_among_many_experts(device, rng, tokens):
    layer = Layer(device, rng, "nvfp4", "float16", experts=130, size=64, inner=16, layout="packed")
    layer.check(*layer.route(tokens, 1))


@pytest.mark.parametrize("layout", ["natural", "packed"])
def test_one_expert_may_take_many_tiles_of_tokens(device, rng, layout):
    layer = Layer(device, rng, "nvfp4", "bfloat16", experts=9, size=64, inner=64, layout=layout)
    x, ids, weights = layer.route(300, 4, np.int64)
    ids[:, 1], ids[::2, 3] = 7, 2
    layer.check(x, ids, weights, layer.dtype)


@pytest.mark.parametrize("tokens", [2, 20])
def test_ids_that_name_no_expert_add_nothing_even_to_nan(device, rng, tokens):
    layer = Layer(device, rng, "nvfp4", "bfloat16", experts=64, size=64, inner=64, bias=True)
    x, ids, weights = layer.route(tokens, 4, np.int64)
    ids[0], ids[1, 1:] = (-1, 64, 2**32 + 1, -(2**40)), (-1, ids[1, 0], ids[1, 0])
    x[0], weights[0], weights[1, 1] = np.nan, np.nan, np.inf
    layer.check(x, ids, weights)
    assert not layer.run(x, np.full_like(ids, -1), weights).any()


@pytest.mark.parametrize("format", [None, "nvfp4"])
def test_a_nan_stays_in_its_row(device, rng, format):
    layer = Layer(device, rng, "nvfp4", "bfloat16", size=64, inner=64, activation="gpt_oss")
    x, ids, weights = layer.route(20, 2)
    expected = layer.run(x, ids, weights, activation_format=format)
    x[[3, 19]], expected[[3, 19]] = np.nan, np.nan
    np.testing.assert_array_equal(layer.run(x, ids, weights, activation_format=format), expected)


def test_more_ids_than_the_sort_holds_at_once(device, rng):
    layer = Layer(device, rng, "float16", "float16", experts=3, size=16, inner=16)
    x, ids, weights = layer.route(1100, 5)
    ids[rng.random(ids.shape) < 0.9] = -1
    layer.check(x, np.asfortranarray(ids), np.asfortranarray(weights).astype(np.float16))


@pytest.mark.parametrize(
    ("kind", "format", "settings"),
    [
        ("nvfp4", "nvfp4", {}),
        ("mxfp4", "mxfp8", {"interleaved": True}),
        ("mxfp4", "mxfp8", {"layout": "packed"}),
        ("mxfp4", "mxfp4", {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("tokens", [1, 24])
def test_quantised_activations(device, rng, kind, format, settings, tokens):
    layer = Layer(device, rng, kind, "bfloat16", size=256, bias=True, **settings)
    options = {"global_scale": "row"} if format == "nvfp4" else {}
    if "layout" in settings:
        options = {"scale_layout": "row"}

    def narrow(row):
        row = row[None].astype(layer.dtype if options else np.float32)
        return qt.quantize(row, format, **options).dequantize("float64")[0]

    inputs = layer.route(tokens, 2)
    (expected, _), (wide, _) = layer.expect(*inputs, narrow), layer.expect(*inputs)
    error = np.linalg.norm(layer.run(*inputs, activation_format=format) - expected)
    # A hidden value on the edge between two codes may take either.
    assert error < 0.1 * np.linalg.norm(wide - expected)


@pytest.mark.parametrize(
    ("tokens", "choices", "sizes"),
    [(0, 2, {}), (3, 0, {}), (3, 2, {"experts": 0}), (3, 2, {"inner": 0}), (3, 2, {"size": 0})],
    ids=str,
)
def test_empty_extents(device, rng, tokens, choices, sizes):
    layer = Layer(device, rng, "float16", "float16", bias=True, **{"size": 32, "inner": 16} | sizes)
    layer.check(*layer.route(tokens, choices))


def test_the_result_has_the_dtype_of_x_or_is_quantised(device, rng):
    layer = Layer(device, rng, "nvfp4", "bfloat16", size=64, inner=64)
    inputs = layer.route(9, 2)
    assert device.get(layer.call(*inputs)).dtype == layer.dtype
    expected = qt.quantize(layer.run(*inputs).astype(np.float32), "mxfp8")
    out = qt.empty_scaled((9, 64), "mxfp8", like=inputs[0])
    out.data[...], out.scales[...] = 0x7F, 0x7F
    out = layer.call(*inputs, out=device.put(out))
    np.testing.assert_array_equal(device.get(out.data), expected.data)
    np.testing.assert_array_equal(device.get(out.scales), expected.scales)


@pytest.mark.parametrize(
    ("kind", "layout", "format"),
    [("nvfp4", "packed", None), ("mxfp4", "natural", None), ("mxfp4", "packed", "mxfp8")],
)
def test_a_token_has_the_same_bits_in_any_batch(device, rng, kind, layout, format):
    layer = Layer(device, rng, kind, "bfloat16", experts=3, size=576, inner=320, layout=layout)
    inputs = layer.route(90, 2)
    with qt.ops.batch_invariant():
        whole = layer.run(*inputs, activation_format=format)
        for rows in (slice(7, 8), slice(30, 41)):
            some = layer.run(*(each[rows] for each in inputs), activation_format=format)
            np.testing.assert_array_equal(some, whole[rows])
    assert np.isfinite(whole).all()


@pytest.mark.parametrize("tokens", [180, 210], ids=["lower", "shallower"])
def test_the_last_resort_for_a_crowded_gate(device, rng, monkeypatch, tokens):
    monkeypatch.setattr(CompiledKernel, "_serializes_products", True)
    layer = Layer(device, rng, "nvfp4", "bfloat16", experts=2, layout="packed", bias=True)
    layer.check(*layer.route(tokens, 2))


def test_the_order_in_which_threads_run_changes_no_bit(rng):
    class Host:
        put = get = staticmethod(lambda value: value)

    layer = Layer(Host, rng, "nvfp4", "bfloat16", size=64, inner=64)
    inputs, results = layer.route(40, 4), []
    for seed in (1, 2):
        with qt.simulate("sm_90a", seed=seed):
            results.append(layer.run(*inputs))
    np.testing.assert_array_equal(*results)


def scaled(*shape, format="nvfp4"):
    assert shape[-1] % BLOCK[format] == 0
    return qt.quantize(np.ones(shape, np.float32), format)


X = np.ones((4, 64), np.float16)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": X.astype(np.float32)}, "x must be float16 or bfloat16, not float32"),
        ({"x": scaled(4, 64)}, "x must be float16 or bfloat16, not nvfp4"),
        ({"x": X[None]}, r"x must have axes \[tokens, H\]"),
        ({"w13": scaled(3, 64, 32)}, "w13 must be .* with H = 64"),
        ({"w13": scaled(3, 63, 64)}, r"w13 must be \[experts, 2I, H\]"),
        ({"w2": scaled(2, 64, 32)}, r"w2 must have shape \(3, 64, 32\)"),
        ({"w2": np.ones((3, 64, 32), HALVES["bfloat16"])}, "w2 must be float16 like x"),
        ({"ids": np.zeros((5, 2), np.int32)}, "ids must be .* with 4 tokens"),
        ({"ids": np.zeros((4, 2), np.uint8)}, "ids must be int32 or int64"),
        ({"weights": np.ones((4, 3), np.float32)}, r"weights must have shape \(4, 2\)"),
        ({"weights": np.ones((4, 2), np.int32)}, "weights must be float16 or"),
        ({"bias13": np.ones((3, 32), np.float32)}, r"bias13 must have shape \(3, 64\)"),
        ({"bias2": np.ones(64, np.float32)}, r"bias2 must have shape \(3, 64\)"),
        ({"activation": "relu"}, "activation must be one of"),
        ({"interleaved": "yes"}, "interleaved must be True or False"),
        ({"activation_format": "mxfp8"}, "w13 must be scaled in blocks of 32"),
        ({"activation_format": "fp4"}, "fp4"),
        ({"out": X}, "out must not share memory with x"),
        ({"out": X[:3].copy()}, r"out must have shape \(4, 64\)"),
        ({"out_dtype": "int32"}, "out_dtype must be"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals(change, message):
    arguments = {"x": X, "w13": scaled(3, 64, 64), "w2": scaled(3, 64, 32)}
    arguments |= {"ids": np.zeros((4, 2), np.int32), "weights": np.ones((4, 2), np.float32)}
    with qt.simulate("sm_90a"), pytest.raises(qt.LaunchError, match=message):
        qt.ops.moe(**arguments | change)
