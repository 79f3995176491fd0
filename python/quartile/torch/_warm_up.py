"""Compiling ahead every kernel that a model's layers can need."""

from __future__ import annotations

import contextvars
import functools
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import torch

from .._runtime import backend
from ..errors import ArgumentError
from ..ops import batch_invariant
from ..ops._invariance import is_batch_invariant
from ..ops._rounding import list_samples
from ._experts import QuantizedExperts
from ._linear import QuantizedLinear, make_rehearsal

Rehearsal = tuple[torch.device, Callable[[int], Any]]
"""A function of the tokens, which makes launches on host arrays, and the device it stands for."""


def _list_linears(
    model: torch.nn.Module, dtype: torch.dtype
) -> Iterator[tuple[Hashable, Rehearsal]]:
    groups = [[model]] if isinstance(model, QuantizedLinear) else []
    for parent in model.modules():
        for layer in parent.children():
            if isinstance(layer, QuantizedLinear):
                shared = layer._shared_input
                groups.append((shared and shared.find_layers(parent)) or [layer])
    kinds = {(each[0].weight_data.device, *[x._describe() for x in each]): each for each in groups}
    for kind, layers in kinds.items():
        yield kind, (kind[0], make_rehearsal(layers, dtype))


def _list_experts(
    model: torch.nn.Module, dtype: torch.dtype, choices: int | None
) -> Iterator[tuple[Hashable, Rehearsal]]:
    for name, layer in model.named_modules():
        if isinstance(layer, QuantizedExperts):
            count = layer.fixed_choices or choices
            if count is None:
                raise ArgumentError(f"experts_per_token must be given for {name or 'experts'}")
            device = layer.up.weight_data.device
            gate = layer.activation if isinstance(layer.activation, str) else None
            kind = device, layer.up._describe(), layer.down._describe(), gate, layer.interleaved
            yield kind, (device, layer._make_rehearsal(dtype, count))


def warm_up(
    model: torch.nn.Module,
    *,
    dtype: torch.dtype | None = None,
    experts_per_token: int | None = None,
    others: Iterable[Callable[[], object]] = (),
) -> None:
    """Compiles, on all cores, what the quantised layers need for any number of tokens.

    Nothing runs, and no memory of the GPU is taken.

    Args:
        dtype: That of the layers' inputs. By default it is that of the model's other weights.
        experts_per_token: For layers of experts. By default the model's `config` has it.
        others: More functions to call meanwhile.
    """
    if dtype is None:
        floats = (
            each for each in (*model.parameters(), *model.buffers()) if each.is_floating_point()
        )
        largest = max(floats, key=torch.numel, default=None)
        dtype = torch.bfloat16 if largest is None else largest.dtype
    choices = experts_per_token or _find_choices(model)
    rehearsals = dict([*_list_experts(model, dtype, choices), *_list_linears(model, dtype)])
    is_invariant = is_batch_invariant()

    def rehearse(device: torch.device, run: Callable[[int], Any], counts: list[int]) -> None:
        with backend.compile_only(device), batch_invariant() if is_invariant else nullcontext():
            for tokens in counts:
                run(tokens)

    # A thread may wait for a kernel that another is compiling.
    pool = ThreadPoolExecutor(2 * len(os.sched_getaffinity(0)))
    try:
        calls = [*others] + [
            functools.partial(rehearse, *each, counts)
            for each in rehearsals.values()
            for counts in list_samples()
        ]
        for job in [pool.submit(contextvars.copy_context().run, call) for call in calls]:
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _find_choices(model: torch.nn.Module) -> int | None:
    """Routers and configurations have several names for it."""
    for module in model.modules():
        for holder in (module, getattr(module, "config", None)):
            for name in ("num_experts_per_tok", "top_k_experts", "moe_topk"):
                if isinstance(count := getattr(holder, name, None), int):
                    return count
        if isinstance(count := getattr(module, "top_k", None), int):
            return count
    return None
