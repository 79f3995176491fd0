"""The tensors of a safetensors checkpoint, in one file or several, as NumPy arrays."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays
from ..errors import CheckpointError
from . import divisors, encoded_scales
from .documents import parse_object, read_json

DTYPES = {
    "U8": "uint8",
    "F4": "uint8",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E8M0": "float8_e8m0fnu",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "I8": "uint8",  # Only ever read as pairs of FP4 codes.
    "U16": "uint16",
    "U32": "uint32",
    "I32": "int32",
    "I64": "int64",
}
_INDICES = "*.safetensors.index.json"
LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 100_000_000


class Shards:
    def __init__(self, path: Path) -> None:
        self.folder = path if path.is_dir() else path.parent
        self.index_path = _find_index(path)
        self.index = read_json(self.index_path) if self.index_path else {}
        listed = _places(self.index, self.index_path) if self.index_path else {}

        expected: dict[Path, list[str]] = {}
        for name, place in listed.items():
            expected.setdefault(place, []).append(name)
        paths = list(expected) or _unlisted_files(path)
        self.files = [File(each, expected.get(each, [])) for each in paths]

        self._files: dict[str, File | _EncodedScales] = {}
        for file in self.files:
            for name in file.entries:
                is_ours = listed.get(name, file.path) == file.path
                if is_ours and self._files.setdefault(name, file) is not file:
                    raise CheckpointError(f"tensor {name!r} is in more than one file of {path}")

        self._join_encoded_scales()
        self.reciprocals = divisors.read_reciprocals(file.metadata for file in self.files)

        self.unread_files = sorted({*_tensor_files(path)} - {*paths})
        """Files of the folder that its index does not list."""
        self.absent_files = _absent_shards(paths) if path.is_dir() and not listed else []
        """Files that the names of the others promise, in a folder without an index."""
        self.elsewhere = _rest_of_checkpoint(path) if paths == [path] else {}
        """If `path` is one shard, the file of each tensor that is in another."""

    @property
    def names(self) -> list[str]:
        return list(self._files)

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def dtype(self, name: str) -> str:
        """As the file spells it."""
        return self._files[name].dtype(name)

    def shape(self, name: str) -> tuple[int, ...]:
        return self._files[name].shape(name)

    def read(self, name: str) -> NDArray[Any]:
        return self._files[name].read(name)

    def _join_encoded_scales(self) -> None:
        """The tensors that encode a layer's scales stand as the one that they replace."""
        for first, *others in encoded_scales.ENCODINGS.values():
            for name in [each.removesuffix(first) for each in self._files if each.endswith(first)]:
                if name not in self and all(name + ending in self for ending in others):
                    files = {ending: self._files.pop(name + ending) for ending in (first, *others)}
                    self._files[name] = _EncodedScales(files)


class _EncodedScales:
    def __init__(self, files: Mapping[str, File | _EncodedScales]) -> None:
        self._files = files

    def dtype(self, name: str) -> str:
        return "F8_E4M3"

    def shape(self, name: str) -> tuple[int, ...]:
        return self.read(name).shape

    def read(self, name: str) -> NDArray[Any]:
        streams = {ending: file.read(name + ending) for ending, file in self._files.items()}
        try:
            return encoded_scales.decode(streams).view(_arrays.numpy_dtype("float8_e4m3fn"))
        except ValueError as error:
            raise CheckpointError(f"the encoded scales {name!r} are damaged: {error}") from None


class File:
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
        self.metadata: dict[str, str] = {}
        try:
            self._read_header()
            with safetensors.safe_open(path, framework="numpy"):
                pass
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            holding = f", which should hold tensor {expected[0]!r}" if expected else ""
            raise CheckpointError(f"cannot read {path}{holding}: {error}") from error
        # Of tied tensors, `save_model` stores one and names it in the metadata of the others.
        for name, stored in list(self.metadata.items()):
            if stored in self.entries and name not in self.entries and "." in name:
                self.entries[name] = self.entries[self.metadata.pop(name)]
        for name in expected:
            if name not in self.entries:
                raise CheckpointError(f"tensor {name!r} is in the index, but not in {path}")

    def _read_header(self) -> None:
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            length = int.from_bytes(file.read(LENGTH_BYTES), "little")
            self._start = LENGTH_BYTES + length
            if self._start > size or length > _MAX_HEADER_BYTES:
                raise ValueError("it is truncated in its header, or not a safetensors file")
            header = parse_object(file.read(length), "its header")
        self.metadata = header.pop("__metadata__", None) or {}
        self.entries = header
        try:
            ends = sorted(
                (int(item["data_offsets"][1]), name) for name, item in self.entries.items()
            )
        except (AttributeError, LookupError, TypeError):
            raise ValueError("its header is malformed") from None
        for end, name in ends:
            if self._start + end > size:
                raise CheckpointError(f"{self.path} is truncated: tensor {name!r} is cut off")

    def dtype(self, name: str) -> str:
        return str(self.entries[name]["dtype"])

    def shape(self, name: str) -> tuple[int, ...]:
        """With FP4 counted in bytes."""
        shape = tuple(self.entries[name]["shape"])
        if self.entries[name]["dtype"] != "F4":
            return shape
        if not shape or shape[-1] % 2:
            raise CheckpointError(f"tensor {name!r} has rows of an odd number of FP4 values")
        return (*shape[:-1], shape[-1] // 2)

    def read(self, name: str) -> NDArray[Any]:
        entry = self.entries[name]
        if entry["dtype"] not in DTYPES:
            raise CheckpointError(
                f"tensor {name!r} is of an unknown quantisation scheme: it is {entry['dtype']}"
            )
        shape = self.shape(name)
        dtype = _arrays.numpy_dtype(DTYPES[entry["dtype"]])
        offset = self._start + entry["data_offsets"][0]
        raw = np.fromfile(self.path, np.uint8, math.prod(shape) * dtype.itemsize, offset=offset)
        return raw.view(dtype).reshape(shape)


def _find_index(path: Path) -> Path | None:
    if not path.is_dir():
        return path if path.suffix == ".json" else None
    indices = _visible(path, _INDICES)
    if len(indices) > 1:
        raise CheckpointError(f"{path} holds several checkpoints; name the index of one")
    return indices[0] if indices else None


def _places(index: dict[str, Any], path: Path) -> dict[str, Path]:
    """The file of each tensor."""
    try:
        weight_map = index["weight_map"]
        examples = {file: name for name, file in weight_map.items()}
        files = {file: Path(file) for file in examples}
    except (LookupError, TypeError, AttributeError) as error:
        raise CheckpointError(f"cannot read the index {path}: {error!r}") from error
    if not files:
        raise CheckpointError(f"the index {path} lists no tensors")
    for file, place in files.items():
        if place.is_absolute() or ".." in place.parts:
            raise CheckpointError(
                f"the index puts tensor {examples[file]!r} outside its folder, in {file}"
            )
        files[file] = path.parent / place
    return {name: files[file] for name, file in weight_map.items()}


def _rest_of_checkpoint(shard: Path) -> dict[str, Path]:
    for index in _visible(shard.parent, _INDICES):
        places = _places(read_json(index), index)
        if shard in places.values():
            return {name: place for name, place in places.items() if place != shard}
    return {}


def _absent_shards(paths: list[Path]) -> list[str]:
    promised = set()
    for path in paths:
        if parts := re.fullmatch(r"(.*-)(\d+)(-of-(\d{1,5})\.safetensors)", path.name):
            start, number, end, count = parts.groups()
            promised |= {f"{start}{n:0{len(number)}}{end}" for n in range(1, int(count) + 1)}
    names = {path.name for path in paths}
    # Some writers count from zero, with or without a file for the last number.
    return sorted(promised - names) if len(names) < len(promised) else []


def _unlisted_files(path: Path) -> list[Path]:
    files = _tensor_files(path) if path.is_dir() else [path]
    if not files:
        raise CheckpointError(f"{path} holds no .safetensors file")
    return files


def _tensor_files(folder: Path) -> list[Path]:
    return _visible(folder, "*.safetensors") if folder.is_dir() else []


def _visible(folder: Path, pattern: str) -> list[Path]:
    """An archive from macOS has a hidden `._` file beside each real one."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("._"))
