"""Files that use ModelOpt's names for blocked scales, or for another order of nibbles."""

import json

import pytest
import torch
from checkpoint_files import assert_holds, blocked, layer, write

import quartile as qt

pytestmark = pytest.mark.filterwarnings("error")

LAYER_LIST = {"format_version": "1.0", "layers": {"fc": {"format": "nvfp4"}}}
MODELOPT_HEADER = {
    "quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"},
    "_quantization_metadata": LAYER_LIST,
}


def stored(layout, shape=(256, 128), swaps=False):
    tensors, values = layer("modelopt", shape=shape)
    if layout == "blocked":
        tensors["fc.weight_scale"] = blocked(tensors["fc.weight_scale"])
    if swaps:
        tensors["fc.weight"] = tensors["fc.weight"] // 16 + tensors["fc.weight"] % 16 * 16
    return tensors, values


def marker(**settings):
    return {"fc.comfy_quant": torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8)}


@pytest.mark.parametrize("layout", ["natural", "blocked"])
def test_the_caller_says_which_or_is_warned(tmp_path, layout):
    tensors, values = stored(layout)
    write(tmp_path, tensors, header=MODELOPT_HEADER)
    assert_holds(qt.load_safetensors(tmp_path, scale_layout=layout), fc=values)
    with pytest.warns(UserWarning, match="'fc' may be natural or blocked.*scale_layout=") as caught:
        loaded = qt.load_safetensors(tmp_path)
    assert [each.filename for each in caught] == [__file__]
    if layout == "natural":
        assert_holds(loaded, fc=values)


def test_an_ordinary_export_is_natural(tmp_path):
    tensors, values = stored("natural")
    write(tmp_path, tensors, {"quant_algo": "NVFP4"}, {"format": "pt"})
    assert_holds(qt.load_safetensors(tmp_path), fc=values)


@pytest.mark.parametrize("layout", ["natural", "blocked"])
@pytest.mark.parametrize(("shape", "columns"), [((48, 96), 6), ((128, 224), 16), ((128, 96), 16)])
def test_padding_shows_the_layout(tmp_path, shape, columns, layout):
    tensors, values = layer("modelopt", shape=shape)
    scales = tensors["fc.weight_scale"].view(torch.uint8)
    scales = torch.nn.functional.pad(scales, (0, columns - scales.shape[1]))
    tensors["fc.weight_scale"] = blocked(scales) if layout == "blocked" else scales
    write(tmp_path, tensors, header=MODELOPT_HEADER)
    assert_holds(qt.load_safetensors(tmp_path), fc=values)
    assert_holds(qt.load_safetensors(tmp_path, scale_layout=layout), fc=values)


def test_blocked_scales_of_an_unknown_writer(tmp_path):
    tensors, values = stored("blocked", (48, 96))
    with pytest.raises(qt.Error, match="pass scale_layout='blocked'"):
        qt.load_safetensors(write(tmp_path, tensors))
    assert_holds(qt.load_safetensors(tmp_path, scale_layout="blocked"), fc=values)


def test_modelopt_blocks_only_nvfp4(tmp_path):
    (tensors, values), (mx, mx_values) = stored("blocked"), layer("mxfp8", "mx", shape=(256, 128))
    write(
        tmp_path,
        {**tensors, **mx},
        header={"quantization_config": {"quant_algo": "MIXED_PRECISION"}},
    )
    assert_holds(qt.load_safetensors(tmp_path, scale_layout="blocked"), fc=values, mx=mx_values)


@pytest.mark.parametrize(("layout", "claim"), [("natural", "blocked"), ("blocked", "natural")])
def test_a_layout_that_the_shape_rules_out(tmp_path, layout, claim):
    write(tmp_path, stored(layout, (48, 96))[0])
    with pytest.raises(qt.Error, match=r"'fc\.weight_scale'.*should"):
        qt.load_safetensors(tmp_path, scale_layout=claim)


@pytest.mark.parametrize("shape", [(256, 128), (48, 96)])
def test_comfyui(tmp_path, shape):
    tensors, values = stored("blocked", shape, swaps=True)
    write(tmp_path, {**tensors, **marker(format="nvfp4")})
    assert_holds(qt.load_safetensors(tmp_path), fc=values)
    with pytest.raises(qt.Error, match=r"in dispute.*'fc\.comfy_quant'"):
        qt.load_safetensors(tmp_path, scale_layout="natural")


@pytest.mark.parametrize(
    "settings",
    [{"format": "nvfp4", "convrot": True}, {"format": "nvfp4", "new": 1}, {"format": "nf4"}, {}],
)
def test_comfyui_markers_that_are_refused(tmp_path, settings):
    write(tmp_path, {**stored("blocked", swaps=True)[0], **marker(**settings)})
    with pytest.raises(qt.Error, match=r"'fc\.comfy_quant'"):
        qt.load_safetensors(tmp_path)


def test_a_layer_list_alone_leaves_the_nibbles_open(tmp_path):
    tensors, values = stored("blocked", swaps=True)
    write(tmp_path, tensors, header={"_quantization_metadata": LAYER_LIST})
    with pytest.warns(UserWarning, match="nibble_order="):
        qt.load_safetensors(tmp_path, scale_layout="blocked")
    loaded = qt.load_safetensors(tmp_path, scale_layout="blocked", nibble_order="high_first")
    assert_holds(loaded, fc=values)


def test_natural_scales_settle_the_nibbles(tmp_path):
    tensors, values = stored("natural")
    write(tmp_path, tensors, header={"_quantization_metadata": LAYER_LIST})
    assert_holds(qt.load_safetensors(tmp_path, scale_layout="natural"), fc=values)


def test_settings_that_give_both(tmp_path):
    tensors, values = stored("blocked", swaps=True)
    config = {"swap_weight_nibbles": True, "checkpoint_weight_scale_layout": "swizzled"}
    write(tmp_path, tensors, {"quant_algo": "NVFP4", **config}, MODELOPT_HEADER)
    assert_holds(qt.load_safetensors(tmp_path), fc=values)


@pytest.mark.parametrize("argument", ["scale_layout", "nibble_order", "layers"])
def test_bad_arguments(tmp_path, argument):
    with pytest.raises(ValueError, match=f"{argument} must be"):
        qt.load_safetensors(write(tmp_path, stored("natural")[0]), **{argument: 4})
