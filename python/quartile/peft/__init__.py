"""LoRA adapters of PEFT on quantised layers. Importing this module teaches PEFT about them."""

from ._lora import QuantizedLora

__all__ = ["QuantizedLora"]
