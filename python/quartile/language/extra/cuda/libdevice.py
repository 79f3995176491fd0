"""NVIDIA's library of elementwise functions, with Triton's names and types."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ..._casts import cast
from ..._extern import Overloads, call_overload
from ..._tensor import tensor
from ..._types import int1
from ..._unsupported import refuse as _refuse
from ._signatures import list_functions

_PREDICATES = ("finitef", "isfinited", "isinf", "isnan")


def _define(name: str, overloads: Overloads) -> Callable[..., tensor]:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    arity = len(next(iter(overloads)))
    signature = inspect.Signature([inspect.Parameter(f"arg{i}", kind) for i in range(arity)])

    def function(*args: Any, _semantic: None = None, **keywords: Any) -> tensor:
        arguments = signature.bind(*args, **keywords).args if keywords else args
        result = call_overload(f"libdevice.{name}", arguments, overloads)
        return cast(result, int1) if name in _PREDICATES else result

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"libdevice's {' or '.join(symbol for symbol, _ in overloads.values())}."
    function.__dict__["__signature__"] = signature
    return function


_FUNCTIONS = {name: _define(name, overloads) for name, overloads in list_functions().items()}
__all__ = sorted(_FUNCTIONS)
# From here on `abs`, `pow` and `round` are libdevice's.
globals().update(_FUNCTIONS)


def __getattr__(name: str) -> Any:
    raise _refuse("libdevice", name, __all__)
