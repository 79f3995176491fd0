"""Which layers Quark rotates at run time, and by what.

Of its four rotations, R2 is folded into the weights, and R3 cancels between queries and keys. R4
is always applied at run time, and R1 on request.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..statements import Rotation, Section, any_value

_SETTINGS = any_value(
    "name r1 r2 r3 r4 rotation_size random random_r1 random_r2 backbone model_decoder_layers "
    "v_proj o_proj self_attn mlp scaling_layers online_r1_rotation online_config trainable "
    "train_smooth smooth_positions optimized_rotation_path"
)
_ONLINE = any_value(
    "shared_parallel online_rotation_layers shared_input_rotation use_input_prescale"
)
_SHARED = re.compile(r"(.*\.)?shared_input_rotation_\d+")
_LAYER_NUMBERS = {"first_layer": "0", "middle_layers": r"[1-9]\d*"}
_REASON = "so inputs go through a rotation at run time"


def read(config: Section) -> None:
    online = config.section("online_config")
    spares = tuple(filter(_SHARED.fullmatch, config.tensors))
    rotation = Rotation(
        ".input_rotation",
        config.count("rotation_size"),
        is_hadamard=not config.get("trainable"),
        spares=spares,
    )
    if names := online.names("online_rotation_layers"):
        uses = [(online, "online_rotation_layers", names)]
    else:
        uses = list(_derive_uses(config))
    for section, key, targets in uses:
        if targets:
            section.about(targets).state(key, refusal=_REASON, rotation=rotation, is_exact=True)
        else:
            section.refuse(key, "but no setting names the layers to rotate")
    if not uses:
        return
    config.expect(_SETTINGS)
    online.expect(_ONLINE)
    if online.get("use_input_prescale"):
        online.refuse("use_input_prescale", "so inputs are multiplied by an input_prescale")
    # A layer that was renamed would lose a shared matrix, and no tensor would be left to tell.
    modules = {name.rpartition(".")[0] for name in config.tensors}
    if spares and (absent := [name for name in names if name not in modules]):
        online.refuse("online_rotation_layers", f"but there is no layer {absent[0]!r}")


def _derive_uses(config: Section) -> Iterator[tuple[Section, str, tuple[str, ...]]]:
    """Settings without a list of layers, each with the layers that it rotates."""
    is_quarot = config.word("name") == "quarot"
    if config.get("r4", is_quarot):
        yield config, "r4" if config.get("r4") else "name", ("re:.*down_proj$",)
    if config.get("online_r1_rotation"):
        yield config, "online_r1_rotation", tuple(_list_r1_targets(config))


def _list_r1_targets(config: Section) -> Iterator[str]:
    for place, number in _LAYER_NUMBERS.items():
        for _, group in config.section("scaling_layers").sections(place):
            key = "next_modules" if group.get("target_modules") is None else "target_modules"
            for template in group.names(key):
                pattern = re.escape(template).replace(r"\*", "[^.]+")
                yield f"re:{pattern.replace('layer_id', number)}$"
