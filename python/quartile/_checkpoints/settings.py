"""Finds a checkpoint's settings, wherever they are kept, and those that concern a layer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from . import writers
from .documents import parse_object, read_json
from .shards import Shards
from .statements import Section, Statement, covers, enclosing, is_pattern, matches

_MODEL_FILES = ("config.json", "params.json")
_OWN_FILES = {
    "hf_quant_config.json": writers.read_export_file,
    "quantization_config.json": writers.read_quantization_config,
    "quantize_config.json": writers.read_quantization_config,
    "quant_config.json": writers.read_quantization_config,
    "quant_model_description.json": writers.read_modelslim,
}


class Settings:
    def __init__(self, shards: Shards, knows_rotations: bool = False) -> None:
        self.model_types: set[str] = set()
        self.header_keys = {key for file in shards.files for key in file.metadata}
        self._statements: list[Statement] = []
        self._read(shards)
        if knows_rotations:
            self._statements = [
                replace(each, refusal=None) if each.may_be_rotated else each
                for each in self._statements
            ]
        self._sort_by_target(shards)

    @property
    def refusals(self) -> list[Statement]:
        return [each for each in self._statements if each.refusal]

    def about(self, layer: str) -> list[Statement]:
        """In one source, a format that is given by name overrides the general one."""
        named = [each for module in enclosing(layer) for each in self._by_name.get(module, [])]
        named += [each for target, each in self._by_pattern if covers(target, layer)]
        overriding = {each.source for each in named if each.formats}
        general = [s for s in self._general if not (s.formats and s.source in overriding)]
        return [s for s in named + general if not any(matches(t, layer) for t in s.excepted)]

    def contradiction(self, layer: str, format: str) -> Statement | None:
        """A statement from a source that gives `layer` other formats only."""
        declared = [each for each in self.about(layer) if each.formats]
        agreeing = {each.source for each in declared if format in each.formats}
        for each in declared:
            if each.source not in agreeing and not self._is_exempt(layer, each.source):
                return each
        return None

    def _is_exempt(self, layer: str, source: str) -> bool:
        lists = (each.targets for each in self._exemptions if each.source == source)
        return any(covers(target, layer) for targets in lists for target in targets)

    def _read(self, shards: Shards) -> None:
        section = partial(Section, statements=self._statements, tensors=shards.names)
        for name in (*_OWN_FILES, *_MODEL_FILES):
            path = shards.folder / name
            if path.is_file() or path.is_symlink():  # A download that failed leaves a broken link.
                _OWN_FILES.get(name, self._read_model)(section(name, read_json(path)))
        if shards.index_path:
            writers.read_index(section(shards.index_path.name, shards.index))
        for name, metadata in _distinct_headers(shards):
            writers.read_header(section(f"the header of {name}", metadata))
        for name in shards.names:
            if name.endswith(writers.COMFY_MARKER):
                source = f"tensor {name!r}"
                marker = section(source, parse_object(shards.read(name).tobytes(), source))
                writers.read_comfy_marker(marker.about([name.removesuffix(writers.COMFY_MARKER)]))

    def _read_model(self, model: Section) -> None:
        self.model_types.add(model.word("model_type"))
        for key, value in model.values.items():
            is_quantization = key == "quantization" and isinstance(value, dict)
            if is_quantization or key in ("quantization_config", "compression_config"):
                writers.read_quantization_config(model.section(key))
            elif key == "transform_config" and isinstance(value, dict) and "config_groups" in value:
                writers.read_transforms(model.section(key))
            elif key.endswith("_config") and isinstance(value, dict):
                self._read_model(model.section(key))  # A model of several parts.

    def _sort_by_target(self, shards: Shards) -> None:
        """A target that names no module is a class, or was renamed: it may mean any layer."""
        names = [*shards.names, *shards.elsewhere]
        modules = {module for name in names for module in enclosing(name)}
        self._by_name: dict[str, list[Statement]] = defaultdict(list)
        self._by_pattern: list[tuple[str, Statement]] = []
        self._exemptions = [each for each in self._statements if each.exempts]
        general: dict[Statement, Statement] = {}
        for each in self._statements:
            if each.exempts:
                continue
            is_general = not each.targets
            for target in each.targets:
                if is_pattern(target) and (
                    each.is_exact or any(covers(target, module) for module in modules)
                ):
                    self._by_pattern.append((target, each))
                elif not is_pattern(target) and (target in modules or each.is_exact):
                    self._by_name[target].append(each)
                else:
                    is_general = True
            if is_general:
                general.setdefault(each.meaning, each)
        self._general = list(general.values())


def _distinct_headers(shards: Shards) -> Iterator[tuple[str, dict[str, str]]]:
    """Writers repeat one header in every shard."""
    seen = []
    for file in shards.files:
        if file.metadata not in seen:
            seen.append(file.metadata)
            yield file.path.name, file.metadata
