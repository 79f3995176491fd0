"""What users stored with version 0.1 still opens. That version made the samples: leave them be."""

import json
from pathlib import Path

import numpy as np
import pytest
import released_kernels
from launching import AsView, launch, poisoned
from reference import random_scaled

import quartile as qt
from quartile import _frontend
from quartile._native import runtime

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def stored_kernel(monkeypatch):
    """Gives a kernel that is launched as its namesake is, but compiled from the stored IR."""

    def load(name):
        text = (SAMPLES / f"{name}.tile.mlir").read_text(encoding="utf-8")
        monkeypatch.setattr(_frontend, "generate", lambda *_: text)
        return qt.jit(getattr(released_kernels, name).__wrapped__)

    return load


def test_tile_ir_of_a_scaled_product(device, rng, stored_kernel):
    a, x = random_scaled(rng, (100, 128), exact=True, global_scale=0.5)
    b, y = random_scaled(rng, (64, 128), exact=True, global_scale=0.25)
    c = poisoned((100, 64))
    launch(device, stored_kernel("product"), (1,), a, b, AsView(c))
    np.testing.assert_array_equal(c, x @ y.T)


def test_tile_ir_with_pointers(device, rng, stored_kernel):
    x, out = rng.standard_normal((3, 100), np.float32), poisoned((3, 100))
    launch(device, stored_kernel("softmax"), (3,), x, out, 100)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(-1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("version", [1, 2])
def test_manifests(version):
    """Version 1 is the same manifest without the fields that version 2 brought."""
    text = (SAMPLES / f"product.manifest-{version}.json").read_text(encoding="utf-8")
    runtime.Launcher(text)
    fields = json.loads(text)
    assert fields["version"] == version
    with pytest.raises(qt.LaunchError, match=r"missing argument|only pointers"):
        runtime.Launcher(json.dumps(fields | {"arguments": [], "divisibility": []}))


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_state_dict_of_a_linear_layer(format):
    torch = pytest.importorskip("torch")
    from quartile.torch import QuantizedLinear

    sample = torch.load(SAMPLES / "linear.pt")[format]
    layer = QuantizedLinear.from_linear(torch.nn.Linear(64, 8), format, activation_format=format)
    layer.load_state_dict(sample["state"], strict=True)
    assert torch.equal(layer.weight.dequantize(), sample["weight"])
    assert torch.equal(layer.bias, sample["state"]["bias"])
    layer.activation_scale = 0.5
    layer.load_state_dict(sample["state"], strict=True)
    assert layer.activation_scale == 0.5
