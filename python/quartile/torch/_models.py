"""Quantising a whole model in place."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch

from .._runtime import backend
from ..errors import ArgumentError
from ._calibration import calibrate
from ._sites import find_sites
from ._weights import check_formats

M = TypeVar("M", bound=torch.nn.Module)

_INTEGRATIONS = ("transformers",)
"""A model from one of these packages is handed to its namesake in Quartile afterwards."""


def default_device() -> torch.device:
    """Where tensors must be for kernels to run: the current GPU, or the host in the simulator."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    place = backend.select(None)
    return (
        torch.device("cuda", place.key) if isinstance(place, backend.Gpu) else torch.device("cpu")
    )


def quantize_model(
    model: M,
    format: str,
    *,
    activation_format: str | None = None,
    skip: str | Iterable[str] = ("lm_head",),
    calibration: Iterable[Any] | None = None,
) -> M:
    """Swaps linear layers and experts for quantised, packed ones in place. Returns the model.

    Args:
        activation_format: A format to quantise each layer's input to.
        skip: Modules to leave alone with all that they hold, by names or wildcards. A name may
            lack its start. "lm_head" also means a language model's output layer.
        calibration: Sample batches for `calibrate`.
    """
    check_formats(format, activation_format)
    if calibration is not None and activation_format != "nvfp4":
        raise ArgumentError("calibration needs activation_format='nvfp4'; others have no scale")
    sites = find_sites(model, format, skip=skip)
    if not sites and isinstance(model, torch.nn.Linear):
        raise ArgumentError("a lone layer cannot be swapped; use QuantizedLinear.from_linear")
    if not sites:
        warnings.warn("the model has no layer left to quantise", stacklevel=2)
        return model
    for site in sites:
        for name in site.parameters:
            site.check_values(name, site.get_weight(name))

    originals = [] if calibration is None else [(site, site.module) for site in sites]
    for site in sites:
        site.replace([site.quantize(name, format) for name in site.parameters], activation_format)
    try:
        if calibration is not None:
            calibrate(model, calibration)
    except BaseException:
        for site, module in originals:
            for parent, name in site.parents:
                setattr(parent, name, module)
        raise
    packages = {
        kind.__module__.partition(".")[0] for each in model.modules() for kind in type(each).__mro__
    }
    for package in _INTEGRATIONS:
        if package in packages:
            adopt: Callable[[M], None] = importlib.import_module(f"quartile.{package}").adopt
            adopt(model)
    return model
