"""Checkpoints that the writers' own libraries make, held against the weights that went in."""

import copy
import dataclasses
import json
import sys
import types

import numpy as np
import pytest
import reference
import torch
import transformers
from safetensors.torch import save_file

import quartile as qt

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::quartile.errors.CheckpointWarning"),
]

SIZES = {
    "vocab_size": 64,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "head_dim": 32,
}
MODELS = {
    "llama": {},
    "gpt_oss": {"num_local_experts": 3, "num_experts_per_tok": 2},
    "llama4_text": {"num_local_experts": 3, "intermediate_size_mlp": 256},
    "qwen3_moe": {"num_experts": 3, "num_experts_per_tok": 3, "moe_intermediate_size": 64},
}
TOKENS = torch.arange(64).reshape(2, 32)
FEED_FORWARD = [f"model.layers.0.mlp.{name}_proj" for name in ("down", "gate", "up")]
ATTENTION = [f"model.layers.0.self_attn.{name}_proj" for name in "koqv"]
QUERY = "model.layers.0.self_attn.q_proj"


def small_model(kind="llama", **changes):
    """A model, and a copy of its parameters by layer name."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | MODELS[kind] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    model.config.architectures = [type(model).__name__]
    weights = {name.removesuffix(".weight"): numpy(each) for name, each in model.named_parameters()}
    return model, weights


def numpy(tensor):
    return tensor.detach().float().numpy().copy()


def assert_near(loaded, weights, names):
    """Rounding to FP4 costs about 10%; a wrong convention costs 100% or more."""
    assert sorted(loaded) == sorted(names)
    for name in names:
        assert loaded[name].shape == weights[name].shape
        assert reference.relative_error(loaded[name].dequantize(), weights[name]) < 0.16


def largest_query_input(model):
    layer = model.model.layers[0]
    return layer.input_layernorm(model.model.embed_tokens(TOKENS)).abs().max().item()


def export_modelopt(model, config, folder):
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint

    config = copy.deepcopy(getattr(mtq, config) if isinstance(config, str) else config)
    export_hf_checkpoint(mtq.quantize(model, config, lambda m: m(TOKENS)), export_dir=folder)


@pytest.mark.parametrize(
    ("config", "is_calibrated"),
    [
        ("NVFP4_DEFAULT_CFG", True),
        ("W4A16_NVFP4_CFG", False),
        ("W4A8_NVFP4_FP8_CFG", True),
        ("MXFP4_DEFAULT_CFG", False),
        ("W4A8_MXFP4_FP8_CFG", False),
        ("MXFP8_DEFAULT_CFG", False),
    ],
)
def test_modelopt(tmp_path, config, is_calibrated, modelopt_on_the_cpu):
    model, weights = small_model()
    largest = largest_query_input(model)
    export_modelopt(model, config, tmp_path)
    loaded = qt.load_safetensors(tmp_path)
    assert_near(loaded, weights, FEED_FORWARD + ATTENTION)
    expected = pytest.approx(largest / 2688, rel=0.01) if is_calibrated else None
    assert loaded.activation_scales.get(QUERY) == expected


@pytest.fixture
def modelopt_on_the_cpu(monkeypatch):
    """Its simulated rounding needs a GPU. The export rounds by itself."""
    pytest.importorskip("modelopt")
    from modelopt.torch.quantization.nn import TensorQuantizer

    monkeypatch.setattr(TensorQuantizer, "_fake_quantize", lambda self, inputs: inputs)


@pytest.mark.parametrize("kind", ["gpt_oss", "llama4_text"])
def test_modelopt_fused_experts(tmp_path, kind, modelopt_on_the_cpu):
    model, weights = small_model(kind)
    export_modelopt(model, "NVFP4_DEFAULT_CFG", tmp_path)
    loaded = qt.load_safetensors(tmp_path)
    experts = [name for name in weights if name.endswith("_proj") and weights[name].ndim == 3]
    assert len(experts) == 2
    weights.update({name: weights[name].swapaxes(1, 2) for name in experts})
    assert_near(loaded, weights, {*loaded, *experts, *ATTENTION})
    assert loaded.activation_scales.keys() == loaded.keys()


def test_modelopt_experts_quantised_across_k(tmp_path, modelopt_on_the_cpu):
    export_modelopt(small_model("gpt_oss")[0], "MXFP4_DEFAULT_CFG", tmp_path)
    with pytest.raises(qt.Error, match="along the output features"):
        qt.load_safetensors(tmp_path)


def test_modelopt_separate_experts(tmp_path, modelopt_on_the_cpu):
    model, weights = small_model("qwen3_moe")
    export_modelopt(model, "NVFP4_DEFAULT_CFG", tmp_path)
    stem = "model.layers.0.mlp.experts"
    expected = {
        f"{stem}.{e}.down_proj": each for e, each in enumerate(weights[f"{stem}.down_proj"])
    }
    assert len(qt.load_safetensors(tmp_path)) == 4 + 3 * 3
    assert_near(qt.load_safetensors(tmp_path, layers="*.down_proj"), expected, expected)


def mix_in_fp8():
    import modelopt.torch.quantization as mtq

    config = copy.deepcopy(mtq.NVFP4_DEFAULT_CFG)
    for name in (
        "*self_attn*weight_quantizer",
        "*self_attn*input_quantizer",
        "*[kv]_bmm_quantizer",
    ):
        fp8 = {"num_bits": (4, 3), "axis": None}
        config["quant_cfg"].append({"quantizer_name": name, "cfg": fp8})
    return config


def test_modelopt_mixed_precision(tmp_path, modelopt_on_the_cpu):
    model, weights = small_model()
    export_modelopt(model, mix_in_fp8(), tmp_path)
    assert "MIXED_PRECISION" in (tmp_path / "hf_quant_config.json").read_text()
    with pytest.warns(UserWarning, match="q_proj.*left out"):
        assert_near(qt.load_safetensors(tmp_path), weights, FEED_FORWARD)


@pytest.mark.parametrize(
    ("config", "cause"),
    [("NVFP4_AWQ_LITE_CFG", "pre_quant_scale"), ("NVFP4_SVDQUANT_DEFAULT_CFG", "low-rank")],
)
def test_modelopt_refusals(tmp_path, config, cause, modelopt_on_the_cpu):
    export_modelopt(small_model()[0], config, tmp_path)
    with pytest.raises(qt.Error, match=cause):
        qt.load_safetensors(tmp_path)


@pytest.mark.parametrize("layout", ["natural", "blocked"])
def test_modelopt_scale_layouts(tmp_path, layout, modelopt_on_the_cpu):
    from modelopt.torch.export.unified_export_hf import _postprocess_safetensors

    model, weights = small_model()
    export_modelopt(model, "NVFP4_DEFAULT_CFG", tmp_path)
    plain = qt.load_safetensors(tmp_path)
    _postprocess_safetensors(  # The last step of its export of diffusion models.
        tmp_path,
        hf_quant_config=json.loads((tmp_path / "config.json").read_text())["quantization_config"],
        enable_swizzle_layout=layout == "blocked",
        enable_layerwise_quant_metadata=True,
        padding_strategy="row_col",
    )
    with pytest.warns(UserWarning, match="scale_layout="):
        qt.load_safetensors(tmp_path)
    loaded = qt.load_safetensors(tmp_path, scale_layout=layout)
    assert_near(loaded, weights, plain)
    for name in plain:
        np.testing.assert_array_equal(loaded[name].dequantize(), plain[name].dequantize())


def export_compressed(model, presets, folder, location=None):
    """Calibrates by the largest magnitude, as llm-compressor does."""
    pytest.importorskip("compressed_tensors")
    from compressed_tensors import ModelCompressor, quantization, transform
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    if location:
        use = transform.TransformArgs(targets=["re:.*down_proj"], location=location)
        scheme = transform.TransformScheme(type="hadamard", apply=[use], head_dim=32)
        transform.apply_transform_config(
            model, transform.TransformConfig(config_groups={"r": scheme})
        )
    config = quantization.QuantizationConfig(config_groups=presets, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for module in model.modules():
        if not hasattr(module, "quantization_scheme"):
            continue
        arguments, weight, global_scale = module.quantization_scheme.weights, module.weight, None
        if hasattr(module, "weight_global_scale"):
            global_scale = generate_gparam(weight.min(), weight.max())
            module.weight_global_scale.data = global_scale
        if hasattr(module, "input_global_scale"):
            module.input_global_scale.data = generate_gparam(torch.tensor(-1.0), torch.tensor(5.0))
        blocks = weight.unflatten(1, (-1, arguments.group_size or weight.shape[1]))
        scales = calculate_qparams(blocks.amin(-1), blocks.amax(-1), arguments, global_scale)[0]
        module.weight_scale.data = scales
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder, max_shard_size="40KB")
    compressor.update_config(folder)


@pytest.mark.parametrize("preset", ["NVFP4", "NVFP4A16", "MXFP4", "MXFP4A16", "MXFP8"])
def test_compressed_tensors(tmp_path, preset):
    model, weights = small_model()
    export_compressed(model, {preset: ["Linear"]}, tmp_path)
    loaded = qt.load_safetensors(tmp_path)
    assert_near(loaded, weights, FEED_FORWARD + ATTENTION)
    expected = pytest.approx(5 / 2688) if preset == "NVFP4" else None
    assert loaded.activation_scales.get(QUERY) == expected


@pytest.mark.parametrize("other", ["FP8_DYNAMIC", "W4A16"])
def test_compressed_tensors_mixed_groups(tmp_path, other):
    model, weights = small_model()
    presets = {other: ["re:.*self_attn.*_proj"], "MXFP4": ["re:.*up_proj"], "NVFP4": ["Linear"]}
    export_compressed(model, presets, tmp_path)
    with pytest.warns(UserWarning, match="q_proj.*left out"):
        loaded = qt.load_safetensors(tmp_path)
    assert_near(loaded, weights, FEED_FORWARD)
    assert [loaded[name].format for name in FEED_FORWARD] == ["nvfp4", "nvfp4", "mxfp4"]


@pytest.mark.parametrize("location", ["input", "output"])
def test_compressed_tensors_transforms_at_run_time(tmp_path, location):
    model, weights = small_model()
    export_compressed(model, {"NVFP4": ["Linear"]}, tmp_path, location)
    with pytest.raises(qt.Error, match=f"transform_config.*'{location}'.*hadamard"):
        qt.load_safetensors(tmp_path)
    assert_near(qt.load_safetensors(tmp_path, layers="*self_attn*"), weights, ATTENTION)


def test_compressed_tensors_folded_transform(tmp_path):
    model, weights = small_model()
    export_compressed(model, {"NVFP4": ["Linear"]}, tmp_path, "weight_output")
    loaded = qt.load_safetensors(tmp_path)[FEED_FORWARD[0]].dequantize()
    original = weights[FEED_FORWARD[0]]
    assert reference.relative_error(loaded.T @ loaded, original.T @ original) < 0.16


@pytest.mark.parametrize("scheme", ["mxfp4", "nvfp4", "mxfp4_fp8"])
def test_quark(tmp_path, scheme):
    pytest.importorskip("quark")
    from quark.torch import LLMTemplate, ModelQuantizer, export_safetensors

    model, weights = small_model()
    largest = largest_query_input(model)
    quantizer = ModelQuantizer(LLMTemplate.get("llama").get_config(scheme))
    batches = torch.utils.data.DataLoader(TOKENS, batch_size=2)
    export_safetensors(quantizer.freeze(quantizer.quantize_model(model, batches)), tmp_path)
    loaded = qt.load_safetensors(tmp_path)
    assert_near(loaded, weights, FEED_FORWARD + ATTENTION)
    expected = pytest.approx(largest / 2688, rel=0.01) if scheme == "nvfp4" else None
    assert loaded.activation_scales.get(QUERY) == expected


def logits_of_ours(folder, **options):
    from quartile.transformers import from_pretrained

    with qt.simulate("sm_90a"), torch.no_grad():
        model, info = from_pretrained(folder, output_loading_info=True, **options)
        assert not info["unexpected_keys"]
        return numpy(model(TOKENS).logits)


@pytest.mark.parametrize(
    "changes",
    [
        {"online_r1_rotation": True, "r2": True, "r4": True, "rotation_size": 32},
        {"online_r1_rotation": True, "r4": True},
        {"r4": True},
        {"r4": True, "online_r1_rotation": True, "rotation_size": 64, "trainable": True},
    ],
)
def test_quark_rotations_give_its_own_logits(tmp_path, changes):
    pytest.importorskip("quark")
    from quark.torch import LLMTemplate, ModelQuantizer, export_safetensors
    from quark.torch.algorithm.rotation.rotation import RotationProcessor

    def quantize(model, config):
        return ModelQuantizer(config).quantize_model(model, torch.utils.data.DataLoader(TOKENS, 2))

    # A side that is no power of two has a Hadamard matrix that is not its own transpose.
    model = small_model(intermediate_size=384)[0]
    config = LLMTemplate.get("llama").get_config("mxfp4_weight_only", algorithm="rotation")
    config.algo_config = [dataclasses.replace(config.algo_config[0], **changes)]
    model = quantize(model, config)
    if "trainable" in changes:
        for each in RotationProcessor.get_trainable_parameters(model, config.algo_config[0])[0]:
            each.data = torch.linalg.qr(torch.randn_like(each)).Q.contiguous()
        model = RotationProcessor.post_process_trained_rotation(model, config)
        model = quantize(model, dataclasses.replace(config, algo_config=None))
        model.quant_config = config
    model = ModelQuantizer.freeze(model)
    expected = numpy(model(TOKENS).logits)
    export_safetensors(model, tmp_path)
    assert FEED_FORWARD[0] in qt.load_safetensors(tmp_path, rotations=True).rotations
    assert reference.relative_error(logits_of_ours(tmp_path), expected) < 0.02


@pytest.mark.parametrize("side", [None, 32])
def test_modelopt_rotations_give_its_own_logits(tmp_path, side, modelopt_on_the_cpu, monkeypatch):
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint
    from scipy.linalg import hadamard

    def transform(x, scale):
        return (x.float() @ torch.tensor(hadamard(x.shape[-1])).float() * scale).to(x.dtype)

    kernels = types.ModuleType("fast_hadamard_transform")  # The real package needs a GPU.
    kernels.hadamard_transform = transform
    monkeypatch.setitem(sys.modules, kernels.__name__, kernels)
    config = copy.deepcopy(mtq.NVFP4_DEFAULT_CFG)
    for each in config["quant_cfg"]:
        if each.get("quantizer_name") in ("*weight_quantizer", "*input_quantizer"):
            each["cfg"]["rotate"] = {"enable": True, "block_size": side}
    model = mtq.quantize(small_model(intermediate_size=384)[0], config, lambda m: m(TOKENS))
    mtq.compress(model)
    expected = numpy(model(TOKENS).logits)
    export_hf_checkpoint(model, export_dir=tmp_path)
    found = logits_of_ours(tmp_path, rotated_inputs={"*": side}, activation_format=None)
    assert reference.relative_error(found, expected) < 0.02


@pytest.mark.parametrize("format", ["auto_round", "llm_compressor"])
@pytest.mark.parametrize("scheme", ["MXFP4", "NVFP4", "MXFP8"])
def test_auto_round(tmp_path, scheme, format):
    pytest.importorskip("auto_round")
    import tokenizers
    from auto_round import AutoRound

    model, weights = small_model()
    words = tokenizers.models.WordLevel({str(token): token for token in range(64)}, "0")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    model.save_pretrained(tmp_path / "in")
    tokenizer.save_pretrained(tmp_path / "in")
    options = {"iters": 0, "nsamples": 2, "seqlen": 32, "dataset": list(TOKENS[:, None])}
    rounder = AutoRound(str(tmp_path / "in"), scheme=scheme, device_map="cpu", **options)
    rounder.quantize_and_save(str(tmp_path / "out"), format=format)
    (config,) = (tmp_path / "out").rglob("config.json")
    loaded = qt.load_safetensors(config.parent)
    assert_near(loaded, weights, FEED_FORWARD + ATTENTION)
    expected = pytest.approx(largest_query_input(model) / 2688, rel=0.01)
    assert loaded.activation_scales.get(QUERY) == (expected if scheme == "NVFP4" else None)


@pytest.mark.parametrize(
    ("dtype", "rule"),
    [("nvfp4", "mse"), ("nvfp4", "static_4"), ("nvfp4", "static_6"), ("mxfp4", "static_6")],
)
def test_four_over_six(tmp_path, dtype, rule):
    pytest.importorskip("fouroversix")
    from fouroversix import ModelQuantizationConfig, dequantize, quantize_to_fp4
    from fouroversix.model.modules.linear import FourOverSixLinear

    torch.manual_seed(0)
    options = {"dtype": dtype, "scale_rule": rule, "quantize_backend": "pytorch"}
    linear = torch.nn.Linear(160, 200, dtype=torch.bfloat16)
    module = FourOverSixLinear(linear, ModelQuantizationConfig(**options))
    parts = module.get_quantized_parameters("weight", linear.weight.detach())
    save_file({f"fc.{name}": part for name, part in parts.items()}, tmp_path / "model.safetensors")
    config = transformers.FourOverSixConfig(**options).to_dict()
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": config}))
    loaded = qt.load_safetensors(tmp_path)
    assert_near(loaded, {"fc": numpy(linear.weight)}, ["fc"])
    own = dequantize(quantize_to_fp4(linear.weight.detach(), module.config.get_weight_config()))
    np.testing.assert_allclose(loaded["fc"].dequantize(), numpy(own), rtol=2**-7)


def assert_runs(folder, kind, activations, has_scale):
    """A wrong convention or a misplaced weight gives logits that are wholly different."""
    from quartile.transformers import from_pretrained

    with qt.simulate("sm_90a"), torch.no_grad():
        model, info = from_pretrained(folder, output_loading_info=True)
        found, expected = (numpy(each(TOKENS).logits) for each in (model, small_model(kind)[0]))
    assert not info["unexpected_keys"]
    layers = [each for each in model.modules() if hasattr(each, "activation_format")]
    assert {each.activation_format for each in layers} == activations
    assert any(each.activation_scale is not None for each in layers) == has_scale
    assert reference.relative_error(found, expected) < 0.35


@pytest.mark.parametrize(
    ("kind", "config", "activations"),
    [
        *[(kind, "NVFP4_DEFAULT_CFG", "nvfp4") for kind in MODELS],
        ("llama", "W4A16_NVFP4_CFG", None),
        ("llama", "W4A8_NVFP4_FP8_CFG", None),
        ("llama", "MXFP4_DEFAULT_CFG", "mxfp4"),
        ("qwen3_moe", "W4A8_MXFP4_FP8_CFG", None),
    ],
)
def test_a_model_of_modelopt_runs(tmp_path, kind, config, activations, modelopt_on_the_cpu):
    export_modelopt(small_model(kind)[0], config, tmp_path)
    assert_runs(tmp_path, kind, {activations}, activations == "nvfp4")


@pytest.mark.parametrize("kind", ["llama", "qwen3_moe"])
def test_a_mixed_model_of_modelopt_runs(tmp_path, kind, modelopt_on_the_cpu):
    export_modelopt(small_model(kind)[0], mix_in_fp8(), tmp_path)
    assert_runs(tmp_path, kind, {"nvfp4"}, True)


@pytest.mark.parametrize(
    ("presets", "activations"),
    [
        ({"NVFP4": ["Linear"]}, {"nvfp4"}),
        ({"NVFP4A16": ["Linear"]}, {None}),
        ({"MXFP4": ["Linear"]}, {"mxfp4"}),
        ({"MXFP4A16": ["Linear"]}, {None}),
        (
            {
                "FP8_DYNAMIC": ["re:.*self_attn.*_proj"],
                "MXFP4": ["re:.*up_proj"],
                "NVFP4": ["Linear"],
            },
            {"nvfp4", "mxfp4"},
        ),
    ],
)
def test_a_model_of_compressed_tensors_runs(tmp_path, presets, activations):
    export_compressed(small_model()[0], presets, tmp_path)
    assert_runs(tmp_path, "llama", activations, "nvfp4" in activations)
