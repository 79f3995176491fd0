"""A layer of experts with quantised weights."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import torch

from .. import ops
from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError
from ..ops._invariance import is_batch_invariant
from ._expert_steps import GATES, Activation, mix_in_steps, multiply, needs_gradient
from ._replay import check_input, may_launch, replayed, wrap_weight
from ._weights import Weights


class QuantizedExperts(torch.nn.Module):  # type: ignore[misc]
    """`qt.ops.moe` as a layer with frozen weights. It is called with `x`, `ids` and `weights`.

    Its modules `up` and `down` each have a `weight`, a `bias` and an `activation_scale`.

    Args:
        w13: `[E, 2I, H]`, of PyTorch tensors. A packed one stays packed.
        w2: `[E, H, I]`, likewise.
        activation: A name that `qt.ops.moe` knows. Or else any function from the sums of `w13`
            to the input of `w2`, which then runs in PyTorch.
    """

    fixed_choices: int | None = None
    """The experts of a token, if the layer itself decides that."""

    def __init__(
        self,
        w13: ScaledTensor,
        w2: ScaledTensor,
        *,
        bias13: torch.Tensor | None = None,
        bias2: torch.Tensor | None = None,
        activation: Activation = "silu",
        interleaved: bool = False,
        activation_format: str | None = None,
    ) -> None:
        super().__init__()
        if not callable(activation) and activation not in GATES:
            raise ArgumentError(
                f"activation must be a function or one of {tuple(GATES)}, not {activation!r}"
            )
        self.up = Weights(w13, bias13, activation_format=activation_format)
        self.down = Weights(w2, bias2, activation_format=activation_format)
        if len(w13.shape) != 3 or len(w2.shape) != 3 or w2.shape[:2] != w13.shape[::2]:
            raise ArgumentError(
                f"w13 and w2 must be [E, 2I, H] and [E, H, I], not {w13.shape} and {w2.shape}"
            )
        if not callable(activation) and w13.shape[1] != 2 * w2.shape[2]:
            raise ArgumentError(f"w13 must have {2 * w2.shape[2]} rows, but is {w13.shape}")
        self.activation, self.interleaved = activation, interleaved
        self.num_experts, self.first_expert = w13.shape[0], 0
        """A shard holds only some of them, from the first on."""

    def extra_repr(self) -> str:
        name = getattr(self.activation, "__name__", self.activation)
        return f"num_experts={self.num_experts}, activation={name}"

    def forward(self, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        check_input(x, self.up.in_features)
        if (
            ids.shape != weights.shape
            or ids.dim() < 1
            or ids.shape[:-1].numel() != x.shape[:-1].numel()
        ):
            raise ArgumentError(
                f"ids and weights must both be [tokens, k] for x of shape {tuple(x.shape)}, "
                f"not {tuple(ids.shape)} and {tuple(weights.shape)}"
            )
        if ids.is_floating_point():
            raise ArgumentError(f"ids must be integers, not {ids.dtype}")
        # Each other dtype or stride would be a kernel to compile.
        rows = x.bfloat16() if x.dtype is torch.float32 else x
        ids = ids - self.first_expert if self.first_expert else ids
        is_followed = torch.is_grad_enabled() and needs_gradient(
            x, weights, self.up.bias, self.down.bias
        )
        run = self._run_in_steps if is_followed or callable(self.activation) else self._run
        y = run(_as_matrix(rows), _as_matrix(ids.long()), _as_matrix(weights), x.dtype)
        return y.view(x.shape)

    def _run(
        self, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor, dtype: torch.dtype
    ) -> torch.Tensor:
        up, down = self._modules["up"], self._modules["down"]
        tensors = x, ids, weights, *up._list_tensors(), *down._list_tensors()
        kinds = up.format, up._scale_layout, down.format, down._scale_layout
        gate = self.activation, self.interleaved, up.activation_format
        settings = *kinds, *gate, dtype, is_batch_invariant()
        if torch.compiler.is_compiling() or not may_launch(x, weights, tensors[3]):
            return torch.ops.quartile.layer_moe(*tensors, *settings)
        return _mix(settings, *tensors)[0]

    def _run_in_steps(
        self, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor, dtype: torch.dtype
    ) -> torch.Tensor:
        sides = [(side._wrap_weight(), side.bias) for side in (self.up, self.down)]
        gate = self.activation, self.interleaved
        return mix_in_steps(x, ids, weights, sides, gate, self.up.activation_format, dtype)

    def _make_rehearsal(self, dtype: torch.dtype, choices: int) -> Callable[[int], None]:
        """A function of the tokens that makes the layer's launches."""
        up, down = self.up._stand_in(), self.down._stand_in()
        given = torch.bfloat16 if dtype is torch.float32 else dtype

        def empty(dtype: torch.dtype, *shape: int) -> torch.Tensor:
            return torch.empty(shape, dtype=dtype, device="cpu")

        def run_in_steps(pairs: int) -> None:
            for side in (up, down):
                counts = empty(torch.int64, len(side.weight_data))
                rows = empty(given, pairs, side.in_features)
                multiply(rows, side._wrap_weight(), counts, side.activation_format, dtype)

        twin = object.__new__(QuantizedExperts)
        twin.__dict__.update(vars(self), _modules={"up": up, "down": down})

        def run(tokens: int) -> None:
            x, ids = empty(given, tokens, up.in_features), empty(torch.int64, tokens, choices)
            for routing in {dtype, torch.float32}:
                twin._run(x, ids, empty(routing, tokens, choices), dtype)

        return run_in_steps if callable(self.activation) else run


@replayed
def _mix(settings: Any, x: Any, ids: Any, weights: Any, *parts: Any) -> list[torch.Tensor]:
    *kinds, activation, interleaved, format, dtype, is_invariant = settings
    w13, w2 = wrap_weight(*parts[:3], *kinds[:2]), wrap_weight(*parts[4:7], *kinds[2:])
    with ops.batch_invariant() if is_invariant else contextlib.nullcontext():
        y = inspect.unwrap(ops.moe)(
            *(x, w13, w2, ids, weights),
            bias13=parts[3],
            bias2=parts[7],
            activation=activation,
            interleaved=interleaved,
            activation_format=format,
            few_variants=True,
            out_dtype=dtype,
        )
    return [y]


_SIDE = "Tensor {0}, Tensor {0}_scales, Tensor? {0}_global_scale, Tensor? {0}_bias"
_TENSORS = 11

torch.library.custom_op(
    "quartile::layer_moe",
    lambda *arguments: _mix(arguments[_TENSORS:], *arguments[:_TENSORS])[0],
    mutates_args=(),
    schema=f"(Tensor x, Tensor ids, Tensor weights, {_SIDE.format('w13')}, {_SIDE.format('w2')},"
    " str w13_format, str w13_layout, str w2_format, str w2_layout, str activation,"
    " bool interleaved, str? activation_format, ScalarType dtype, bool batch_invariant) -> Tensor",
    tags=[torch.Tag.needs_exact_strides],
).register_fake(lambda x, *others: x.new_empty(x.shape, dtype=others[-2]))


def _as_matrix(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dim() != 2:
        tensor = tensor.reshape(tensor.shape[:-1].numel(), tensor.shape[-1])
    return tensor.contiguous()
