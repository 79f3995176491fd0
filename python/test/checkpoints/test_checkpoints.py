"""Files, shards and damage."""

import json

import numpy as np
import pytest
import torch
from checkpoint_files import assert_holds, layer, write
from safetensors.torch import save_file, save_model

import quartile as qt

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize(
    "scheme",
    [
        "modelopt",
        "compressed",
        "compressed-mx",
        "modelopt-mx",
        "mxfp8",
        "gpt-oss",
        "gpt-oss-hf",
        "deepseek",
        "deepseek-hf",
        "ling",
    ],
)
def test_schemes(file, scheme, device):
    tensors, values = layer(scheme)
    save_file({**tensors, "norm.weight": torch.ones(4, dtype=torch.bfloat16)}, file)
    loaded = qt.load_safetensors(file, device=device)
    assert list(loaded) == ["fc"]
    assert isinstance(loaded["fc"].data, torch.Tensor if device else np.ndarray)
    np.testing.assert_array_equal(loaded["fc"].dequantize(), values)


@pytest.mark.parametrize(
    ("scheme", "values"), [("modelopt", "fc.weight"), ("compressed", "fc.weight_packed")]
)
def test_known_bytes(file, scheme, values):
    tensors = layer(scheme)[0]
    tensors[values] = torch.tensor([list(bytes.fromhex("10325476A9CBED0F"))], dtype=torch.uint8)
    tensors["fc.weight_scale"] = torch.tensor([[2.0]]).to(torch.float8_e4m3fn)
    save_file(tensors, file)
    sizes = [0.25, 0.5, 0.75, 1, 1.5, 2, 3]
    expected = [[0, *sizes, *(-size for size in sizes), 0]]
    np.testing.assert_array_equal(qt.load_safetensors(file)["fc"].dequantize(), expected)


def test_a_layer_split_over_shards(tmp_path):
    tensors, values = layer("modelopt")
    places = {name: f"part {index}.safetensors" for index, name in enumerate(tensors)}
    for name, place in places.items():
        save_file({name: tensors[name]}, tmp_path / place)
    np.testing.assert_array_equal(qt.load_safetensors(tmp_path)["fc"].dequantize(), values)

    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": places}))
    for path in (tmp_path, index):
        np.testing.assert_array_equal(qt.load_safetensors(path)["fc"].dequantize(), values)

    (tmp_path / places["fc.weight_scale"]).unlink()
    with pytest.raises(qt.Error, match=r"'fc\.weight_scale'"):
        qt.load_safetensors(tmp_path)
    index.write_text(json.dumps({"weight_map": {"fc.weight": "../other.safetensors"}}))
    with pytest.raises(qt.Error, match="outside its folder"):
        qt.load_safetensors(tmp_path)


def test_a_global_scale_for_each_row(file):
    tensors, values = layer("compressed")
    divisors = torch.tensor([2.0, 2, 2, 4, 4, 4])
    save_file({**tensors, "fc.weight_global_scale": divisors}, file)
    expected = values * 4 / divisors.numpy()[:, None]
    np.testing.assert_array_equal(qt.load_safetensors(file)["fc"].dequantize(), expected)


def nan_scales(dtype):
    return torch.full((6, 6 if dtype != torch.uint8 else 3), 0xFF, dtype=torch.uint8).view(dtype)


@pytest.mark.parametrize(
    ("scheme", "name", "tensor", "message"),
    [
        ("modelopt", "fc.weight_scale", nan_scales(torch.float8_e4m3fn), "NaN scale"),
        ("compressed-mx", "fc.weight_scale", nan_scales(torch.uint8), "NaN scale"),
        ("modelopt", "fc.weight_scale_2", torch.tensor(torch.nan), "NaN"),
        ("compressed", "fc.weight_global_scale", torch.zeros(1), "infinite"),
        ("compressed", "fc.weight_global_scale", torch.ones(4), r"shape \(4,\)"),
        ("compressed", "fc.weight_packed", torch.ones(6, 12, dtype=torch.int32), "unknown"),
        ("mxfp8", "fc.weight_scale", torch.tensor(0.5), "unknown"),
        ("mxfp8", "fc.weight_scale", torch.ones(6, 3), "unknown"),
        ("mxfp8", "fc.weight_scale_2", torch.tensor(0.5), "unknown"),
        ("modelopt-mx", "fc.weight_scale", torch.ones(6, 3, dtype=torch.int8), "unknown"),
        ("modelopt", "fc.pre_quant_scale", torch.ones(96), "unknown"),
        ("modelopt", "fc.weight_scale", torch.ones(6, 1), "unknown"),
    ],
)
def test_errors_name_the_tensor(file, scheme, name, tensor, message):
    save_file({**layer(scheme)[0], name: tensor}, file)
    with pytest.raises(qt.Error, match=message) as caught:
        qt.load_safetensors(file)
    assert repr(name) in str(caught.value)


@pytest.mark.parametrize(
    ("scheme", "lost"), [("modelopt", "weight_scale_2"), ("compressed", "weight_global_scale")]
)
def test_nvfp4_without_its_global_scale_is_not_taken_for_mxfp4(file, scheme, lost):
    tensors = layer(scheme)[0]
    del tensors[f"fc.{lost}"]
    save_file(tensors, file)
    with pytest.raises(qt.Error, match=r"'fc\.weight_scale'.*incomplete"):
        qt.load_safetensors(file)


def test_an_unknown_algorithm(file):
    save_file(layer("modelopt")[0], file)
    settings = {"quantization": {"quant_algo": "NVFP4_SVD"}}
    file.with_name("hf_quant_config.json").write_text(json.dumps(settings))
    with pytest.raises(qt.Error, match=r"'fc\.weight'.*NVFP4_SVD"):
        qt.load_safetensors(file)


def test_every_truncation_is_refused(file):
    save_file(layer("modelopt")[0], file)
    whole = file.read_bytes()
    for size in range(0, len(whole), 7):
        file.write_bytes(whole[:size])
        with pytest.raises(qt.Error, match="truncated") as caught:
            qt.load_safetensors(file)
    assert "tensor 'fc." in str(caught.value)


def write_shards(folder, shards, omitted=()):
    places = {}
    for number, tensors in enumerate(shards):
        save_file(tensors, folder / f"{number}.safetensors")
        places.update({name: f"{number}.safetensors" for name in tensors if name not in omitted})
    index = {"metadata": {"total_size": 1}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def test_a_tensor_that_the_index_omits_still_counts(tmp_path):
    tensors = {**layer("modelopt")[0], "fc.pre_quant_scale": torch.ones(96)}
    write_shards(tmp_path, [tensors], omitted=["fc.pre_quant_scale"])
    with pytest.raises(qt.Error, match=r"'fc\.pre_quant_scale'"):
        qt.load_safetensors(tmp_path)


def test_a_file_that_the_index_omits_is_named(tmp_path):
    tensors, values = layer("modelopt")
    write_shards(tmp_path, [tensors])
    save_file(layer("modelopt", "draft")[0], tmp_path / "draft.safetensors")
    with pytest.warns(UserWarning, match=r"'draft\.safetensors' are left out"):
        assert_holds(qt.load_safetensors(tmp_path), fc=values)


def test_one_shard_loads_only_if_its_layers_are_whole(tmp_path):
    tensors, values = layer("modelopt")
    write_shards(tmp_path, [tensors, {"fc.bias": torch.ones(6), "fc.input_scale": torch.ones(1)}])
    assert_holds(qt.load_safetensors(tmp_path / "0.safetensors"), fc=values)
    write_shards(tmp_path, [tensors, {"fc.pre_quant_scale": torch.ones(96)}])
    with pytest.raises(qt.Error, match=r"'fc\.pre_quant_scale', in 1\.safetensors"):
        qt.load_safetensors(tmp_path / "0.safetensors")


def test_tied_layers(file):
    tensors, values = layer("modelopt")
    shared = torch.nn.Module()
    for name, tensor in tensors.items():
        shared.register_buffer(name.removeprefix("fc."), tensor)
    save_model(torch.nn.ModuleDict({"first": shared, "second": shared}), file)
    assert_holds(qt.load_safetensors(file), first=values, second=values)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_folder_as_windows_and_macos_leave_it(tmp_path, encoding):
    tensors, values = layer("modelopt")
    write(tmp_path, tensors)
    (tmp_path / "._model.safetensors").write_bytes(b"\0\5\26\7")
    settings = json.dumps({"quantization": {"quant_algo": "nvfp4", "group_size": "16"}}, indent=1)
    (tmp_path / "hf_quant_config.json").write_text(settings, encoding, newline="\r\n")
    assert_holds(qt.load_safetensors(tmp_path), fc=values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot read"),
        ("[]", "not a JSON object"),
        pytest.param("[" * 100_000, "cannot read", id="deep"),
        ('{"quantization": 4}', "should be an object"),
        ('{"quant_algo": "NVFP4_SVD", "quant_algo": "NVFP4"}', "two values"),
        ('{"quant_algo": "NVFP4", "ignore": "fc"}', "should be a list"),
        ('{"quant_algo": "NVFP4", "group_size": 1e999}', "should be an integer"),
    ],
)
def test_malformed_settings(tmp_path, text, message):
    write(tmp_path, layer("modelopt")[0])
    (tmp_path / "hf_quant_config.json").write_text(text)
    with pytest.raises(qt.Error, match=message) as caught:
        qt.load_safetensors(tmp_path)
    assert "hf_quant_config.json" in str(caught.value)


def test_settings_whose_download_failed(tmp_path):
    (write(tmp_path, layer("modelopt")[0]) / "config.json").symlink_to("missing blob")
    with pytest.raises(qt.Error, match=r"cannot read .*config\.json"):
        qt.load_safetensors(tmp_path)
