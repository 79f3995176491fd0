"""Random operands, made where they are used, and the values that they stand for."""

import torch

import quartile as qt
from problems.candidates import Setting

E2M1 = [sign * size for sign in (1, -1) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]

USUAL_SCALES = range(0x20, 0x40)
"""The e4m3 bytes of [1/8, 2)."""
SMALL_SCALES = range(0x08, 0x28)
"""Those of [1/64, 1/4), with which a product of two long sums stays finite in float16."""


def empty(setting: Setting, *shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device=setting.device)


def normal(setting: Setting, *shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    array = empty(setting, *shape, dtype=dtype)
    return array.normal_() if setting.has_data else array


def random_bytes(setting: Setting, *shape: int, among: range = range(256)) -> torch.Tensor:
    array = empty(setting, *shape, dtype=torch.uint8)
    return array.random_(among.start, among.stop) if setting.has_data else array


def nvfp4(setting: Setting, *shape: int, scales: range = USUAL_SCALES) -> qt.ScaledTensor:
    """Every code in both nibbles, and natural scales."""
    *leading, depth = shape
    return qt.ScaledTensor(
        random_bytes(setting, *leading, depth // 2),
        random_bytes(setting, *leading, depth // 16, among=scales),
        "nvfp4",
    )


def matrix(setting: Setting, format: str, *shape: int) -> torch.Tensor | qt.ScaledTensor:
    """In any format or 16-bit dtype, with values so small that no product overflows float16."""
    *leading, depth = shape
    if format == "nvfp4":
        return blocked(setting, nvfp4(setting, *shape, scales=SMALL_SCALES))
    if format in ("float16", "bfloat16"):
        values = normal(setting, *shape, dtype=getattr(torch, format))
        return values.div_(4) if setting.has_data else values
    data = random_bytes(setting, *leading, depth // 2 if format == "mxfp4" else depth)
    if format == "mxfp8" and setting.has_data:
        data &= 0xBF  # No NaN, and less than 2.
    scales = random_bytes(setting, *leading, depth // 32, among=range(121, 125))
    return blocked(setting, qt.ScaledTensor(data, scales, format))


def part(tensor: qt.ScaledTensor, start: int, count: int) -> qt.ScaledTensor:
    """Some rows of a matrix with natural scales, in place."""
    rows = slice(start, start + count)
    return qt.ScaledTensor(tensor.data[rows], tensor.scales[rows], tensor.format)


def blocked(setting: Setting, tensor: qt.ScaledTensor) -> qt.ScaledTensor:
    if setting.has_data:
        return tensor.with_scale_layout("blocked")
    return qt.empty_scaled(tensor.shape, tensor.format, like=tensor)


def halves(setting: Setting, tensor: qt.ScaledTensor) -> torch.Tensor:
    """The values without the global scale, which float16 holds exactly. No kernel of ours runs."""
    if not setting.has_data:
        return empty(setting, *tensor.shape)
    pairs = [(low, high) for high in E2M1 for low in E2M1]
    table = torch.tensor(pairs, dtype=torch.float16, device=setting.device)
    scales = tensor.scales.view(torch.float8_e4m3fn).half()
    blocks = table[tensor.data.int()].reshape(*scales.shape, 16)
    return (blocks * scales[..., None]).flatten(-2)


def product(setting: Setting, *factors: torch.Tensor | qt.ScaledTensor) -> torch.Tensor:
    """`a @ b.T` in float64."""
    a, b = (halves(setting, x) if isinstance(x, qt.ScaledTensor) else x for x in factors)
    return a.double() @ b.double().mT
