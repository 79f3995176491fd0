"""The JSON that a checkpoint keeps in files, headers and marker tensors."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ..errors import CheckpointError


def read_json(path: Path) -> dict[str, Any]:
    try:
        return parse_object(path.read_bytes(), str(path))
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error}") from error


def parse_object(text: str | bytes, source: str) -> dict[str, Any]:
    document = parse(text, source)
    if not isinstance(document, dict):
        raise CheckpointError(f"cannot read {source}: it is not a JSON object")
    return document


def parse(text: str | bytes, source: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_conflicts)
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"cannot read {source}: {error}") from error


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    for key, value in pairs:
        if result[key] is not value and result[key] != value:
            raise ValueError(f"it gives {key!r} two values")
    return result
