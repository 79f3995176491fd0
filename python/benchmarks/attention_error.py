"""The error of each format of attention on a real model's Q, K and V, against float64.

The kernels run in the simulator, so this needs no GPU. It needs `transformers`.
"""

import argparse
import pydoc_data.topics
import statistics
from collections import defaultdict

import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention
from transformers.integrations.sdpa_attention import sdpa_attention_forward

import quartile as qt

TEXT = pydoc_data.topics.topics["execmodel"]
"""English prose that comes with Python."""
PAGE, DECODED = 16, 8
"""The last few tokens each take a step of decoding."""


def record(name: str, tokens: int) -> list[list[torch.Tensor]]:
    """Each layer's Q, K and V after the rotary embedding, in bfloat16."""
    layers = []

    def recording(module, q, k, v, *arguments, **options):
        layers.append([each.bfloat16() for each in (q, k, v)])
        return sdpa_attention_forward(module, q, k, v, *arguments, **options)

    transformers.AttentionInterface.register("recording", recording)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="recording"
    )
    text = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt")
    with torch.no_grad():
        model.model(text.input_ids[:, :tokens])
    return layers


def decode(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, format: str | None) -> torch.Tensor:
    caches = [each[0].unflatten(1, (-1, PAGE)).transpose(0, 1).contiguous() for each in (k, v)]
    if format:
        caches = [qt.quantize(each, format, scale_layout="natural") for each in caches]
    tokens = k.shape[2]
    table = torch.arange(tokens // PAGE).expand(DECODED, -1)
    lengths, last = torch.arange(tokens - DECODED, tokens) + 1, q[0, :, -DECODED:].transpose(0, 1)
    return qt.ops.paged_attention(last, *caches, table, lengths).transpose(0, 1)[None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=512, help=f"a multiple of {PAGE}")
    parser.add_argument("--every", type=int, default=3, help="take every such layer")
    parser.add_argument("--target", default="sm_120a")
    options = parser.parse_args()

    errors = defaultdict(list)
    for q, k, v in record(options.model, options.tokens)[:: options.every]:
        wide = (each.double() for each in (q, k, v))
        expected = scaled_dot_product_attention(*wide, is_causal=True, enable_gqa=True)
        for format in (None, "mxfp8", "nvfp4"):
            with qt.simulate(options.target):
                whole = qt.ops.attention(q, k, v, causal=True, format=format)
                steps = decode(q, k, v, format)
            for name, found in (("Products", whole), ("A cache", steps)):
                wanted = expected[:, :, -found.shape[2] :]
                error = ((found - wanted).norm() / wanted.norm()).item()
                errors[f"{name} in {format or 'bfloat16'}"].append(error)

    print("| Relative L2 error | Median layer | Worst layer |\n| --- | ---: | ---: |")
    for name, each in sorted(errors.items()):
        print(f"| {name} | {statistics.median(each):.4f} | {max(each):.4f} |")


if __name__ == "__main__":
    main()
