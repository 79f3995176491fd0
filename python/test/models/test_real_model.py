"""A published model, which is downloaded."""

import pytest
import torch
import transformers
from small_models import dequantized, logits

from quartile.transformers import from_pretrained

pytestmark = pytest.mark.slow

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (
    "The river rises in the mountains and flows north through a wide valley. Farmers have grown "
    "wheat on its banks for thousands of years, because the floods of each spring leave fresh soil "
    "on their fields. Today a dam holds the water back, and the towns below it get their "
    "electricity from its turbines. Fish can no longer swim upstream to lay their eggs, so "
    "engineers have built a ladder of small pools beside the wall."
)


def perplexity(scores, tokens):
    return torch.nn.functional.cross_entropy(scores[0, :-1].cpu(), tokens[0, 1:]).exp().item()


def test_perplexity_and_saving(place, tmp_path):
    tokens = transformers.AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt").input_ids
    original = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    model = from_pretrained(NAME, "nvfp4", dtype=torch.float32)
    found = logits(model, tokens)
    expected = perplexity(logits(dequantized(model, original), tokens), tokens)
    assert perplexity(found, tokens) == pytest.approx(expected, rel=0.005)
    model.save_pretrained(tmp_path)
    assert torch.equal(logits(from_pretrained(tmp_path), tokens), found)


def test_the_chat_example(place, monkeypatch, capsys):
    import chat

    question = "What is the capital of France?"
    monkeypatch.setattr("sys.argv", ["chat.py", "--tokens", "7", question])
    chat.main()
    assert "Paris" in capsys.readouterr().out
