"""Teaches a model with FP4 weights one sentence, by a LoRA adapter of PEFT.

Without a GPU it runs in the simulator, where each step of SmolLM2 takes a minute or more.
"""

import argparse

import peft
import torch
from transformers import AutoTokenizer

from quartile.transformers import from_pretrained


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter", help="the folder to save it in")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", default="The fastest way to run a model is in four bits.")
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()

    base = from_pretrained(options.model, "nvfp4", warm_up=False)
    model = peft.get_peft_model(base, peft.LoraConfig(r=8, target_modules="all-linear"))
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokens = tokenizer(options.text, return_tensors="pt").input_ids.to(base.device)
    optimizer = torch.optim.AdamW((each for each in model.parameters() if each.requires_grad), 2e-3)
    for step in range(options.steps):
        loss = model(tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")
    model.save_pretrained(options.adapter)  # peft.PeftModel.from_pretrained(base, ...) loads it.


if __name__ == "__main__":
    main()
