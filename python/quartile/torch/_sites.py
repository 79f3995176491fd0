"""Finding the layers of a model that can be quantised."""

from __future__ import annotations

import fnmatch
import inspect
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._formats.formats import find_format
from .._formats.quantization import quantize
from .._formats.tensor import ScaledTensor, cat, pack
from ..errors import ArgumentError
from ._expert_steps import GATES, Activation, apply_gate
from ._experts import QuantizedExperts
from ._linear import QuantizedLinear
from ._read_weights import find_read_layers

_HOOKS = re.compile(r"_(forward|backward|is_full_backward)_(pre_)?hook")


def share_hooks(old: torch.nn.Module, new: torch.nn.Module) -> None:
    """The tables themselves are shared, so the hooks' handles still remove them."""
    for name in filter(_HOOKS.match, vars(old)):
        setattr(new, name, getattr(old, name))


@dataclass(eq=False)
class Site:
    """A linear layer or a layer of experts, and how to put a quantised one in its place."""

    name: str
    module: torch.nn.Module
    parents: list[tuple[torch.nn.Module, str]]
    """Each module that holds it, with the name that it has there."""
    parameters: tuple[str, ...]
    """The names of its weights. Experts have two."""
    is_transposed: bool
    """Whether those are `[..., K, N]`."""

    @property
    def has_experts(self) -> bool:
        return len(self.parameters) > 1

    @property
    def is_interleaved(self) -> bool:
        """Whether the rows of the gate and of "up" alternate."""
        return not getattr(self.module, "is_concatenated", True)

    def get_weight(self, parameter: str) -> torch.Tensor:
        """As `[..., N, K]`."""
        weight = getattr(self.module, parameter).detach()
        return weight.mT if self.is_transposed else weight

    def check_values(self, parameter: str, values: torch.Tensor) -> torch.Tensor:
        """Returns them, if they can be quantised."""
        name = f"{self.name}.{parameter}"
        if values.is_meta:
            raise ArgumentError(f"{name} is on the meta device, and has no values to quantise")
        if values.numel() and not torch.stack([values.amin(), values.amax()]).isfinite().all():
            raise ArgumentError(f"{name} holds a NaN or an infinity")
        return values

    def quantize(
        self, parameter: str, format: str, matrices: Iterable[torch.Tensor] | None = None
    ) -> ScaledTensor:
        """A weight, of which each expert has a global scale of its own.

        Args:
            matrices: The values of each expert, or of the one matrix, instead of the module's.
                Only one need be in memory at a time.
        """
        if matrices is None:
            weight = self.get_weight(parameter)
            matrices = weight if self.has_experts else [weight]
        parts = [quantize(matrix, format, scale_layout="natural") for matrix in matrices]
        return cat([part[None] for part in parts]) if self.has_experts else parts[0]

    def replace(
        self, weights: Sequence[ScaledTensor], activation_format: str | None = None
    ) -> torch.nn.Module:
        """Puts a layer with these weights, packed, and the old one's biases in the model."""
        weights = [pack(each) for each in weights]
        device = weights[0].device
        if self.has_experts:
            layer = self._make_experts(weights, activation_format)
        else:
            bias = self.module.bias
            layer = QuantizedLinear(weights[0], bias, activation_format=activation_format)
        layer.to(device).train(self.module.training)
        share_hooks(self.module, layer)
        for parent, name in self.parents:
            setattr(parent, name, layer)
        self.module = layer
        return layer

    def _make_experts(
        self, weights: Sequence[ScaledTensor], format: str | None
    ) -> QuantizedExperts:
        module = self.module
        bias13, bias2 = (getattr(module, f"{name}_bias", None) for name in self.parameters)
        kind = QuantizedExperts if _takes_routes(module) else _EvenExperts
        return kind(
            *weights,
            bias13=bias13,
            bias2=bias2,
            activation=self._find_activation(weights[0].shape[1]),
            interleaved=self.is_interleaved,
            activation_format=format,
        )

    def _find_activation(self, rows: int) -> Activation:
        """The module's own gate, by the name of a kernel's if the two agree on a sweep."""
        if self.parameters[0] == "up_proj":
            return self.module.act_fn  # type: ignore[no-any-return]
        gate = _Gate(self.module)
        device = next(self.module.buffers(), torch.empty(0, device="cpu")).device
        sizes = torch.logspace(-2, 4, 32, device=device)[:, None]
        sums = sizes * torch.arange(rows, device=device).mul(0.7).sin()
        found = gate(sums)
        for name in GATES:
            expected = apply_gate(sums, name, self.is_interleaved)
            if found.shape == expected.shape and torch.allclose(found, expected, 1e-5, 1e-6):
                return name
        return gate


class _Gate:
    """The gate of a layer of experts, without the layer's weights."""

    def __init__(self, experts: torch.nn.Module) -> None:
        self._experts = object.__new__(type(experts))
        vars(self._experts).update(vars(experts), _parameters={}, _buffers={})

    def __call__(self, sums: torch.Tensor) -> torch.Tensor:
        if hasattr(self._experts, "_apply_gate"):
            return self._experts._apply_gate(sums)
        gate, up = sums.chunk(2, -1)
        return self._experts.act_fn(gate) * up


class _EvenExperts(QuantizedExperts):
    """Experts that are given only rows, and each take an equal run of them."""

    fixed_choices = 1

    def route(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        rows = x.shape[:-1].numel()
        ids = torch.arange(rows, device=x.device) // max(rows // self.num_experts, 1)
        return ids[:, None], x.new_ones(rows, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        return super().forward(x, *self.route(x))


def _takes_routes(experts: torch.nn.Module) -> bool:
    return len(inspect.signature(experts.forward).parameters) > 1


def _describe_experts(module: torch.nn.Module) -> tuple[tuple[str, ...], bool] | None:
    """The weights' names and whether they are transposed, for the experts of transformers."""
    own = dict(module.named_parameters())
    names = ("gate_up_proj" if "gate_up_proj" in own else "up_proj", "down_proj")
    if not all(name in own and own[name].dim() == 3 for name in names):
        return None
    # Anything more, such as a norm for each expert, would be lost.
    is_plain = own.keys() <= {*names, *(f"{name}_bias" for name in names)}
    if not is_plain or getattr(module, "has_post_expert_norm", False):
        return None
    if hasattr(module, "is_transposed"):
        return names, module.is_transposed
    return (names, True) if type(module).__name__ == "Llama4TextExperts" else None


def _describe_linear(module: torch.nn.Module) -> tuple[tuple[str, ...], bool] | None:
    # Accelerate's `forward` only moves the input, as its parent's does too.
    if "forward" in vars(module) and not hasattr(module, "_hf_hook"):
        return None
    is_linear = type(module).forward is torch.nn.Linear.forward
    # These two of transformers differ only in how they spell the product.
    kind = type(module).__name__ if type(module).__module__.startswith("transformers.") else None
    if not is_linear and kind not in ("Conv1D", "FalconLinear"):
        return None
    return None if module._parameters.get("weight") is None else (("weight",), kind == "Conv1D")


def _count_experts(parent: torch.nn.Module) -> int | None:
    experts = parent._modules.get("experts")
    if isinstance(experts, torch.nn.ModuleList):
        return len(experts)
    return getattr(experts, "num_experts", None)


def _is_router(parent: torch.nn.Module, name: str, module: torch.nn.Module) -> bool:
    """A small error in its choice costs a whole expert."""
    if "router" in name or name == "shared_expert_gate":
        return True
    return name == "gate" and getattr(module, "out_features", 0) == _count_experts(parent)


def _walk(model: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Module, str, torch.nn.Module]]:
    for prefix, parent in model.named_modules(remove_duplicate=False):
        for name, module in parent._modules.items():
            if module is not None:
                yield f"{prefix}.{name}".lstrip("."), parent, name, module


def _covers(pattern: str, name: str) -> bool:
    return fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*")


def find_sites(
    model: torch.nn.Module, format: str | None = None, *, skip: str | Iterable[str] = ("lm_head",)
) -> list[Site]:
    """The layers that `quantize_model` would replace, in the model's order.

    Those that `format` cannot cut into whole blocks are left out, with a warning.
    """
    block = 1 if format is None else find_format(format).block
    if not isinstance(model, torch.nn.Module):
        raise ArgumentError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    patterns: list[Any] = [skip] if isinstance(skip, str) else list(skip or ())
    names = [name for name, *_ in _walk(model)]
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise ArgumentError(f"skip must hold names or wildcards, not {pattern!r}")
        if pattern != "lm_head" and not any(_covers(pattern, name) for name in names):
            raise ArgumentError(f"skip has {pattern!r}, which matches no module of the model")
    head = (
        getattr(model, "get_output_embeddings", lambda: None)() if "lm_head" in patterns else None
    )

    sites: dict[torch.nn.Module, Site] = {}
    spared = {head, *find_read_layers(model)}
    for path, parent, name, module in _walk(model):
        if found := _describe_linear(module) or _describe_experts(module):
            sites.setdefault(module, Site(path, module, [], *found)).parents.append((parent, name))
            is_skipped = "lora_" in path or any(_covers(pattern, path) for pattern in patterns)
            if is_skipped or _is_router(parent, name, module):
                spared.add(module)
    chosen = [site for module, site in sites.items() if module not in spared]
    odd = [
        site
        for site in chosen
        if any(site.get_weight(name).shape[-1] % block for name in site.parameters)
    ]
    if odd:
        warnings.warn(
            f"{len(odd)} layers stay as they are, since their input features are no multiple of "
            f"{block}: {', '.join(site.name for site in odd[:5])}",
            stacklevel=3,
        )
    return [site for site in chosen if site not in odd]
