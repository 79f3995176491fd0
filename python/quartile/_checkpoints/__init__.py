"""Reading the block-scaled weights of safetensors checkpoints, and accounting for the rest."""

from .load import load_safetensors

__all__ = ["load_safetensors"]
