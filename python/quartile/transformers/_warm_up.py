"""Compiling ahead what a language model can need: its layers, its attention and its cache."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

import quartile as qt
import quartile.torch

from ._cache import LEAST_PAGES, make_pages
from ._options import METHOD
from ._pages import PAGE_TOKENS

_BATCHES = (1, 2, 8, 64)
_MOST_TOKENS = 1 << 17
_MOST_HELD = 1 << 19
"""Of all sequences, so that the stand-ins ask for little address space."""


def _list_lengths(batch: int) -> list[int]:
    """Kernels differ in how many parts they cut the keys into, which grows with the length."""
    lengths = [1]
    while lengths[-1] < min(_MOST_TOKENS, _MOST_HELD // batch):
        lengths.append(lengths[-1] + lengths[-1] // 32 + 1)
    return lengths


def _rehearse(model: Any, window: int | None, part: str, batch: int) -> None:
    config, format = (
        model.config.get_text_config(decoder=True),
        getattr(model, "cache_format", None),
    )
    heads = config.num_attention_heads
    sources = getattr(config, "num_key_value_heads", None) or heads
    size = getattr(config, "head_dim", None) or config.hidden_size // heads
    sinks = next((each for name, each in model.named_parameters() if name.endswith(".sinks")), None)
    settings: dict[str, Any] = {
        "window": window,
        "sinks": None if sinks is None else torch.empty_like(sinks, device="cpu"),
    }
    empty = functools.partial(torch.empty, dtype=model.dtype, device="cpu")

    with qt.compile_only(model.device), torch.no_grad():
        for length in _list_lengths(batch):
            if part != "pages":
                q = empty(batch, heads, length if part == "prompt" else 1, size)
                k = empty(batch, sources, length, size)
                qt.ops.attention(q, k, torch.empty_like(k), causal=True, **settings)
                continue
            count = qt.cdiv(length, PAGE_TOKENS * LEAST_PAGES) * LEAST_PAGES
            scale = empty((), dtype=torch.float32) if format == "nvfp4" else None
            like, rows = empty(0, sources, 0, size), empty(batch, sources, size)
            k, v = (make_pages(batch * count, like, str(format), scale) for _ in "kv")
            qt.ops.append_kv(rows, rows, k, v, empty(batch, dtype=torch.int64))
            table, lengths = empty(batch, count, dtype=torch.int32), empty(batch, dtype=torch.int32)
            if config._attn_implementation == METHOD:
                qt.ops.paged_attention(empty(batch, heads, size), k, v, table, lengths, **settings)


def _list_rehearsals(model: Any) -> Iterator[Callable[[], None]]:
    config = model.config.get_text_config(decoder=True)
    if model.dtype == torch.float32 or (getattr(config, "head_dim", None) or 0) > 256:
        return
    parts = [(None, "pages")] if getattr(model, "cache_format", None) else []
    if config._attn_implementation == METHOD:
        windows = {None, getattr(config, "sliding_window", None)}
        parts += [(window, part) for window in windows for part in ("prompt", "step")]
    for batch in _BATCHES:
        yield from (functools.partial(_rehearse, model, *each, batch) for each in parts)


def warm_up(model: Any) -> None:
    """`quartile.torch.warm_up`, which then also covers our attention and cache."""
    quartile.torch.warm_up(model, dtype=model.dtype, others=_list_rehearsals(model))
