"""`quartile cache`."""

from __future__ import annotations

import argparse

from .._runtime import cache
from ..errors import Error

SUMMARY = "Show or clear the disk cache."
EPILOG = """\
QUARTILE_CACHE_DIR chooses the folder, and QUARTILE_CACHE_BYTES its limit.

example:
  quartile cache clear
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")


def describe() -> str:
    sizes = [status.st_size for _, status in cache.files()]
    return (
        f"{cache.folder()}: {len(sizes)} entries, "
        f"{sum(sizes) / 2**20:.1f} of {cache.limit() / 2**20:.1f} MiB"
    )


def run(options: argparse.Namespace) -> int:
    if options.action == "clear":
        cache.shrink(0)
        if left := cache.files():
            raise Error(f"cannot delete {len(left)} entries of {cache.folder()}")
    print(describe())
    return 0
