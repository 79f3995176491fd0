"""Which parameter of a model a checkpoint's tensor belongs to, by the model's own conversions."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

_EXPERT = re.compile(r"(.*experts)\.(\d+)\.(\w+)\.weight")
_USUAL_PARTS = {
    "gate_up_proj": ("gate_proj", "up_proj"),
    "up_proj": ("up_proj",),
    "down_proj": ("down_proj",),
}
_MIXTRAL_PARTS = {"gate_up_proj": ("w1", "w3"), "up_proj": ("w1",), "down_proj": ("w2",)}
_STACKING = {"MergeModulelist", "Concatenate"}


class Place(NamedTuple):
    parameter: str
    expert: int | None = None
    """If the tensor is one expert's matrix."""
    part: int = 0
    """If it is also only the gate or "up": 0 or 1."""
    parts: int = 1
    conversions: frozenset[str] = frozenset()
    """What transformers would do to it, other than to stack it."""


class Names:
    def __init__(self, model: Any) -> None:
        mapping = get_model_conversion_mapping(model)
        self._renamings = [each for each in mapping if isinstance(each, WeightRenaming)]
        self._converters = [each for each in mapping if isinstance(each, WeightConverter)]
        self._prefix = model.base_model_prefix
        self.parameters = dict(model.named_parameters(remove_duplicate=False))

    def _rename(self, key: str, converts: bool) -> tuple[str, Any]:
        converters = self._converters if converts else []
        name, pattern = rename_source_key(
            key, self._renamings, converters, self._prefix, self.parameters
        )
        return name, pattern

    def find(self, key: str) -> Place | None:
        name, pattern = self._rename(key, converts=True)
        if name in self.parameters and pattern is None:
            return Place(name)
        if name in self.parameters:
            converter = next(each for each in self._converters if pattern in each.source_patterns)
            steps = frozenset(type(each).__name__ for each in converter.operations)
            if "*" not in pattern or not (numbers := re.findall(r"\.(\d+)(?=\.)", key)):
                return Place(name, conversions=steps)
            sources = converter.source_patterns
            return Place(
                name, int(numbers[-1]), sources.index(pattern), len(sources), steps - _STACKING
            )
        if key in self.parameters:
            return Place(key)
        return self._find_expert(key)

    def _find_expert(self, key: str) -> Place | None:
        """Quantisers give each expert linear layers of its own, even if the model has none."""
        if not (found := _EXPERT.fullmatch(key)):
            return None
        for leaf, parts in _USUAL_PARTS.items():
            name, _ = self._rename(f"{found[1]}.{leaf}", converts=False)
            if found[3] in parts and name in self.parameters:
                return Place(name, int(found[2]), parts.index(found[3]), len(parts))
        return None

    def name_parts(self, experts: str, leaf: str) -> tuple[str, ...]:
        """What the model's checkpoints call one expert's share of a parameter."""
        _, pattern = self._rename(f"{experts}.0.{_MIXTRAL_PARTS[leaf][0]}.weight", converts=True)
        return (_USUAL_PARTS if pattern is None else _MIXTRAL_PARTS)[leaf]

    def is_converted(self, parameter: str) -> bool:
        """Whether transformers would rearrange this parameter's values to save it."""
        targets = (target for each in self._converters for target in each.target_patterns)
        return any(re.search(target, parameter) for target in targets)
