"""`TensorDescriptor`, where Triton programs look for it."""

from .._arguments import TensorDescriptor

__all__ = ["TensorDescriptor"]
