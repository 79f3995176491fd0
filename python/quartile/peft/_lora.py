"""PEFT's LoRA layer around a `QuantizedLinear`, and its place in PEFT's dispatch."""

from __future__ import annotations

import functools
import warnings
from typing import Any, NoReturn

import torch
from peft.tuners import lora

from quartile.errors import ArgumentError
from quartile.torch import QuantizedLinear

from . import _targets


class QuantizedLora(lora.Linear):  # type: ignore[misc]
    def __init__(self, base_layer: Any, adapter_name: str, config: Any, **options: Any) -> None:
        with warnings.catch_warnings():  # PEFT finds the sizes, but does not know the class.
            warnings.filterwarnings("ignore", "Unsupported layer type")
            super().__init__(base_layer, adapter_name, config=config, **options)

    def update_layer(
        self, adapter_name: str, r: int, lora_alpha: int, config: Any, **options: Any
    ) -> None:
        """Each adapter comes through here, the first one too."""
        start = config.init_lora_weights
        if config.use_dora or not (isinstance(start, bool) or start == "gaussian"):
            raise ArgumentError(
                "DoRA, and initialisations that read or change the weight, are not supported on a "
                "quantised layer"
            )
        super().update_layer(adapter_name, r, lora_alpha, config=config, **options)

    def _get_base_layer_device_and_dtype(self, base_layer: Any) -> tuple[torch.device, None]:
        return base_layer.weight.device, None

    def merge(self, *_: Any, **__: Any) -> NoReturn:
        raise ArgumentError(
            "an adapter cannot be merged into quantised weights; merge it into the 16-bit model, "
            "and quantise that"
        )


def _teach_peft() -> None:
    """PEFT takes custom layers from each `LoraConfig`, and makes its own to load an adapter."""
    inject = lora.LoraModel.inject_adapter

    @functools.wraps(inject)
    def inject_adapter(tuner: Any, model: Any, adapter_name: str, *args: Any, **kwargs: Any) -> Any:
        if not _targets.find_layers(model):
            return inject(tuner, model, adapter_name, *args, **kwargs)
        config = tuner.peft_config[adapter_name]
        config._register_custom_module({QuantizedLinear: QuantizedLora})
        targets, prepare = _targets.Targets(model, config), tuner._prepare_model

        def settle(config: Any, model: Any) -> None:
            targets.settle(config)
            prepare(config, model)

        # PEFT calls it after it has rewritten the targets, and before it changes the model.
        tuner._prepare_model = settle
        try:
            return inject(tuner, model, adapter_name, *args, **kwargs)
        finally:
            del tuner._prepare_model

    lora.LoraModel.inject_adapter = inject_adapter


_teach_peft()
