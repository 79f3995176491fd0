"""The rotations of Quark and of ModelOpt, in files that imitate theirs."""

import numpy as np
import pytest
import torch
from checkpoint_files import assert_weights, fp8_layer, layer, write

import quartile as qt

pytestmark = pytest.mark.filterwarnings("error::quartile.errors.CheckpointWarning")

SYLVESTER = np.array([[(-1) ** (i & j).bit_count() for j in range(32)] for i in range(32)])
SIGNS = torch.tensor(SYLVESTER * np.random.default_rng(0).choice([-1, 1], 32), dtype=torch.int8)
NAMES = [f"layers.{n}.{leaf}_proj" for n in (0, 1) for leaf in ("up", "down")]
DOWN = NAMES[1::2]


def write_quark(folder, settings, extra):
    tensors, weights = {}, {}
    for seed, name in enumerate(NAMES):
        parts, weights[name] = layer("modelopt-mx", name, seed)
        tensors |= parts
    rotation = {"name": "rotation", "rotation_size": 32, **settings}
    write(folder, tensors | extra, {"quant_method": "quark", "algo_config": [rotation]})
    return weights


def own(names, matrix=SIGNS):
    return {f"{name}.input_rotation": matrix for name in names}


def listed(names, **others):
    return {"online_config": {"online_rotation_layers": names, **others}}


def templates(first, middle):
    layers = {"first_layer": [first], "middle_layers": [middle], "last_layer": []}
    return {"online_r1_rotation": True, "scaling_layers": layers}


NEXT = {"next_modules": ["layers.layer_id.up_proj"]}
SHARED = {"shared_input_rotation_32": SIGNS, "shared_input_rotation_16": SIGNS[:16, :16]}


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize(
    ("settings", "rotated"),
    [
        ({"r4": True}, DOWN),
        ({"name": "quarot"}, DOWN),
        ({"r4": True, **listed(NAMES[:2])}, NAMES[:2]),
        ({"r4": True, **templates(NEXT, NEXT)}, NAMES),
        (templates({**NEXT, "target_modules": []}, {"next_modules": ["*.layer_id.*"]}), NAMES[2:]),
    ],
)
def test_quark_rotates_the_layers_of_its_settings(tmp_path, settings, rotated, is_shared):
    weights = write_quark(tmp_path, settings, SHARED if is_shared else own(rotated))
    loaded = qt.load_safetensors(tmp_path, rotations=True)
    assert_weights(loaded, weights)
    assert sorted(loaded.rotations) == sorted(rotated) and not loaded.left_out
    for matrix in loaded.rotations.values():
        np.testing.assert_allclose(matrix, SIGNS / 32**0.5, rtol=1e-6)
    with pytest.raises(qt.Error, match="Pass rotations=True"):
        qt.load_safetensors(tmp_path)
    with pytest.raises(qt.Error, match="is rotated, which the file would not say"):
        qt.save_safetensors(loaded, tmp_path / "again.safetensors")


def test_quark_stores_trained_rotations_with_their_scale(tmp_path):
    matrices = torch.tensor(np.random.default_rng(0).normal(size=(2, 96, 96)))
    tensors = own(DOWN[:1], matrices[0]) | own(DOWN[1:], matrices[1])
    write_quark(tmp_path, {"r4": True, "trainable": True, "rotation_size": None}, tensors)
    loaded = qt.load_safetensors(tmp_path, rotations=True)
    np.testing.assert_array_equal([loaded.rotations[name] for name in DOWN], matrices.float())


def test_quark_without_a_rotation_at_run_time(tmp_path):
    weights = write_quark(tmp_path, {"r1": True, "r2": True, "r3": True}, {})
    assert_weights(qt.load_safetensors(tmp_path), weights)


@pytest.mark.parametrize(
    ("settings", "tensors", "message"),
    [
        ({"r4": True}, own(DOWN[:1]), "1.down_proj.input_rotation' is missing"),
        ({"r4": True}, own(NAMES), "up_proj.input_rotation' beside it transforms"),
        ({"online_r1_rotation": True}, SHARED, "no setting names the layers"),
        ({}, SHARED, "shared_input_rotation_.*unknown"),
        ({"r4": True}, own(DOWN, SIGNS.clamp(min=0)), "no Hadamard matrix"),
        ({"r4": True}, own(DOWN, SIGNS[:16, :16]), "runs of 16, but the settings say 32"),
        ({"r4": True, "r5": True}, own(DOWN), "r5 True, which is an unknown setting"),
        (listed(DOWN, use_input_prescale=True), own(DOWN), "multiplied by an input_prescale"),
        (listed([*DOWN, "renamed"]), SHARED, "there is no layer 'renamed'"),
        (listed([*DOWN, "head"]), SHARED | {"head.weight": torch.ones(6, 96)}, "not block-scaled"),
        ({"r4": True}, SHARED | fp8_layer("layers.2.down_proj"), "not block-scaled"),
    ],
)
def test_quark_rotations_that_are_refused(tmp_path, settings, tensors, message):
    write_quark(tmp_path, settings, tensors)
    with pytest.raises(qt.Error, match=message):
        qt.load_safetensors(tmp_path, rotations=True)


def write_modelopt(folder, quantizers=None, **extra):
    tensors = layer("modelopt", "a")[0] | layer("modelopt", "b")[0] | extra
    tensors |= {f"{name}.input_scale": torch.tensor(0.5) for name in "ab"}
    settings = {"quant_method": "modelopt", "modelopt_quant_config": {"quant_cfg": quantizers}}
    return write(folder, tensors, settings)


def test_the_caller_names_the_rotations_of_modelopt(tmp_path):
    sides = {"*": None, "b": 16}
    loaded = qt.load_safetensors(write_modelopt(tmp_path), rotations=True, rotated_inputs=sides)
    np.testing.assert_allclose(loaded.rotations["a"], SYLVESTER / 32**0.5, rtol=1e-6)
    np.testing.assert_array_equal(loaded.rotations["b"], SYLVESTER[:16, :16] / 4)


@pytest.mark.parametrize(
    "quantizers",
    [
        {"*input_quantizer": {"rotate": True}},
        [{"quantizer_name": "*weight_quantizer", "cfg": [{"rotate": {"enable": True}}]}],
    ],
)
def test_a_setting_of_modelopt_leaves_the_weights_in_doubt(tmp_path, quantizers):
    with pytest.raises(qt.Error, match=r"does not record whether.*pass rotated_inputs="):
        qt.load_safetensors(write_modelopt(tmp_path, quantizers), rotations=True)
    with pytest.warns(UserWarning, match="'b.input_scale' are left out"):
        loaded = qt.load_safetensors(tmp_path, rotations=True, rotated_inputs={"a": 32})
    assert list(loaded.rotations) == ["a"] and loaded.activation_scales == {"a": 0.5}


def test_settings_of_modelopt_that_rotate_no_linear_layer(tmp_path):
    quantizers = {"*[qk]_bmm_quantizer": {"rotate": True}, "*": {"rotate": {"enable": False}}}
    loaded = qt.load_safetensors(write_modelopt(tmp_path, quantizers))
    assert loaded.activation_scales == {"a": 0.5, "b": 0.5}


def test_rotated_outputs_of_modelopt_are_refused(tmp_path):
    write_modelopt(tmp_path, {"*output_quantizer": {"rotate": True}})
    with pytest.raises(qt.Error, match="outputs go through a rotation"):
        qt.load_safetensors(tmp_path, rotations=True, rotated_inputs={})


@pytest.mark.parametrize(
    ("sides", "rotations", "message"),
    [
        ({"a": 32}, False, "needs rotations=True"),
        (["a"], True, "must be a dictionary"),
        ({"a": 48}, True, "a power of two"),
        ({"a": True}, True, "a power of two"),
        ({"a": 64}, True, "runs of 64, but it has rows of 96"),
        ({"d": 32}, True, "matches no layer"),
        ({"*": 32}, True, "'c' is not block-scaled"),
    ],
)
def test_rotated_inputs_that_are_refused(tmp_path, sides, rotations, message):
    write_modelopt(tmp_path, **fp8_layer("c"))
    with pytest.raises(qt.Error, match=message):
        qt.load_safetensors(tmp_path, rotations=rotations, rotated_inputs=sides)
