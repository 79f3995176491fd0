"""Calls into other people's Triton libraries, for `other_libraries.py`."""
