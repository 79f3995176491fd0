"""From a model's name to a model that runs on Quartile."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any

from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import cached_file

import quartile.torch
from quartile.errors import ArgumentError, CheckpointError

from . import _attention, _warm_up
from ._cache import quantize_caches
from ._options import AS_PUBLISHED, METHOD, QuartileConfig

_HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)
_MODEL_OPTIONS = ("attn_implementation", "dtype", "torch_dtype", "output_loading_info")


def from_pretrained(
    name_or_path: str | os.PathLike[str],
    format: str | None = None,
    *,
    activation_format: str | None = AS_PUBLISHED,
    skip: str | Iterable[str] | None = None,
    calibration: Iterable[Any] | None = None,
    cache_format: str | None = None,
    device: Any = None,
    warm_up: bool | None = None,
    measure_errors: bool = False,
    scale_layout: str | None = None,
    nibble_order: str | None = None,
    rotated_inputs: Mapping[str, int | None] | None = None,
    **options: Any,
) -> Any:
    """A causal language model whose linear layers and experts run on Quartile.

    Args:
        format: What to quantise a 16-bit checkpoint to, layer by layer. A block-scaled one is
            loaded as it is.
        activation_format: What to quantise each layer's input to. By default it is what the
            checkpoint says, and None keeps 16 bits.
        skip: As for `quantize_model`. By default the output layer, unless it is stored quantised.
        calibration: Sample batches for `quartile.torch.calibrate`.
        cache_format: What to quantise the cached keys and values to. It implies
            `attn_implementation="quartile"`, unless another is given.
        device: By default the GPU, or the host if kernels run in the simulator.
        warm_up: Whether to compile every kernel now. By default only on a GPU.
        measure_errors: Whether to put each weight's relative error in `model.quantization_errors`.
        scale_layout, nibble_order, rotated_inputs: As for `qt.load_safetensors`.
        options: For `AutoModelForCausalLM.from_pretrained`.
    """
    if "quantization_config" in options:
        raise ArgumentError("quantization_config cannot be given: format takes its place")
    if options.get("device_map") is None:
        device = quartile.torch.default_device() if device is None else device
    elif device is not None:
        raise ArgumentError("give either device or device_map")
    if format is not None and activation_format != AS_PUBLISHED:
        quartile.torch.check_formats(format, activation_format)
    if calibration is not None and format is not None and activation_format != "nvfp4":
        raise ArgumentError("calibration needs activation_format='nvfp4'; others have no scale")
    if cache_format is not None:
        quartile.torch.check_formats(cache_format, None)
        options.setdefault("attn_implementation", METHOD)
    settings = QuartileConfig(
        format,
        activation_format=activation_format,
        skip=skip,
        device=device,
        measure_errors=measure_errors,
        scale_layout=scale_layout,
        nibble_order=nibble_order,
        rotated_inputs=rotated_inputs,
    )

    name = os.fspath(name_or_path)
    config, options = _read_config(name, options)
    wants_info = options.pop("output_loading_info", False)
    model, info = AutoModelForCausalLM.from_pretrained(
        name, config=config, quantization_config=settings, output_loading_info=True, **options
    )
    if missing := sorted(info["missing_keys"]):
        raise CheckpointError(
            f"{name} lacks {len(missing)} weights, such as {', '.join(missing[:3])}"
        )
    _check_attention(model, cache_format)
    if calibration is not None:
        quartile.torch.calibrate(model, calibration)
    if cache_format is not None:
        model.cache_format = cache_format
        hook = functools.partial(quantize_caches, cache_format)
        model.register_forward_pre_hook(hook, with_kwargs=True)
    if model.device.type == "cuda" if warm_up is None else warm_up:
        _warm_up.warm_up(model)
    return (model, info) if wants_info else model


def _check_attention(model: Any, cache_format: str | None) -> None:
    """A model that makes no masks, or keeps a state of its own, would ignore these options."""
    if cache_format and not model._supports_default_dynamic_cache():
        raise ArgumentError(
            f"{type(model).__name__} keeps no cache of keys and values; leave out cache_format"
        )
    config = model.config.get_text_config(decoder=True)
    if config._attn_implementation == METHOD:
        _attention.check_model(config)


def _read_config(name: str, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The configuration, and the options that are not part of it."""
    hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
    kept = {key: options.pop(key) for key in _MODEL_OPTIONS if key in options}
    config = options.pop("config", None) or name
    if isinstance(config, (str, os.PathLike)):
        trust = {key: options[key] for key in options.keys() & {"trust_remote_code"}}
        config, options = AutoConfig.from_pretrained(config, return_unused_kwargs=True, **options)
        options = {key: value for key, value in options.items() if key != "name_or_path"} | trust
    else:
        config = copy.deepcopy(config)
    # transformers would hand such a checkpoint to another quantizer. Ours reads the files.
    for each in (config, config.get_text_config(decoder=True)):
        vars(each).pop("quantization_config", None)
    with contextlib.suppress(OSError):  # Only ModelOpt writes it.
        cached_file(name, "hf_quant_config.json", **hub)
    return config, options | hub | kept
