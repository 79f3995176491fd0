"""compressed-tensors, which llm-compressor writes."""

from __future__ import annotations

from dataclasses import replace

from ..statements import EVERY_FORMAT, OTHER, Rotation, Section, any_value

_OTHER_FORMATS = "int-quantized pack-quantized mxfp6-pack-quantized lut-b dense"
_HOLDS = {
    "nvfp4-pack-quantized": ("nvfp4",),
    "mxfp4-pack-quantized": ("mxfp4",),
    "mxfp8-quantized": ("mxfp8",),
    "mixed-precision": EVERY_FORMAT,
    "float-quantized": ("mxfp8", OTHER),
    "naive-quantized": ("mxfp8", OTHER),
    **dict.fromkeys(_OTHER_FORMATS.split(), (OTHER,)),
}
FORMATS = tuple(_HOLDS)

_MODEL = {
    **any_value(
        "quant_method version config_groups ignore kv_cache_scheme quantization_status provider "
        "global_compression_ratio sparsity_config transform_config attention_input_activations "
        "moe_sparsity_config"
    ),
    "format": FORMATS,
}
GROUP = {**any_value("targets weights input_activations output_activations"), "format": FORMATS}
_ARGUMENTS = any_value(
    "num_bits type symmetric group_size strategy block_structure sub_block_structure dynamic "
    "scale_block_structure actorder scale_dtype zp_dtype observer observer_kwargs"
)
_BLOCK_SCALED_WEIGHTS = {
    "symmetric": (True,),
    "strategy": ("group", "tensor_group"),
    "actorder": (False, "weight", "static"),  # The others store the columns' order.
    "block_structure": (),
}
_SPARSITY = {
    **any_value("targets ignore global_sparsity sparsity_structure registry_requires_subclass"),
    "format": ("dense",),
}
_TRANSFORM = any_value("type apply randomize requires_grad head_dim precision")
_ROTATIONS = ("hadamard", "random-hadamard", "random-matrix")
_OUTSIDE_THE_PRODUCT = ("weight_input", "weight_output", "k_cache", "q_attn")
"""Transforms here are folded into the stored weights, or belong to attention."""


def read(config: Section) -> None:
    config.expect(_MODEL)
    config.exempt("ignore")
    config.section("sparsity_config").expect(_SPARSITY)
    read_transforms(config.section("transform_config"))

    groups = config.section("config_groups")
    for name, value in groups.values.items():
        if isinstance(value, list):
            _read_preset(groups.about(groups.names(name)), name)
        else:
            group = groups.section(name)
            _read_group(group.about(group.names("targets")))
    format = config.word("format")
    if format == "mixed-precision":  # Targets may use an engine's names, and so miss a layer.
        config.state("format", formats=EVERY_FORMAT)
    elif format in _HOLDS and len(groups.values) <= 1:
        # As a source of its own, it must agree with the group.
        whole = replace(config, source=f"{config.source}, for all layers,")
        whole.state("format", formats=_HOLDS[format])
        whole.exempt("ignore")


def check_arguments(group: Section) -> None:
    weights = group.section("weights")
    weights.expect(_ARGUMENTS, {} if _format(weights) == OTHER else _BLOCK_SCALED_WEIGHTS)
    group.section("input_activations").expect(_ARGUMENTS)
    group.section("output_activations").expect(_ARGUMENTS)


def _read_group(group: Section) -> None:
    group.expect(GROUP)
    check_arguments(group)
    if (weights := group.section("weights")).values:
        inputs = _format(group.section("input_activations"))
        block = weights.count("group_size")
        group.state("weights", formats=(_format(weights),), block=block, inputs=inputs)


def _read_preset(groups: Section, name: str) -> None:
    preset = name.lower().removesuffix("a16")
    format = preset if preset in EVERY_FORMAT else OTHER
    groups.state(name, formats=(format,), inputs=format if preset == name.lower() else OTHER)


def _format(weights: Section) -> str:
    if weights.word("type") != "float":
        return OTHER
    bits, block = weights.count("num_bits"), weights.count("group_size")
    if bits == 4:
        return "mxfp4" if block == 32 and weights.word("strategy") != "tensor_group" else "nvfp4"
    return "mxfp8" if (bits, block) == (8, 32) else OTHER


def read_transforms(config: Section) -> None:
    config.expect(any_value("config_groups"))
    for name, transform in config.sections("config_groups"):
        transform.expect(_TRANSFORM)
        for _, use in transform.sections("apply"):
            use = use.about(use.names("targets"), use.names("ignore"))
            use.expect(any_value("targets location inverse ignore"))
            if use.word("location") not in _OUTSIDE_THE_PRODUCT:
                kind = transform.word("type", "linear")
                reason = f"so activations go through a {kind} transform at run time"
                use.state("location", refusal=reason, rotation=_read_rotation(name, transform, use))


def _read_rotation(name: str, transform: Section, use: Section) -> Rotation | None:
    kind, is_inverse = transform.word("type"), bool(use.get("inverse"))
    if use.word("location") != "input" or kind not in _ROTATIONS:
        return None
    is_hadamard, size = kind != "random-matrix", transform.count("head_dim")
    is_permuted = is_hadamard and bool(transform.get("randomize"))
    matrix, order = f".{name}_input.weight", f".{name}_input.perm"
    return Rotation(matrix, size, is_hadamard, is_inverse, order, is_permuted)
