"""`python -m quartile` is the `quartile` command."""

import sys

from ._cli import main

sys.exit(main())
