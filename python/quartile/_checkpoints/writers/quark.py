"""AMD's Quark."""

from __future__ import annotations

from ..statements import OTHER, Section, any_value
from . import quark_rotations

_MODEL = any_value(
    "quant_method version quant_mode global_quant_config layer_quant_config exclude export "
    "layer_type_quant_config kv_cache_quant_config kv_cache_post_rope softmax_quant_spec "
    "algo_config packed_modules_mapping pack_method"
)
_EXPORT = {
    **any_value("kv_cache_group min_kv_scale weight_merge_groups"),
    "pack_method": ("order", "reorder"),  # Only integers are reordered.
    "weight_format": ("real_quantized",),
}
_LAYER = {**any_value("weight input_tensors output_tensors target_device"), "bias": ()}
_STAGE = any_value(
    "dtype is_dynamic qscheme ch_axis group_size block_size symmetric round_method scale_type "
    "zero_point_type scale_format scale_calculation_mode mx_element_dtype observer_cls "
    "is_scale_quant is_mx_scale_constraint enable_buffer_reuse max_input_numel"
)
_BLOCK_SCALED_WEIGHTS = {"ch_axis": (-1, 1), "scale_format": ("e8m0", "e4m3", "float32")}
_FOLDED_ALGORITHMS = ("awq", "smooth", "autosmoothquant", "gptq", "gptaq", "qronos", "autoround")


def read(config: Section) -> None:
    config.expect(_MODEL)
    config.exempt("exclude")
    config.section("export").expect(_EXPORT)
    _read_layer(config.section("global_quant_config"))
    for key in ("layer_type_quant_config", "layer_quant_config"):
        for target, layer in config.sections(key):
            _read_layer(layer.about([target]))

    for _, algorithm in config.sections("algo_config"):
        if algorithm.word("name") in ("rotation", "quarot"):
            quark_rotations.read(algorithm)
        elif algorithm.word("name") not in _FOLDED_ALGORITHMS:
            algorithm.refuse("name", "which is an unknown algorithm")


def _read_layer(layer: Section) -> None:
    layer.expect(_LAYER)
    weight, inputs = _stages(layer, "weight"), _stages(layer, "input_tensors")
    for stage in weight + inputs + _stages(layer, "output_tensors"):
        stage.expect(_STAGE)
    if not weight:
        return
    format = _format(weight)
    if format != OTHER:
        weight[0].expect(dict.fromkeys(weight[0].values), _BLOCK_SCALED_WEIGHTS)
    layer.state(
        "weight",
        formats=(format,),
        block=weight[0].count("group_size"),
        fp8_inputs=bool(inputs) and inputs[0].word("dtype") == "fp8_e4m3",
    )


def _stages(layer: Section, key: str) -> list[Section]:
    """NVFP4 is two: the values, and then their scales."""
    if isinstance(layer.get(key), list):
        return [stage for _, stage in layer.sections(key)]
    return [layer.section(key)] if layer.get(key) else []


def _format(stages: list[Section]) -> str:
    dtypes = [stage.word("dtype") for stage in stages]
    if dtypes == ["fp4", "fp8_e4m3"]:
        return "nvfp4"
    is_mx = stages[0].word("scale_format") == "e8m0" or stages[0].get("block_size") == [1, 32]
    if dtypes == ["fp4"] and stages[0].get("scale_format") is None:
        is_mx = stages[0].count("group_size") in (None, 32)
    return {"fp4": "mxfp4", "fp8_e4m3": "mxfp8"}.get(" ".join(dtypes), OTHER) if is_mx else OTHER
