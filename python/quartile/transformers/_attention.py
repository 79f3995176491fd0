"""`attn_implementation="quartile"`.

The kernels take no mask. So where a mask would be plainly causal, a tensor of int32 stands for it,
whose last axis is as long as the window, or 1 for none:

- `[keys, 0, 1, window]` says that the last query has the last of so many keys. A model may slice
  its third axis, to keep the last queries.
- `[batch, 1, 1, window]` holds how many keys each sequence has, for one query.

Any other mask, such as one with padding, is made as usual and goes to PyTorch's attention.
"""

from __future__ import annotations

import sys
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import causal_mask_function, sdpa_mask

import quartile as qt
from quartile.errors import ArgumentError

from ._options import METHOD
from ._pages import Pages

_WIDEST_HEAD = 256


def _is_plain(q_length: int, options: dict[str, Any]) -> bool:
    """Whether the mask is causal, but for a sliding window."""
    padding, window = options.get("attention_mask"), options.get("local_size")
    if padding is not None and (torch.compiler.is_compiling() or not padding.all()):
        return False
    if window is None:
        return options.get("mask_function", causal_mask_function) is causal_mask_function
    has_no_overlay = options.get("allow_is_causal_skip") or (
        q_length == 1 and not options.get("use_vmap")
    )
    is_sliding = window == getattr(options.get("config"), "sliding_window", None)
    return bool(has_no_overlay and is_sliding and window > 1)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _has_own_attention(config_module: str) -> bool:
    """Whether the model never calls `attend`, and so would misread our masks."""
    name = config_module.replace(".configuration_", ".modeling_")
    is_found = name != config_module and name in sys.modules
    return is_found and not hasattr(sys.modules[name], "ALL_ATTENTION_FUNCTIONS")


def check_model(config: Any) -> None:
    if _has_own_attention(config.__class__.__module__):
        raise ArgumentError(
            f"{config.__class__.__name__} is of a model with attention of its own; load it "
            "without attn_implementation and cache_format"
        )


def make_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: Any = 0,
    kv_offset: int = 0,
    **options: Any,
) -> torch.Tensor:
    check_model(options.get("config"))
    is_known = not isinstance(q_offset, torch.Tensor)
    if (is_known or q_length == 1 or not torch.compiler.is_compiling()) and _is_plain(
        q_length, options
    ):
        window, keys = options.get("local_size") or 1, q_offset + q_length - kv_offset
        like = {"dtype": torch.int32, "device": options.get("device")}
        # A cache of a fixed size must give the same shapes at each step.
        if q_length == 1 and (not is_known or keys < kv_length):
            return (torch.zeros(batch_size, 1, 1, window, **like) + keys).int()
        return torch.empty(keys if is_known else int(keys), 0, 1, window, **like)
    options |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
    return sdpa_mask(batch_size, q_length, kv_length, q_offset, kv_offset, **options)


def _spell_out(mask: torch.Tensor, queries: int, keys: int) -> torch.Tensor:
    """The booleans that a short form stands for."""
    used, window = mask[..., :1] if mask.shape[1] else mask.shape[0], mask.shape[3]
    places = torch.arange(queries, device=mask.device)[:, None] + used - queries
    ages = places - torch.arange(keys, device=mask.device)
    return (ages >= 0) & (ages < window) if window > 1 else ages >= 0


def _attend_in_pytorch(
    q: Any, k: Any, v: Any, mask: Any, scale: float | None, sinks: Any, dropout: float
) -> torch.Tensor:
    if sinks is not None:  # A sink is a key of zeros, whose score comes from the mask.
        shape = (*q.shape[:-1], k.shape[2])
        if mask is None or mask.dtype == torch.bool:
            zeros = q.new_zeros(())
            mask = zeros if mask is None else torch.where(mask, zeros, -torch.inf)
        scores = sinks.to(q.dtype).view(-1, 1, 1).expand(*shape[:-1], 1)
        mask = torch.cat([mask.expand(shape), scores], -1)
        k, v = (torch.nn.functional.pad(each, (0, 0, 0, 1)) for each in (k, v))
    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    y = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout, scale=scale)
    return y.transpose(1, 2).contiguous()


def attend(
    module: Any,
    query: torch.Tensor,
    key: Any,
    value: Any,
    attention_mask: torch.Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    s_aux: torch.Tensor | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """The result is `[batch, queries, heads, d]`."""
    for name in ("softcap", "position_bias"):
        if options.get(name) is not None:
            raise ArgumentError(
                f"Quartile's attention has no {name}; load with another attn_implementation"
            )
    mask, (batch, _, queries, size) = attention_mask, query.shape
    is_causal = options.get("is_causal")
    if mask is None and (getattr(module, "is_causal", True) if is_causal is None else is_causal):
        window = options.get("sliding_window") or 1
        mask = query.new_empty(key.shape[2], 0, 1, window, dtype=torch.int32)
    is_short = mask is not None and mask.dtype == torch.int32
    fits = (
        query.dtype in (torch.float16, torch.bfloat16) and value.shape[-1] == size <= _WIDEST_HEAD
    )

    is_ours = is_short and fits and not dropout
    if not (is_ours and isinstance(key, Pages) and isinstance(value, Pages)):
        key, value = (
            each.dequantize() if isinstance(each, Pages) else each for each in (key, value)
        )
    if mask is None or not is_ours:
        if mask is not None and is_short:
            mask = _spell_out(mask, queries, key.shape[2])
        return _attend_in_pytorch(query, key, value, mask, scaling, s_aux, dropout), None

    settings: dict[str, Any] = {
        "scale": scaling,
        "sinks": s_aux,
        "window": mask.shape[3] if mask.shape[3] > 1 else None,
    }
    if isinstance(key, Pages):
        paged = key.pages, value.pages, key.table, key.lengths
    elif mask.shape[1]:  # Each sequence is one page.
        paged = key, value, torch.arange(batch, device=query.device)[:, None], mask[:, 0, 0, 0]
    else:
        keys = mask.shape[0]
        if keys != key.shape[2]:
            key, value = key[:, :, :keys], value[:, :, :keys]
        y = qt.ops.attention(query, key, value, causal=True, **settings)
        return y.transpose(1, 2).contiguous(), None
    return qt.ops.paged_attention(query[:, :, 0], *paged, **settings)[:, None], None


AttentionInterface.register(METHOD, attend)
AttentionMaskInterface.register(METHOD, make_mask)
