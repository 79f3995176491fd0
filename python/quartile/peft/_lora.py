"""PEFT's LoRA layer around a `QuantizedLinear`, and its place in PEFT's dispatch."""

from __future__ import annotations

import functools
import warnings
from typing import Any, NoReturn

import torch
from peft.tuners import lora

from quartile.errors import ArgumentError
from quartile.torch import QuantizedLinear


class QuantizedLora(lora.Linear):  # type: ignore[misc]
    def __init__(self, base_layer: Any, adapter_name: str, config: Any, **options: Any) -> None:
        start = config.init_lora_weights
        if config.use_dora or not (isinstance(start, bool) or start == "gaussian"):
            raise ArgumentError(
                "DoRA, and initialisations that read or change the weight, are not supported on a "
                "quantised layer"
            )
        with warnings.catch_warnings():  # PEFT finds the sizes, but does not know the class.
            warnings.filterwarnings("ignore", "Unsupported layer type")
            super().__init__(base_layer, adapter_name, config=config, **options)

    def _get_base_layer_device_and_dtype(self, base_layer: Any) -> tuple[torch.device, None]:
        return base_layer.weight.device, None

    def merge(self, *_: Any, **__: Any) -> NoReturn:
        raise ArgumentError(
            "an adapter cannot be merged into quantised weights; merge it into the 16-bit model, "
            "and quantise that"
        )


def _list_linears(model: Any) -> set[str]:
    """What PEFT means by "all-linear", but with the quantised layers."""
    head = getattr(model, "get_output_embeddings", lambda: None)()
    kinds = QuantizedLinear, torch.nn.Linear, lora.Linear
    found = {
        name for name, each in model.named_modules() if isinstance(each, kinds) and each is not head
    }
    return {name for name in found if not any(map(found.__contains__, _list_parents(name)))}


def _list_parents(name: str) -> list[str]:
    return [name[:index] for index, character in enumerate(name) if character == "."]


def _teach_peft() -> None:
    """PEFT takes custom layers from each `LoraConfig`, and makes its own to load an adapter."""
    inject = lora.LoraModel.inject_adapter

    @functools.wraps(inject)
    def inject_adapter(tuner: Any, model: Any, adapter_name: str, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(each, QuantizedLinear) for each in model.modules()):
            config = tuner.peft_config[adapter_name]
            config._register_custom_module({QuantizedLinear: QuantizedLora})
            if str(config.target_modules).lower() == "all-linear":
                config.target_modules = _list_linears(model)
        return inject(tuner, model, adapter_name, *args, **kwargs)

    lora.LoraModel.inject_adapter = inject_adapter


_teach_peft()
