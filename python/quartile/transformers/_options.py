"""What a user may ask of the quantizer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from transformers.quantizers import register_quantization_config
from transformers.utils.quantization_config import QuantizationConfigMixin

from quartile.errors import ArgumentError

METHOD = "quartile"
AS_PUBLISHED = "checkpoint"

_FORMATS = ("nvfp4", "mxfp4", "mxfp8")


@register_quantization_config(METHOD)
class QuartileConfig(QuantizationConfigMixin):  # type: ignore[misc]
    """A `quantization_config` for any model class. `from_pretrained` describes its arguments."""

    def __init__(
        self,
        format: str | None = None,
        *,
        activation_format: str | None = AS_PUBLISHED,
        skip: str | Iterable[str] | None = None,
        device: Any = None,
        measure_errors: bool = False,
        scale_layout: str | None = None,
        nibble_order: str | None = None,
        rotated_inputs: Mapping[str, int | None] | None = None,
        quant_method: str = METHOD,
    ) -> None:
        if format not in (None, *_FORMATS):
            raise ArgumentError(f"format must be one of {', '.join(_FORMATS)}, not {format!r}")
        if activation_format not in (None, AS_PUBLISHED, *_FORMATS):
            raise ArgumentError(
                f"activation_format must be None or one of {', '.join(_FORMATS)}, "
                f"not {activation_format!r}"
            )
        self.quant_method = METHOD
        self.format, self.activation_format = format, activation_format
        self.skip = skip if skip is None else [skip] if isinstance(skip, str) else list(skip)
        self.device = (
            None if device is None else f"cuda:{device}" if isinstance(device, int) else str(device)
        )
        self.measure_errors = measure_errors
        self.scale_layout, self.nibble_order = scale_layout, nibble_order
        self.rotated_inputs = rotated_inputs
