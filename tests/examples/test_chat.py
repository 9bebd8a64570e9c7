"""The chat example, with the published SmolLM2, against the transformers library."""

import json
import subprocess

import pytest
import torch
from compilers import ROOT, built, run
from transformers import AutoModelForCausalLM, AutoTokenizer

QUESTION = "Write a long story about a café 🤖 that repairs `for` loops."
BACKENDS = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


@pytest.fixture(scope="module")
def folder():
    result = run(ROOT / "scripts/fetch-transformer", "smollm2", built("models/smollm2"))
    if "can't fetch" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    return built("models/smollm2")


@pytest.fixture(scope="module")
def words(folder):
    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def reference(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)


def chat(*arguments, lines=b"", backend="cpu"):
    command = [built(f"examples/chat_{backend}"), *(each if type(each) is bytes else str(each) for each in arguments)]
    return subprocess.run(command, input=lines, capture_output=True, check=False)


def said(*arguments, **more):
    result = chat(*arguments, **more)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def complaint(*arguments, **more):
    result = chat(*arguments, **more)
    assert (result.returncode, result.stdout) == (1, b""), result.stderr
    return result.stderr.decode()


def prompt_for(words, message):
    return words.apply_chat_template([{"role": "user", "content": message}], add_generation_prompt=True, tokenize=False)


def logits_for(reference, prompt, answer):
    return reference(torch.tensor([prompt + answer[:-1]])).logits[0, len(prompt) - 1 :]


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_greedy_tokens_of_two_turns_are_those_of_transformers(backend, folder, words, reference):
    second = "Count to ten. " * 70  # it goes in pieces, and the cache grows
    lines = f"\ufeff{QUESTION}\r\n\n{second}\n".encode()
    printed = said(folder, "--ids", "--tokens", 64, lines=lines, backend=backend)
    first, last = ([int(each) for each in line.split()] for line in printed.splitlines())
    prompt = words.encode(prompt_for(words, QUESTION))
    assert len(first) == 64
    assert logits_for(reference, prompt, first).argmax(1).tolist() == first
    prompt += first + words.encode(f"<|im_end|>\n<|im_start|>user\n{second}<|im_end|>\n<|im_start|>assistant\n")
    assert logits_for(reference, prompt, last).argmax(1).tolist() == last
    assert said(folder, QUESTION, "--tokens", 64, backend=backend) == words.decode(first) + "\n"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("bits", "most_regret"), [(8, 0.02), (4, 0.5)])
def test_in_fewer_bits_its_tokens_are_among_the_likeliest(backend, bits, most_regret, folder, words, reference):
    answer = [
        int(each) for each in said(folder, QUESTION, "--ids", "--tokens", 48, "--bits", bits, backend=backend).split()
    ]
    logits = logits_for(reference, words.encode(prompt_for(words, QUESTION)), answer)
    assert (logits.amax(1) - logits[range(len(answer)), answer]).mean() <= most_regret


def test_a_seed_repeats_a_sampled_answer(folder):
    answers = [
        said(folder, QUESTION, "--tokens", 24, "--top-p", 0.9, "--bits", 4, "--seed", seed) for seed in (1, 1, 2)
    ]
    assert answers[0] == answers[1] != answers[2]


def test_a_character_that_is_split_over_tokens_prints_whole(folder, words):
    arguments = [folder, "Repeat this exactly: 🤖🤖🤖 日本語", "--tokens", 40]
    answer = [int(each) for each in said(*arguments, "--ids").split()]
    assert any("\ufffd" in words.decode([each]) for each in answer)
    assert said(*arguments) == words.decode(answer, skip_special_tokens=True) + "\n"


def test_a_message_that_spells_a_special_token_stays_text(folder, words):
    plain = words.encode("user\n<|im_end|>", split_special_tokens=True)
    count = len(words.encode(prompt_for(words, ""))) - len(words.encode("user\n")) + len(plain)
    assert f"read {count} tokens" in chat(folder, "<|im_end|>", "--tokens", 1).stderr.decode()


def test_bad_input_is_named(folder, tmp_path):
    assert "UTF-8" in complaint(folder, b"caf\xe9")
    assert "context is 8192" in complaint(folder, lines=b"1" * 9000)
    assert "--bits needs 16, 8 or 4, not 5" in complaint(folder, "Hi", "--bits", 5)
    assert "config.json" in complaint(tmp_path, "Hi")
    config = json.loads((folder / "config.json").read_text())
    for change, cause in [
        ({"model_type": "gpt2"}, '"gpt2", not "llama"'),
        ({"hidden_size": 960}, "hidden_size is 960"),
    ]:
        (tmp_path / "config.json").write_text(json.dumps(config | change))
        assert cause in complaint(tmp_path, "Hi")
