"""Filling a model's quantised layers from a checkpoint, one layer at a time.

Their weights are taken out of the model before transformers loads the rest, so it never sees them.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import torch
from transformers.utils.logging import tqdm

import quartile as qt
from quartile.errors import ArgumentError, CheckpointError
from quartile.torch import Site, find_sites

from ._options import AS_PUBLISHED, QuartileConfig
from ._sources import Source, Sources

_ROOM = "quartile_room"
"""A buffer as large as a layer will be, by which a `device_map` can place the layer."""
_BITS = {"nvfp4": 4.5, "mxfp4": 4.25}
_OF_THE_CACHE = r"[._](q|k|v|kv)_(scale|bias|zero_point)$"


class Stream:
    def __init__(
        self, model: Any, paths: list[str], options: QuartileConfig, is_mapped: bool
    ) -> None:
        self._model, self._options = model, options
        self._sources = sources = Sources(
            model,
            paths,
            scale_layout=options.scale_layout,
            nibble_order=options.nibble_order,
            rotated_inputs=options.rotated_inputs,
        )
        self.errors: dict[str, float] = {}
        self._rotations: dict[tuple[int, torch.device], tuple[torch.Tensor, torch.Tensor]] = {}
        self._every_site = {site.name: site for site in find_sites(model, skip=())}
        self._sites = self._choose_stored() if sources.formats else self._choose_plain()
        streamed = [site for site in self._sites if self._is_streamed(site)]
        own = {source.parameter for site in streamed for source in self._find_sources(site)}
        self._streamed = {site.name for site in streamed}
        self._widened = [
            each
            for name, each in sources.by_parameter.items()
            if each.is_narrow and name not in own
        ]
        applied = {f"{site.name}.weight" for site in streamed if not site.has_experts}
        for name, source in sources.by_parameter.items():
            if name not in applied and sources.find_rotation(source) is not None:
                raise CheckpointError(
                    f"the input of {name} is rotated at run time, which only a quantised linear "
                    "layer can do"
                )
        self._hide([*own, *(each.parameter for each in self._widened)], is_mapped)

    def _find_sources(self, site: Site) -> list[Any]:
        return [self._sources.by_parameter.get(f"{site.name}.{name}") for name in site.parameters]

    def _choose_stored(self) -> list[Site]:
        formats, wanted = self._sources.formats, self._options.format
        if wanted is not None and formats.isdisjoint((wanted, "state")):
            raise ArgumentError(
                f"format is {wanted}, but the checkpoint is already "
                f"{' and '.join(sorted(formats))}; leave format out, or start from the 16-bit model"
            )
        return [
            site
            for site in find_sites(self._model, skip=self._options.skip or ())
            if all(each and each.is_block_scaled for each in self._find_sources(site))
        ]

    def _choose_plain(self) -> list[Site]:
        format, skip = self._options.format, self._options.skip
        if format is None:
            raise ArgumentError(
                "the checkpoint is not quantised; pass format='nvfp4', 'mxfp4' or 'mxfp8'"
            )
        return find_sites(self._model, format, skip=("lm_head",) if skip is None else skip)

    def _is_streamed(self, site: Site) -> bool:
        """Otherwise it is tied to another layer, or only transformers knows how to read it."""
        sources = self._find_sources(site)
        if self._sources.formats:
            return True
        tied = self._model.all_tied_weights_keys
        return all(
            each and not each.conversions and each.parameter not in (*tied, *tied.values())
            for each in sources
        )

    def _hide(self, parameters: list[str], is_mapped: bool) -> None:
        model, stems = self._model, []
        for name in parameters:
            path, _, leaf = name.rpartition(".")
            module = model.get_submodule(path)
            weight = getattr(module, leaf).detach()
            delattr(module, leaf)
            setattr(module, leaf, weight)  # Code that initialises the module still finds it.
            if is_mapped:
                format = self._options.format or next(
                    iter(self._sources.by_parameter[name].formats)
                )
                bits = _BITS.get(format or "", 8.25) if path in self._streamed else 16
                room = weight.new_empty(int(weight.numel() * bits / 8), dtype=torch.uint8)
                module.register_buffer(f"{_ROOM}_{leaf}", room, persistent=False)
            stems.append(re.escape(f"{path}."))
        tied = model.all_tied_weights_keys
        self._ties = {
            name: tied.pop(name) for name in list(tied) if {name, tied[name]} & {*parameters}
        }
        ignored = {*(model._keys_to_ignore_on_load_unexpected or ()), _OF_THE_CACHE}
        if stems:
            prefix = re.escape(f"{model.base_model_prefix}.")
            ignored.add(
                f"(?:^|{prefix})(?:{'|'.join({stem.removeprefix(prefix) for stem in stems})})"
            )
        model._keys_to_ignore_on_load_unexpected = ignored
        model._keys_to_ignore_on_load_missing = {
            *(model._keys_to_ignore_on_load_missing or ()),
            *map(re.escape, self._ties),
        }

    def _free_rooms(self) -> dict[torch.nn.Module, torch.device]:
        """Gives the device that each had."""
        devices = {}
        for module in self._model.modules():
            for name, room in list(module.named_buffers(recurse=False)):
                if name.startswith(_ROOM):
                    devices[module] = room.device
                    delattr(module, name)
        kinds = {each.type for each in devices.values()}
        if "meta" in kinds or len(kinds) > 1:
            raise ArgumentError(
                "device_map leaves quantised layers off the GPU, where they cannot run"
            )
        return devices

    def fill(self) -> None:
        """The largest layers come first, while the others' memory is free for their temporaries."""
        devices, default = self._free_rooms(), self._options.device
        with self._sources, torch.no_grad():
            sites = sorted(
                self._sites, key=lambda site: -site.get_weight(site.parameters[0]).numel()
            )
            verb = "Packing" if self._sources.formats else "Quantising"
            for site in tqdm(sites, desc=f"{verb} layers"):
                own = next(site.module.parameters(), torch.empty(0, device="cpu")).device
                self._fill(site, torch.device(devices.get(site.module, default or own)))
            for source in self._widened:
                self._widen(source, devices)
        self.errors = {name: self.errors[name] for name in self._every_site if name in self.errors}
        if default is not None:
            self._model.to(default)

    def _fill(self, site: Site, device: torch.device) -> None:
        layout, hook = (
            (site.is_transposed, site.is_interleaved),
            getattr(site.module, "_hf_hook", None),
        )
        format, scales = self._options.activation_format, [None] * len(site.parameters)
        if self._sources.formats:
            sources = self._find_sources(site)
            weights = [self._sources.read_scaled(each, *layout).to(device) for each in sources]
            formats, scales = zip(*map(self._sources.find_activations, sources), strict=True)  # type: ignore[assignment]
            published = set().union(*formats)
            if format == AS_PUBLISHED:
                format = published.pop() if len(published) == 1 else None
        else:
            weights = self._quantize(site, device)
            format = None if format == AS_PUBLISHED else format
        layer = site.replace(weights, format)
        if self._sources.formats and not site.has_experts:
            layer.rotation = self._place(self._sources.find_rotation(sources[0]), device)
        for side, scale in zip(
            (layer.up, layer.down) if site.has_experts else [layer], scales, strict=True
        ):
            if format == "nvfp4":
                side.activation_scale = scale
        if hook is not None:
            from accelerate.hooks import add_hook_to_module

            add_hook_to_module(layer, hook)

    def _place(self, matrix: torch.Tensor | None, device: torch.device) -> torch.Tensor | None:
        """Layers that share a rotation in the checkpoint share it on each device."""
        if matrix is None:
            return None
        if (id(matrix), device) not in self._rotations:
            self._rotations[id(matrix), device] = matrix, matrix.to(device, copy=True)
        return self._rotations[id(matrix), device][1]

    def _read(self, site: Site, name: str, device: torch.device) -> Iterator[torch.Tensor]:
        matrices: Any
        if site.name in self._streamed:
            source = self._sources.by_parameter[f"{site.name}.{name}"]
            matrices = self._sources.read_matrices(source, site.is_transposed, site.is_interleaved)
        else:
            matrices = site.get_weight(name) if site.has_experts else [site.get_weight(name)]
        for matrix in matrices:
            yield site.check_values(name, matrix.to(device))

    def _quantize(self, site: Site, device: torch.device) -> list[qt.ScaledTensor]:
        format = str(self._options.format)
        weights = [
            site.quantize(name, format, self._read(site, name, device)) for name in site.parameters
        ]
        if self._options.measure_errors:
            wrong = whole = 0.0
            for name, weight in zip(site.parameters, weights, strict=True):
                found = weight if site.has_experts else weight[None]
                for index, matrix in enumerate(self._read(site, name, device)):
                    wrong += (found[index].dequantize() - matrix).double().square().sum().item()
                    whole += matrix.double().square().sum().item()
            self.errors[site.name] = math.sqrt(wrong / whole) if whole else 0.0
        return weights

    def _widen(self, source: Source, devices: dict[torch.nn.Module, torch.device]) -> None:
        """Gives a layer that stays as it is the values of its quantised weight."""
        path, _, leaf = source.parameter.rpartition(".")
        module, site = self._model.get_submodule(path), self._every_site.get(path)
        layout = (site.is_transposed, site.is_interleaved) if site else (False, False)
        if site is None and len(source.shape) == 3:
            layout = getattr(module, "is_transposed", False), False
        if len(source.shape) < 2:
            raise CheckpointError(f"{source.parameter} is quantised, but is no matrix")
        weight = torch.empty_like(getattr(module, leaf), device=devices.get(module, "cpu"))
        rows = weight.mT if layout[0] else weight
        for index, matrix in enumerate(self._sources.read_matrices(source, *layout)):
            (rows[index] if rows.dim() == 3 else rows).copy_(matrix)
        parameter = torch.nn.Parameter(weight)
        for name in (
            source.parameter,
            *(name for name, to in self._ties.items() if to == source.parameter),
        ):
            path, _, leaf = name.rpartition(".")
            if name == source.parameter or name not in self._sources.by_parameter:
                setattr(self._model.get_submodule(path), leaf, parameter)
