"""The quantizer that transformers calls as it loads and saves a model."""

from __future__ import annotations

import importlib.util
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.quantizers import HfQuantizer, register_quantizer

from quartile.errors import ArgumentError
from quartile.torch import QuantizedLinear, share_input

from . import _saving
from ._options import METHOD, QuartileConfig
from ._staging import SavePretrained
from ._streaming import Stream

_SHARING = (
    ("q_proj", "k_proj", "v_proj"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("gate_proj", "up_proj"),
    ("w1", "w3"),
)
"""Layers to which the models of transformers give one input."""


@register_quantizer(METHOD)
class QuartileQuantizer(HfQuantizer):  # type: ignore[misc]
    is_trainable = True
    is_compileable = True

    def is_serializable(self, *_: Any, **__: Any) -> bool:
        return True

    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: Any = None, device_map: Any = None, **_: Any
    ) -> None:
        if not checkpoint_files:
            raise ArgumentError("there are no files to load; use quartile.torch.quantize_model")
        options = self.quantization_config
        self._stream = Stream(model, checkpoint_files, options, is_mapped=device_map is not None)

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> None:
        stream = self.__dict__.pop("_stream")
        stream.fill()
        if self.quantization_config.measure_errors:
            model.quantization_errors = stream.errors
        model.config.quantization_config = _saving.describe(model)
        adopt(model)

    def get_state_dict_and_metadata(self, model: Any) -> tuple[dict[str, Any], dict[str, str]]:
        found = _saving.list_tensors(model)
        model.config.quantization_config = _saving.describe(model)
        return found


def adopt(model: torch.nn.Module) -> None:
    """Readies a model of transformers whose layers were swapped for quantised ones.

    Its projections then share launches, and `save_pretrained` writes a checkpoint that can be
    loaded again. `from_pretrained` and `quantize_model` call it.
    """
    if not isinstance(model, PreTrainedModel):
        for child in model.children():
            adopt(child)
        return
    if not _saving.find_layers(model):
        return
    for module in () if model.config.is_encoder_decoder else model.modules():
        for names in _SHARING:
            if all(isinstance(getattr(module, name, None), QuantizedLinear) for name in names):
                share_input(module, *names)
    if isinstance(model.get_output_embeddings(), QuantizedLinear):
        model.all_tied_weights_keys = {}
        for config in (model.config, model.config.get_text_config()):
            config.tie_word_embeddings = False
    if not isinstance(getattr(model, "hf_quantizer", None), QuartileQuantizer):
        model.hf_quantizer = QuartileQuantizer(QuartileConfig())
    model.save_pretrained = SavePretrained(model)
    if importlib.util.find_spec("peft"):
        importlib.import_module("quartile.peft")
