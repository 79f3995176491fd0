"""The matrices by which some checkpoints rotate a layer's input at run time."""

from __future__ import annotations

import fnmatch
import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError, CheckpointError
from .inventory import Inventory, Layer
from .settings import Settings
from .shards import Shards
from .statements import OTHER, Rotation

Matrix = NDArray[np.float32]
Sides = Mapping[str, int | None]
"""The side of a Hadamard matrix, by a layer's name or a wildcard."""

_EMBEDDING = re.compile(r"embed|\bw[tp]e\b")


def _list_stated(layer: Layer) -> list[Rotation]:
    return list(dict.fromkeys(each.rotation for each in layer.statements if each.rotation))


def list_tensors(layer: Layer) -> set[str]:
    """Those that `Matrices` accounts for."""
    stated = _list_stated(layer)
    endings = (ending for each in stated for ending in (each.matrix, each.order) if ending)
    spares = (name for each in stated for name in each.spares or ())
    return {*(layer.name + ending for ending in endings), *spares}


def match_layers(sides: Sides, inventory: Inventory) -> dict[str, int | None]:
    """The caller's `rotated_inputs` by layer. Where several match, the last one holds."""
    if not isinstance(sides, Mapping):
        raise ArgumentError(f"rotated_inputs must be a dictionary, not {sides!r}")
    found: dict[str, int | None] = {}
    for pattern, side in sides.items():
        is_side = side is None or (type(side) is int and side > 0 and side.bit_count() == 1)
        if not isinstance(pattern, str) or not is_side:
            raise ArgumentError(
                "rotated_inputs must give a name or wildcard a power of two or None, "
                f"not {pattern!r}: {side!r}"
            )
        if not (names := fnmatch.filter(inventory.layers, pattern)):
            raise CheckpointError(f"rotated_inputs has {pattern!r}, which matches no layer")
        if others := [name for name in names if inventory.formats[name] == OTHER]:
            raise CheckpointError(
                f"rotated_inputs has {pattern!r}, but layer {others[0]!r} is not block-scaled"
            )
        found |= dict.fromkeys(names, side)
    return found


def _find_tensor(shards: Shards, layer: Layer, rotation: Rotation, ending: str, size: int) -> str:
    """Layers of one size may share a tensor, which a file then holds only once."""
    if layer.name + ending in shards:
        return layer.name + ending
    spares = rotation.spares
    if spares is None:
        spares = tuple(name for name in shards.names if name.endswith(ending))
    fitting = [name for name in spares if shards.shape(name)[:1] == (size,)]
    if len(fitting) != 1:
        raise CheckpointError(f"tensor {layer.name + ending!r} is missing, and rotates the inputs")
    return fitting[0]


def _is_identity(matrix: Matrix) -> bool:
    return bool(np.count_nonzero(matrix) == len(matrix) and (matrix.diagonal() == 1).all())


class Matrices:
    """Equal matrices are one array, since one that rotates a whole row outweighs its layer."""

    def __init__(self, shards: Shards, sides: Sides) -> None:
        self._shards, self._sides = shards, sides
        self._known: dict[object, Matrix] = {}

    def read(self, layer: Layer, depth: int) -> Matrix | None:
        """What each run of the layer's input is multiplied by, if that changes it."""
        matrices = [self._read_stated(layer, each, depth) for each in _list_stated(layer)]
        if name := layer.find(layer.scheme.rotation):
            matrices.append(self._read(name, depth, Rotation(name)))
        if layer.name in self._sides:
            matrices.append(self._make_hadamard(layer, depth))
        matrices = [each for each in matrices if not _is_identity(each)]
        if len(matrices) > 1:
            raise CheckpointError(f"the input of layer {layer.name!r} is rotated more than once")
        return matrices[0] if matrices else None

    def _read_stated(self, layer: Layer, rotation: Rotation, depth: int) -> Matrix:
        shards, size, order = self._shards, rotation.size or depth, None
        name = _find_tensor(shards, layer, rotation, rotation.matrix, size)
        if rotation.order and rotation.is_permuted:
            order = _find_tensor(shards, layer, rotation, rotation.order, size)
        matrix = self._read(name, depth, rotation, order)
        if len(matrix) != size:
            raise CheckpointError(
                f"tensor {name!r} rotates runs of {len(matrix)}, but the settings say {size}"
            )
        return matrix

    def _read(self, name: str, depth: int, rotation: Rotation, order: str | None = None) -> Matrix:
        stored, dtype = self._shards.read(name), self._shards.dtype(name)
        is_square = stored.ndim == 2 and 0 < len(stored) == stored.shape[1]
        unfit = CheckpointError(
            f"tensor {name!r}, of shape {stored.shape}, is no finite square matrix that can rotate "
            f"rows of {depth}"
        )
        if not is_square or depth % len(stored):
            raise unfit
        places = None if order is None else self._read_order(order, len(stored))
        digest = hashlib.sha256(np.ascontiguousarray(stored).view(np.uint8).data).digest()
        key = (
            digest,
            dtype,
            None if places is None else places.tobytes(),
            replace(rotation, matrix=""),
        )
        if key not in self._known:
            matrix = (stored.view(np.int8) if dtype == "I8" else stored).astype(np.float32)
            if not np.isfinite(matrix).all():
                raise unfit
            if places is not None:
                matrix = matrix[places][:, places]
            if rotation.is_hadamard:
                if (np.abs(matrix) != 1).any():
                    raise CheckpointError(f"tensor {name!r} is no Hadamard matrix of 1 and -1")
                matrix = (matrix.T if rotation.is_inverse else matrix) * len(matrix) ** -0.5
            self._known[key] = np.ascontiguousarray(matrix)
        return self._known[key]

    def _read_order(self, name: str, size: int) -> NDArray[np.int64]:
        order = self._shards.read(name)
        if order.dtype.kind != "i" or not np.array_equal(np.sort(order), np.arange(size)):
            raise CheckpointError(f"tensor {name!r} is no permutation of {size}")
        return order.astype(np.int64)

    def _make_hadamard(self, layer: Layer, depth: int) -> Matrix:
        """Sylvester's. ModelOpt's default side is the largest power of two that divides a row."""
        side = self._sides[layer.name] or depth & -depth
        if depth % side:
            raise CheckpointError(
                f"rotated_inputs gives layer {layer.name!r} runs of {side}, "
                f"but it has rows of {depth}"
            )
        if side not in self._known:
            matrix = np.full((1, 1), side**-0.5, np.float32)
            while len(matrix) < side:
                matrix = np.block([[matrix, matrix], [matrix, -matrix]])
            self._known[side] = matrix
        return self._known[side]


def find_unserved(shards: Shards, settings: Settings, inventory: Inventory) -> Iterator[str]:
    """A rotation is returned only with a block-scaled layer."""
    for name in shards.names:
        module, _, leaf = name.rpartition(".")
        is_linear = leaf == "weight" and len(shards.shape(name)) == 2
        is_served = inventory.formats.get(module, OTHER) != OTHER
        if not is_linear or is_served or module.endswith("_input"):
            continue
        for each in settings.about(module):
            if each.rotation and not _EMBEDDING.search(module):
                yield f"tensor {name!r} is not block-scaled, but {each.quote}, {each.refusal}"
