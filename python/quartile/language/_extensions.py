"""Functions and classes in plain Python, with which libraries extend the language."""

from __future__ import annotations

import copy
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, TypeVar

from ..errors import CompileError
from ._constexpr import CONTEXT_PARAMETERS, constexpr, like, unwrap
from ._emitter import current
from ._tensor import Structure, tensor, to_tensor

Function = TypeVar("Function", bound=Callable[..., Any])

BUILTIN_MARK = "__triton_builtin__"


def builtin(function: Function) -> Function:
    """Lets kernels call plain Python, which gets its constants as `tl.constexpr`."""
    setattr(function, BUILTIN_MARK, True)
    return function


def is_builtin(function: object) -> bool:
    return bool(getattr(function, BUILTIN_MARK, False))


def must_use_result(x: Any, s: Any = True) -> Any:
    """Makes it an error to call a function and drop its result. A string says why."""
    if isinstance(x, str):
        return lambda function: must_use_result(function, x)
    x._must_use_result = s
    return x


class _Context:
    """What a built-in gets for `_semantic`. It is there to be passed on."""

    to_tensor = staticmethod(lambda value: to_tensor(unwrap(value)))

    def __getattr__(self, name: str) -> NoReturn:
        raise CompileError(f"the compiler's internals, such as `{name}`, are not supported")


def _wrap(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return like(value, map(_wrap, value))
    return value if isinstance(value, tensor | Structure) else constexpr(value)


def call_builtin(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    parameters = inspect.signature(function).parameters
    named = {name: _wrap(value) for name, value in kwargs.items()}
    named |= {name: _Context() for name in CONTEXT_PARAMETERS if name in parameters}
    return function(*map(_wrap, args), **named)


class _JitMethod:
    """Binds a `jit` function to the aggregate that it is looked up on."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self._function
        return lambda *args, **kwargs: current().call(self._function, instance, *args, **kwargs)


class Aggregate(Structure):
    """The base of the classes that `aggregate` makes."""

    __aggregate_fields__: ClassVar[tuple[str, ...]] = ()
    _is_complete = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        fields = [inspect.Parameter(name, kind) for name in self.__aggregate_fields__]
        given = inspect.Signature(fields).bind_partial(*args, **kwargs)
        for name, value in given.arguments.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__aggregate_fields__:
            raise AttributeError(f"{self!r} has no field `{name}`")
        if self._is_complete:
            raise AttributeError(
                f"cannot assign to field '{name}' on immutable aggregate {type(self).__name__}; "
                "use tl.aggregate_replace"
            )
        vars(self)[name] = _wrap(value)

    def __repr__(self) -> str:
        return f"an aggregate `{type(self).__name__}`"

    def _get_parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__aggregate_fields__}

    def _with_parts(self, parts: dict[str, Any]) -> Aggregate:
        changed = copy.copy(self)
        vars(changed).update({name: _wrap(part) for name, part in parts.items()})
        return changed


def _complete_after(initialize: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialize)
    def run(self: Aggregate, *args: Any, **kwargs: Any) -> None:
        call_builtin(initialize, self, *args, **kwargs)
        # The class of a base runs this too, and may leave fields to its heir.
        if type(self).__init__ is not run:
            return
        for name in self.__aggregate_fields__:
            if not hasattr(self, name):
                raise TypeError(f"{self!r} is given no `{name}`")
            if name not in vars(self):  # The class has a default.
                setattr(self, name, getattr(self, name))
        vars(self)["_is_complete"] = True

    return run


def aggregate(cls: type) -> type:
    """Makes a class whose annotated fields pass through calls, loops and branches together."""
    members = {name: _JitMethod(each) for name, each in vars(cls).items() if hasattr(each, "fn")}
    annotated = (name for base in reversed(cls.__mro__) for name in inspect.get_annotations(base))
    fields = tuple(dict.fromkeys(name for name in annotated if name != "__aggregate_fields__"))
    namespace = members | {
        "__aggregate_fields__": fields,
        "__init__": _complete_after(vars(cls).get("__init__", Aggregate.__init__)),
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__doc__": cls.__doc__,
    }
    for member in vars(cls).values():
        function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if isinstance(function, types.FunctionType):
            builtin(function)
    return type(cls.__name__, (cls, Aggregate), namespace)


def aggregate_replace(instance: Any, **changes: Any) -> Any:
    """A copy of an aggregate, with other values in some of its fields."""
    if not isinstance(instance, Aggregate):
        raise TypeError(f"aggregate_replace expects an aggregate instance, not {instance!r}")
    if unknown := changes.keys() - instance.__aggregate_fields__:
        raise TypeError(f"{instance!r} has no field {unknown.pop()!r}")
    return instance._with_parts(changes)
