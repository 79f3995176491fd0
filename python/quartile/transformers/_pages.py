"""What a quantised cache gives a model in place of its keys or its values."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

import quartile as qt

PAGE_TOKENS = 64


class Pages:
    """Our attention reads the pages. To other code it is the tensor that they stand for.

    That is `[batch, heads, tokens, d]`. Some models split or repeat it before they attend.
    """

    def __init__(
        self,
        pages: qt.ScaledTensor,
        table: torch.Tensor,
        lengths: torch.Tensor,
        shape: torch.Size,
        dtype: torch.dtype,
    ) -> None:
        self.pages, self.table, self.lengths = pages, table, lengths
        self.shape, self.dtype, self.device = shape, dtype, table.device

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def dequantize(self) -> torch.Tensor:
        """Dynamo cannot follow the slicing of a scaled tensor."""
        batch, heads, tokens, size = self.shape
        used = qt.cdiv(tokens, PAGE_TOKENS)
        values = self.pages[: used * batch].dequantize(self.dtype)
        values = values.view(used, batch, heads, PAGE_TOKENS, size)
        return values.permute(1, 2, 0, 3, 4).flatten(2, 3)[:, :, :tokens]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            raise AttributeError(name)
        return getattr(self.dequantize(), name)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(cls, cls.dequantize, (args, kwargs or {}))
        return function(*args, **kwargs)


def _forward_operator(name: str) -> None:
    """Python looks for operators on the class, and never asks `__getattr__`."""
    setattr(Pages, name, lambda pages, *others: getattr(pages.dequantize(), name)(*others))


for _name in "getitem neg add radd sub rsub mul rmul truediv matmul rmatmul".split():  # noqa: SIM905
    _forward_operator(f"__{_name}__")
