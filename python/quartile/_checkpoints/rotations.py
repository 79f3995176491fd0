"""The matrices by which some checkpoints rotate a layer's input at run time."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..errors import CheckpointError
from .inventory import Inventory, Layer
from .settings import Settings
from .shards import Shards
from .statements import Rotation

Matrix = NDArray[np.float32]

_EMBEDDING = re.compile(r"embed|\bw[tp]e\b")


def _list_stated(layer: Layer) -> list[Rotation]:
    return list(dict.fromkeys(each.rotation for each in layer.statements if each.rotation))


def list_tensors(layer: Layer) -> set[str]:
    """Those beside the layer that `read` accounts for."""
    modules = (each.module for each in _list_stated(layer))
    return {f"{layer.name}.{module}.{leaf}" for module in modules for leaf in ("weight", "perm")}


def _find_shared(shards: Shards, layer: Layer, rotation: Rotation, leaf: str, size: int) -> str:
    """Layers of one size share a tensor, and a file may hold it only once."""
    ending = f".{rotation.module}.{leaf}"
    if layer.name + ending in shards:
        return layer.name + ending
    others = [
        name for name in shards.names if name.endswith(ending) and shards.shape(name)[:1] == (size,)
    ]
    if len(others) != 1:
        raise CheckpointError(f"tensor {layer.name + ending!r} is missing, and rotates the inputs")
    return others[0]


def _read_square(shards: Shards, name: str, depth: int) -> Matrix:
    matrix = shards.read(name).astype(np.float32)
    is_square = matrix.ndim == 2 and 0 < len(matrix) == matrix.shape[1]
    if not is_square or depth % len(matrix) or not np.isfinite(matrix).all():
        raise CheckpointError(
            f"tensor {name!r}, of shape {matrix.shape}, is no finite square matrix that can rotate "
            f"rows of {depth}"
        )
    return matrix


def _read_stated(shards: Shards, layer: Layer, rotation: Rotation, depth: int) -> Matrix:
    size = rotation.size or depth
    matrix = _read_square(shards, _find_shared(shards, layer, rotation, "weight", size), depth)
    if rotation.is_permuted:
        name = _find_shared(shards, layer, rotation, "perm", size)
        order = shards.read(name)
        if order.dtype.kind != "i" or not np.array_equal(np.sort(order), np.arange(len(matrix))):
            raise CheckpointError(f"tensor {name!r} is no permutation of {len(matrix)}")
        matrix = matrix[order][:, order]
    if not rotation.is_hadamard:
        return matrix
    return (matrix.T if rotation.is_inverse else matrix) * np.float32(len(matrix) ** -0.5)


def read(shards: Shards, layer: Layer, depth: int) -> Matrix | None:
    """What each run of the layer's input is multiplied by, if that changes it."""
    matrices = [_read_stated(shards, layer, each, depth) for each in _list_stated(layer)]
    if name := layer.find(layer.scheme.rotation):
        matrices.append(_read_square(shards, name, depth))
    matrices = [each for each in matrices if not np.array_equal(each, np.eye(len(each)))]
    if len(matrices) > 1:
        raise CheckpointError(f"the input of layer {layer.name!r} is rotated more than once")
    return np.ascontiguousarray(matrices[0]) if matrices else None


def find_unserved(shards: Shards, settings: Settings, inventory: Inventory) -> Iterator[str]:
    """A rotation is returned only with a block-scaled layer."""
    for name in shards.names:
        module, _, leaf = name.rpartition(".")
        is_linear = leaf == "weight" and len(shards.shape(name)) == 2
        if not is_linear or module in inventory.layers or module.endswith("_input"):
            continue
        for each in settings.about(module):
            if each.rotation and not _EMBEDDING.search(module):
                yield f"tensor {name!r} is not block-scaled, but {each.quote}, {each.refusal}"
