"""Quartile in transformers. Importing this module registers its quantizer and its attention."""

from . import _attention  # noqa: F401  It registers itself.
from ._loading import from_pretrained
from ._options import QuartileConfig
from ._quantizer import adopt
from ._warm_up import warm_up

__all__ = ["QuartileConfig", "adopt", "from_pretrained", "warm_up"]
