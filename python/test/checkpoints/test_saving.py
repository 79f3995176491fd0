"""`save_safetensors`, held against the loader and against the package `safetensors`."""

import os

import numpy as np
import pytest

import quartile as qt


def make(rng, format, shape=(24, 64), **options):
    return qt.quantize(rng.standard_normal(shape) * rng.uniform(0.01, 9), format, **options)


def test_every_bit_comes_back(tmp_path, rng):
    layers = {f"layers.{i}.fc": make(rng, "nvfp4") for i in range(40)}
    layers |= {
        "rows": make(rng, "nvfp4", (300, 32), global_scale="row"),
        "experts.up_proj": qt.cat([make(rng, "nvfp4")[None] for _ in range(3)]),
        "packed": qt.pack(make(rng, "mxfp4"), target="sm_90a"),
        "sliced": make(rng, "mxfp8", scale_layout="natural")[::2, 32:],
    }
    scales = {name: float(np.float32(rng.random())) for name in list(layers)[:40]}
    norm = {"norm.weight": np.ones(3, np.float16)}
    qt.save_safetensors(layers | norm, tmp_path / "a.safetensors", activation_scales=scales)
    qt.save_safetensors(qt.load_safetensors(tmp_path / "a.safetensors"), tmp_path / "b")
    loaded = qt.load_safetensors(tmp_path / "b")
    assert loaded.keys() == layers.keys() and loaded.activation_scales == scales
    for name, layer in layers.items():
        np.testing.assert_array_equal(loaded[name].dequantize(), layer.dequantize(), strict=True)


def test_compressed_tensors_decodes_a_layer(tmp_path, rng):
    torch = pytest.importorskip("torch")
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import preset_name_to_scheme
    from safetensors.torch import load_file

    w = make(rng, "nvfp4")
    qt.save_safetensors({"fc": w}, tmp_path)
    state = {name[3:]: each for name, each in load_file(tmp_path / "model.safetensors").items()}
    decoder = BaseCompressor.get_value_from_registry("nvfp4-pack-quantized")
    found = decoder.decompress(state, preset_name_to_scheme("NVFP4A16", ["Linear"]))["weight"]
    torch.testing.assert_close(found.float(), torch.from_numpy(w.dequantize()), rtol=0.01, atol=0)


def test_a_failure_leaves_the_old_file(tmp_path, rng, monkeypatch):
    good, file = make(rng, "nvfp4"), tmp_path / "model.safetensors"
    qt.save_safetensors({"fc": good}, file)
    before = file.read_bytes()
    for message, layers in [
        ("no scheme can store", {"fc": make(rng, "mxfp4", global_scale=2.0)}),
        ("NaN scale", {"fc": qt.quantize(np.full((2, 16), np.nan), "nvfp4")}),
        ("would be stored as", {"fc": good, "fc.weight_scale": np.ones(1)}),
        ("must be a NumPy", {"fc": "weights"}),
        ("must be a dictionary", [good]),
    ]:
        with pytest.raises(qt.Error, match=message):
            qt.save_safetensors(layers, file)

    def fail(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="no space"):
        qt.save_safetensors({"other": good}, file)
    assert list(tmp_path.iterdir()) == [file] and file.read_bytes() == before


def test_layers_are_read_one_at_a_time(tmp_path, rng):
    layers = {name: make(rng, "nvfp4") for name in "ab"}
    qt.save_safetensors(layers, tmp_path, activation_scales={"a": 0.5})
    with qt.open_safetensors(tmp_path) as stored:
        assert stored.formats == dict.fromkeys("ab", "nvfp4")
        assert stored.activation_formats == {"a": "nvfp4"}
        np.testing.assert_array_equal(stored["b"].dequantize(), layers["b"].dequantize())
