"""The tensors of a checkpoint, read one at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

import quartile as qt
from quartile.errors import CheckpointError

_FLOATS = ("F16", "BF16", "F32", "F64")
_SCALED_BYTES = ("F8_E4M3", "F8_E5M2", "I8")
_SCALES = ("_scale", "_scale_inv", "_weight_scale")
_OF_ACTIVATIONS = re.compile(
    r"(input|output|activation|[qkv]|kv)_(global_)?(scale|zero_point|bias)$"
)
_STATE = ".weight_data"


class Files:
    """A tensor's file is mapped only while the tensor lives, so what was read does not add up."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = [Path(each) for each in paths]
        self._places: dict[str, Path] = {}
        self._dtypes: dict[str, str] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._open: tuple[Path, Any] | None = None
        for path in self._paths:
            try:
                self._list(path)
            except Exception as error:
                raise CheckpointError(f"cannot read {path}: {error}") from error

    def _list(self, path: Path) -> None:
        file = self._map(path)
        for key in file.keys():  # noqa: SIM118  It is no dictionary.
            self._places[key] = path
            if isinstance(file, dict):
                self.shapes[key] = tuple(file[key].shape)
                self._dtypes[key] = "F32" if file[key].is_floating_point() else "other"
            else:
                part = file.get_slice(key)
                self.shapes[key], self._dtypes[key] = tuple(part.get_shape()), part.get_dtype()
        self.release()

    def _map(self, path: Path) -> Any:
        if self._open is None or self._open[0] != path:
            if path.suffix == ".safetensors":
                self._open = path, safe_open(path, framework="pt")
            else:
                self._open = path, torch.load(path, "cpu", weights_only=True, mmap=_is_zip(path))
        return self._open[1]

    def release(self) -> None:
        self._open = None

    def read(self, key: str) -> torch.Tensor:
        file = self._map(self._places[key])
        return file[key] if isinstance(file, dict) else file.get_tensor(key)

    def is_float(self, key: str) -> bool:
        return self._dtypes[key] in _FLOATS

    @property
    def is_quantized(self) -> bool:
        is_narrow = (
            not self.is_float(key)
            and len(shape) >= 2
            and re.search(r"weight|proj|blocks|experts", key)
            for key, shape in self.shapes.items()
            if not key.endswith(("mask", "bias", "ids"))
        )
        return any(is_narrow)

    @property
    def path(self) -> Path:
        """What `qt.open_safetensors` takes. A folder may hold other checkpoints too."""
        names = {path.name for path in self._paths}
        for index in sorted(self._paths[0].parent.glob("*.safetensors.index*.json")):
            if {*json.loads(index.read_bytes()).get("weight_map", {}).values()} == names:
                return index
        return self._paths[0]

    def find_scale(self, key: str) -> str | None:
        """The scale of an FP8 or INT8 matrix."""
        names = [key + ending for ending in _SCALES if key + ending in self.shapes]
        is_known = self._dtypes[key] in _SCALED_BYTES and names and self.is_float(names[0])
        return names[0] if is_known else None

    def list_parts(self, key: str, others: Sequence[str]) -> list[str]:
        """Those of `others` that `read_values` accounts for, or can do without."""
        stem = key.removesuffix("weight")
        own = (key, self.find_scale(key), f"{stem}bias", f"{key}_bias")
        return [
            each
            for each in others
            if each in own or (each.startswith(stem) and _OF_ACTIVATIONS.search(each))
        ]

    def read_values(self, key: str) -> torch.Tensor:
        """Of a tensor of floats, or of bytes with a scale for the whole, each row or each block."""
        values = self.read(key)
        if (name := self.find_scale(key)) is None:
            return values
        scale = self.read(name).float()
        if scale.dim() == 4:
            scale = scale[:, 0, :, 0]
        if scale.numel() > 1:
            scale = scale.reshape(*scale.shape, *[1] * (values.dim() - scale.dim()))
            for axis, (count, extent) in enumerate(zip(scale.shape, values.shape, strict=False)):
                block = (
                    extent // count
                    if extent % count == 0
                    else qt.next_power_of_2(qt.cdiv(extent, count))
                )
                if scale.dim() != values.dim() or qt.cdiv(extent, max(block, 1)) != count:
                    raise CheckpointError(f"tensor {name!r} does not fit the shape of {key!r}")
                if count > 1:
                    scale = scale.repeat_interleave(block, axis).narrow(axis, 0, extent)
        return values.float() * (scale if scale.numel() > 1 else scale.reshape(()))

    def list_states(self) -> list[str]:
        """The layers that are stored as the `state_dict` of a `QuantizedLinear`."""
        return [key.removesuffix(_STATE) for key in self.shapes if key.endswith(_STATE)]

    def read_state(self, layer: str, depth: int) -> tuple[qt.ScaledTensor, float | None]:
        """The weight, and the scale of its activations."""
        data, scales = self.read(layer + _STATE), self.read(f"{layer}.weight_scales")
        factor, activation_scale = (
            self.read(key).clone().view(torch.float32) if key in self.shapes else None
            for key in (f"{layer}.weight_global_scale", f"{layer}.activation_scale_bits")
        )
        format = "mxfp8" if data.shape[-1] == depth else "mxfp4" if factor is None else "nvfp4"
        weight = qt.ScaledTensor(
            data.clone(), scales.clone(), format, scale_layout="blocked", global_scale=factor
        )
        return weight, None if activation_scale is None else activation_scale.item()


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"
