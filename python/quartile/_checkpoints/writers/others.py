"""The writers that have few settings."""

from __future__ import annotations

from ..statements import EVERY_FORMAT, OTHER, Section, any_value
from . import modelopt

_COMMON = any_value("quant_method modules_to_not_convert dequantize")


def read_gpt_oss(config: Section) -> None:
    config.expect(_COMMON)


_FP8 = {
    **any_value(
        "activation_scheme weight_block_size ignored_layers modules_to_convert ignore producer "
        "packed_modules_mapping quantized_layers index_k_quant_type attention_quant_algo "
        "group_size moe_group_size config_groups"
    ),
    "fmt": ("e4m3",),
    "scale_fmt": ("ue8m0", "float"),
    "expert_dtype": ("fp4", "fp8"),
    "store_dtype": ("mxfp4", "fp4", "fp8"),
    "routed_experts_quant_method": ("mxfp4",),
    "quant_algo": ("mixed_precision",),
    "moe_quant_algo": ("nvfp4",),
    "moe_quant_format": ("nvfp4-pack-quantized",),
}


def read_fp8(config: Section) -> None:
    """DeepSeek and MiniMax: FP8 or MXFP8 layers, whose experts may be FP4."""
    config.expect(_COMMON, _FP8, modelopt.KV_CACHE)
    config.state("quant_method", formats=EVERY_FORMAT)
    modelopt.read_layers(config)


_FP_QUANT = {
    **any_value("backward_dtype store_master_weights pseudoquantization hadamard_group_size"),
    "forward_dtype": ("nvfp4", "mxfp4"),
    "forward_method": ("abs_max", "quest"),
    "transform_init": None,  # Each layer stores its matrix.
}


def read_fp_quant(config: Section) -> None:
    config.expect(_COMMON, _FP_QUANT)
    config.state("forward_dtype", formats=(config.word("forward_dtype", "nvfp4"),))


_AMAX_DIVISORS = {
    "static_6": 6 * 448,
    "static_4": 4 * 448,
    **dict.fromkeys(("mse", "mae", "abs_max"), 6 * 256),
}
_FOUR_OVER_SIX = {
    **any_value(
        "dtype weight_dtype activation_dtype gradient_dtype output_dtype activation_scale_rule "
        "gradient_scale_rule weight_round_style activation_round_style gradient_round_style "
        "keep_master_weights matmul_backend quantize_backend weight_scale_2d"
    ),
    "scale_rule": tuple(_AMAX_DIVISORS),
    "weight_scale_rule": tuple(_AMAX_DIVISORS),
}


def read_four_over_six(config: Section) -> None:
    config.expect(_COMMON, _FOUR_OVER_SIX, any_value("module_config_overrides"))
    _read_scale_rule(config)
    for name, module in config.sections("module_config_overrides"):
        module.about([name]).expect(_FOUR_OVER_SIX)
        _read_scale_rule(module.about([name]))


def _read_scale_rule(config: Section) -> None:
    dtype = config.word("weight_dtype", config.word("dtype", "nvfp4"))
    rule = config.word("weight_scale_rule", config.word("scale_rule", "mse"))
    format = dtype if dtype in ("nvfp4", "mxfp4") else OTHER
    config.state("dtype", formats=(format,), amax_divisor=_AMAX_DIVISORS.get(rule))


def read_torchao(config: Section) -> None:
    """The header describes each tensor, whichever recipe `quant_type` holds."""
    keys = "quant_type quant_type_kwargs include_input_output_embeddings untie_embedding_weights"
    config.expect(_COMMON, any_value(keys))


def read_inkling(file: Section) -> None:
    file.expect(any_value("model producer"))
    file.section("model").expect(any_value("parameter_groups"))
    for _, group in file.section("model").sections("parameter_groups"):
        dtypes = ("float32", "bfloat16", "mxfp8", "nvfp4")
        group.expect(any_value("name tensors"), {"compute_dtype": dtypes})


_MODELSLIM = any_value(
    "version model_quant_type group_size metadata ignore packed_modules_mapping kv_quant_type "
    "kv_cache_type fa_quant_type"
)
_MODELSLIM_FORMATS = {"w4a4_mxfp4": "mxfp4", "w4a8_mxfp": "mxfp4", "w8a8_mxfp8": "mxfp8"}


def read_modelslim(file: Section) -> None:
    """Huawei's ModelSlim gives a type for each tensor."""
    tensors = [key for key, value in file.values.items() if "." in key and isinstance(value, str)]
    file.expect(_MODELSLIM, dict.fromkeys(tensors))
    for name in tensors:
        if name.endswith(".weight"):
            format = _MODELSLIM_FORMATS.get(file.word(name), OTHER)
            file.about([name.removesuffix(".weight")]).state(name, formats=(format,), is_exact=True)
