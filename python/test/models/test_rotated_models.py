"""Checkpoints whose inputs are rotated at run time."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from small_models import distance, logits, make

import quartile as qt
from quartile.torch import QuantizedLinear, quantize_model
from quartile.transformers import from_pretrained

DOWN = "model.layers.0.mlp.down_proj"
SIGNS = torch.tensor([[(-1.0) ** (i & j).bit_count() for j in range(32)] for i in range(32)])


def save_rotated(folder, scheme, tensors, matrix, target="re:.*down_proj"):
    """A model whose down projection expects `x @ matrix`, as compressed-tensors stores one."""
    model = make()
    weight = model.get_submodule(DOWN).weight
    weight.data = (weight.float().view(64, -1, 32) @ matrix.inverse().T).flatten(1).bfloat16()
    quantize_model(model, "mxfp8").save_pretrained(folder)
    stored = load_file(folder / "model.safetensors")
    stored |= {f"{DOWN}.r_input.{leaf}": each for leaf, each in tensors.items()}
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    use = {"targets": [target], "location": "input", "inverse": scheme.pop("inverse", False)}
    groups = {"r": {**scheme, "head_dim": 32, "apply": [use]}}
    config["quantization_config"]["transform_config"] = {"config_groups": groups}
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("kind", ["hadamard", "random-hadamard", "random-matrix"])
def test_it_loads_runs_and_saves(place, tmp_path, kind):
    order, flipped = torch.randperm(32), SIGNS * torch.randn(32).sign()
    general = torch.linalg.qr(torch.randn(32, 32)).Q.contiguous() * 2
    scheme, tensors, matrix = {
        "hadamard": ({"randomize": True}, {"weight": SIGNS, "perm": order}, SIGNS[order][:, order]),
        "random-hadamard": ({"inverse": True}, {"weight": flipped}, flipped.T),
        "random-matrix": ({}, {"weight": general}, general * 32**0.5),
    }[kind]
    save_rotated(tmp_path / "first", {"type": kind, **scheme}, tensors, matrix / 32**0.5)
    model = from_pretrained(tmp_path / "first", warm_up=False)
    assert distance(logits(model), logits(make().to(place))) < 0.15
    model.save_pretrained(tmp_path / "second")
    assert torch.equal(logits(from_pretrained(tmp_path / "second", warm_up=False)), logits(model))
    with pytest.raises(qt.Error, match="Pass rotations=True"):
        qt.load_safetensors(tmp_path / "second")
    assert list(qt.load_safetensors(tmp_path / "second", rotations=True).rotations) == [DOWN]


@pytest.mark.parametrize(
    ("tensors", "target", "message"),
    [
        ({}, DOWN, "r_input.weight' is missing"),
        ({"weight": SIGNS[:8]}, DOWN, "no finite square matrix"),
        ({"weight": SIGNS}, "re:.*(down_proj|lm_head)", "'lm_head.weight' is not block-scaled"),
    ],
)
def test_a_rotation_is_never_dropped(place, tmp_path, tensors, target, message):
    save_rotated(tmp_path, {"type": "hadamard"}, tensors, SIGNS, target)
    with pytest.raises(qt.Error, match=message):
        from_pretrained(tmp_path, warm_up=False)


def test_the_state_of_a_layer_keeps_it(place):
    weight, x = qt.quantize(torch.randn(8, 64, device=place), "nvfp4"), torch.randn(3, 64).to(place)
    layer, other = QuantizedLinear(weight, rotation=SIGNS).half(), QuantizedLinear(weight)
    expected = (x.view(3, 2, 32) @ SIGNS.to(place)).flatten(1) @ weight.dequantize().T
    other.load_state_dict(layer.state_dict())
    assert distance(layer(x), expected) < 0.01 and torch.equal(other(x), layer(x))


def test_layers_share_a_large_rotation_that_the_caller_names(place, tmp_path):
    sizes = {"intermediate_size": 512, "num_hidden_layers": 2}
    model, matrix = make(**sizes), torch.kron(SIGNS, SIGNS[:16, :16]) / 512**0.5
    for block in model.model.layers:
        block.mlp.down_proj.weight.data = (block.mlp.down_proj.weight.float() @ matrix).bfloat16()
    options = {"rotated_inputs": {"*.down_proj": None}, "warm_up": False}
    model.save_pretrained(tmp_path / "plain")
    with pytest.raises(qt.Error, match="rotated_inputs is only for the block-scaled file"):
        from_pretrained(tmp_path / "plain", "mxfp8", **options)
    quantize_model(model, "mxfp8").save_pretrained(tmp_path / "rotated")
    model = from_pretrained(tmp_path / "rotated", **options)
    assert distance(logits(model), logits(make(**sizes).to(place))) < 0.15
    assert len({block.mlp.down_proj.rotation.data_ptr() for block in model.model.layers}) == 1
