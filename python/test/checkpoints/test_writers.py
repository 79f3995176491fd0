"""The names and conventions of each writer, and the scales of activations."""

import json

import numpy as np
import pytest
import reference
import torch
from checkpoint_files import (
    E4M3,
    assert_holds,
    assert_weights,
    blocked,
    fp8_layer,
    layer,
    named,
    random_parts,
    write,
)

import quartile as qt
from quartile.torch import QuantizedLinear

pytestmark = pytest.mark.filterwarnings("error::quartile.errors.CheckpointWarning")

EXPERTS = "mlp.experts.gate_up_proj"
EACH_EXPERT = torch.tensor([0.5, 2, 4])


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("is_transposed", [True, False])
@pytest.mark.parametrize("rows", [6, 48, 96])
@pytest.mark.parametrize("factor", [torch.tensor(0.5), EACH_EXPERT, EACH_EXPERT.view(3, 1, 1)])
def test_modelopt_fused_experts(tmp_path, factor, rows, is_transposed, device):
    data, scales, values = random_parts("nvfp4", (3, rows, 96))
    if is_transposed:
        data, scales = data.mT, scales.mT
    parts = {"": data, "_weight_scale": scales.view(E4M3), "_weight_scale_2": factor}
    ordinary, weights = layer("modelopt")
    extras = {"_input_scale": torch.tensor(0.125), "_bias": torch.ones(3, rows)}
    write(tmp_path, {**ordinary, **named(EXPERTS, {**parts, **extras})})
    loaded = qt.load_safetensors(tmp_path, device=device)
    assert_weights(loaded, {"fc": weights, EXPERTS: values * factor.view(-1, 1, 1).numpy()})
    assert loaded.activation_scales == {EXPERTS: 0.125}
    assert loaded.left_out == {f"{EXPERTS}_bias": "not block-scaled"}


def test_loaded_experts_multiply(tmp_path, device, rng):
    data, scales, values = random_parts("nvfp4", (3, 40, 64))
    parts = {"": data.mT, "_weight_scale": scales.mT.view(E4M3), "_weight_scale_2": EACH_EXPERT}
    weights = qt.load_safetensors(write(tmp_path, named(EXPERTS, parts)))[EXPERTS]
    x = rng.standard_normal((3, 8, 64)).astype(np.float16)
    found = device.get(qt.ops.gemm(device.put(x), device.put(weights), out_dtype="float32"))
    expected = x @ values.mT * EACH_EXPERT.view(3, 1, 1).numpy()
    assert reference.relative_error(found, expected) < 1e-3


def test_experts_whose_blocks_lie_across_k(tmp_path):
    data, scales, _ = random_parts("mxfp4", (3, 64, 96))
    write(tmp_path, named(EXPERTS, {"": data, "_weight_scale": scales}))
    (tmp_path / "config.json").write_text(
        json.dumps({"text_config": {"model_type": "llama4_text"}})
    )
    with pytest.raises(qt.Error, match="along the output features"):
        qt.load_safetensors(tmp_path)


def test_a_global_scale_for_the_gate_and_one_for_the_linear_part(tmp_path):
    tensors, values = layer("compressed", EXPERTS, shape=(3, 6, 96))
    divisors = torch.tensor([[1.0, 2], [4, 8], [2, 2]])
    write(tmp_path, {**tensors, f"{EXPERTS}.weight_global_scale": divisors})
    expected = values * 4 / divisors.numpy().repeat(3, 1)[..., None]
    assert_weights(qt.load_safetensors(tmp_path), {EXPERTS: expected})


@pytest.mark.parametrize("file", ["hf_quant_config", "config"])
def test_modelopt_mixed_precision(tmp_path, file):
    tensors, values = layer("modelopt", "mlp.up")
    layers = {"attn.q": {"quant_algo": "FP8"}, "mlp": {"quant_algo": "NVFP4", "group_size": 16}}
    settings = {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}
    write(tmp_path, {**tensors, **fp8_layer("attn.q")})
    key = "quantization" if file == "hf_quant_config" else "quantization_config"
    (tmp_path / f"{file}.json").write_text(json.dumps({key: settings}))
    with pytest.warns(UserWarning, match=r"'attn\.q' are left out"):
        loaded = qt.load_safetensors(tmp_path)
    assert_weights(loaded, {"mlp.up": values})
    assert loaded.left_out == dict.fromkeys(fp8_layer("attn.q"), "another format")


def test_modelopt_blocks_of_32_with_fp8_inputs(tmp_path):
    tensors, _ = layer("modelopt")
    scales = tensors["fc.weight_scale"][:, ::2]
    tensors.update({"fc.weight_scale": scales, "fc.input_scale": torch.tensor(21 / 448)})
    write(tmp_path, tensors, {"quant_algo": "W4A8_NVFP4_FP8", "group_size": 32})
    loaded = qt.load_safetensors(tmp_path)
    repeated = scales.view(torch.uint8).numpy().repeat(2, 1)
    assert_holds(loaded, fc=reference.decode(tensors["fc.weight"].numpy(), repeated, "nvfp4") / 4)
    assert loaded.activation_scales == {"fc": pytest.approx(21 / 2688)}


@pytest.mark.parametrize(
    ("scheme", "ending", "stored"),
    [
        ("modelopt", "input_scale", 21 / 2688),
        ("modelopt", "input_scale_2", 21 / 2688),
        ("compressed", "input_global_scale", [2688 / 21]),
    ],
)
def test_activation_scales_have_one_convention(tmp_path, scheme, ending, stored):
    tensors = {
        **layer(scheme)[0],
        **layer(scheme, "other")[0],
        f"fc.{ending}": torch.tensor(stored),
    }
    loaded = qt.load_safetensors(write(tmp_path, tensors))
    assert loaded.activation_scales == {"fc": 21 / 2688}
    assert not loaded.left_out


def test_an_activation_scale_reaches_the_linear_layer(tmp_path, target):
    tensors, values = layer("compressed")
    x = torch.randn(4, 96, generator=torch.Generator().manual_seed(0))
    write(tmp_path, {**tensors, "fc.input_global_scale": 2688 / x.abs().max()})
    loaded = qt.load_safetensors(tmp_path, device="cpu")
    scale = loaded.activation_scales["fc"]
    linear = QuantizedLinear(loaded["fc"], activation_format="nvfp4", activation_scale=scale)
    assert reference.relative_error(linear(x).numpy(), x.numpy() @ values.T) < 0.15


@pytest.mark.parametrize("stored", [0.0, torch.nan, -1.0, [1.0] * 96])
def test_an_unusable_activation_scale_is_named(tmp_path, stored):
    tensors, values = layer("modelopt")
    write(tmp_path, {**tensors, "fc.input_scale": torch.tensor(stored)})
    with pytest.warns(UserWarning, match=r"'fc\.input_scale' are left out"):
        loaded = qt.load_safetensors(tmp_path)
    assert_holds(loaded, fc=values)
    assert not loaded.activation_scales


def group(targets, **weights):
    return {"targets": targets, "weights": {"type": "float", "num_bits": 4, **weights}}


def test_compressed_tensors_mixed_groups(tmp_path):
    (nv, nv_values), (mx, mx_values) = layer("compressed", "nv"), layer("compressed-mx", "mx")
    parts = {".weight_packed": torch.ones(6, 12, dtype=torch.int32), ".weight_scale": torch.ones(6)}
    six_bits = {
        ".weight_packed": torch.ones(6, 72).byte(),
        ".weight_scale": torch.ones(6, 3).byte(),
    }
    groups = {
        "a": group(["Linear"], group_size=16, strategy="tensor_group"),
        "b": group(["re:m.$"], group_size=32, strategy="group"),
        "c": group(["int"], type="int", symmetric=False, actorder="group"),
        "d": group(["six"], num_bits=6, group_size=32),
    }
    config = {"format": "mixed-precision", "config_groups": groups}
    write(tmp_path, {**nv, **mx, **named("int", parts), **named("six", six_bits)}, config)
    with pytest.warns(UserWarning, match="'int', 'six' are left out"):
        assert_holds(qt.load_safetensors(tmp_path), nv=nv_values, mx=mx_values)


def test_deepseek_with_nvfp4_experts(tmp_path):
    experts, values = layer("modelopt", "layers.0.experts.0.w1")
    draft, draft_values = layer("deepseek", "mtp.0.experts.0.w1")
    attention = {"wq.weight": torch.ones(128, 128).to(E4M3), "wq.scale": torch.ones(1, 1).byte()}
    norm = {"norm.weight": torch.ones(4), "norm.scale": torch.ones(4)}
    config = {
        "quant_method": "fp8",
        "scale_fmt": "ue8m0",
        "weight_block_size": [128, 128],
        "moe_quant_algo": "NVFP4",
        "config_groups": {"group_0": group(["Linear"], group_size=16)},
        "quantized_layers": {"layers.0.experts": {"quant_algo": "NVFP4"}},
    }
    write(tmp_path, {**experts, **draft, **attention, **norm}, config)
    with pytest.warns(UserWarning, match="'wq' are left out"):
        loaded = qt.load_safetensors(tmp_path)
    assert_weights(loaded, {"layers.0.experts.0.w1": values, "mtp.0.experts.0.w1": draft_values})


def test_inkling(tmp_path):
    data, scales, values = random_parts("nvfp4", (3, 6, 96))
    first = {
        "": data,
        ".scale": scales.view(E4M3),
        ".scale2": EACH_EXPERT,
        ".input_amax": EACH_EXPERT * 2688,
        ".original_shape": torch.tensor([3, 6, 96]),
    }
    second = {
        "": data,
        "_scale": scales.view(E4M3),
        "_amax": EACH_EXPERT * 1536,
        "_outer_scale_denominator": torch.tensor([1536.0]),
    }
    write(tmp_path, {**named("a.experts.w2_weight", first), **named("b.experts.w2_weight", second)})
    loaded, expected = qt.load_safetensors(tmp_path), values * EACH_EXPERT.view(3, 1, 1).numpy()
    assert_weights(loaded, {"a.experts.w2_weight": expected, "b.experts.w2": expected})
    np.testing.assert_array_equal(loaded.activation_scales["a.experts.w2_weight"], EACH_EXPERT)


MX_STAGE = {"dtype": "fp4", "qscheme": "per_group", "group_size": 32, "scale_format": "e8m0"}


@pytest.mark.parametrize(
    ("scheme", "files"),
    [
        (
            "modelopt-mx",
            {"config": {"quant_method": "quark", "global_quant_config": {"weight": MX_STAGE}}},
        ),
        (
            "compressed-mx",
            {"config": {"quant_method": "auto-round", "bits": 4, "data_type": "mx_fp"}},
        ),
        ("gpt-oss-hf", {"config": {"quant_method": "mxfp4", "modules_to_not_convert": ["head"]}}),
        ("modelopt-mx", {"quant_model_description": {"fc.weight": "W4A8_MXFP", "version": "1.0"}}),
        ("compressed", {"params": {"quantization": {"format": "nvfp4-pack-quantized"}}}),
    ],
)
def test_settings_of_other_writers(tmp_path, scheme, files):
    tensors, values = layer(scheme)
    assert_holds(qt.load_safetensors(write(tmp_path, tensors, **files)), fc=values)


@pytest.mark.parametrize("has_settings", [True, False])
@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_fp_quant(tmp_path, format, has_settings):
    data, scales, values = random_parts(format)
    parts = {
        ".qweight": data,
        ".scales": scales,
        ".weight_global_scale": torch.tensor([4.0]).bfloat16(),
        ".act_global_scale": torch.tensor([8.0]).bfloat16(),
        ".forward_hadamard_matrix": torch.eye(2).bfloat16(),
        ".backward_hadamard_matrix": torch.eye(2).bfloat16(),
    }
    config = {"quant_method": "fp_quant", "forward_dtype": format} if has_settings else None
    loaded = qt.load_safetensors(write(tmp_path, named("fc", parts), config))
    assert_holds(loaded, fc=values / 4)
    assert loaded.activation_scales == ({"fc": 0.125} if format == "nvfp4" else {})

    parts[".forward_hadamard_matrix"] = torch.tensor([[1, 1], [1, -1]]) / 2**0.5
    with pytest.raises(qt.Error, match=r"'fc\.forward_hadamard_matrix' rotates"):
        qt.load_safetensors(write(tmp_path, named("fc", parts), config))


@pytest.mark.parametrize(("rule", "divisor"), [("mse", 1536), ("static_4", 1792)])
@pytest.mark.parametrize("experts", [(), (2,)])
def test_four_over_six(tmp_path, experts, rule, divisor):
    data, scales, values = random_parts("nvfp4", (*experts, 128, 128))
    parts = {
        "_values": data,
        "_scale_factors": blocked(scales).flatten(-2).view(E4M3),
        "_amax": torch.full((*experts, 1), divisor / 4),
        "_metadata": torch.tensor(
            [[100, 96, 128, 128]] * 2 if experts else [100, 96, 128, 128, 1, 1]
        ),
    }
    tensors = named("fc.quantized_down_proj" if experts else "fc.quantized_weight", parts)
    with pytest.raises(qt.Error, match="settings that give its format are missing"):
        qt.load_safetensors(write(tmp_path, tensors))
    write(tmp_path, tensors, {"quant_method": "fouroversix", "scale_rule": rule})
    name = "fc.down_proj" if experts else "fc"
    assert_weights(qt.load_safetensors(tmp_path), {name: values[..., :100, :96] / 4})
    write(tmp_path, tensors, {"quant_method": "fouroversix", "dtype": "if4"})
    with pytest.raises(qt.Error, match="holds no NVFP4"):
        qt.load_safetensors(tmp_path)


@pytest.mark.parametrize("is_swizzled", [False, True])
@pytest.mark.parametrize("shape", [(128, 128), (40, 96), (2, 100, 128)])
@pytest.mark.parametrize("kind", ["nvfp4", "nvfp4 with one level", "mxfp4", "mxfp8"])
def test_torchao(tmp_path, kind, shape, is_swizzled):
    """The library itself writes these."""
    from torchao.prototype.mx_formats.mx_tensor import MXTensor
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
    from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict

    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    if kind.startswith("nvfp4"):
        factors = (torch.tensor(2.0**-8), torch.tensor(0.125)) if kind == "nvfp4" else ()
        weight = NVFP4Tensor.to_nvfp4(x, 16, *factors, is_swizzled_scales=is_swizzled)
    else:
        element = torch.float4_e2m1fn_x2 if kind == "mxfp4" else E4M3
        weight = MXTensor.to_mx(x, element, is_swizzled_scales=is_swizzled)
    tensors, header = flatten_tensor_state_dict({"fc.weight": weight, "fc.bias": torch.ones(4)})
    loaded = qt.load_safetensors(write(tmp_path, tensors, {"quant_method": "torchao"}, header))
    assert_holds(loaded, fc=weight.dequantize(torch.float32).numpy())
    assert loaded.activation_scales == ({"fc": 0.125} if kind == "nvfp4" else {})

    with pytest.raises(qt.Error, match="settings that give its format are missing"):
        qt.load_safetensors(write(tmp_path, tensors))
    if tensors.pop("fc._weight_per_tensor_scale", None) is not None:
        with pytest.raises(qt.Error, match=r"per_tensor_scale' is missing"):
            qt.load_safetensors(write(tmp_path, tensors, header=header))


def encode_scales(scales, encoding):
    """Each as its row's least scale plus an offset, or as an exception."""
    bases = scales.min(1)
    offsets = scales - bases[:, None]
    is_exception = offsets > 15
    offsets[is_exception] = 0

    def pack(nibbles):
        return np.array(nibbles[::2], np.uint8) | np.array(nibbles[1::2], np.uint8) << 4

    if encoding == "csf":
        slabs = [bases.reshape(-1, 16), pack(offsets.ravel()).reshape(len(scales) // 16, -1)]
        words = np.flatnonzero(is_exception) | scales[is_exception].astype(int) << 24
        return {".nvfp4_csf_fixed": np.hstack(slabs), ".nvfp4_csf_exceptions": words.astype("u4")}

    rows, columns = scales.shape
    nibbles, pages, ends, words = [], [], [], []
    tiles = [(r, c) for r in range(0, rows, 128) for c in range(0, columns, 4)]
    for number, (top, left) in enumerate(tiles):
        if number % 32 == 0:
            pages.append(2 * len(words))
            ends.append(0)
        for c in range(left, min(left + 4, columns), 2):
            for r in range(top, min(top + 128, rows), 32):
                block = np.s_[r : r + 32, c : c + 2]
                nibbles += offsets[block].ravel().tolist()
                for i, j in np.argwhere(is_exception[block]):
                    words.append(2 * i + j | int(scales[block][i, j]) << 8)
                ends.append(len(words) - pages[-1] // 2)
    return {
        ".csf32_bases": bases,
        ".csf32_codes": pack(nibbles),
        ".csf32_page_bases": np.array(pages, "u4"),
        ".csf32_offsets": np.array(ends, "u2"),
        ".csf32_exceptions": np.array(words, "u2"),
    }


@pytest.mark.parametrize(
    ("encoding", "shape"),
    [("csf", (48, 96)), ("csf_32x2_v1", (32, 48)), ("csf_32x2_v1", (160, 16 * 71))],
)
def test_encoded_scales(tmp_path, encoding, shape):
    tensors, values = layer("modelopt", shape=shape)
    streams = encode_scales(tensors.pop("fc.weight_scale").view(torch.uint8).numpy(), encoding)
    streams = named("fc.weight_scale", {k: torch.from_numpy(v) for k, v in streams.items()})
    config = {"quant_algo": "NVFP4", "weight_scale_encoding": encoding}
    assert_holds(qt.load_safetensors(write(tmp_path, {**tensors, **streams}, config)), fc=values)
    for name, stream in streams.items():
        with pytest.raises(qt.Error, match=r"'fc\.weight_scale' are damaged"):
            qt.load_safetensors(write(tmp_path, {**tensors, **streams, name: stream.float()}))
        rest = {other: each for other, each in streams.items() if other != name}
        with pytest.raises(qt.Error, match="goes with it is missing"):
            qt.load_safetensors(write(tmp_path, {**tensors, **rest}))
