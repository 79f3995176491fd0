"""Writes small checkpoints as each writer would, without its library."""

import json

import numpy as np
import reference
import torch
from safetensors.torch import save_file

E4M3, E8M0 = torch.float8_e4m3fn, torch.float8_e8m0fnu


def random_parts(format, shape=(6, 96), seed=0):
    """Data bytes, natural scale bytes, and the values that they mean."""
    data, scales = reference.random_bytes(np.random.default_rng(seed), shape, format)
    return torch.from_numpy(data), torch.from_numpy(scales), reference.decode(data, scales, format)


def named(stem, parts):
    return {stem + ending: tensor for ending, tensor in parts.items()}


def layer(scheme, name="fc", seed=0, shape=None):
    """The tensors of a layer as a scheme stores them, and the weights that they mean."""
    format = {"modelopt": "nvfp4", "compressed": "nvfp4", "mxfp8": "mxfp8"}.get(scheme, "mxfp4")
    shape = shape or ((3, 6, 96) if "gpt-oss" in scheme else (6, 96))
    data, scales, values = random_parts(format, shape, seed)
    e4m3, blocks = scales.view(E4M3), data.unflatten(-1, (scales.shape[-1], -1))
    parts = {
        "modelopt": {".weight": data, ".weight_scale": e4m3, ".weight_scale_2": torch.tensor(0.25)},
        "compressed": {
            ".weight_packed": data,
            ".weight_scale": e4m3,
            ".weight_global_scale": torch.tensor([4.0]),
        },
        "compressed-mx": {".weight_packed": data, ".weight_scale": scales},
        "modelopt-mx": {".weight": data, ".weight_scale": scales},
        "mxfp8": {".weight": data.view(E4M3), ".weight_scale": scales},
        "gpt-oss": {".blocks": blocks, ".scales": scales},
        "gpt-oss-hf": {"_blocks": blocks, "_scales": scales},
        "deepseek": {".weight": data.view(torch.int8), ".scale": scales.view(E8M0)},
        "deepseek-hf": {"": data.view(torch.int8), "_scale_inv": scales.view(E8M0)},
        "ling": {".weight": data, ".weight_scale_inv": scales},
    }[scheme]
    return named(name, parts), values * (0.25 if format == "nvfp4" else 1)


def fp8_layer(name):
    parts = {".weight_scale": torch.tensor(0.5), ".input_scale": torch.tensor(0.5)}
    return named(name, {".weight": torch.ones(6, 96).to(E4M3), **parts})


def blocked(scales):
    """As a padded matrix."""
    atoms = reference.blocked(scales.view(torch.uint8).numpy(), padding=0)
    matrix = atoms.reshape(*scales.shape[:-2], atoms.shape[-5] * 128, -1)
    return torch.from_numpy(matrix).view(scales.dtype)


def write(folder, tensors, config=None, header=None, **files):
    """`config` is the quantization_config, and each further argument is a JSON file."""
    header = {k: v if isinstance(v, str) else json.dumps(v) for k, v in (header or {}).items()}
    tensors = {name: tensor.clone().contiguous() for name, tensor in tensors.items()}
    save_file(tensors, folder / "model.safetensors", header or None)
    if config is not None:
        files["config"] = {"quantization_config": config}
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    return folder


def assert_holds(loaded, **expected):
    assert_weights(loaded, expected)


def assert_weights(loaded, expected):
    assert sorted(loaded) == sorted(expected)
    for name, values in expected.items():
        assert loaded[name].scale_layout == "natural"
        assert loaded[name].shape == values.shape
        np.testing.assert_array_equal(loaded[name].dequantize(), values)
