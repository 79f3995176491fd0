"""Every tensor and every setting is understood, or named."""

import copy
import json
import pickle
import re

import pytest
import torch
from checkpoint_files import E4M3, assert_holds, assert_weights, fp8_layer, layer, write

import quartile as qt

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "scheme", ["modelopt", "compressed-mx", "gpt-oss", "gpt-oss-hf", "deepseek"]
)
@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (".brand_new_marker", "is unknown"),
        (".weight.quant_state.bitsandbytes__fp4", "not e2m1"),
        (".svdquant_lora_a", "low-rank"),
        (".lora_A.weight", "low-rank"),
        (".input_rotation", "transforms"),
        (".r4_input.weight", "transforms"),
        (".weight_g_idx", "reorders"),
        (".weight_zero_point", "shifts"),
    ],
)
def test_an_unknown_tensor_beside_a_layer(tmp_path, scheme, ending, message):
    other, values = layer(scheme, "fc2")
    write(tmp_path, {**layer(scheme)[0], **other, f"fc{ending}": torch.ones(4)})
    with pytest.raises(qt.Error, match=f"'fc{ending}' beside it.*{message}"):
        qt.load_safetensors(tmp_path)
    assert_holds(qt.load_safetensors(tmp_path, layers="fc2"), fc2=values)


@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("experts.up_proj", "experts.up_proj_order"),
        ("experts.up_proj", "experts.order"),
        ("experts.up_proj", "experts.rotation_weight"),
        ("fc.base_layer", "fc.lora_B.weight"),
    ],
)
def test_markers_of_experts_and_of_adapters(tmp_path, name, marker):
    write(tmp_path, {**layer("gpt-oss-hf", name)[0], marker: torch.ones(4)})
    with pytest.raises(qt.Error, match=f"'{marker}' beside it"):
        qt.load_safetensors(tmp_path)


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("lost.weight", torch.ones(6, 48).byte()),
        ("lost.codes", torch.ones(3, 6, 48).char()),
        ("lost.up_proj_weight_scale_2", torch.ones(())),
        ("lost.pre_quant_scale", torch.ones(96)),
    ],
)
def test_a_quantised_tensor_of_no_layer(tmp_path, name, tensor):
    tensors, values = layer("modelopt")
    write(tmp_path, {**tensors, name: tensor})
    for layers in (None, "*", "lost", lambda name: True):
        with pytest.raises(qt.Error, match=f"'{name}' is of an unknown"):
            qt.load_safetensors(tmp_path, layers=layers)
    loaded = qt.load_safetensors(tmp_path, layers="fc")
    assert_holds(loaded, fc=values)
    assert loaded.left_out == {name: "not chosen"}


def test_a_refusal_says_when_the_layers_can_still_be_chosen(tmp_path):
    tensors, values = layer("modelopt")
    write(tmp_path, {**tensors, "tokens.table": torch.ones(4, 4, dtype=torch.uint8)})
    with pytest.raises(qt.Error, match=r"tokens\.table.*\nPass layers="):
        qt.load_safetensors(tmp_path)
    assert_holds(qt.load_safetensors(tmp_path, layers="fc"), fc=values)


def test_a_layer_that_is_stored_twice(tmp_path):
    write(tmp_path, {**layer("modelopt")[0], **layer("gpt-oss")[0]})
    with pytest.raises(qt.Error, match="'fc' is stored twice"):
        qt.load_safetensors(tmp_path)


def test_fp8_without_scales_is_named(tmp_path):
    write(tmp_path, {**layer("mxfp8")[0], "cast.weight": torch.ones(6, 96).to(E4M3)})
    with pytest.warns(UserWarning, match=r"'cast\.weight' are left out"):
        qt.load_safetensors(tmp_path)


def test_ordinary_tensors_and_notes_are_no_obstacle(tmp_path):
    tensors, values = layer("modelopt")
    names = ("fc.bias", "fc.k_scale", "fc.v_bias", "fc_norm.weight", "norm.scale", "head.weight")
    plain = {name: torch.ones(4, 4) for name in names} | {"attn.mask": torch.ones(4, 4).byte()}
    notes = {"format": "pt", "license": "mit", "quantized_by": "me", "modelspec.title": "A model"}
    loaded = qt.load_safetensors(write(tmp_path, {**tensors, **plain}, header=notes))
    assert_holds(loaded, fc=values)
    assert loaded.left_out == dict.fromkeys(plain, "not block-scaled")
    assert isinstance(loaded, dict)
    assert pickle.loads(pickle.dumps(loaded)).left_out == loaded.left_out


def transform(location, targets=("Linear",), **use):
    scheme = {"type": "hadamard", "apply": [{"targets": targets, "location": location, **use}]}
    return {
        "quant_method": "compressed-tensors",
        "transform_config": {"config_groups": {"u": scheme}},
    }


@pytest.mark.parametrize("location", ["input", "output", "somewhere new"])
@pytest.mark.parametrize("targets", [["Linear"], ["fc"], ["re:.*c$"], ["renamed.fc"]])
def test_transforms_at_run_time(tmp_path, location, targets):
    write(tmp_path, layer("compressed")[0], transform(location, targets))
    for layers in (None, "fc"):
        with pytest.raises(qt.Error, match=f"transform_config.*'{location}'.*hadamard"):
            qt.load_safetensors(tmp_path, layers=layers)


@pytest.mark.parametrize("location", ["weight_input", "weight_output", "k_cache", "q_attn"])
def test_transforms_outside_the_product(tmp_path, location):
    tensors, values = layer("compressed")
    assert_holds(qt.load_safetensors(write(tmp_path, tensors, transform(location))), fc=values)


@pytest.mark.parametrize("config", [transform("input", ["up"]), transform("input", ignore=["fc"])])
def test_a_transform_spares_other_layers(tmp_path, config):
    tensors, values = layer("compressed")
    write(tmp_path, {**tensors, **layer("compressed", "up")[0]}, config)
    assert_holds(qt.load_safetensors(tmp_path, layers=["fc"]), fc=values)
    with pytest.raises(qt.Error, match=r"'up\.weight_packed'.*transform_config"):
        qt.load_safetensors(tmp_path)


@pytest.mark.parametrize("ignored", ["mlp", "re:.*mlp$"])
def test_to_ignore_a_module_spares_no_layer_within_it(tmp_path, ignored):
    write(tmp_path, layer("compressed", "mlp.fc")[0], transform("input", ignore=[ignored]))
    with pytest.raises(qt.Error, match="hadamard"):
        qt.load_safetensors(tmp_path, layers="mlp.fc")


@pytest.mark.parametrize("file", ["config", "quantize_config", "quant_config"])
def test_a_transform_at_the_top_of_a_file(tmp_path, file):
    write(tmp_path, layer("compressed")[0])
    (tmp_path / f"{file}.json").write_text(json.dumps(transform("input")))
    with pytest.raises(qt.Error, match=f"{file}.json has transform_config"):
        qt.load_safetensors(tmp_path)


def test_a_missing_shard_is_named_without_an_index(tmp_path):
    def add_shard(number):
        write(tmp_path, layer("modelopt", f"fc{number}")[0])
        (tmp_path / "model.safetensors").rename(tmp_path / f"m-0000{number}-of-00003.safetensors")

    add_shard(1)
    add_shard(3)
    with pytest.warns(UserWarning, match="files 'm-00002-of-00003.safetensors' are missing"):
        qt.load_safetensors(tmp_path)
    add_shard(2)
    assert len(qt.load_safetensors(tmp_path)) == 3


def weights(**arguments):
    arguments = {"type": "float", "num_bits": 4, "group_size": 16, **arguments}
    return {"config_groups": {"group_0": {"targets": ["Linear"], "weights": arguments}}}


COMPRESSED = {"quant_method": "compressed-tensors", "format": "nvfp4-pack-quantized"}
QUARK = {"quant_method": "quark"}
REFUSED = [
    ({"quant_algo": "NVFP4", "high_nibble_first": False}, "high_nibble_first False"),
    ({"quant_algo": "NVFP5"}, "NVFP5"),
    ({"quant_algo": "NVFP4_AWQ"}, "pre_quant_scale"),
    ({"quant_algo": "NVFP4_SVD"}, "low-rank"),
    ({"quant_algo": "FP8"}, "looks like nvfp4, but .*'FP8'"),
    ({"quant_algo": "MXFP4"}, "looks like nvfp4, but .*'MXFP4'"),
    ({"quant_algo": "NVFP4", "group_size": 8}, "group_size of 8"),
    ({"quant_algo": "NVFP4", "group_size": 32}, r"should have shape \(6, 3\)"),
    ({"quant_algo": "NVFP4", "has_zero_point": True}, "has_zero_point True"),
    ({"quant_algo": "NVFP4", "weight_scale_encoding": "zip"}, "weight_scale_encoding 'zip'"),
    ({"quantized_layers": {"fc": {"quant_algo": "NVFP4_SVD"}}}, r"quantized_layers\.fc.*SVD"),
    ({"quantized_layers": {"fc": {"quant_algo": "FP8"}}}, r"quantized_layers\.fc.*FP8"),
    ({"quantized_layers": {"norm": {"quant_algo": "NEW"}}}, r"quantized_layers\.norm.*NEW"),
    ({"modelopt_quant_config": {"quant_cfg": {"*": {"rotate": True}}}}, "rotation"),
    ({**COMPRESSED, **weights(type="int")}, "looks like nvfp4"),
    ({**COMPRESSED, **weights(), "format": "pack-quantized"}, "'pack-quantized'"),
    ({**COMPRESSED, **weights(symmetric=False)}, "symmetric False"),
    ({**COMPRESSED, **weights(actorder="group")}, "actorder 'group'"),
    ({**COMPRESSED, "sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24"),
    (transform("input", ["re:("]), "malformed target"),
    ({**QUARK, "algo_config": [{"name": "rotation", "r4": True}]}, "r4 True"),
    ({**QUARK, "algo_config": [{"name": "svdquant"}]}, "svdquant"),
    ({**QUARK, "export": {"weight_format": "fake_quantized"}}, "fake_quantized"),
    ({"quant_method": "auto-round", "rotation_config": {"block_size": 32}}, "rotation_config"),
    ({"quant_method": "auto-round", "bits": 4, "data_type": "nvfp4_v2"}, "nvfp4_v2"),
    ({"quant_method": "bitsandbytes", "bnb_4bit_quant_type": "fp4"}, "not e2m1"),
    ({"quant_method": "gptq"}, "gptq"),
]


@pytest.mark.parametrize(("config", "message"), REFUSED)
@pytest.mark.parametrize("place", ["config", "text_config", "header", "hf_quant_config"])
def test_settings_that_are_refused(tmp_path, place, config, message):
    tensors = {**layer("modelopt")[0], "norm.weight": torch.ones(4)}
    section = {"quantization_config": config}
    arguments = {
        "config": {"config": config},
        "text_config": {"params": {"text_config": section}},
        "header": {"header": section},
        "hf_quant_config": {"hf_quant_config": {"quantization": config}},
    }[place]
    with pytest.raises(qt.Error, match=message):
        qt.load_safetensors(write(tmp_path, tensors, **arguments))


@pytest.mark.parametrize(
    "header",
    [
        {"nibble_order": "high"},
        {"scale_layout": "tiled"},
        {"note": "swizzled for CUTLASS"},
        {"format": "marlin"},
        {"_quantization_metadata": {"format_version": "2.0"}},
        {"_quantization_metadata": {"layers": {"fc": {"format": "nvfp4", "hi_first": True}}}},
        {"_quantization_metadata": {"layers": {"fc": {"format": "nvfp4_v2"}}}},
        {"_quantization_metadata": "{"},
    ],
)
def test_headers_that_are_refused(tmp_path, header):
    with pytest.raises(qt.Error, match=next(iter(header))):
        qt.load_safetensors(write(tmp_path, layer("modelopt")[0], header=header))


def test_a_setting_in_the_index(tmp_path):
    tensors = layer("modelopt")[0]
    index = {"weight_map": dict.fromkeys(tensors, "model.safetensors"), "metadata": {"packing": 2}}
    with pytest.raises(qt.Error, match=r"index\.json has metadata\.packing 2"):
        qt.load_safetensors(write(tmp_path, tensors, **{"model.safetensors.index": index}))


def test_an_excluded_layer_may_keep_another_format(tmp_path):
    tensors, values = layer("modelopt-mx")
    write(tmp_path, tensors, {"quant_algo": "NVFP4", "exclude_modules": ["f*"]})
    assert_holds(qt.load_safetensors(tmp_path), fc=values)


def test_awq_layers_whose_factor_was_folded_can_be_chosen(tmp_path):
    tensors, values = layer("modelopt")
    scaled = {**layer("modelopt", "up")[0], "up.pre_quant_scale": torch.ones(96)}
    write(tmp_path, {**tensors, **scaled}, {"quant_algo": "NVFP4_AWQ", "pre_quant_scale": True})
    assert_holds(qt.load_safetensors(tmp_path, layers="fc"), fc=values)
    with pytest.raises(qt.Error, match=r"'up\.pre_quant_scale'"):
        qt.load_safetensors(tmp_path)


def mutants(value):
    """Each has one part replaced with a value of another type."""
    yield from (None, True, -1, 0.5, "text", [], [1], ["re:"], {"new": 1})
    for key in (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        for part in mutants(value[key]):
            mutant = copy.copy(value)
            mutant[key] = part
            yield mutant


def test_no_damage_to_settings_escapes_as_another_exception(tmp_path):
    tensors, values = layer("modelopt")
    write(tmp_path, tensors)
    outcomes = set()
    for config, _ in REFUSED:
        for mutant in mutants(config):
            (tmp_path / "config.json").write_text(json.dumps({"quantization_config": mutant}))
            try:
                assert_holds(qt.load_safetensors(tmp_path), fc=values)
                outcomes.add("loaded")
            except qt.Error:
                outcomes.add("refused")
    assert outcomes == {"loaded", "refused"}


NAMES = ("layers.1.up", "layers.1.down", "layers.10.up", "odd[0]")


@pytest.mark.parametrize(
    ("layers", "chosen"),
    [
        ("layers.1.up", [0]),
        ("*.up", [0, 2]),
        (iter(["layers.1.*", "odd[0]"]), [0, 1, 3]),
        (lambda name: name.endswith("down"), [1]),
        ("*", [0, 1, 2, 3]),
        ([], []),
    ],
)
def test_choosing_layers(tmp_path, layers, chosen):
    parts = [layer("modelopt", name, seed) for seed, name in enumerate(NAMES)]
    tensors = {name: tensor for each, _ in parts for name, tensor in each.items()} | fp8_layer("q")
    loaded = qt.load_safetensors(write(tmp_path, tensors), layers=layers)
    assert_weights(loaded, {NAMES[index]: parts[index][1] for index in chosen})
    assert {*loaded.left_out, *(name for i in chosen for name in parts[i][0])} == {*tensors}


@pytest.mark.parametrize("name", ["fd", "q", "x*"])
def test_choosing_what_is_not_there(tmp_path, name):
    write(tmp_path, {**layer("modelopt")[0], **fp8_layer("q")})
    with pytest.raises(qt.Error, match=f"{re.escape(repr(name))}, which matches no.*has 'fc'"):
        qt.load_safetensors(tmp_path, layers=["fc", name])
