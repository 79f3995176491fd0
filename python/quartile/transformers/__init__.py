"""Quartile in transformers. Importing this module registers its quantizer."""

from ._loading import from_pretrained
from ._options import QuartileConfig
from ._quantizer import adopt

__all__ = ["QuartileConfig", "adopt", "from_pretrained"]
