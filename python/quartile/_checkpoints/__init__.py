"""Reading and writing the block-scaled weights of safetensors checkpoints."""

from .load import load_safetensors, open_safetensors
from .save import flatten_layers, save_safetensors

__all__ = ["flatten_layers", "load_safetensors", "open_safetensors", "save_safetensors"]
