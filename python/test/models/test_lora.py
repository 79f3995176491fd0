"""PEFT's LoRA on models from `quartile.transformers`."""

import pytest
import torch
from small_models import TOKENS, dequantized, distance, logits, make

import quartile as qt
from quartile.torch import quantize_model
from quartile.transformers import from_pretrained

peft = pytest.importorskip("peft")


def adapt(model, targets, **options):
    torch.manual_seed(0)
    config = peft.LoraConfig(r=4, target_modules=targets, init_lora_weights=False, **options)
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


def list_trained(model):
    return sorted(name for name, each in model.named_parameters() if each.requires_grad)


@pytest.mark.parametrize("bias", ["all", "lora_only"])
def test_biases_are_trained_on_request(place, tmp_path, bias):
    original = make(attention_bias=True).to(place)
    bases = [quantize_model(make(attention_bias=True).to(place), "nvfp4") for _ in range(2)]
    twin = adapt(dequantized(bases[0], original).float(), ["q_proj", "v_proj"], bias=bias)
    model = adapt(bases[0], ["q_proj", "v_proj"], bias=bias)
    assert list_trained(model) == list_trained(twin)
    assert distance(differentiate(model)[1], differentiate(twin)[1]) < 0.05
    torch.optim.Adam((each for each in model.parameters() if each.requires_grad), 1e-1).step()
    model.save_pretrained(tmp_path)
    assert torch.equal(logits(peft.PeftModel.from_pretrained(bases[1], tmp_path)), logits(model))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_dense_layers_beside_experts_get_adapters(place, tmp_path):
    def load():
        sizes = {"num_hidden_layers": 2, "mlp_only_layers": [0]}
        return quantize_model(make("qwen3_moe", **sizes).to(place), "nvfp4")

    model = adapt(load(), "all-linear")
    assert sum(".0.mlp." in name for name in list_trained(model)) == 6
    model.save_pretrained(tmp_path)
    assert torch.equal(logits(peft.PeftModel.from_pretrained(load(), tmp_path)), logits(model))


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        (["q_proj", "down_proj"], {}, "targets model.layers.0.mlp.experts.down_proj"),
        (["q_proj"], {"target_parameters": ["o_proj.weight"]}, "targets .*o_proj.weight"),
        (["q_proj"], {"modules_to_save": ["o_proj"]}, "o_proj has quantised weights"),
        (["q_proj"], {"modules_to_save": ["mlp"]}, "mlp has quantised weights"),
    ],
)
def test_what_would_not_be_trained_is_refused(place, targets, options, message):
    model = quantize_model(make("qwen3_moe").to(place), "nvfp4")
    with pytest.raises(qt.Error, match=message):
        adapt(model, targets, **options)
    assert not any("lora" in name for name, _ in model.named_modules())


@pytest.mark.parametrize("options", [{"use_dora": True}, {"init_lora_weights": "pissa"}])
def test_a_second_adapter_is_checked_too(place, options):
    model = adapt(quantize_model(make().to(place), "nvfp4"), ["q_proj"])
    with pytest.raises(qt.Error, match="not supported on a quantised layer"):
        model.add_adapter("second", peft.LoraConfig(target_modules=["q_proj"], **options))
