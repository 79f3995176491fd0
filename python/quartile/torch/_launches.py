"""A launch of any kernel as an operator, for `torch.compile` and `torch.export`.

The tracer evaluates the grid, and turns the arguments into tuples. Below it, where tensors are
fake, the kernel is compiled to learn which of them it writes. The operator declares those as
mutated, and carries all else that is constant as text.
"""

from __future__ import annotations

import collections
import functools
import json
from collections.abc import Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from .. import language as tl
from .._arguments import TensorDescriptor, View
from .._formats.tensor import ScaledTensor
from .._runtime import backend
from .._runtime.jit import LAUNCHABLES, Grid, Launchable
from ..errors import LaunchError, OutOfResources

_PLAIN = (bool, int, float, str, torch.SymInt, torch.SymFloat, torch.SymBool, torch.Tensor)
_UNKNOWN_EXTENT = 128
_kept: dict[str, Any] = {}
"""The kernels that graphs name."""


def launch(kernel: Launchable, grid: Grid, /, *args: Any, **kwargs: Any) -> None:
    """Stands in for `kernel[grid](*args, **kwargs)`."""
    function = kernel._kernel
    if len(args) > len(kernel.arg_names):
        raise LaunchError(f"{function.name}: too many positional arguments")
    named = {**function._defaults, **dict(zip(kernel.arg_names, args, strict=False)), **kwargs}
    choices = kernel._list_choices(named)
    grids = [
        (_encode(tuned), tuple(grid(final) if callable(grid) else grid)) for tuned, final in choices
    ]
    finals = [_encode(final) for _, final in choices]
    _record(kernel._key, _encode(args), _encode(kwargs), grids, finals)


def _encode(value: Any) -> Any:
    """A plain value, or a list of a tag and its parts."""
    if value is None or isinstance(value, _PLAIN):
        return value
    if isinstance(value, dict):
        return ["dict", *[["tuple", name, _encode(each)] for name, each in value.items()]]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return ["record", ",".join(value._fields), *[_encode(each) for each in value]]
    if isinstance(value, (tuple, list)):
        return ["tuple", *[_encode(each) for each in value]]
    if isinstance(value, View):
        return ["view", value.array, value.dtype]
    if isinstance(value, ScaledTensor):
        parts = value.data, value.scales, value.global_scale
        return ["scaled", *parts, value.format, value.scale_layout]
    if isinstance(value, TensorDescriptor):
        parts = _encode(value.shape), _encode(value.strides), _encode(value.block_shape)
        padding = "nan" if value.padding == "nan" else "zero"  # Dynamo cannot convert a subclass.
        return ["descriptor", value.base, *parts, padding, value.round_f32_to_tf32]
    if isinstance(value, tl.constexpr):
        return ["constexpr", _encode(value.value)]
    if isinstance(value, tl.dtype):
        return ["dtype", value._key]
    if isinstance(value, Launchable):
        return ["kernel", value._key]
    raise LaunchError(
        f"a launch that PyTorch compiles cannot take a {type(value).__name__}; "
        "wrap it in a torch.library.custom_op"
    )


def _find_kernel(key: str) -> Any:
    if key not in LAUNCHABLES:
        raise LaunchError(f"the graph launches the kernel {key}; import its module first")
    return _kept.setdefault(key, LAUNCHABLES[key])


def _decode(value: Any, slots: dict[str, list[Any]]) -> Any:
    if not isinstance(value, list):
        return value
    tag, parts = value[0], [_decode(each, slots) for each in value[1:]]
    match tag, parts:
        case "dict", _:
            return dict(parts)
        case "record", [fields, *items]:
            return _make_record(fields)(*items)
        case "tuple", _:
            return tuple(parts)
        case "view", _:
            return View(*parts)
        case "scaled", [data, scales, factor, format, layout]:
            return ScaledTensor(data, scales, format, scale_layout=layout, global_scale=factor)
        case "descriptor", _:
            return TensorDescriptor(*parts)
        case "constexpr", [inner]:
            return tl.constexpr(inner)
        case "dtype", [name]:
            return tl.dtype(name)
        case "kernel", [key]:
            return _find_kernel(key)
    return slots[tag][parts[0]]


@functools.cache
def _make_record(fields: str) -> Any:
    return collections.namedtuple("Record", fields)


def _replace_leaves(value: Any, replace: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_replace_leaves(each, replace) for each in value]
    return replace(value)


def _list_pointers(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The tensors of an encoded argument, named as the kernel's parameters are."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, (list, tuple)):
        tag, *parts = value
        if tag in ("tuple", "record"):
            for index, item in enumerate(parts[tag == "record" :]):
                yield from _list_pointers(f"{name}[{index}]", item)
        elif tag in ("view", "descriptor"):
            yield name, parts[0]
        elif tag == "scaled":
            yield from zip((name, f"{name}.scales", f"{name}.global_scale"), parts, strict=False)


def _example(value: Any) -> Any:
    """What stands for a leaf while the kernel is compiled. Nothing is assumed of a symbol."""
    if isinstance(value, torch.Tensor):
        shape, strides = ([_example(n) for n in each] for each in (value.shape, value.stride()))
        return torch.empty_strided(shape, strides, dtype=value.dtype, device="cpu")
    if isinstance(value, torch.SymInt):
        return value.node.hint if value.node.has_hint() else _UNKNOWN_EXTENT
    return value


def _find_written(kernel: Any, finals: list[Any], device: torch.device) -> list[torch.Tensor]:
    """What the kernel writes under any configuration that fits."""
    written, errors = [], []
    for final in finals:
        with _disable_current_modes(), unset_fake_temporarily(), backend.compile_only(device):
            try:
                compiled = kernel.warmup(**_decode(_replace_leaves(final, _example), {}))
            except OutOfResources as error:
                errors.append(error)
                continue
        names = kernel._find_written(compiled)
        pointers = [each for _, name, value in final[1:] for each in _list_pointers(name, value)]
        written += [tensor for name, tensor in pointers if name in names]
    if len(errors) == len(finals):
        raise errors[0]
    return written


def _settle(value: Any) -> Any:
    """Only integers stay symbolic."""
    if isinstance(value, torch.SymFloat):
        return float(value)
    return bool(value) if isinstance(value, torch.SymBool) else value


def _settle_constants(kernel: Any, final: Any) -> Any:
    """A graph serves one value of each `constexpr` and each option."""
    entries = []
    for tag, name, value in _replace_leaves(final[1:], _settle):
        if name in kernel.constexprs or name not in kernel.arg_names:
            value = _replace_leaves(value, lambda n: int(n) if isinstance(n, torch.SymInt) else n)
        entries.append([tag, name, value])
    return ["dict", *entries]


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _record(key: str, args: Any, kwargs: Any, grids: Any, finals: Any) -> None:
    kernel = _find_kernel(key)._kernel
    finals = [_settle_constants(kernel, final) for final in finals]
    leaves: list[Any] = []
    _replace_leaves([args, kwargs], leaves.append)
    tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
    if not tensors:
        raise LaunchError(f"{kernel.name}: a launch that PyTorch compiles must have a tensor")
    written = {id(each) for each in _find_written(kernel, finals, tensors[0].device)}
    slots: dict[str, list[Any]] = {"written": [], "read": [], "numbers": []}

    def place(leaf: Any) -> Any:
        if not isinstance(leaf, (torch.Tensor, torch.SymInt)):
            return _settle(leaf)
        is_tensor = isinstance(leaf, torch.Tensor)
        kind = "written" if id(leaf) in written else "read" if is_tensor else "numbers"
        if not any(each is leaf for each in slots[kind]):
            slots[kind].append(leaf)
        return [kind, next(i for i, each in enumerate(slots[kind]) if each is leaf)]

    choices = ["tuple", *[["tuple", tuned, ["tuple", *grid]] for tuned, grid in grids]]
    call = json.dumps(_replace_leaves(["tuple", args, kwargs, choices], place))
    torch.ops.quartile.launch(key, call, *slots.values())


def _run(key: str, call: str, written: Any, read: Any, numbers: Any) -> None:
    slots = {"written": written, "read": read, "numbers": numbers}
    args, kwargs, choices = _decode(_parse(call), slots)

    def find_grid(named: dict[str, Any]) -> Any:
        """That of the configuration which has the most in common with the chosen one."""
        fitting = [each for each in choices if each[0].items() <= named.items()]
        return max(fitting, key=lambda each: len(each[0]))[1]

    grid = choices[0][1] if len(choices) == 1 else find_grid
    _find_kernel(key)._call(grid, False, *args, **kwargs)


_parse = functools.lru_cache(maxsize=1024)(json.loads)

torch.library.custom_op(
    "quartile::launch",
    _run,
    mutates_args=("written",),
    schema="(str key, str call, Tensor(a!)[] written, Tensor[] read, SymInt[] numbers) -> ()",
    tags=[torch.Tag.needs_exact_strides],
).register_fake(lambda *_: None)
