"""Names that Triton keeps under `triton.tools`."""

from .._unsupported import refuse_other_names

__getattr__ = refuse_other_names(__name__)
