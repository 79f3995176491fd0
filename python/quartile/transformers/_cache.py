"""Keys and values in block-scaled pages, as a layer of transformers' dynamic cache."""

from __future__ import annotations

from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer

import quartile as qt
from quartile.errors import ArgumentError

from ._options import METHOD
from ._pages import PAGE_TOKENS, Pages

LEAST_PAGES = 4
"""Of a sequence, which grows by at least as many."""
_NVFP4_RANGE = 6 * 448
_HEADROOM = 16
"""How much larger than the first keys or values the later ones may be."""


def make_pages(count: int, like: torch.Tensor, format: str, scale: Any) -> qt.ScaledTensor:
    shape = count, like.shape[1], PAGE_TOKENS, like.shape[3]
    return qt.empty_scaled(shape, format, like=like, scale_layout="natural", global_scale=scale)


def _choose_scale(states: torch.Tensor, format: str) -> torch.Tensor | None:
    if format != "nvfp4":
        return None
    size = states.detach().float().abs().nan_to_num(0, 0).amax()
    return torch.where(size > 0, size * (_HEADROOM / _NVFP4_RANGE), 1).clamp(min=2.0**-120)


class ScaledLayer(DynamicLayer):  # type: ignore[misc]
    """Page `j` of sequence `b` is page `j * batch + b`, so the cache grows at its end."""

    def __init__(self, format: str, config: Any) -> None:
        super().__init__()
        self.format, self._config = format, config
        self.reset()

    def reset(self) -> None:
        self.keys: Any = None
        self.values: Any = None
        self.is_initialized, self._length = False, 0

    def get_seq_length(self) -> int:
        return self._length

    def lazy_initialization(self, key_states: torch.Tensor, value_states: torch.Tensor) -> None:
        if key_states.shape != value_states.shape or key_states.dtype == torch.float32:
            raise ArgumentError(
                f"a cache in {self.format} needs 16-bit keys and values of one shape, not "
                f"{key_states.dtype} of {tuple(key_states.shape)} and {tuple(value_states.shape)}"
            )
        self.device, self.dtype, self._batch = key_states.device, key_states.dtype, len(key_states)
        self.keys, self.values = (
            make_pages(0, each, self.format, _choose_scale(each, self.format))
            for each in (key_states, value_states)
        )
        self._index()
        self.is_initialized = True

    def _index(self) -> None:
        """Lists each sequence's pages, and the slot of each of its tokens."""
        pages = torch.arange(len(self.keys), device=self.device, dtype=torch.int32)
        self._table = pages.view(len(pages) // self._batch, self._batch).T.contiguous()
        self._slots = (
            self._table[..., None] * PAGE_TOKENS + torch.arange(PAGE_TOKENS, device=self.device)
        ).flatten(1)

    def _grow(self, tokens: int, like: torch.Tensor) -> None:
        """By at least a quarter, so that little is copied and little is unused."""
        held = self._table.shape[1]
        wanted = max(qt.cdiv(tokens, PAGE_TOKENS), held + held // 4)
        count = qt.cdiv(wanted, LEAST_PAGES) * LEAST_PAGES * self._batch
        grown = []
        for old in (self.keys, self.values):
            new = make_pages(count, like, self.format, old.global_scale)
            new.data[: len(old)], new.scales[: len(old)] = old.data, old.scales
            grown.append(new)
        self.keys, self.values = grown
        self._index()

    def _view(self) -> tuple[Pages, Pages]:
        lengths = self._table.new_full((self._batch,), self._length)
        shape = self._batch, self.keys.shape[1], self._length, self.keys.shape[3]
        facts = self._table, lengths, torch.Size(shape), self.dtype
        return Pages(self.keys, *facts), Pages(self.values, *facts)

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *_: Any, **__: Any
    ) -> Any:
        """A step of one token attends to the pages. A longer one sees its own states unrounded."""
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        states, tokens = (key_states, value_states), key_states.shape[2]
        reads_pages = tokens == 1 and self._config._attn_implementation == METHOD
        earlier = self._view() if self._length and not reads_pages else None
        start, self._length = self._length, self._length + tokens
        if self._length > self._slots.shape[1]:
            self._grow(self._length, key_states)
        k, v = (each.detach().transpose(1, 2).flatten(0, 1) for each in states)
        # A copy is aligned, so every step takes the same kernel.
        slots = self._slots[:, start : self._length].clone(memory_format=torch.contiguous_format)
        qt.ops.append_kv(k, v, self.keys, self.values, slots.view(-1))
        if reads_pages:
            return self._view()
        if earlier is None:
            return states
        pairs = zip(earlier, states, strict=True)
        return tuple(torch.cat([old.dequantize(), new], 2) for old, new in pairs)

    def crop(self, length: int) -> None:
        """A negative length counts the tokens to remove."""
        if length:
            self._length = (
                max(self._length + length, 0) if length < 0 else min(length, self._length)
            )

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        if self.is_initialized:
            chosen = self._table[indices.to(self.device)]
            pages, self._batch = chosen.T.flatten().long(), len(chosen)
            self.keys, self.values = self.keys[pages], self.values[pages]
            self._index()

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        self.batch_select_indices(beam_idx)

    def batch_repeat_interleave(self, repeats: int) -> None:
        if self.is_initialized:
            self.batch_select_indices(torch.arange(self._batch).repeat_interleave(repeats))


def quantize_cache(cache: Any, format: str, config: Any) -> None:
    """Layers with a sliding window hold few tokens, and stay as they are."""
    if not isinstance(cache, DynamicCache) or getattr(cache, "offloading", False):
        raise ArgumentError(
            f"cache_format needs a DynamicCache on the device, not this {type(cache).__name__}"
        )
    if not cache.layers:
        cache.layers = DynamicCache(config=config).layers
    for index, old in enumerate(cache.layers):
        if type(old) is DynamicLayer:
            cache.layers[index] = ScaledLayer(format, config)
            if old.get_seq_length():
                cache.layers[index].update(old.keys, old.values)


def quantize_caches(format: str, model: Any, arguments: Any, keywords: dict[str, Any]) -> None:
    """A hook before a model's forward pass."""
    for each in (*arguments, *keywords.values()):
        if isinstance(each, Cache):
            quantize_cache(each, format, model.config.get_text_config(decoder=True))
