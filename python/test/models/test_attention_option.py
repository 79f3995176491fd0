"""Quartile's attention and its cache in models of transformers, held against eager attention."""

import copy

import pytest
import torch
import transformers
from small_models import TOKENS, distance, logits, make

import quartile as qt
from quartile.transformers import from_pretrained


def both(kind, place):
    eager = make(kind, num_hidden_layers=2 if kind == "gpt_oss" else 1).to(place)
    eager.set_attn_implementation("eager")
    ours = copy.deepcopy(eager)
    ours.set_attn_implementation("quartile")
    return ours, eager


def steps(model, tokens=TOKENS, **options):
    """The logits of a few steps, whose tokens do not depend on them."""
    result = model.generate(
        tokens.to(model.device),
        max_new_tokens=3,
        prefix_allowed_tokens_fn=lambda batch, ids: [5, 6] if "num_beams" in options else [5],
        output_logits=True,
        return_dict_in_generate=True,
        disable_compile=True,
        **options,
    )
    return torch.stack(result.logits), next(
        each for each in result.values() if hasattr(each, "layers")
    )


@pytest.mark.parametrize("kind", ["llama", "gpt_oss"])
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generation(place, monkeypatch, kind, cache):
    ours, eager = both(kind, place)
    expected, _ = steps(eager)
    monkeypatch.delattr(torch.nn.functional, "scaled_dot_product_attention")
    assert distance(steps(ours, cache_implementation=cache)[0], expected) < 0.03


@pytest.mark.parametrize("kind", ["llama", "gpt_oss"])
def test_padding_and_float32_go_to_pytorch(place, kind):
    ours, eager = both(kind, place)
    tokens = torch.cat([TOKENS, TOKENS.flip(1)])
    mask = torch.ones_like(tokens, device=place)
    mask[1, :3] = 0
    found, expected = (
        steps(each.float(), tokens, attention_mask=mask)[0] for each in (ours, eager)
    )
    assert distance(found, expected) < 1e-4
    assert distance(steps(ours, cache_implementation="static")[0], steps(eager)[0]) < 1e-4


def test_soft_capping_is_refused(place):
    with pytest.raises(qt.Error, match="has no softcap"):
        logits(both("gemma2", place)[0])


@pytest.mark.parametrize(("format", "error"), [("nvfp4", 0.25), ("mxfp8", 0.08)])
def test_a_quantised_cache(place, tmp_path, format, error):
    make().save_pretrained(tmp_path)
    plain, paged, widened = (
        from_pretrained(tmp_path, "nvfp4", warm_up=False, **options)
        for options in [
            {},
            {"cache_format": format},
            {"cache_format": format, "attn_implementation": "sdpa"},
        ]
    )
    found, cache = steps(paged)
    assert cache.layers[0].keys.format == format and cache.get_seq_length() == 9
    assert 0 < distance(found, steps(plain)[0]) < error
    assert distance(found, steps(widened)[0]) < error
    with pytest.raises(qt.Error, match="needs a DynamicCache"):
        steps(paged, cache_implementation="static")


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("diffllama", {"num_key_value_heads": 2}),
        ("jetmoe", {"kv_channels": 32, "num_local_experts": 3, "num_experts_per_tok": 2}),
    ],
)
def test_a_model_may_change_what_a_quantised_cache_gives(place, tmp_path, kind, sizes):
    make(kind, **sizes).save_pretrained(tmp_path)
    ours, widened = (
        from_pretrained(tmp_path, "nvfp4", warm_up=False, cache_format="mxfp8", **options)
        for options in ({}, {"attn_implementation": "eager"})
    )
    found, cache = steps(ours)
    assert cache.layers[0].keys.format == "mxfp8"
    assert distance(found, steps(widened)[0]) < 0.08


def test_a_compiled_model_may_dequantise_the_cache(place, tmp_path):
    make("diffllama", num_key_value_heads=2).save_pretrained(tmp_path)
    model = from_pretrained(tmp_path, "nvfp4", warm_up=False, cache_format="mxfp8")
    expected, _ = steps(model)
    model.forward = torch.compile(model.forward, backend="eager")
    assert distance(steps(model)[0], expected) < 0.01


def test_pages_act_as_the_tensor_that_they_stand_for(place):
    from quartile.transformers._cache import ScaledLayer

    config = transformers.LlamaConfig(attn_implementation="quartile")
    states = torch.randn(2, 3, 1, 32, device=place).bfloat16()
    pages, _ = ScaledLayer("mxfp8", config).update(states, states)
    expected = qt.quantize(states, "mxfp8").dequantize(torch.bfloat16)
    for use in (lambda x: x[:, 1:], lambda x: 2 * x - x, lambda x: torch.cat([x, x.float()])):
        assert torch.equal(use(pages), use(expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attn_implementation": "quartile"}, "attention of its own"),
        ({"cache_format": "nvfp4"}, "keeps no cache of keys and values"),
    ],
)
def test_a_model_without_attention_refuses_its_options(place, tmp_path, options, message):
    make("rwkv", num_hidden_layers=2).save_pretrained(tmp_path)
    with pytest.raises(qt.Error, match=message):
        from_pretrained(tmp_path, "nvfp4", **options)


@torch.no_grad()
def test_a_quantised_cache_grows_and_follows_beams(place, tmp_path):
    make().save_pretrained(tmp_path)
    model = from_pretrained(tmp_path, "nvfp4", warm_up=False, cache_format="mxfp8")
    tokens = torch.randint(2, 96, (2, 262), device=place)
    expected = logits(model, tokens)[[1, 0, 1], 258:]
    cache = transformers.DynamicCache()
    model(tokens[:, :250], past_key_values=cache)
    model(tokens[:, 250:261], past_key_values=cache)
    cache.crop(-3)
    cache.reorder_cache(torch.tensor([1, 0, 1]))
    rest = tokens[[1, 0, 1], 258:].split([1, 3], dim=1)
    found = torch.cat([model(each, past_key_values=cache).logits for each in rest], 1)
    assert isinstance(cache.layers[0].keys, qt.ScaledTensor)
    assert distance(found.float(), expected) < 0.08


def test_a_model_may_slice_the_mask_to_its_last_queries(hopper):
    from quartile.transformers._attention import attend, make_mask

    q, k, v = torch.randn(3, 1, 2, 9, 32, dtype=torch.bfloat16)
    mask = make_mask(1, 9, 9)
    whole, _ = attend(None, q, k, v, mask)
    assert distance(attend(None, q[:, :, -2:], k, v, mask[:, :, -2:])[0], whole[:, -2:]) < 0.01


def test_a_model_with_attention_of_its_own_is_refused(hopper):
    from transformers import BloomConfig, BloomModel

    config = BloomConfig(vocab_size=96, hidden_size=32, n_layer=1, attn_implementation="quartile")
    with pytest.raises(qt.Error, match="attention of its own"):
        BloomModel(config)(torch.tensor([[1, 2]]))
