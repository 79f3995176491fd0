"""`python -m quartile.triton script.py` runs a script, or with `-m` a module, under `install()`."""

import os
import runpy
import sys

from ._install import install

_USAGE = "usage: python -m quartile.triton (script.py | -m module) [arguments]"


def _main(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help"]:
            print(_USAGE)
        case ["-m", module, *rest]:
            sys.argv[:] = [module, *rest]
            install()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                sys.exit(f"quartile.triton: there is no file {script!r}")
            sys.argv[:] = arguments
            if not getattr(sys.flags, "safe_path", sys.flags.isolated):
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            install()
            runpy.run_path(script, run_name="__main__")
        case _:
            sys.exit(_USAGE)


_main(sys.argv[1:])
