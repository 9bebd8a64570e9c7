"""GPT-2's tokens, text and fine-tuning, with the published weights, against the transformers library."""

import json
import random
import re
import shutil

import numpy as np
import pytest
import torch
from compilers import ROOT, built, output_of, run
from transformers import AutoTokenizer, GPT2LMHeadModel

PROMPT = "The café's robot 🤖 opened the door, and"
STORY = "A tenon fits its mortise, or it doesn't go in.\nThe joiner pares it — naïvely — and tries again.\n"
AWKWARD = [
    "Crème brûlée, naïve Ångström, e\u0301, Straße, Ελληνικά, русский, עברית, हिन्दी",
    "🤖👩\u200d👩\u200d👧 🇳🇴 ❤\ufe0f!! 日本語のテキスト、中文。한국어",
    "I'm sure they'll say it's DON'T, we've 'd ''s 're're O'Reilly's",
    "a  b   c\t\td \n\n\n e\r\nf\r\n\r\n \xa0\u2003g\u3000\x85\u2028 \u180e\u180eh \x1c\x1f\x0b\x0c  ",
    "1234567 3.14 ½²٣ x1y <|endoftext|> one  <|endoftext|><|endoftext|>two <|endoftext",
]


@pytest.fixture(scope="module")
def folder():
    result = run(ROOT / "scripts/fetch-transformer", "gpt2", built("models/gpt2"))
    if "can't fetch" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    return built("models/gpt2")


@pytest.fixture(scope="module")
def words(folder):
    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def reference(folder):
    return GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float64).requires_grad_(False)


def gpt2(*arguments):
    result = run(built("examples/gpt2_cpu"), *arguments)
    assert result.returncode == 0, result.stderr
    return result


def complaint(*arguments):
    result = run(built("examples/gpt2_cpu"), *arguments)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


def ids_of(*arguments):
    return [int(line) for line in gpt2(*arguments).stdout.split()]


def agree(own, expected):
    return (torch.from_numpy(own) - expected).abs().max() <= 1e-4 * expected.abs().max()


def test_the_tokens_are_those_of_transformers(folder, words, tmp_path):
    text = "".join(AWKWARD)
    assert ids_of("generate", folder, text, "--ids", "--tokens", 0) == words.encode(text)

    pieces = [*text.replace("\r", ""), *text.split(), "  ", "\n\n"]
    text = (ROOT / "README.md").read_text() + "".join(random.Random(0).choices(pieces, k=30_000))
    (tmp_path / "text").write_text(text)
    assert ids_of("tokenize", folder, tmp_path / "text") == words.encode(text)


def test_a_long_text_and_very_long_words(folder, words, tmp_path):
    word = "".join(random.Random(0).choices("abcdefghij", k=300_000))
    ending = word + " " * 300_000 + "=" * 300_000
    (tmp_path / "text").write_text(STORY * 30_000 + ending)
    own = ids_of("tokenize", folder, tmp_path / "text")
    assert own == words.encode(STORY) * 30_000 + words.encode(ending)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_from_windows_loads_like_a_clean_one(encoding, folder, words, tmp_path):
    (tmp_path / "text").write_text(STORY, encoding, newline="\r\n")
    assert ids_of("tokenize", folder, tmp_path / "text") == words.encode(STORY)


@pytest.mark.parametrize("flags", [[], ["--no-cache"]], ids=["cached", "uncached"])
def test_fifty_greedy_tokens_and_their_logits_are_those_of_transformers(flags, folder, words, reference, tmp_path):
    prompt = words.encode(PROMPT)
    own = ids_of("generate", folder, PROMPT, "--tokens", 50, "--ids", "--logits", tmp_path / "logits.npy", *flags)
    # If each token is the likeliest after those before it, the whole is the greedy sequence.
    expected = reference(torch.tensor([own[:-1]])).logits[0, len(prompt) - 1 :]
    assert len(expected) == 50
    assert own == prompt + expected.argmax(1).tolist()
    assert agree(np.load(tmp_path / "logits.npy"), expected)


def test_sampling_repeats_by_seed_and_stays_in_the_top_k(folder, words, tmp_path):
    start = ["generate", folder, PROMPT, "--tokens", 12, "--temperature", 2, "--top-k", 4]
    own = ids_of(*start, "--seed", 1, "--ids", "--logits", tmp_path / "logits.npy")
    logits = np.load(tmp_path / "logits.npy")
    ranks = {(row > row[token]).sum() for row, token in zip(logits, own[-12:], strict=True)}
    assert {0} < ranks <= {0, 1, 2, 3}
    again = gpt2(*start, "--seed", 1)
    assert again.stdout == words.decode(own) + "\n"
    assert re.fullmatch(r"12 tokens in [\d.]+ s; [\d.]+ tokens/s.*\n", again.stderr)
    assert gpt2(*start, "--seed", 2).stdout != again.stdout


def test_it_prints_whole_characters_and_no_control_codes(folder, words):
    assert len(words.encode("🤖")) == 3
    printed = gpt2("generate", folder, "\x1b[2J\x9b\x7f\t" + "🤖" * 8, "--tokens", 7).stdout
    assert printed == " [2J  \t" + "🤖" * 10 + "\ufffd\n"


def test_it_stops_at_the_end_of_a_text(folder):
    prompt = "Follow him on Twitter. Email him at john@example.com."
    result = gpt2("generate", folder, prompt)
    assert (result.stdout, result.stderr.split()[0]) == (prompt + "\n", "1")


def test_a_sequence_past_the_context_fails_with_both_numbers(folder):
    assert len(ids_of("generate", folder, " a" * 1024, "--tokens", 0, "--ids")) == 1024
    assert "make 1030, but the model's context is 1024" in complaint("generate", folder, " a" * 1020, "--tokens", 10)


def test_fine_tuning_lowers_the_loss_and_its_folder_loads_in_both(folder, words, reference, tmp_path):
    (tmp_path / "text").write_text(STORY)
    tokens = torch.tensor(words.encode(STORY))
    out = tmp_path / "new/model"
    flags = ["--steps", 3, "--batch", 2, "--length", len(tokens) - 1]
    printed = gpt2("train", folder, tmp_path / "text", out, *flags).stdout
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", printed)]
    assert sorted(path.name for path in out.iterdir()) == ["config.json", "model.safetensors", "tokenizer.json"]

    tuned, report = GPT2LMHeadModel.from_pretrained(out, dtype=torch.float64, output_loading_info=True)
    assert not any(report.values())
    before, after = (model.requires_grad_(False)(tokens[None]).logits[0] for model in (reference, tuned))
    loss_before, loss_after = (torch.nn.functional.cross_entropy(x[:-1], tokens[1:]).item() for x in (before, after))
    assert losses[0] == pytest.approx(loss_before, rel=1e-4)
    assert loss_after < losses[2] < losses[1] < losses[0]

    own = ids_of("generate", out, STORY, "--tokens", 1, "--ids", "--logits", tmp_path / "logits.npy")
    assert own[:-1] == AutoTokenizer.from_pretrained(out).encode(STORY)
    assert agree(np.load(tmp_path / "logits.npy"), after[-1:])
    shutil.rmtree(out)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf", "is empty"),
        (b"Too short.", "it has 3 tokens, and --length 128 needs 129"),
        ("日本語".encode("utf-16"), "UTF-16"),
        ("Plain text".encode("utf-16-le"), "UTF-16"),
        (b"\xef\xbb\xbfa\r\ncaf\xe9 au lait", "not valid UTF-8 at byte offset 9"),
        ("ab🤖".encode()[:-1], "not valid UTF-8 at byte offset 2"),
    ],
)
def test_a_bad_text_is_named_with_its_fault(contents, message, folder, tmp_path):
    (tmp_path / "text").write_bytes(contents)
    printed = complaint("train", folder, tmp_path / "text", tmp_path / "out")
    assert message in printed
    assert str(tmp_path / "text") in printed


def test_fine_tuning_refuses_before_it_starts_what_it_could_not_finish(folder, tmp_path):
    text = tmp_path / "text"
    assert "No such file" in complaint("train", folder, text, tmp_path / "out")
    with text.open("w") as file:
        file.truncate(100_000_001)
    assert "over the limit of 100 MB" in complaint("train", folder, text, tmp_path / "out")

    text.write_text(STORY * 10)
    assert "can't write to" in complaint("train", folder, text, text / "out")
    source = shutil.copytree(folder, tmp_path / "source", ignore=shutil.ignore_patterns("*.safetensors"))
    assert "would overwrite" in complaint("train", source, text, source / ".")
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/config.json").symlink_to(source / "config.json")
    assert "would overwrite" in complaint("train", source, text, tmp_path / "linked")


def test_other_models_and_mistaken_arguments_are_refused(folder, tmp_path):
    def with_settings(**settings):
        (tmp_path / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | settings))
        return complaint("generate", tmp_path, "a")

    assert "fetch-transformer" in complaint("generate", tmp_path, "a")
    assert "n_layer is 24, but this program is built for 12 (gpt2) and 6" in with_settings(n_layer=24, n_embd=1024)
    assert "n_head is 16" in with_settings(n_head=16)
    (tmp_path / "tokenizer.json").write_bytes((folder / "tokenizer.json").read_bytes()[:5000])
    assert f"can't use {tmp_path / 'tokenizer.json'}" in with_settings()

    assert "usage" in complaint("generate", folder)
    assert "unknown argument --steps" in complaint("generate", folder, "a", "--steps", 1)
    assert "--temperature needs a number from 0" in complaint("generate", folder, "a", "--temperature", "nan")
    assert "the prompt is not valid UTF-8 at byte offset 3" in complaint("generate", folder, "caf\udce9")
    assert output_of(built("examples/gpt2_cpu"), "generate", folder, "", "--tokens", 0, "--ids") == "50256\n"
