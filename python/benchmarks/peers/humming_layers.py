"""Humming, the quantised GEMM that vLLM uses, if it is installed. It runs in bfloat16.

Importing it may touch the GPU, so only the processes that use it do so.
"""

import dataclasses
import functools
import importlib.metadata
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import quartile as qt
from problems import operands
from problems.candidates import Setting
from problems.models import Layer

PACKAGE = "humming-kernels"

_SCALES = {
    "nvfp4": {"group_size": 16, "scale_dtype": "float8e4m3", "scale_2_type": "tensor"},
    "mxfp4": {"group_size": 32, "scale_dtype": "float8e8m0"},
}
_SCALE_DTYPES = {"nvfp4": torch.float8_e4m3fn, "mxfp4": torch.float8_e8m0fnu}


def find_version() -> str | None:
    try:
        return importlib.metadata.version(PACKAGE)
    except importlib.metadata.PackageNotFoundError:
        return None


@functools.lru_cache(maxsize=2)
def _repack(w: qt.ScaledTensor, fp8: bool) -> Any:
    from humming.layer import HummingLayer

    *experts, columns, depth = w.shape
    with torch.device(w.data.device):
        module = HummingLayer(
            columns,
            depth,
            {"dtype": "float4e2m1"} | _SCALES[w.format],
            {"dtype": "float8e4m3"} if fp8 else None,
            pad_n_to_multiple=256,
            pad_k_to_multiple=128,
            num_experts=experts[0] if experts else None,
            torch_dtype=torch.bfloat16,
        )
    tensors = {
        "weight": w.data.view(torch.int32),
        "weight_scale": w.scales.view(_SCALE_DTYPES[w.format]),
    }
    if w.format == "nvfp4":
        tensors["weight_scale_2"] = torch.ones_like(module.weight_scale_2)
    module.load_from_tensors(tensors)
    module.transform()
    return module


class Product(NamedTuple):
    """`run(weights)` multiplies, by these `weights` or by copies of them."""

    run: Callable[[list[torch.Tensor]], object]
    weights: list[torch.Tensor]


def product(
    x: torch.Tensor,
    w: qt.ScaledTensor,
    out: torch.Tensor,
    counts: torch.Tensor | None = None,
    fp8: bool = False,
) -> Product:
    """With `counts`, the rows of `x` are sorted by expert. With `fp8`, each call quantises them.

    Humming chooses its own tile.
    """
    from humming.forward import humming_forward
    from humming.tune import get_heuristics_config

    module, kind = _repack(w, fp8), "dense" if counts is None else "grouped_contiguous"
    forward = functools.partial(
        humming_forward,
        module.humming_config,
        x,
        outputs=out,
        weight_scale_2=getattr(module, "weight_scale_2", None),
        expert_layout=None if counts is None else torch.cat([counts[:1] * 0, counts.cumsum(0)]),
        locks=module.locks,
        compute_config={"gemm_type": kind},
        tuning_config=get_heuristics_config(module.humming_config, len(x), gemm_type=kind),
    )
    return Product(
        lambda weights: forward(*weights), [module.weight.data, module.weight_scale.data]
    )


def _run_once(setting: Setting, layer: Layer, tokens: int, fp8: bool) -> None:
    rows, counts = tokens * layer.choices, None
    if layer.experts:
        counts = torch.arange(rows, device=setting.device).remainder(layer.experts)
        counts = counts.bincount(minlength=layer.experts)
    x = operands.normal(setting, rows, layer.depth, dtype=torch.bfloat16)
    out = operands.empty(setting, rows, layer.columns, dtype=torch.bfloat16)
    w = operands.weights(setting, layer.format, *layer.shape)
    run, weights = product(x, w, out, counts, fp8)
    run(weights)
    torch.cuda.synchronize()


def warm_ups(
    setting: Setting, layer: Layer, tokens: int, fp8: bool = False
) -> list[Callable[[], None]]:
    """What makes Humming compile this product, for `Row.warm_ups`."""
    on_gpu = dataclasses.replace(setting, device="cuda", has_data=True)
    return [functools.partial(_run_once, on_gpu, layer, tokens, fp8)] * setting.has_humming
