"""Installs Quartile in a process that has inherited `sys.path`, as `multiprocessing`'s do."""

import sys

del sys.modules[__name__]

import quartile.triton  # noqa: E402

quartile.triton.install()
