import json

import numpy as np
import pytest
import reference
import torch

import quartile as qt

save_file = pytest.importorskip("safetensors.torch").save_file


def layer(scheme, name="fc", seed=0):
    """The tensors of a layer as a scheme stores them, and the weights that they mean."""
    format = {"modelopt": "nvfp4", "compressed": "nvfp4", "mxfp8": "mxfp8"}.get(scheme, "mxfp4")
    shape = (3, 6, 96) if "gpt-oss" in scheme else (6, 96)
    data, scales = reference.random_bytes(np.random.default_rng(seed), shape, format)
    values = reference.decode(data, scales, format) * (0.25 if format == "nvfp4" else 1)
    data, scales = torch.from_numpy(data), torch.from_numpy(scales)
    e4m3, blocks = scales.view(torch.float8_e4m3fn), data.unflatten(-1, (3, -1))
    tensors = {
        "modelopt": {".weight": data, ".weight_scale": e4m3, ".weight_scale_2": torch.tensor(0.25)},
        "compressed": {
            ".weight_packed": data,
            ".weight_scale": e4m3,
            ".weight_global_scale": torch.tensor([4.0]),
        },
        "compressed-mx": {".weight_packed": data, ".weight_scale": scales},
        "modelopt-mx": {".weight": data, ".weight_scale": scales},
        "mxfp8": {".weight": data.view(torch.float8_e4m3fn), ".weight_scale": scales},
        "gpt-oss": {".blocks": blocks, ".scales": scales},
        "gpt-oss-hf": {"_blocks": blocks, "_scales": scales},
    }[scheme]
    return {name + ending: tensor for ending, tensor in tensors.items()}, values


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize(
    "scheme",
    ["modelopt", "compressed", "compressed-mx", "modelopt-mx", "mxfp8", "gpt-oss", "gpt-oss-hf"],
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
