"""Tiny random language models, and their twins with dequantised weights."""

import copy

import torch
import transformers

from quartile.torch import QuantizedExperts, QuantizedLinear

SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "initializer_range": 0.1,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
KINDS = {
    "llama": {},
    "qwen3_moe": {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    "gpt_oss": {"num_local_experts": 3, "num_experts_per_tok": 2, "sliding_window": 4},
    "mixtral": {"num_local_experts": 3, "num_experts_per_tok": 2},
    "llama4_text": {"num_local_experts": 3, "intermediate_size_mlp": 96},
}
TOKENS = torch.randint(2, 96, (1, 7), generator=torch.Generator().manual_seed(0))


def make(kind="llama", dtype=torch.bfloat16, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | KINDS.get(kind, {}) | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    return model


def layers_of(model):
    kinds = QuantizedLinear, QuantizedExperts
    return {name: each for name, each in model.named_modules() if isinstance(each, kinds)}


@torch.no_grad()
def dequantized(model, original):
    """A copy of `original` with the values of the quantised weights of `model`."""
    twin = copy.deepcopy(original).to(model.device)
    for name, layer in layers_of(model).items():
        module = twin.get_submodule(name)
        if isinstance(layer, QuantizedLinear):
            values = layer.weight.dequantize()
            is_turned = type(module).__name__ == "Conv1D"
            module.weight = torch.nn.Parameter((values.T if is_turned else values).to(twin.dtype))
            continue
        first = module.gate_up_proj if hasattr(module, "gate_up_proj") else module.up_proj
        for parameter, side in [(first, layer.up), (module.down_proj, layer.down)]:
            values = side.weight.dequantize()
            parameter.copy_(values.mT if getattr(module, "is_transposed", True) else values)
    return twin


@torch.no_grad()
def logits(model, tokens=TOKENS):
    return model(tokens.to(model.device)).logits.float()


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()
