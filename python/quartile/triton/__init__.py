"""Runs other people's Triton code, unedited: after `install()`, `import triton` gives Quartile."""

from ._install import install

__all__ = ["install"]
