"""Language models: loaded, quantised, saved and loaded again."""

import copy
import gc
import json
import os
import weakref

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from small_models import TOKENS, dequantized, distance, layers_of, logits, make

import quartile as qt
from quartile._cli import main
from quartile.torch import QuantizedLinear, quantize_model
from quartile.transformers import QuartileConfig, from_pretrained

pytestmark = pytest.mark.filterwarnings("error::quartile.errors.CheckpointWarning")

QUERY, DOWN = "model.layers.0.self_attn.q_proj", "model.layers.0.mlp.down_proj"


def saved(model, folder, **options):
    model.save_pretrained(folder, **options)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def rewrite(folder, change, settings=None):
    tensors = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    if settings:
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))


@pytest.mark.parametrize(
    ("kind", "format", "count"),
    [
        ("llama", "nvfp4", 7),
        ("qwen3_moe", "nvfp4", 5),
        ("gpt_oss", "mxfp4", 5),
        ("mixtral", "nvfp4", 5),
        ("llama4_text", "nvfp4", 8),
        ("gpt2", "nvfp4", 4),
    ],
)
def test_a_model_is_quantised_saved_and_loaded(place, tmp_path, kind, format, count):
    original = make(kind)
    model = from_pretrained(
        saved(original, tmp_path / "a", max_shard_size="20KB"), format, warm_up=False
    )
    assert model.device.type == place and len(layers_of(model)) == count
    found = logits(model)
    assert distance(found, logits(dequantized(model, original))) < 0.02
    again = from_pretrained(saved(model, tmp_path / "b", max_shard_size="20KB"), warm_up=False)
    assert torch.equal(logits(again), found)
    assert torch.equal(logits(quantize_model(original.to(place), format)), found)
    assert torch.equal(
        logits(from_pretrained(saved(original, tmp_path / "b"), warm_up=False)), found
    )


def test_generation_with_a_compiled_step(place):
    model = quantize_model(make().to(place), "nvfp4")
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    eager = model.generate(TOKENS.to(place), **options)
    if place == "cpu":
        model.forward = torch.compile(model.forward, fullgraph=True, backend="eager")
    static = model.generate(TOKENS.to(place), cache_implementation="static", **options)
    assert distance(torch.stack(static.logits), torch.stack(eager.logits)) < 0.02


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "mxfp8"])
def test_compressed_tensors_reads_a_saved_model(hopper, tmp_path, format):
    original = make()
    model = quantize_model(copy.deepcopy(original), format, skip=("lm_head", "k_proj"))
    theirs = transformers.AutoModelForCausalLM.from_pretrained(saved(model, tmp_path))
    assert distance(logits(theirs), logits(dequantized(model, original))) < 0.01


@pytest.mark.parametrize("kind", ["llama", "qwen3_moe"])
def test_activation_scales_are_saved(hopper, tmp_path, kind):
    options = {"activation_format": "nvfp4", "calibration": [TOKENS]}
    model = from_pretrained(saved(make(kind), tmp_path / "a"), "nvfp4", **options)
    again = from_pretrained(saved(model, tmp_path / "b"))
    state = model.state_dict()
    assert sum(name.endswith("activation_scale_bits") for name in state) == 7 - (kind != "llama")
    torch.testing.assert_close(again.state_dict(), state, rtol=0, atol=0)
    plain = from_pretrained(tmp_path / "b", activation_format=None)
    assert plain.get_submodule(QUERY).activation_format is None


def test_a_quantised_output_layer_is_untied(hopper, tmp_path):
    original = make(tie_word_embeddings=True)
    tied = from_pretrained(saved(original, tmp_path / "a"), "nvfp4")
    tied = from_pretrained(saved(tied, tmp_path / "b"))
    assert tied.lm_head.weight is tied.model.embed_tokens.weight
    model = from_pretrained(tmp_path / "a", "nvfp4", skip=())
    again = from_pretrained(saved(model, tmp_path / "c"))
    assert isinstance(again.lm_head, QuantizedLinear)
    assert torch.equal(again.model.embed_tokens.weight, original.model.embed_tokens.weight)
    assert torch.equal(logits(again), logits(model))


def test_gpt_oss_as_it_is_published(hopper, tmp_path):
    original, stem = make("gpt_oss"), "model.layers.0.mlp.experts"

    def publish(tensors):
        for name in (f"{stem}.gate_up_proj", f"{stem}.down_proj"):
            weight = qt.quantize(tensors.pop(name).mT, "mxfp4", scale_layout="natural")
            tensors[f"{name}_blocks"] = weight.data.unflatten(-1, (-1, 16))
            tensors[f"{name}_scales"] = weight.scales
            original.get_parameter(name).data = weight.dequantize(torch.bfloat16).mT

    rewrite(saved(original, tmp_path), publish, {"quant_method": "mxfp4"})
    model = from_pretrained(tmp_path)
    assert list(layers_of(model)) == [stem]
    assert distance(logits(model), logits(original)) < 0.02


def test_modelopt_with_layers_in_three_precisions(hopper, tmp_path):
    original = make()

    def publish(tensors):
        weight = qt.quantize(tensors[f"{DOWN}.weight"], "nvfp4", scale_layout="natural")
        tensors[f"{DOWN}.weight"] = weight.data
        tensors[f"{DOWN}.weight_scale"] = weight.scales.view(torch.float8_e4m3fn)
        tensors[f"{DOWN}.weight_scale_2"] = torch.tensor(weight.global_scale)
        narrow = (tensors[f"{QUERY}.weight"] * 512).to(torch.float8_e4m3fn)
        tensors[f"{QUERY}.weight"], tensors[f"{QUERY}.weight_scale"] = narrow, torch.tensor(2**-9)
        tensors.update({f"{name}.input_scale": torch.tensor(0.25) for name in (QUERY, DOWN)})
        original.get_submodule(QUERY).weight.data = narrow.bfloat16() / 512

    layers = {QUERY: {"quant_algo": "FP8"}, DOWN: {"quant_algo": "NVFP4", "group_size": 16}}
    settings = {"quant_method": "modelopt", "quant_algo": "MIXED_PRECISION"}
    rewrite(saved(original, tmp_path), publish, settings | {"quantized_layers": layers})
    model, info = from_pretrained(tmp_path, output_loading_info=True)
    assert list(layers_of(model)) == [DOWN] and not info["unexpected_keys"]
    assert model.get_submodule(DOWN).activation_scale == 0.25
    assert torch.equal(model.get_submodule(QUERY).weight, original.get_submodule(QUERY).weight)

    rewrite(tmp_path, lambda tensors: tensors.update({f"{QUERY}.pre_quant_scale": torch.ones(64)}))
    with pytest.raises(qt.Error, match="pre_quant_scale"):
        from_pretrained(tmp_path)


def test_layers_that_were_swapped_by_hand_and_saved_load(hopper, tmp_path):
    model = make()
    model.set_submodule(DOWN, QuantizedLinear.from_linear(model.get_submodule(DOWN), "nvfp4"))
    again = from_pretrained(saved(model, tmp_path))
    torch.testing.assert_close(again.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_the_quantizer_serves_any_class_and_a_device_map(place, tmp_path):
    original, settings = make(), QuartileConfig("nvfp4")
    model = transformers.AutoModel.from_pretrained(
        saved(original, tmp_path), quantization_config=settings, device_map=place
    )
    expected = quantize_model(original.to(place), "nvfp4").model.state_dict()
    torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)


def test_no_weight_is_made_up(hopper, tmp_path):
    plain = saved(make("qwen3_moe"), tmp_path / "plain")
    narrow = saved(from_pretrained(plain, "nvfp4"), tmp_path / "narrow")
    for message, arguments, options in [
        ("not quantised; pass format", [plain], {}),
        ("already nvfp4", [narrow, "mxfp4"], {}),
        ("format must be one of", [plain, "fp4"], {}),
        ("configuration gives", [narrow], {"moe_intermediate_size": 64}),
        ("lacks .* model.layers.1", [narrow], {"num_hidden_layers": 2}),
    ]:
        with pytest.raises(qt.Error, match=message):
            from_pretrained(*arguments, **options)
    rewrite(plain, lambda tensors: tensors.pop("model.layers.0.mlp.experts.1.up_proj.weight"))
    with pytest.raises(qt.Error, match="lacks expert 1"):
        from_pretrained(plain, "nvfp4")


@pytest.mark.parametrize("failing", ["write", 1, 4])
def test_a_failed_save_leaves_the_old_files(hopper, tmp_path, monkeypatch, failing):
    model = make()
    before = contents(saved(model, tmp_path))
    replace, calls = os.replace, []

    def fail(*arguments, **options):
        calls.append(arguments)
        if failing in ("write", len(calls) - 1):
            raise OSError("no space left")
        replace(*arguments)

    where = "transformers.modeling_utils.safe_save_file" if failing == "write" else "os.replace"
    monkeypatch.setattr(where, fail)
    with pytest.raises(OSError, match="no space"):
        quantize_model(model, "nvfp4").save_pretrained(tmp_path)
    assert contents(tmp_path) == before


def test_a_copy_saves_itself_and_a_deleted_model_is_freed(hopper, tmp_path):
    model = quantize_model(make(), "nvfp4")
    twin = copy.deepcopy(model)
    twin.model.norm.weight.data.fill_(3)
    assert (from_pretrained(saved(twin, tmp_path)).model.norm.weight == 3).all()
    copy.deepcopy(model).save_pretrained(tmp_path)
    assert (from_pretrained(tmp_path).model.norm.weight == 1).all()
    gc.collect()
    weight = weakref.ref(model.get_submodule(QUERY).weight_data)
    del model
    assert weight() is None


def test_the_command_reports_each_layer(hopper, tmp_path, capsys):
    original = make()
    source = str(saved(original, tmp_path / "a"))
    assert main(["quantize", source, str(tmp_path / "b"), "--format", "mxfp4"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    errors = {line[0]: float(line[1]) for line in lines if line[0].startswith("model.")}
    loaded = qt.load_safetensors(tmp_path / "b", device="cpu")
    assert errors.keys() == loaded.keys()
    for name, weight in loaded.items():
        expected = distance(weight.dequantize(), original.get_submodule(name).weight.float())
        assert errors[name] == pytest.approx(expected, abs=1e-4)
    for arguments in [(source, source), (str(tmp_path / "b"), str(tmp_path / "c"))]:
        assert main(["quantize", *arguments]) == 1
    assert not (tmp_path / "c").exists()


def test_weights_that_a_model_rescales_stay_as_they_are(place, tmp_path):
    original = make("rwkv", num_hidden_layers=2, rescale_every=1)
    original.save_pretrained(tmp_path)
    model = from_pretrained(tmp_path, "nvfp4", warm_up=False)
    names = {name.split(".", 3)[3] for name in layers_of(model)}
    assert "attention.value" in names and not names & {"attention.output", "feed_forward.value"}
    expected = logits(dequantized(model, original))
    assert distance(logits(model), expected) < 0.03
