"""Settings that travel with the tensors: in a header, in an index or as a marker tensor."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from ..documents import parse_object
from ..statements import OTHER, Section, any_value
from .dispatch import read_quantization_config

COMFY_MARKER = ".comfy_quant"

_FRAMEWORKS = ("pt", "pytorch", "torch", "np", "numpy", "tf", "flax", "jax", "mlx", "safetensors")
_OUR_FORMATS = ("nvfp4", "mxfp4", "mxfp8")
_ABOUT_STORAGE = re.compile(
    r"quant(?!i[sz]ed_by)|scale|nibble|pack(?!age)|swizzl|layout|fp4|rotat|hadamard|"
    r"transform(?!er)|order|interleav|shuffl|permut|endian|encoding|_first|blocked"
)


def read_index(index: Section) -> None:
    _refuse_storage_notes(index, index.values.keys() - {"weight_map", "metadata"})
    read_header(index.section("metadata"))


def read_header(header: Section) -> None:
    unread = dict(header.values)
    if unread.pop("quantization_config", None):
        read_quantization_config(_parsed(header, "quantization_config"))
    if unread.pop("_quantization_metadata", None):
        _read_layer_list(_parsed(header, "_quantization_metadata"))
    if unread.pop("tensor_names", None):
        for name in [key for key, value in unread.items() if '"_type"' in str(value)]:
            del unread[name]
            _read_torchao(_parsed(header, name).about([name.removesuffix(".weight")]))
    if unread.pop("format", None) and header.word("format") not in _FRAMEWORKS + _OUR_FORMATS:
        header.refuse("format", "which is an unknown format")
    _refuse_storage_notes(header, unread)


def _refuse_storage_notes(section: Section, keys: Iterable[str]) -> None:
    """Metadata is free text, such as a licence. Only what speaks of storage is a setting."""
    for key in keys:
        if _ABOUT_STORAGE.search(key.lower()) or re.search("swizzl|nibble", section.word(key)):
            section.refuse(key, "which is an unknown setting")


def _parsed(header: Section, key: str) -> Section:
    """A header holds its objects as text."""
    if isinstance(text := header.get(key), str):
        header = replace(header, values={key: parse_object(text, f"{key} in {header.source}")})
    return header.section(key)


_COMFY_LAYER = {
    **any_value("format full_precision_matrix_mult group_size orig_dtype orig_shape"),
    "convrot": (False,),
}


def _read_layer_list(metadata: Section) -> None:
    """ModelOpt and ComfyUI's tools both write it, and it does not tell their layouts apart."""
    metadata.expect({"format_version": ("1.0",), "layers": None})
    for name, layer in metadata.sections("layers"):
        layer = layer.about([name])
        if "fp4" in layer.word("format") or layer.word("format") == "mxfp8":
            known = r"(w4a\d+_)?(nvfp4|mxfp4|mxfp8)(_fp8|_awq)?"
            layer.expect(_COMFY_LAYER)
            if not re.fullmatch(known, layer.word("format")):
                layer.refuse("format", "which is an unknown format")
        elif layer.word("format") != "mixed_precision":
            layer.state("format", formats=(OTHER,), is_exact=True)


def read_comfy_marker(marker: Section) -> None:
    format = marker.word("format")
    if format not in ("nvfp4", "mxfp8"):
        marker.state("format", formats=(OTHER,))
        return
    marker.expect(_COMFY_LAYER)
    marker.state("format", formats=(format,), scale_layout="blocked", nibble_order="high_first")


_TORCHAO = any_value(
    "elem_dtype block_size orig_dtype kernel_preference act_quant_kwargs use_triton_kernel"
)
_TORCHAO_ELEMENTS = {"float4_e2m1fn_x2": "mxfp4", "float8_e4m3fn": "mxfp8"}


def _read_torchao(tensor: Section) -> None:
    kind, data = tensor.get("_type"), tensor.section("_data")
    if kind == "Tensor":
        return
    format = "nvfp4" if kind == "NVFP4Tensor" else OTHER
    if kind == "MXTensor" and isinstance(data.get("elem_dtype"), dict):
        format = _TORCHAO_ELEMENTS.get(data.section("elem_dtype").word("_data"), OTHER)
    if format == OTHER:
        tensor.state("_type", formats=(OTHER,), is_exact=True)
        return
    tensor.expect(any_value("_type _data _tensor_data_names"))
    data.expect(_TORCHAO, {"is_swizzled_scales": (False, True)})
    module, _, parameter = tensor.path.removesuffix(".").rpartition(".")
    parts = (f"{module}._{parameter}_{part}" for part in tensor.names("_tensor_data_names"))
    tensor.state(
        "_type",
        formats=(format,),
        block=data.count("block_size"),
        scale_layout="blocked" if data.get("is_swizzled_scales") else "natural",
        requires=tuple(parts),
        is_exact=True,
    )
