"""How each writer names the tensors of a quantised layer."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Scheme:
    """The endings that follow a layer's stem. Only the values and the scales are always there."""

    values: str
    scales: str
    global_scale: str | None = None
    global_divisor: str | None = None
    """Alone, it is the reciprocal of our global scale."""
    activation_scales: tuple[str, ...] = ()
    activation_divisor: str | None = None
    activation_amax: str | None = None
    shape: str | None = None
    """The weights' shape, in elements."""
    rotation: str | None = None
    ignored: tuple[str, ...] = ()

    prefix: str = ""
    """Stands before the parameter's name, as in `fc._weight_qdata`."""
    needs_settings: bool = False
    """Whether other formats have tensors of the same names, dtypes and shapes."""

    @property
    def activation_endings(self) -> list[str]:
        endings = (*self.activation_scales, self.activation_divisor, self.activation_amax)
        return list(filter(None, endings))

    @property
    def endings(self) -> list[str]:
        optional = (
            self.global_scale,
            self.global_divisor,
            *self.activation_endings,
            self.shape,
            self.rotation,
            *self.ignored,
        )
        return [self.values, self.scales, *filter(None, optional)]

    def layer_name(self, stem: str) -> str | None:
        if not self.prefix:
            return stem
        module, _, parameter = stem.rpartition(".")
        if not parameter.startswith(self.prefix):
            return None
        return f"{module}.{parameter.removeprefix(self.prefix)}".removesuffix(".weight")


MODELOPT = Scheme(
    ".weight",
    ".weight_scale",
    global_scale=".weight_scale_2",
    activation_scales=(".input_scale_2", ".input_scale"),  # Quark's, and ModelOpt's.
    ignored=(".comfy_quant",),  # It is read with the settings.
)
MODELOPT_EXPERTS = Scheme(
    "",
    "_weight_scale",
    global_scale="_weight_scale_2",
    activation_scales=("_input_scale_2", "_input_scale"),
)
COMPRESSED_TENSORS = Scheme(
    ".weight_packed",
    ".weight_scale",
    global_divisor=".weight_global_scale",
    activation_divisor=".input_global_scale",
    shape=".weight_shape",
    ignored=(".input_scale",),
)
FP_QUANT = Scheme(
    ".qweight",
    ".scales",
    global_divisor=".weight_global_scale",
    activation_divisor=".act_global_scale",
    rotation=".forward_hadamard_matrix",
    ignored=(".backward_hadamard_matrix", ".weight", ".dqweight"),
)
FOUR_OVER_SIX = Scheme(
    "_values",
    "_scale_factors",
    global_scale="_amax",
    shape="_metadata",
    prefix="quantized_",
    needs_settings=True,
)
TORCHAO = Scheme(
    "_qdata",
    "_scale",
    global_scale="_per_tensor_scale",
    activation_scales=("_act_per_tensor_scale",),
    prefix="_",
    needs_settings=True,
)

SCHEMES = (
    COMPRESSED_TENSORS,
    MODELOPT,
    MODELOPT_EXPERTS,
    FP_QUANT,
    FOUR_OVER_SIX,
    TORCHAO,
    # gpt-oss, as released and as transformers saves it.
    Scheme(".blocks", ".scales"),
    Scheme("_blocks", "_scales"),
    # DeepSeek, as released and as transformers saves it. Despite the name, these scales multiply.
    Scheme(".weight", ".scale"),
    Scheme(".weight", ".weight_scale_inv", ignored=(".activation_scale", ".input_scale")),
    Scheme("", "_scale_inv", ignored=("_activation_scale",)),
    # Inkling.
    Scheme(
        "", ".scale", global_scale=".scale2", activation_amax=".input_amax", shape=".original_shape"
    ),
    Scheme(
        "_weight",
        "_weight_scale",
        global_scale="_weight_amax",
        global_divisor="_weight_outer_scale_denominator",
    ),
    # Mistral's FP8 layers.
    Scheme(".weight", ".qscale_weight", ignored=(".qscale_act",)),
)
"""A tensor belongs to the first that fits."""
