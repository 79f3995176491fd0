"""`load_safetensors`: chooses layers, and reports whatever it does not return."""

from __future__ import annotations

import fnmatch
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import _arrays
from .._arrays import Array
from .._formats.layouts import check_layout_name
from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError, CheckpointError, CheckpointWarning
from . import factors
from . import rotations as rotating
from .inventory import Inventory, Layer
from .settings import Settings
from .shards import Shards
from .statements import OTHER
from .weights import Reader

Choice = str | Iterable[str] | Callable[[str], object]

_SHOWN = 5


class Checkpoint(dict[str, ScaledTensor]):
    """The weights by layer name.

    Attributes:
        activation_scales: For NVFP4 layers, the largest calibrated input over 2688: a
            float, or a float32 array with one for each expert.
        activation_formats: For layers whose input is meant to be block-scaled, its format.
        rotations: With `rotations=True`, for layers whose input is rotated, a float32 matrix.
        left_out: Every tensor that is not returned, with the reason.
    """

    def __init__(self, *arguments: Any, **layers: ScaledTensor) -> None:
        super().__init__(*arguments, **layers)
        self.activation_scales: dict[str, float | Array] = {}
        self.activation_formats: dict[str, str] = {}
        self.rotations: dict[str, Array] = {}
        self.left_out: dict[str, str] = {}


def load_safetensors(
    path: str | os.PathLike[str],
    *,
    device: Any = None,
    layers: Choice | None = None,
    scale_layout: str | None = None,
    nibble_order: str | None = None,
    rotations: bool = False,
    rotated_inputs: Mapping[str, int | None] | None = None,
) -> Checkpoint:
    """The NVFP4, MXFP4 and MXFP8 weights of a checkpoint, by layer name, with natural scales.

    Args:
        path: A `.safetensors` file, the index of a sharded checkpoint, or the folder of either.
        device: A PyTorch device, to get tensors on it rather than NumPy arrays.
        layers: The layers to load, as names, wildcards or a function of the name.
        scale_layout: How the file stores its scales: "natural" or "blocked".
        nibble_order: Where the file has the even element: "low_first" or "high_first".
        rotations: Whether the caller rotates inputs by the result's `rotations`. Otherwise a
            checkpoint that needs that is refused, since its weights alone are wrong.
        rotated_inputs: For a file that does not record them, as ModelOpt's do not, the layers
            whose weights expect a Hadamard transform of the input. Each name or wildcard has the
            matrix's side, or None for the largest power of two that divides a row.
    """
    storage: dict[str, Any] = {
        "scale_layout": scale_layout,
        "nibble_order": nibble_order,
        "rotated_inputs": rotated_inputs,
    }
    stored = open_safetensors(path, device=device, layers=layers, rotations=rotations, **storage)
    result = Checkpoint(stored)
    result.activation_scales, result.left_out = stored.activation_scales, stored.left_out
    result.activation_formats, result.rotations = stored.activation_formats, stored.rotations
    stored._warn()
    return result


class StoredCheckpoint(Mapping[str, ScaledTensor]):
    """Like a `Checkpoint`, but it reads a layer each time that it is asked for one.

    Attributes:
        formats: The format of each layer.
    """

    def __init__(self, path: object, reader: Reader, inventory: Inventory, device: Any) -> None:
        self._path, self._reader, self._inventory, self._device = path, reader, inventory, device
        self._skipped: dict[str, str] = {}
        """The layers of other formats, with their values."""
        self._uncalibrated: list[str] = []
        self._placed: dict[int, tuple[object, Array]] = {}
        """Each distinct rotation by its `id`, and its copy on the device."""
        self.formats: dict[str, str] = {}
        self.activation_scales: dict[str, float | Array] = {}
        self.activation_formats: dict[str, str] = {}
        self.rotations: dict[str, Array] = {}
        self.left_out: dict[str, str] = {}

    def _add(self, layer: Layer, matrices: rotating.Matrices) -> None:
        shards, format = self._reader.shards, self._inventory.formats[layer.name]
        self.formats[layer.name] = format
        if self._reader.allows_rotations:
            self._add_rotation(layer, format, matrices)
        if inputs := factors.activation_format(layer, format):
            self.activation_formats[layer.name] = inputs
        if format == "nvfp4" and (name := factors.activation_tensor(layer)):
            scale = factors.activation_scale(shards, layer, name, shards.shape(layer.values))
            # One that was calibrated on rotated inputs would clip the outliers of plain ones.
            may_be_rotated = any(each.may_be_rotated for each in layer.statements)
            if scale is None or (may_be_rotated and layer.name not in self.rotations):
                self._uncalibrated.append(name)
            else:
                self.activation_scales[layer.name] = _to_device(scale, self._device)
                del self.left_out[name]

    def _add_rotation(self, layer: Layer, format: str, matrices: rotating.Matrices) -> None:
        shards = self._reader.shards
        depth = shards.shape(layer.values)[-1] * (1 if format == "mxfp8" else 2)
        if (matrix := matrices.read(layer, depth)) is not None:
            if id(matrix) not in self._placed:
                self._placed[id(matrix)] = matrix, _to_device(matrix, self._device)
            self.rotations[layer.name] = self._placed[id(matrix)][1]
        for name in rotating.list_tensors(layer):
            self.left_out.pop(name, None)

    def __getitem__(self, name: str) -> ScaledTensor:
        format = self.formats[name]
        tensor = self._reader.read(self._inventory.layers[name], format)
        return tensor if self._device is None else tensor.to(self._device)

    def __contains__(self, name: object) -> bool:
        return name in self.formats

    def __iter__(self) -> Iterator[str]:
        return iter(self.formats)

    def __len__(self) -> int:
        return len(self.formats)

    def _warn(self) -> None:
        skipped = [name for name, tensor in self._skipped.items() if tensor in self.left_out]
        for message in _warnings(self._reader, skipped, self._uncalibrated):
            warnings.warn(f"{self._path}: {message}", CheckpointWarning, stacklevel=3)

    def __enter__(self) -> StoredCheckpoint:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self._warn()


def open_safetensors(
    path: str | os.PathLike[str],
    *,
    device: Any = None,
    layers: Choice | None = None,
    scale_layout: str | None = None,
    nibble_order: str | None = None,
    rotations: bool = False,
    rotated_inputs: Mapping[str, int | None] | None = None,
) -> StoredCheckpoint:
    """`load_safetensors` for a `with` statement, in which layers are read one at a time.

    Names and settings are checked at once, a layer's bytes when it is read, and warnings come
    at the end. They spare what has been removed from `left_out`.
    """
    if scale_layout is not None:
        check_layout_name(scale_layout)
    if nibble_order not in (None, "low_first", "high_first"):
        raise ArgumentError(
            f"nibble_order must be 'low_first' or 'high_first', not {nibble_order!r}"
        )
    if rotated_inputs and not rotations:
        raise ArgumentError("rotated_inputs needs rotations=True, by which you get the matrices")
    shards = Shards(Path(path))
    settings = Settings(shards, knows_rotations=rotated_inputs is not None)
    inventory = Inventory(shards, settings)
    sides = {} if rotated_inputs is None else rotating.match_layers(rotated_inputs, inventory)
    ours = [name for name, format in inventory.formats.items() if format != OTHER]
    others = [layer for name, layer in inventory.layers.items() if inventory.formats[name] == OTHER]

    names = ours if layers is None else _choose(layers, ours, inventory)
    chosen = [inventory.layers[name] for name in names]
    problems = [
        problem
        for layer in chosen
        for problem in inventory.problems(layer, rotating.list_tensors(layer) if rotations else ())
    ]
    advice = "\nPass layers= to load the other layers." if chosen and not problems else ""
    if layers is None:
        problems += _problems_elsewhere(inventory, settings, chosen)
        problems += rotating.find_unserved(shards, settings, inventory) if rotations else ()
    if not rotations and any(map(rotating.list_tensors, chosen)):
        advice += "\nPass rotations=True to get the rotations of the inputs, and apply them."
    if problems:
        raise CheckpointError(_listed(problems, "\n") + advice)
    if layers is None and not ours:
        unknown = [repr(name) for layer in others for name in (layer.values, layer.scales)]
        hint = f"; tensors {_listed(unknown)} are of a scheme unknown to Quartile" if others else ""
        raise CheckpointError(f"{path} holds no NVFP4, MXFP4 or MXFP8 weights{hint}")

    reader = Reader(shards, settings, scale_layout, nibble_order, rotations)
    result = StoredCheckpoint(path, reader, inventory, device)
    result.left_out = _reasons(shards, inventory, chosen)
    matrices = rotating.Matrices(shards, sides)
    for layer in chosen:
        result._add(layer, matrices)
    if layers is None:
        result._skipped = {layer.name: layer.values for layer in others}
        result._skipped |= {name: name for name in inventory.unscaled}
    return result


def _choose(choice: Choice, ours: list[str], inventory: Inventory) -> list[str]:
    """What is chosen must be loaded, or else named in an error."""
    strays = {name.rpartition(".")[0]: name for name in inventory.strays}
    candidates = [*inventory.layers, *inventory.strays, *strays]
    if callable(choice):
        chosen = {name for name in candidates if choice(name)}
    else:
        chosen = set()
        known, loadable = set(candidates), {*ours, *inventory.strays, *strays}
        for pattern in _patterns(choice):
            is_name = pattern in known
            matches = [pattern] if is_name else fnmatch.filter(candidates, pattern)
            if loadable.isdisjoint(matches):
                raise CheckpointError(
                    f"layers has {pattern!r}, which matches no NVFP4, MXFP4 or MXFP8 layer; "
                    f"the checkpoint has {_listed([repr(name) for name in ours]) or 'none'}"
                )
            chosen.update(matches)
    for name in inventory.strays:
        if name in chosen or name.rpartition(".")[0] in chosen:
            raise CheckpointError(inventory.describe_stray(name))
    return [name for name in ours if name in chosen]


def _patterns(choice: str | Iterable[str]) -> list[str]:
    is_several = isinstance(choice, Iterable) and not isinstance(choice, str)
    patterns: list[Any] = list(choice) if is_several else [choice]
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise ArgumentError(f"layers must be names, wildcards or a function, not {choice!r}")
    return patterns


def _problems_elsewhere(
    inventory: Inventory, settings: Settings, chosen: list[Layer]
) -> Iterator[str]:
    reported = {id(each) for layer in chosen for each in layer.statements}
    for each in settings.refusals:
        if id(each) not in reported:
            yield f"{each.quote}, {each.refusal}"
    for position, name in enumerate(inventory.strays):
        yield inventory.describe_stray(name) if position < _SHOWN else name


def _reasons(shards: Shards, inventory: Inventory, chosen: list[Layer]) -> dict[str, str]:
    reasons = dict.fromkeys(shards.names, "not block-scaled")
    reasons.update(dict.fromkeys(inventory.strays, "not chosen"))
    reasons.update(dict.fromkeys(inventory.unscaled, "another format"))
    for name, layer in inventory.layers.items():
        reason = "another format" if inventory.formats[name] == OTHER else "not chosen"
        reasons.update(
            dict.fromkeys(filter(shards.__contains__, layer.tensors + layer.beside), reason)
        )
    for layer in chosen:
        unused = (*layer.scheme.ignored, *layer.scheme.activation_endings)
        for name in layer.tensors:
            if name.removeprefix(layer.stem) in unused:
                reasons[name] = "not block-scaled"
            else:
                del reasons[name]
        reasons.update(dict.fromkeys(filter(shards.__contains__, layer.beside), "not block-scaled"))
    return reasons


def _warnings(reader: Reader, skipped: list[str], uncalibrated: list[str]) -> Iterator[str]:
    def named(names: Iterable[object]) -> str:
        return _listed([repr(str(name)) for name in names])

    if reader.guessed_layouts:
        yield (
            f"the scales of {named(reader.guessed_layouts)} may be natural or blocked, and the "
            "file does not say which. They were read as natural. Pass scale_layout='natural' or "
            "scale_layout='blocked'"
        )
    if reader.guessed_orders:
        yield (
            f"the file does not say which nibble comes first in {named(reader.guessed_orders)}. "
            "The low one was read first, but files for ComfyUI have the high one first. Pass "
            "nibble_order='low_first' or nibble_order='high_first'"
        )
    if skipped:
        yield (
            f"{named(skipped)} are left out, since they are quantised in another format. "
            "Pass layers= to choose the layers yourself"
        )
    if uncalibrated:
        yield f"tensors {named(uncalibrated)} are left out, since they are no usable input scales"
    if files := reader.shards.unread_files:
        yield f"files {named(file.name for file in files)} are left out, as the index omits them"
    if absent := reader.shards.absent_files:
        yield f"files {named(absent)} are missing, and so are the layers in them"


def _listed(items: Collection[str], separator: str = ", ") -> str:
    rest = [f"and {len(items) - _SHOWN} more"] if len(items) > _SHOWN else []
    return separator.join([*list(items)[:_SHOWN], *rest])


def _to_device(array: Any, device: Any) -> Any:
    if device is None or not isinstance(array, np.ndarray):
        return array
    return _arrays.to_torch(array).to(device)
