"""Each writer's settings, read into statements. A key that is not listed here is a refusal."""

from .compressed_tensors import read_transforms
from .dispatch import read_export_file, read_quantization_config
from .headers import COMFY_MARKER, read_comfy_marker, read_header, read_index
from .others import read_modelslim

__all__ = [
    "COMFY_MARKER",
    "read_comfy_marker",
    "read_export_file",
    "read_header",
    "read_index",
    "read_modelslim",
    "read_quantization_config",
    "read_transforms",
]
