"""A checkpoint's weights by the parameter that they are for, whatever pieces it has them in."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

import quartile as qt
from quartile.errors import ArgumentError, CheckpointError

from ._files import Files
from ._names import Names, Place


@dataclass
class Source:
    """The pieces of one parameter."""

    parameter: str
    shape: tuple[int, ...]
    pieces: dict[str, Place] = field(default_factory=dict)
    """By the name of a tensor, or of a block-scaled layer."""
    formats: set[str | None] = field(default_factory=set)
    """None stands for all that is not block-scaled."""
    is_narrow: bool = False
    """Whether some piece is quantised, so that transformers cannot read it."""

    @property
    def is_block_scaled(self) -> bool:
        return len(self.formats) == 1 and None not in self.formats

    @property
    def is_by_expert(self) -> bool:
        return any(place.expert is not None for place in self.pieces.values())

    @property
    def conversions(self) -> set[str]:
        return {name for place in self.pieces.values() for name in place.conversions}

    def list_matrices(self) -> list[list[str]]:
        """The pieces of each expert, or else the one piece."""
        if not self.is_by_expert and len(self.pieces) == 1:
            return [list(self.pieces)]
        found = {(place.expert, place.part): name for name, place in self.pieces.items()}
        parts = max(place.parts for place in self.pieces.values())
        wanted = [[(expert, part) for part in range(parts)] for expert in range(self.shape[0])]
        if absent := [key for keys in wanted for key in keys if key not in found]:
            raise CheckpointError(f"the checkpoint lacks expert {absent[0][0]} of {self.parameter}")
        if len(self.pieces) != parts * self.shape[0]:
            raise CheckpointError(
                f"{self.parameter} has {self.shape[0]} experts, but the checkpoint has more for it"
            )
        return [[found[key] for key in keys] for keys in wanted]


class Sources(contextlib.ExitStack):
    """Leaving it gives the checkpoint's warnings."""

    def __init__(self, model: Any, paths: Sequence[str], **reading: Any) -> None:
        super().__init__()
        self.files, self._names = Files(paths), Names(model)
        self.by_parameter: dict[str, Source] = {}
        self._states = dict.fromkeys(self.files.list_states())
        self._stored: Any = {}
        self.formats: set[str] = set()
        plain = list(self.files.shapes)
        if reading.get("rotated_inputs") and (self._states or not self.files.is_quantized):
            raise ArgumentError(
                "rotated_inputs is only for the block-scaled file of another writer"
            )
        if self._states:
            self._add_states()
        elif self.files.is_quantized:
            stored = qt.open_safetensors(self.files.path, device="cpu", rotations=True, **reading)
            self._stored = self.enter_context(stored)
            self.formats = set(stored.formats.values())
            for name, format in stored.formats.items():
                self._add(name, self._find_layer(name), format)
            plain = list(stored.left_out)
            self._account_for_other_formats(stored.left_out)
        for key in plain:
            if self.files.is_float(key) or self.files.find_scale(key):
                self._add(key, self._names.find(key), None)

    def _find_layer(self, name: str) -> Place | None:
        return self._names.find(f"{name}.weight") or self._names.find(name)

    def _add(self, name: str, place: Place | None, format: str | None) -> None:
        if place is None:
            return
        shape = tuple(self._names.parameters[place.parameter].shape)
        source = self.by_parameter.setdefault(place.parameter, Source(place.parameter, shape))
        source.pieces[name] = place
        source.formats.add(format)
        source.is_narrow |= format is not None or not self.files.is_float(name)
        # Blocks lie along K, whichever way the model holds its matrices.
        if source.is_narrow and (steps := source.conversions - {"Transpose" if format else ""}):
            raise CheckpointError(
                f"{name!r} is quantised, but becomes {place.parameter} only by "
                f"{' and '.join(sorted(steps))}, which Quartile cannot apply to it"
            )

    def _add_states(self) -> None:
        for name in self._states:
            if place := self._find_layer(name):
                self._add(name, place, "state")
        self.formats = {"state"}

    def _account_for_other_formats(self, left_out: dict[str, str]) -> None:
        """FP8 and INT8 layers are widened. Nothing else may be left over."""
        others = sorted(key for key, reason in left_out.items() if reason == "another format")
        for key in filter(self.files.find_scale, others):
            stem = key.removesuffix("weight")
            near = others[bisect.bisect_left(others, stem) : bisect.bisect(others, stem + "~")]
            for part in self.files.list_parts(key, near):
                left_out.pop(part, None)
        if rest := [key for key in others if key in left_out]:
            raise CheckpointError(
                f"tensor {rest[0]!r} is of a format that Quartile can neither run nor widen; "
                "beside block-scaled layers it reads FP8 and INT8 ones that have only a scale"
            )

    def read_scaled(
        self, source: Source, is_transposed: bool, interleaves: bool
    ) -> qt.ScaledTensor:
        """As `[..., N, K]`, on the host."""
        shape = _turn(source.shape, is_transposed)
        matrices = [
            _join([self._read_layer(name, shape[-1]) for name in names], interleaves)
            for names in source.list_matrices()
        ]
        for matrix in matrices:
            _check_shape(source, matrix.shape, shape[1:] if source.is_by_expert else shape)
        return qt.cat([each[None] for each in matrices]) if source.is_by_expert else matrices[0]

    def _read_layer(self, name: str, depth: int) -> qt.ScaledTensor:
        if name in self._states:
            return self.files.read_state(name, depth)[0]
        weight: qt.ScaledTensor = self._stored[name]
        return weight

    def read_matrices(
        self, source: Source, is_transposed: bool, interleaves: bool
    ) -> Iterator[torch.Tensor]:
        """The values of each expert or of the one matrix, as `[N, K]`, on the host."""
        shape = _turn(source.shape, is_transposed)
        for names in source.list_matrices():
            is_scaled = [name in self._stored or name in self._states for name in names]
            parts = [
                self._read_layer(name, shape[-1]).dequantize()
                if scaled
                else self.files.read_values(name)
                for name, scaled in zip(names, is_scaled, strict=True)
            ]
            whole = _join(parts, interleaves)
            if is_transposed and not source.is_by_expert and not any(is_scaled):
                whole = whole.mT
            _check_shape(source, whole.shape, shape[1:] if source.is_by_expert else shape)
            yield from whole if whole.dim() == 3 else [whole]
        self.files.release()

    def find_rotation(self, source: Source) -> torch.Tensor | None:
        if self._states:
            keys = [f"{name}.rotation_bits" for name in source.pieces]
            found = [
                self.files.read(key).view(torch.float32) for key in keys if key in self.files.shapes
            ]
        else:
            rotations = getattr(self._stored, "rotations", {})
            found = [rotations[name] for name in source.pieces if name in rotations]
        return found[0] if found else None

    def find_activations(self, source: Source) -> tuple[set[str | None], float | None]:
        """The formats of its pieces' inputs, and a scale that suits them all."""
        if self._states:
            (name,) = source.pieces
            weight, scale = self.files.read_state(name, source.shape[-1])
            return {None if scale is None else weight.format}, scale
        formats = {self._stored.activation_formats.get(name) for name in source.pieces}
        scales = (self._stored.activation_scales.get(name) for name in source.pieces)
        sizes = [torch.as_tensor(each).max().item() for each in scales if each is not None]
        return formats, max(sizes, default=None)


def _turn(shape: tuple[int, ...], is_transposed: bool) -> tuple[int, ...]:
    return (*shape[:-2], shape[-1], shape[-2]) if is_transposed else shape


def _join(parts: list[Any], interleaves: bool) -> Any:
    if len(parts) == 1:
        return parts[0]
    whole = torch.cat(parts)
    return (
        whole[torch.arange(len(whole)).view(len(parts), -1).T.flatten()] if interleaves else whole
    )


def _check_shape(source: Source, found: Sequence[int], wanted: Sequence[int]) -> None:
    if tuple(found) != tuple(wanted):
        raise CheckpointError(
            f"{next(iter(source.pieces))!r} has shape {tuple(found)}, but the model's "
            f"configuration gives {source.parameter} {tuple(wanted)}"
        )
