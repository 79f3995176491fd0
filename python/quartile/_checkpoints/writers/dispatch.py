"""Tells which writer a section of settings is from."""

from __future__ import annotations

from ..statements import Section, any_value
from . import auto_round, compressed_tensors, modelopt, others, quark

_READERS = {
    **dict.fromkeys(modelopt.METHODS, modelopt.read),
    "compressed-tensors": compressed_tensors.read,
    "quark": quark.read,
    "auto-round": auto_round.read,
    "mxfp4": others.read_gpt_oss,
    "gpt_oss_mxfp4": others.read_gpt_oss,
    "fp8": others.read_fp8,
    "mxfp8": others.read_fp8,
    "deepseek_v4_fp8": others.read_fp8,
    "fp_quant": others.read_fp_quant,
    "fouroversix": others.read_four_over_six,
    "torchao": others.read_torchao,
}


def read_quantization_config(config: Section) -> None:
    is_compressed = config.get("format") and not config.get("quant_algo")
    method = config.word("quant_method", "compressed-tensors" if is_compressed else "modelopt")
    if config.get("quantization") and method in modelopt.METHODS:
        read_export_file(config)
    elif method in _READERS:
        _READERS[method](config)
    elif method.startswith("bitsandbytes"):
        config.refuse("quant_method", "whose 4-bit codes are not e2m1")
    else:
        config.refuse("quant_method", f"which is not one of {', '.join(_READERS)}")


def read_export_file(file: Section) -> None:
    """`hf_quant_config.json`, in each of its forms."""
    if "quantization" in file.values:
        file.expect(any_value("producer quantization"), {"quant_method": modelopt.METHODS})
        read_quantization_config(file.section("quantization"))
    elif "model" in file.values:
        others.read_inkling(file)
    else:
        read_quantization_config(file)
