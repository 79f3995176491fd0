"""NVIDIA's ModelOpt, and the keys that SGLang's converters add to its settings."""

from __future__ import annotations

from ..statements import EVERY_FORMAT, OTHER, Section, any_value
from . import compressed_tensors

METHODS = (
    "modelopt",
    "modelopt_fp4",
    "modelopt_fp8",
    "modelopt_mixed",
    "modelopt_mxfp8",
    "petit_nvfp4",
)

_OTHER_ALGORITHMS = (
    "fp8 fp8_per_channel_per_token fp8_pb_wo fp8_pb_real fp8_block_scales int8 int8_pb_wo w8a16 "
    "w8a16_fp8 w8a8_sq_per_channel w4a16 w4a16_awq w4a8_awq"
)
_ALGORITHMS = {
    **dict.fromkeys(("nvfp4", "w4a16_nvfp4", "w4a8_nvfp4_fp8", "nvfp4_awq"), ("nvfp4",)),
    **dict.fromkeys(("mxfp4", "w4a16_mxfp4", "w4a8_mxfp4_fp8", "w4a8_mxfp4_mxfp8"), ("mxfp4",)),
    **dict.fromkeys(_OTHER_ALGORITHMS.split(), (OTHER,)),
    "mxfp8": ("mxfp8",),
    "mixed_precision": EVERY_FORMAT,
}
_INPUTS = {
    "nvfp4": None,  # Exports of weights alone have this name too, and no input scales.
    "nvfp4_awq": None,
    "mxfp4": "mxfp4",
    "mxfp8": "mxfp8",
    "w4a8_mxfp4_mxfp8": "mxfp8",
}

KV_CACHE = any_value(
    "kv_cache_quant_algo kv_cache_scheme kv_cache_quantized_layers kv_cache_schema_version "
    "kv_cache_deployment_supported"
)
_LAYER = {
    **any_value("quant_algo group_size awq_block_size pre_quant_scale"),
    "has_zero_point": (False,),
    "weight_scale_encoding": ("csf", "csf_32x2_v1"),
}
_MODEL = {
    **any_value(
        "quant_method quant_type producer exclude_modules ignore quantized_layers config_groups "
        "packed_modules_mapping dynamic_input_scale quant_library modelopt_quant_config scales_2d"
    ),
    "swap_weight_nibbles": (False, True),
    "checkpoint_weight_scale_layout": ("linear", "swizzled"),
    "checkpoint_uses_packed_qkv": (False,),
    "format": compressed_tensors.FORMATS,
}


def read(config: Section) -> None:
    config.expect(_MODEL, _LAYER, KV_CACHE)
    config.exempt("exclude_modules", "ignore")
    _read_algorithm(config)
    read_layers(config)
    for name, quantizer in config.section("modelopt_quant_config").sections("quant_cfg"):
        _read_rotation(quantizer.word("quantizer_name", name), quantizer)

    if (swaps := config.get("swap_weight_nibbles")) is not None:
        config.state("swap_weight_nibbles", nibble_order="high_first" if swaps else "low_first")
    if layout := config.word("checkpoint_weight_scale_layout"):
        layout = "natural" if layout == "linear" else "blocked"
        config.state("checkpoint_weight_scale_layout", scale_layout=layout)


def _read_rotation(name: str, quantizer: Section) -> None:
    """ModelOpt exports rotated weights only if they were compressed first, and records neither."""
    if isinstance(quantizer.get("cfg"), list):
        for _, stage in quantizer.sections("cfg"):
            _read_rotation(name, stage)
    elif quantizer.get("cfg"):
        _read_rotation(name, quantizer.section("cfg"))
    rotate = quantizer.get("rotate")
    is_enabled = rotate.get("enable") if isinstance(rotate, dict) else rotate
    if not is_enabled or name.endswith("bmm_quantizer"):  # Those of attention cancel there.
        return
    if name.endswith("output_quantizer"):
        quantizer.refuse("rotate", "so outputs go through a rotation at run time")
        return
    reason = (
        "but ModelOpt does not record whether the stored weights have that rotation; pass "
        "rotated_inputs= with the layers that do, or {} if none does"
    )
    quantizer.state("rotate", refusal=reason, may_be_rotated=True)


def read_layers(config: Section) -> None:
    for name, layer in config.sections("quantized_layers"):
        layer = layer.about([name])
        layer.expect(_LAYER)
        _read_algorithm(layer)
    # The groups repeat the algorithms for other loaders, with less detail.
    for _, group in config.sections("config_groups"):
        group = group.about(group.names("targets"))
        group.expect(compressed_tensors.GROUP, _LAYER)
        compressed_tensors.check_arguments(group)


def _read_algorithm(config: Section) -> None:
    algorithm = config.word("quant_algo")
    if algorithm == "nvfp4_svd":
        config.refuse("quant_algo", "which adds a low-rank term to the weights")
    elif algorithm in _ALGORITHMS:
        config.state(
            "quant_algo",
            formats=_ALGORITHMS[algorithm],
            block=config.count("group_size"),
            inputs=_INPUTS.get(algorithm, OTHER),
            fp8_inputs=algorithm.endswith("_fp8"),
        )
    elif algorithm:
        config.refuse("quant_algo", "which is an unknown algorithm")

    scales_inputs = algorithm == "nvfp4_awq" or config.get("pre_quant_scale")
    if scales_inputs and _ALGORITHMS.get(algorithm) != (OTHER,):
        # Where a layer has no such tensor, its factor was folded into the layer before.
        ending = ".pre_quant_scale"
        scaled = config.targets or [
            name.removesuffix(ending) for name in config.tensors if name.endswith(ending)
        ]
        key = "quant_algo" if algorithm == "nvfp4_awq" else "pre_quant_scale"
        config.about(scaled).refuse(key, "so inputs are multiplied by a pre_quant_scale")
