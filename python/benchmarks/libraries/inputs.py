"""What all drives share: a size, random tensors, and a backward pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Inputs:
    device: str
    is_large: bool
    """Large inputs are for timing. Small ones have ragged edges."""

    def normal(
        self, *shape: int, scale: float = 1.0, dtype: torch.dtype = torch.bfloat16
    ) -> torch.Tensor:
        return (torch.randn(shape, device=self.device) * scale).to(dtype).requires_grad_()

    def mapped(self, function: Callable[[torch.Tensor], torch.Tensor], *shape: int) -> torch.Tensor:
        return function(torch.randn(shape, device=self.device)).bfloat16().requires_grad_()

    def integers(self, end: int, *shape: int) -> torch.Tensor:
        return torch.randint(end, shape, device=self.device)


Drive = Callable[[Inputs], Any]
"""It runs a forward pass, and returns what to differentiate."""


def _list_tensors(result: Any) -> Iterator[torch.Tensor]:
    if isinstance(result, torch.Tensor):
        yield result
    elif isinstance(result, tuple | list):
        for each in result:
            yield from _list_tensors(each)


def differentiate(result: Any) -> None:
    if outputs := [each for each in _list_tensors(result) if each.requires_grad]:
        gradients = [torch.randn(each.shape, device=each.device).to(each.dtype) for each in outputs]
        torch.autograd.backward(outputs, gradients)
