"""PEFT's LoRA on models from `quartile.transformers`."""

import pytest
import torch
from small_models import TOKENS, dequantized, distance, logits, make

import quartile as qt
from quartile.transformers import from_pretrained

peft = pytest.importorskip("peft")


def adapt(model, targets):
    torch.manual_seed(0)
    config = peft.LoraConfig(r=4, target_modules=targets, init_lora_weights=False)
    return peft.get_peft_model(model, config)


def differentiate(model):
    tokens = TOKENS.to(model.device)
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    trained = [each for each in model.parameters() if each.requires_grad]
    return loss, torch.cat([each.grad.flatten() for each in trained])


@pytest.mark.parametrize(
    ("kind", "targets"), [("llama", "all-linear"), ("gpt_oss", ["q_proj", "v_proj"])]
)
def test_an_adapter_trains_saves_and_loads(place, tmp_path, kind, targets):
    original = make(kind)
    original.save_pretrained(tmp_path / "base")
    base = from_pretrained(tmp_path / "base", "nvfp4", warm_up=False)
    twin, model = adapt(dequantized(base, original).float(), targets), adapt(base, targets)
    before, gradient = differentiate(model)
    assert distance(gradient, differentiate(twin)[1]) < 0.05
    torch.optim.Adam((each for each in model.parameters() if each.requires_grad), 1e-2).step()
    assert differentiate(model)[0] < before

    model.save_pretrained(tmp_path / "adapter")
    again = from_pretrained(tmp_path / "base", "nvfp4", warm_up=False)
    assert torch.equal(
        logits(peft.PeftModel.from_pretrained(again, tmp_path / "adapter")), logits(model)
    )
    with pytest.raises(qt.Error, match="cannot be merged"):
        model.merge_and_unload()
