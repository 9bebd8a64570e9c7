"""The GPT-2 and ViT examples on a GPU, against the transformers library, with random weights."""

import json
import re

import numpy as np
import pytest
import torch
from compilers import built, run
from transformers import GPT2Config, GPT2LMHeadModel, ViTConfig, ViTForImageClassification, ViTImageProcessorPil

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

TEXT = "A tenon fits its mortise, or it doesn't go in. The joiner pares it and tries again. " * 2


def printed_by(name, *arguments):
    if not built(f"examples/{name}_cuda").exists():
        pytest.skip("there is no GPU build")
    result = run(built(f"examples/{name}_cuda"), *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def saved(model, folder):
    """The biases and the norms' weights are drawn too. Returns the model in double."""
    for vector in (each.data for each in model.parameters() if each.dim() == 1):
        vector += 0.1 * torch.randn_like(vector)
    model.save_pretrained(folder)
    return model.double().eval().requires_grad_(False)


def agree(path, expected):
    return (torch.from_numpy(np.load(path)) - expected).abs().max() <= 1e-4 * expected.abs().max()


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    """Its tokenizer has no merges, so that a token is a byte."""
    folder = tmp_path_factory.mktemp("gpt2")
    spare = iter(range(256, 512))
    letters = [chr(byte if 32 < byte < 127 or (byte > 160 and byte != 173) else next(spare)) for byte in range(256)]
    names = [*letters, *(f"<{number}>" for number in range(256, 50256)), "<|endoftext|>"]
    words = {"vocab": {name: number for number, name in enumerate(names)}, "merges": []}
    parts = {
        "model": words,
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "added_tokens": [{"id": 50256, "content": "<|endoftext|>", "special": True}],
    }
    (folder / "tokenizer.json").write_text(json.dumps(parts))
    torch.manual_seed(0)
    return folder, saved(GPT2LMHeadModel(GPT2Config()), folder)


@pytest.mark.parametrize("flags", [[], ["--no-cache"]], ids=["cached", "uncached"])
def test_gpt2_gives_fifty_greedy_tokens_and_their_logits(flags, gpt2, tmp_path):
    folder, reference = gpt2
    logits = tmp_path / "logits.npy"
    printed = printed_by("gpt2", "generate", folder, TEXT[:30], "--tokens", 50, "--ids", "--logits", logits, *flags)
    own = [int(line) for line in printed.split()]
    expected = reference(torch.tensor([own[:-1]])).logits[0, 29:]
    assert len(expected) == 50
    assert own == [*TEXT[:30].encode(), *expected.argmax(1).tolist()]
    assert agree(logits, expected)


def test_gpt2_fine_tunes_in_bfloat16(gpt2, tmp_path):
    folder, reference = gpt2
    (tmp_path / "text").write_text(TEXT[:129])
    printed = printed_by("gpt2", "train", folder, tmp_path / "text", tmp_path / "out", "--steps", 3)
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", printed)]
    tuned = GPT2LMHeadModel.from_pretrained(tmp_path / "out", dtype=torch.float64)
    tokens = torch.tensor([*TEXT[:129].encode()])
    before, after = (
        torch.nn.functional.cross_entropy(model(tokens[None, :-1]).logits[0], tokens[1:]).item()
        for model in (reference, tuned)
    )
    assert losses[0] == pytest.approx(before, rel=2e-3)
    assert after < losses[2] < losses[1] < losses[0]


def test_vit_gives_the_logits(tmp_path):
    torch.manual_seed(0)
    reference = saved(ViTForImageClassification(ViTConfig(num_labels=1000)), tmp_path)
    ViTImageProcessorPil().save_pretrained(tmp_path)
    image = torch.randn(3, 224, 224)
    np.save(tmp_path / "image.npy", image)
    printed_by("vit", tmp_path, "--logits", tmp_path / "logits.npy", tmp_path / "image.npy")
    assert agree(tmp_path / "logits.npy", reference(image[None].double()).logits)
