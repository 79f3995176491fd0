"""`save_pretrained` that leaves the old files whole if it fails."""

from __future__ import annotations

import copy
import os
import re
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from quartile.errors import ArgumentError

from ._names import Names
from ._saving import find_layers

_OF_ANOTHER_CHECKPOINT = re.compile(
    r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?|(hf_quant|quantization|quantize|quant)_config\.json"
)
"""What a loader would take for part of the new one."""


class SavePretrained:
    """Takes the place of a model's method. It makes no cycle, so deleting the model frees it."""

    def __init__(self, model: Any) -> None:
        self._model = weakref.ref(model)
        # In `load().save_pretrained(...)`, the model is gone by the time of the call.
        self._twin = copy.copy(model)
        vars(self._twin).pop("save_pretrained", None)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._find_model(),), {"_twin": self._twin}

    def _find_model(self) -> Any:
        model = self._model()
        return self._twin if model is None else model

    def __call__(self, save_directory: Any, *arguments: Any, **options: Any) -> None:
        model = self._find_model()
        save = type(model).save_pretrained
        if getattr(model, "_hf_peft_config_loaded", False):  # Only the adapter is saved.
            quantizer, model.hf_quantizer = model.hf_quantizer, None
            try:
                return save(model, save_directory, *arguments, **options)  # type: ignore[no-any-return]
            finally:
                model.hf_quantizer = quantizer
        folder = Path(save_directory)
        if folder.exists() and not folder.is_dir():
            raise ArgumentError(f"{folder} is a file, but a model is saved in a folder")
        if options.get("push_to_hub"):
            options.setdefault("repo_id", folder.name)
        names = Names(model)
        if any(names.is_converted(f"{name}.weight") for name in find_layers(model)):
            options["save_original_format"] = False

        was_absent = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
        settings = vars(model.config).get("quantization_config")
        try:
            save(model, stage, *arguments, **options)
            _commit(stage, folder, removes_others=not options.get("variant"))
        finally:
            shutil.rmtree(stage, ignore_errors=True)
            if was_absent and not any(folder.iterdir()):
                folder.rmdir()
            if settings is None:  # A model that is not quantised may share the configuration.
                vars(model.config).pop("quantization_config", None)


def _restore(model: Any) -> SavePretrained:
    """The model is not whole yet."""
    saver = object.__new__(SavePretrained)
    saver._model = weakref.ref(model)
    return saver


def _commit(stage: Path, folder: Path, removes_others: bool) -> None:
    """Only renames files, and takes that back if it fails."""
    new = sorted(path.name for path in stage.iterdir())
    if not new:  # Another rank saves.
        return
    old = [
        path.name
        for path in folder.iterdir()
        if path.name in new or (removes_others and _OF_ANOTHER_CHECKPOINT.fullmatch(path.name))
    ]
    if blocking := [name for name in old if (folder / name).is_dir()]:
        raise ArgumentError(f"{folder / blocking[0]} is a folder, where a file is to be saved")
    attic = Path(tempfile.mkdtemp(prefix=".replaced-", dir=folder))
    moves = [(folder / name, attic / name) for name in old]
    moves += [(stage / name, folder / name) for name in new]
    done = []
    try:
        for move in moves:
            os.replace(*move)
            done.append(move)
    except BaseException:
        for before, after in reversed(done):
            shutil.move(after, before)
        attic.rmdir()
        raise
    shutil.rmtree(attic, ignore_errors=True)
