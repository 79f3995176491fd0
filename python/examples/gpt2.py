"""Quantises the linear layers of GPT-2, and holds its logits against dequantised weights.

Needs PyTorch and transformers. Without a GPU the layers run in the simulator.
"""

import argparse
import copy
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

import quartile as qt
from quartile.torch import QuantizedLinear


def quantize_layers(model, format):
    """Swaps the layers of `model`, and returns a copy with the same weights in plain layers."""
    twin = copy.deepcopy(model)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, Conv1D):  # GPT-2's linear layer, whose weight is [in, out].
            weight = qt.quantize(layer.weight.T, format)
            model.set_submodule(name, QuantizedLinear(weight, layer.bias))
            twin.get_submodule(name).weight.copy_(weight.dequantize().T)
    return twin


def relative_error(found, expected):
    """Logits matter only up to a constant at each position."""
    found, expected = (each - each.mean(-1, keepdim=True) for each in (found, expected))
    return ((found - expected).norm() / expected.norm()).item()


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub name or a folder")
    parser.add_argument("--format", default="nvfp4", choices=["nvfp4", "mxfp4", "mxfp8"])
    parser.add_argument("--prompt", default="One, two, three, four, five,")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).to(device)
    tokens = tokenizer(options.prompt, return_tensors="pt").input_ids.to(device)

    original = model(tokens).logits
    expected = quantize_layers(model, options.format)(tokens).logits
    found = model(tokens).logits

    layers = sum(isinstance(each, QuantizedLinear) for each in model.modules())
    error = relative_error(found, expected)
    print(f"{layers} layers in {options.format}, on {device}")
    print(f"relative error of the logits against dequantised weights: {error:.1e}")
    print(f"and against the original weights: {relative_error(found, original):.1e}")
    for name, logits in [("quantised", found), ("dequantised", expected), ("original", original)]:
        print(f"next token, {name}: {tokenizer.decode(logits[0, -1].argmax())!r}")
    return 0 if layers and error < 1e-2 else 1


if __name__ == "__main__":
    sys.exit(main())
