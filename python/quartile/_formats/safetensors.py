"""The tensors of a safetensors checkpoint, in one file or several, as NumPy arrays."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays
from ..errors import CheckpointError

_DTYPES = {
    "U8": "uint8",
    "F4": "uint8",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E8M0": "float8_e8m0fnu",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
}
_LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 100_000_000


class Shards:
    def __init__(self, path: Path) -> None:
        self.folder = path if path.is_dir() else path.parent
        self._files: dict[str, _File] = {}
        listed = _read_index(path)
        for file_path in dict.fromkeys(listed.values()) or _unlisted_files(path):
            expected = [name for name, place in listed.items() if place == file_path]
            file = _File(file_path, expected)
            for name in expected or file.entries:
                if self._files.setdefault(name, file) is not file:
                    raise CheckpointError(f"tensor {name!r} is in more than one file of {path}")

    @property
    def names(self) -> list[str]:
        return list(self._files)

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def dtype(self, name: str) -> str:
        """As the file spells it."""
        return str(self._files[name].entries[name]["dtype"])

    def read(self, name: str) -> NDArray[Any]:
        return self._files[name].read(name)


class _File:
    """The package validates a file, but cannot give NumPy its FP8 tensors: those are read here."""

    def __init__(self, path: Path, expected: list[str]) -> None:
        try:
            import safetensors
        except ImportError:
            raise CheckpointError(
                "reading checkpoints needs the package 'safetensors', which is not installed"
            ) from None

        self.path = path
        self.entries: dict[str, Any] = {}
        try:
            self._read_header()
            with safetensors.safe_open(path, framework="numpy"):
                pass
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            holding = f", which should hold tensor {expected[0]!r}" if expected else ""
            raise CheckpointError(f"cannot read {path}{holding}: {error}") from error
        for name in expected:
            if name not in self.entries:
                raise CheckpointError(f"tensor {name!r} is in the index, but not in {path}")

    def _read_header(self) -> None:
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
            self._start = _LENGTH_BYTES + length
            if self._start > size or length > _MAX_HEADER_BYTES:
                raise ValueError("it is truncated in its header, or not a safetensors file")
            header = json.loads(file.read(length))
        try:
            self.entries = {name: item for name, item in header.items() if name != "__metadata__"}
            ends = sorted(
                (int(item["data_offsets"][1]), name) for name, item in self.entries.items()
            )
        except (AttributeError, LookupError, TypeError):
            raise ValueError("its header is malformed") from None
        for end, name in ends:
            if self._start + end > size:
                raise CheckpointError(f"{self.path} is truncated: tensor {name!r} is cut off")

    def read(self, name: str) -> NDArray[Any]:
        entry = self.entries[name]
        if entry["dtype"] not in _DTYPES:
            raise CheckpointError(
                f"tensor {name!r} is of an unknown quantisation scheme: it is {entry['dtype']}"
            )
        shape = list(entry["shape"])
        if entry["dtype"] == "F4":
            shape[-1] //= 2
        dtype = _arrays.numpy_dtype(_DTYPES[entry["dtype"]])
        offset = self._start + entry["data_offsets"][0]
        raw = np.fromfile(self.path, np.uint8, math.prod(shape) * dtype.itemsize, offset=offset)
        return raw.view(dtype).reshape(shape)


def _read_index(path: Path) -> dict[str, Path]:
    """The file of each tensor; nothing if the checkpoint has no index."""
    indices = sorted(path.glob("*.safetensors.index.json")) if path.is_dir() else [path]
    if not indices or indices[0].suffix != ".json":
        return {}
    if len(indices) > 1:
        raise CheckpointError(f"{path} holds several checkpoints; name the index of one")
    try:
        weight_map = json.loads(indices[0].read_bytes())["weight_map"]
        files = {name: Path(file) for name, file in weight_map.items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise CheckpointError(f"cannot read the index {indices[0]}: {error!r}") from error
    for name, file in files.items():
        if file.is_absolute() or ".." in file.parts:
            raise CheckpointError(f"the index puts tensor {name!r} outside its folder, in {file}")
    return {name: indices[0].parent / file for name, file in files.items()}


def _unlisted_files(path: Path) -> list[Path]:
    files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
    if not files:
        raise CheckpointError(f"{path} holds no .safetensors file")
    return files
