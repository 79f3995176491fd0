"""Intel's AutoRound, in its own export format."""

from __future__ import annotations

import re

from ..statements import OTHER, Section, any_value

_LAYER = {
    **any_value(
        "bits group_size sym data_type act_bits act_group_size act_sym act_data_type act_dynamic "
        "super_bits super_group_size scale_dtype"
    ),
    "rotation_config": (),
}
_TUNING = any_value(
    "amp batch_size dataset enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input "
    "enable_alg_ext gradient_accumulate_steps iters lr low_gpu_mem_usage minmax_lr nsamples seqlen"
)
_MODEL = any_value(
    "quant_method autoround_version packing_format block_name_to_quantize to_quant_block_names "
    "extra_config static_attention_dtype static_attention_granularity static_kv_dtype "
    "static_kv_granularity"
)


def read(config: Section) -> None:
    config.expect(_MODEL, _TUNING, _LAYER)
    _read_layer(config, config)
    for name, layer in config.sections("extra_config"):
        is_expression = re.search(r"[*\\$^|(\[]", name)
        layer = layer.about([f"re:.*(?:{name})" if is_expression else name])
        layer.expect(_LAYER)
        _read_layer(layer, config)


def _read_layer(layer: Section, defaults: Section) -> None:
    data_type = layer.word("data_type", defaults.word("data_type"))
    bits = layer.count("bits") or defaults.count("bits")
    format = OTHER
    if re.fullmatch(r"nv_fp4?(_with_static_gs)?", data_type) and bits == 4:
        format = "nvfp4"
    elif re.fullmatch(r"mx_fp(4|4e2m1|8|8e4m3)?(_rceil)?", data_type) and bits in (4, 8):
        format = f"mxfp{bits}"
    block = layer.get("group_size", defaults.get("group_size"))
    key = "data_type" if layer.get("data_type") else "bits"
    layer.state(key, formats=(format,), block=block if isinstance(block, int) else None)
