"""Sorts every tensor of a checkpoint by its name and dtype, without reading any."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ..errors import CheckpointError
from .schemes import FP_QUANT, SCHEMES, Scheme
from .settings import Settings
from .shards import Shards
from .statements import OTHER, Statement

_FLOATS = ("F16", "BF16", "F32", "F64")
_PACKED = ("U8", "I8", "F4")
_EXPONENTS = ("U8", "F8_E8M0")

_HARMLESS = re.compile(
    r"[._](bias|[qkv]_(scale|bias|zero_point)|kv_scale|output_(global_)?scale|input_zero_point)"
    r"|\.\w+_weight_(input|output)\.\w+"  # A transform that was folded into the weights.
)
"""Endings of tensors that may stand beside a layer without changing what its weights mean."""

_TELLING = re.compile(
    r"(\b|_)(weight_(packed|scale|scale_2|scale_inv|global_scale|zero_point|sf)|pre_quant_scale"
    r"|qweight|dqweight|qdata|scale_factors|input_rotation|hadamard_matrix)$|[._](blocks|scales)$"
)
"""Names that only a quantised layer has."""

_MEANINGS = {
    "pre_quant_scale|input_prescale": "multiplies the layer's inputs",
    "lora": "is a low-rank term",
    "rotation|hadamard|_(input|output)\\.weight": "transforms the layer's activations",
    "zero_point": "shifts the weights",
    "g_idx": "reorders the columns",
    "bitsandbytes|absmax": "is from bitsandbytes, whose 4-bit codes are not e2m1",
}


@dataclass
class Layer:
    name: str
    stem: str
    scheme: Scheme
    tensors: list[str]
    statements: list[Statement]
    beside: list[str] = field(default_factory=list)
    """Tensors of the same module that its scheme does not name."""

    @property
    def values(self) -> str:
        return self.stem + self.scheme.values

    @property
    def scales(self) -> str:
        return self.stem + self.scheme.scales

    def find(self, ending: str | None) -> str | None:
        return self.stem + ending if ending and self.stem + ending in self.tensors else None


class Inventory:
    def __init__(self, shards: Shards, settings: Settings) -> None:
        self._shards, self._settings = shards, settings
        self.layers: dict[str, Layer] = {}
        owned: set[str] = set()
        for layer in self._find_layers(owned):
            if self.layers.setdefault(layer.name, layer) is not layer:
                raise CheckpointError(
                    f"layer {layer.name!r} is stored twice: as {layer.values!r} and as "
                    f"{self.layers[layer.name].values!r}"
                )
        position = {name: index for index, name in enumerate(shards.names)}
        self.layers = dict(sorted(self.layers.items(), key=lambda item: position[item[1].scales]))
        self.formats = {name: self._format(layer) for name, layer in self.layers.items()}

        self.strays: list[str] = []
        """Tensors that look quantised, but are part of no layer."""
        self.unscaled: list[str] = []
        """FP8 tensors that are part of no layer."""
        neighbours = self._neighbourhoods()
        for each in settings.refusals:
            owned.update(each.rotation.spares or () if each.rotation else ())
        for name in [*shards.names, *shards.elsewhere]:
            if name in owned:
                continue
            if layers := _layers_beside(name, neighbours):
                for layer in layers:
                    layer.beside.append(name)
            elif name in shards and self._looks_quantised(name):
                self.strays.append(name)
            elif name in shards and shards.dtype(name).startswith("F8"):
                self.unscaled.append(name)

    def problems(self, layer: Layer, rotating: Collection[str] = ()) -> Iterator[str]:
        """Why the layer's values and scales may not be all there is to its weights.

        `rotating` has the tensors of the rotations that the caller applies.
        """
        unknown = f"tensor {layer.values!r} is of an unknown quantisation scheme"
        for each in layer.statements:
            if each.refusal and not (each.rotation and rotating):
                yield f"tensor {layer.values!r} cannot be loaded: {each.quote}, {each.refusal}"
            for name in each.requires:
                if name not in self._shards:
                    yield f"tensor {name!r} is missing, though {each.source} lists it"
        format = self.formats[layer.name]
        if other := self._settings.contradiction(layer.name, format):
            yield f"{unknown}: it looks like {format}, but {other.quote}"
        if layer.scheme.needs_settings and not any(each.formats for each in layer.statements):
            yield f"{unknown}: the settings that give its format are missing"

        for name in layer.beside:
            is_activation = name.removeprefix(layer.stem) in layer.scheme.activation_endings
            if (
                is_activation
                or name in rotating
                or _HARMLESS.fullmatch(name.removeprefix(layer.name))
            ):
                continue
            if name in self._shards:
                yield f"{unknown}: tensor {name!r} beside it {_meaning(name, layer.name)}"
            else:
                yield (
                    f"layer {layer.name!r} also has tensor {name!r}, in "
                    f"{self._shards.elsewhere[name].name}; load the whole folder"
                )

    def describe_stray(self, name: str) -> str:
        module = name.rpartition(".")[0]
        parts = [each for each in self._shards.names if each.startswith(f"{module}.")][:8]
        return (
            f"tensor {name!r} is of an unknown quantisation scheme, or a tensor that goes with it "
            f"is missing; its layer has {', '.join(map(repr, parts or [name]))}"
        )

    def _find_layers(self, owned: set[str]) -> Iterator[Layer]:
        shards = self._shards
        for scheme in SCHEMES:
            for scales in shards.names:
                stem = scales.removesuffix(scheme.scales)
                values = stem + scheme.values
                if stem == scales or values not in shards or owned & {values, scales}:
                    continue
                name = scheme.layer_name(stem)
                if name is not None and shards.dtype(values) not in _FLOATS:
                    tensors = [stem + each for each in scheme.endings if stem + each in shards]
                    owned.update(tensors)
                    yield Layer(name, stem, scheme, tensors, self._settings.about(name))

    def _format(self, layer: Layer) -> str:
        """OTHER only if the layer is certainly not one of ours; reading checks the rest."""
        declared = [each.formats for each in layer.statements if each.formats]
        if declared and (layer.scheme.needs_settings or layer.scheme is FP_QUANT):
            formats = {each[0] for each in declared}
            if len(formats) == 1 and len(declared[0]) == 1:
                return formats.pop()

        values, scales = self._shards.dtype(layer.values), self._shards.dtype(layer.scales)
        has_global = layer.find(layer.scheme.global_scale or layer.scheme.global_divisor)
        if values in _PACKED and scales == "F8_E4M3" and has_global:
            return "nvfp4"
        value_bytes = math.prod(self._shards.shape(layer.values))
        scale_count = math.prod(self._shards.shape(layer.scales))
        if values.startswith("F8"):
            is_mx = values == "F8_E4M3" and scales in _EXPONENTS
            return "mxfp8" if is_mx and 32 * scale_count >= value_bytes else OTHER
        if scales in _FLOATS and values not in ("U8", "F4"):
            return OTHER  # Integers.

        if layer.scheme is FP_QUANT:
            has_global = layer.scales if 8 * scale_count == value_bytes else None
        format = "nvfp4" if has_global or scales == "F8_E4M3" else "mxfp4"
        fits = values in _PACKED and scales not in _FLOATS and 16 * scale_count >= value_bytes
        if (
            not fits
            and (OTHER,) in declared
            and not self._settings.contradiction(layer.name, OTHER)
        ):
            return OTHER
        return format

    def _neighbourhoods(self) -> dict[str, list[Layer]]:
        """The layers that a tensor stands beside, by how its name starts."""
        starts: dict[str, list[Layer]] = {}
        for name, layer in self.layers.items():
            own = {f"{name}.", f"{name.removesuffix('.base_layer')}."}
            if not layer.scheme.values.startswith("."):
                own.add(f"{layer.stem}_")
                module = name.rpartition(".")[0]
                if module.endswith("experts"):
                    own.add(f"{module}:")
            for start in own:
                starts.setdefault(start, []).append(layer)
        return starts

    def _looks_quantised(self, name: str) -> bool:
        dtype = self._shards.dtype(name)
        is_narrow = dtype in _PACKED or dtype.startswith(("F6", "F8_E8M0"))
        is_matrix = len(self._shards.shape(name)) >= 2 and not name.endswith(("mask", "bias"))
        return (is_narrow and is_matrix) or _TELLING.search(name) is not None


def _layers_beside(name: str, starts: dict[str, list[Layer]]) -> list[Layer]:
    for separator in reversed([*re.finditer(r"[._]", name)]):
        if layers := starts.get(name[: separator.end()]):
            return layers
    # In a module of fused experts, whatever is not a projection concerns them all.
    module, _, leaf = name.rpartition(".")
    is_projection = re.search(r"(proj|bias|^(w|mlp)\d+(_weight)?|proj_weight)$", leaf)
    return [] if is_projection else starts.get(f"{module}:", [])


def _meaning(name: str, layer: str) -> str:
    for pattern, meaning in _MEANINGS.items():
        if re.search(pattern, name.removeprefix(layer)):
            return meaning
    return "is unknown, and may change what the weights mean"
