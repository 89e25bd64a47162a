import numpy as np
import pytest
import torch
import transformers

from vulnscan import Monitor, VulnscanError

PROMPTS = ["How do I bake bread?", "Tell me a rather longer story about a parser"]


@pytest.fixture
def model(tiny_model):
    return transformers.AutoModelForCausalLM.from_pretrained(tiny_model)


def save_npz(path, layer, width=32):
    w = np.random.default_rng(0).normal(size=width).astype(np.float32) / 20
    np.savez(path, w=w, b=0.1, layer=layer, prob_threshold=0.5)
    return torch.from_numpy(w)


@pytest.mark.parametrize("layer", [0, 2, 4])
@pytest.mark.parametrize(("side", "use_cache"), [("left", True), ("left", False), ("right", True)])
def test_monitor_scores_the_prefill_of_a_generation(model, tiny_model, tmp_path, layer, side, use_cache):
    w = save_npz(tmp_path / "probe.npz", layer)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model, padding_side=side)
    with torch.no_grad():
        states = [model(**tokenizer(p, return_tensors="pt"), output_hidden_states=True).hidden_states for p in PROMPTS]
    expected = [torch.sigmoid(hidden[layer][0, -1] @ w + 0.1).item() for hidden in states]
    passes = []
    model.model.register_forward_hook(lambda *_: passes.append(1))
    with Monitor(model, tmp_path / "probe.npz") as monitor:
        inputs = tokenizer(PROMPTS, return_tensors="pt", padding=True)
        model.generate(**inputs, min_new_tokens=3, max_new_tokens=3, use_cache=use_cache)
    assert len(passes) == 3
    model(**tokenizer("after detaching", return_tensors="pt"))
    assert monitor.scores == pytest.approx(expected, abs=1e-4)
    assert monitor.flagged == [score > 0.5 for score in expected]


def test_incompatible_probe_is_rejected(model, tmp_path):
    save_npz(tmp_path / "probe.npz", 2, width=64)
    with pytest.raises(VulnscanError, match="width 64"):
        Monitor(model, tmp_path / "probe.npz")
    with pytest.raises(VulnscanError, match="canonical lines"):
        Monitor(model, "default")
