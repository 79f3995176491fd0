"""Styles for `torch.distributed.tensor.parallel.parallelize_module` that divide quantised layers.

Each rank keeps its shard as ordinary buffers. For other modules the first two are PyTorch's own.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor import parallel as styles

from .._formats.tensor import ScaledTensor
from ..errors import ArgumentError
from ._experts import QuantizedExperts
from ._linear import QuantizedLinear
from ._operators import scale_tensor
from ._weights import Weights

__all__ = ["ColwiseParallel", "ExpertParallel", "RowwiseParallel"]


def _find_shard(extent: int, mesh: DeviceMesh, rank: int | None = None) -> slice:
    """As `torch.chunk` cuts, and so as a `DTensor` does."""
    rank = mesh.get_local_rank() if rank is None else rank
    size = -(-extent // mesh.size())
    return slice(min(rank * size, extent), min((rank + 1) * size, extent))


def _check(layer: Weights, mesh: DeviceMesh) -> None:
    if mesh.ndim != 1:
        raise ArgumentError(f"the mesh must have one axis, not {mesh.ndim}; pass mesh['tp']")
    if layer.is_shard:
        raise ArgumentError("the layer is already divided between ranks")


def _keep(layer: Weights, index: tuple[slice, ...], mesh: DeviceMesh, source: int | None) -> None:
    """Leaves the layer with a part of its weight, or of the weight of the rank `source`."""
    old = layer._wrap_weight()
    whole = old.with_scale_layout("natural")
    factor = scale_tensor(whole.global_scale, whole.data)
    tensors = [whole.data, whole.scales, factor, layer.bias, layer.activation_scale]
    tensors.append(getattr(layer, "rotation", None))
    if source is not None:
        tensors = [None if each is None else each.contiguous().clone() for each in tensors]
        for each in tensors:
            if each is not None:
                torch.distributed.broadcast(each, group=mesh.get_group(), group_src=source)
    data, scales, factor, bias, activation_scale, rotation = tensors
    part = ScaledTensor(data, scales, old.format, global_scale=factor)[index]
    # Copies, so that the memory of the whole is freed.
    copies = [
        each.clone(memory_format=torch.contiguous_format) for each in (part.data, part.scales)
    ]
    factor = None if factor is None else part.global_scale.clone()  # type: ignore[union-attr]
    part = ScaledTensor(copies[0], copies[1], old.format, global_scale=factor)._laid_out_like(old)
    layer._replace(part, None if bias is None else bias[index[: bias.dim()]])
    layer.activation_scale, layer.is_shard = activation_scale, True
    if rotation is not None:
        layer.rotation = rotation


def _with_last(tensor: torch.Tensor, extent: int) -> dict[str, Any]:
    """The shape and strides of a whole whose last axis is cut, perhaps unevenly."""
    whole = torch.empty((*tensor.shape[:-1], extent), device="meta")
    return {"shape": whole.shape, "stride": whole.stride()}


def _is_last(layout: Placement, tensor: torch.Tensor) -> bool:
    return isinstance(layout, Shard) and layout.dim % tensor.dim() == tensor.dim() - 1


def _to_local(x: Any, mesh: DeviceMesh, given: Placement, wanted: Placement) -> torch.Tensor:
    if not isinstance(x, DTensor):
        if given == wanted or (_is_last(given, x) and _is_last(wanted, x)):
            return x
        x = DTensor.from_local(x, mesh, [given], run_check=False)
    return _wait(x.redistribute(placements=[wanted]).to_local())


def _wait(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.wait() if hasattr(tensor, "wait") else tensor


def _prepare_inputs(
    mesh: DeviceMesh, given: Placement, wanted: Placement, layer: Any, inputs: Any
) -> tuple[torch.Tensor, ...]:
    return tuple(_to_local(each, mesh, given, wanted) for each in inputs)


def _prepare_output(
    mesh: DeviceMesh, style: Any, columns: int | None, layer: Any, inputs: Any, y: torch.Tensor
) -> torch.Tensor:
    """`y` is some of `columns`, or else a partial sum."""
    (wanted,) = style.output_layouts
    if columns is None:
        whole = DTensor.from_local(y, mesh, [Partial()], run_check=False)
    elif style.use_local_output and _is_last(wanted, y):
        return y
    else:
        whole = DTensor.from_local(y, mesh, [Shard(-1)], run_check=False, **_with_last(y, columns))
    whole = whole.redistribute(placements=[wanted])
    return _wait(whole.to_local()) if style.use_local_output else whole


def _connect(
    layer: Any, mesh: DeviceMesh, style: Any, wanted: Placement, columns: int | None = None
) -> Any:
    (given,) = style.input_layouts
    layer.register_forward_pre_hook(functools.partial(_prepare_inputs, mesh, given, wanted))
    layer.register_forward_hook(functools.partial(_prepare_output, mesh, style, columns))
    return layer


class ColwiseParallel(styles.ColwiseParallel):  # type: ignore[misc]
    """Each rank computes some of a `QuantizedLinear`'s output features."""

    def _apply(self, module: torch.nn.Module, device_mesh: DeviceMesh) -> torch.nn.Module:
        if not isinstance(module, QuantizedLinear):
            return super()._apply(module, device_mesh)
        _check(module, device_mesh)
        columns = module.out_features
        _keep(module, (_find_shard(columns, device_mesh),), device_mesh, self.src_data_rank)
        return _connect(module, device_mesh, self, Replicate(), columns)


class RowwiseParallel(styles.RowwiseParallel):  # type: ignore[misc]
    """Each rank multiplies some of a `QuantizedLinear`'s input features, and the sums are added."""

    def _apply(self, module: torch.nn.Module, device_mesh: DeviceMesh) -> torch.nn.Module:
        if not isinstance(module, QuantizedLinear):
            return super()._apply(module, device_mesh)
        _check(module, device_mesh)
        depth, block = module.in_features, module._wrap_weight()._format.block
        # Every rank raises, so that none is left waiting for the others.
        if (size := _find_shard(depth, device_mesh, 0).stop) % block:
            raise ArgumentError(
                f"{depth} input features on {device_mesh.size()} ranks give shards of {size}, "
                f"which would cut a block: {module.format} has blocks of {block}"
            )
        if module.rotation is not None and size % len(module.rotation):
            raise ArgumentError(
                f"{depth} input features on {device_mesh.size()} ranks give shards of {size}, "
                f"which would cut a run of the layer's rotation, of {len(module.rotation)}"
            )
        index = slice(None), _find_shard(depth, device_mesh)
        _keep(module, index, device_mesh, self.src_data_rank)
        if module.bias is not None and device_mesh.get_local_rank() > 0:
            module.bias.zero_()
        return _connect(module, device_mesh, self, Shard(-1))


class ExpertParallel(styles.ParallelStyle):  # type: ignore[misc]
    """Each rank holds some of a `QuantizedExperts`' experts, and the ranks' results are added.

    Args:
        input_layouts: `Replicate()` if every rank has all the tokens, or `Shard(0)` if each has
            as many of its own.
        output_layouts: By default the same.
    """

    def __init__(
        self,
        *,
        input_layouts: Placement | None = None,
        output_layouts: Placement | None = None,
        use_local_output: bool = True,
    ) -> None:
        super().__init__()
        self.input_layouts = (input_layouts or Replicate(),)
        self.output_layouts = (output_layouts or self.input_layouts[0],)
        self.use_local_output = use_local_output

    def _apply(self, module: torch.nn.Module, device_mesh: DeviceMesh) -> torch.nn.Module:
        if not isinstance(module, QuantizedExperts):
            raise ArgumentError(
                f"ExpertParallel takes QuantizedExperts, not {type(module).__name__}"
            )
        _check(module.up, device_mesh)
        shard = _find_shard(module.num_experts, device_mesh)
        for side in (module.up, module.down):
            _keep(side, (shard,), device_mesh, self.src_data_rank)
        module.first_expert = shard.start
        return _connect(module, device_mesh, self, Replicate())
