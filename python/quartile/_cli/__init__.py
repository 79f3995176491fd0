"""The `quartile` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .._version import __version__
from ..errors import Error
from . import cache, compile, doctor, fuzz, quantize, selftest

_COMMANDS = {
    "compile": compile,
    "quantize": quantize,
    "doctor": doctor,
    "selftest": selftest,
    "fuzz": fuzz,
    "cache": cache,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="quartile",
        description="Compile kernels ahead of time, quantise models, and check the installation.",
        epilog="example: quartile compile --help",
    )
    parser.add_argument("--version", action="version", version=f"quartile {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=module.SUMMARY,
            epilog=module.EPILOG,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)

    options = parser.parse_args(argv)
    try:
        return int(options.run(options))
    except (Error, OSError) as error:
        print(f"quartile: {error}", file=sys.stderr)
        return 1
