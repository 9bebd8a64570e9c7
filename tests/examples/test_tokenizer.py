"""The examples' reader of tokenizer.json, against the tokenizers library."""

import json
import random
from pathlib import Path
from typing import Any

import pytest
from compilers import ROOT, built, output_of, run
from tokenizers import Tokenizer, pre_tokenizers

Json = dict[str, Any]

AWKWARD = [
    "Crème brûlée, naïve Ångström, e\u0301, Straße, Ελληνικά, русский, עברית, हिन्दी",
    "🤖👩\u200d👩\u200d👧 🇳🇴 ❤\ufe0f!! 日本語のテキスト、中文。한국어 \ufeff\U00040000\U0010ffff",
    "I'm sure they'll say it's DON'T, WE'VE 'd ''s '\u017f 're're O'Reilly's",
    "a  b   c\t\td \n\n\n e\r\nf\r\n\r\n \xa0\u2003g\u3000\x85\u2028 \u180e\u180eh \x1c\x1f\x0b\x0c  ",
    "1234567 3.14  42 ½²٣Ⅷ x1y 1,000,000",
    "def f(x):\n    return {x[0]: x**2}  # ok\n\n\tif (a<=b && c) { *p++ = '\\0'; }\n",
    "<|endoftext|> one  <|im_start|>user\n<|im_end|><|im_end|>two <|endoftext <<repo_name>>",
    "th\x04e \x00 a\x06\x13\x14nd \x16 \x1d\x7f",  # SmolLM2 has no token for most of these bytes
]
LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
LETTERS = {letter: number for number, letter in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
TEXT, START = {"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "start", "type_id": 0}}


def fetched(model: str) -> Path:
    result = run(ROOT / "scripts/fetch-transformer", model, built(f"models/{model}"))
    if "can't fetch" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    return built(f"models/{model}/tokenizer.json")


def split(regex: str, **settings: object) -> Json:
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False} | settings


def steps(*each: Json) -> Json:
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": each}}


def added(number: int, content: str, **settings: bool) -> Json:
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"id": number, "content": content} | flags | settings


def template(start: int, *items: Json) -> Json:
    special = {"start": {"id": "start", "ids": [start], "tokens": ["start"]}}
    return {"type": "TemplateProcessing", "single": items, "pair": items, "special_tokens": special}


def written(folder: Path, parts: Json, **model: object) -> Path:
    """Unless the arguments say otherwise, a token is a byte and a text is one word."""
    file = {"model": {"type": "BPE", "vocab": LETTERS, "merges": []} | model, "pre_tokenizer": BYTE_LEVEL} | parts
    (folder / "tokenizer.json").write_text(json.dumps(file))
    return folder / "tokenizer.json"


def random_strings(count: int) -> str:
    """An added token parts them, so that each is cut into words by itself. PCRE2 may not know the newest letters, so
    the random code points come from old blocks."""
    draw = random.Random(0)
    text = "".join(AWKWARD)
    pools = [text, [*text.split(), *" " * 30, "  ", "\n", "\r\n"], " \n\r\t1a'", [*map(chr, range(0x530))]]
    strings = ("".join(draw.choices(draw.choice(pools), k=draw.randrange(20))) for _ in range(count))
    return "<|endoftext|>".join([*AWKWARD, *strings])


def check(path: Path, text: str, folder: Path, plain: bool = False) -> None:
    reference = Tokenizer.from_file(str(path))
    reference.encode_special_tokens = plain
    expected = reference.encode(text).ids
    (folder / "text").write_bytes(text.encode())
    printed = output_of(built("examples/tokenize"), path, folder / "text", "--bytes", *["--plain"] * plain)
    lines = [line.partition(" ") for line in printed.splitlines()]
    assert [int(number) for number, _, _ in lines] == expected
    if reference.decoder:
        spelt = bytes.fromhex("".join(digits for _, _, digits in lines)).decode(errors="replace")
        assert list(spelt) == list(reference.decode(expected, skip_special_tokens=False))


def complaint(*arguments: object) -> str:
    result = run(built("examples/tokenize"), *arguments)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


@pytest.mark.parametrize("plain", [False, True], ids=["special", "plain"])
@pytest.mark.parametrize("model", ["gpt2", "smollm2"])
def test_the_published_files_give_the_librarys_tokens(model: str, plain: bool, tmp_path: Path) -> None:
    check(fetched(model), (ROOT / "README.md").read_text() + random_strings(4000), tmp_path, plain)


def test_llama_3s_kind_of_file(tmp_path: Path) -> None:
    """Half the merges are gone, so that ignore_merges matters."""
    model = json.loads(fetched("gpt2").read_bytes())["model"]
    parts = steps(split(LLAMA_3_WORDS), BYTE_LEVEL) | {
        "added_tokens": [added(50256, "<|endoftext|>", special=True), added(50257, "<|im_start|>", special=True)],
        "post_processor": {"type": "Sequence", "processors": [BYTE_LEVEL, template(50257, START, TEXT)]},
        "decoder": BYTE_LEVEL,
    }
    merges = [each.split(" ") for each in model["merges"][::2]]
    path = written(tmp_path, parts, vocab=model["vocab"], merges=merges, ignore_merges=True)
    check(path, random_strings(3000), tmp_path)


@pytest.mark.parametrize(
    "step",
    [{"type": "Digits", "individual_digits": False}, split(r"\s*"), split(r"(?<=a)\S|[^\S\n]+|\d{2}"), split("")],
    ids=["digits", "empty matches", "classes", "nothing"],
)
def test_a_step_cuts_where_the_librarys_does(step: Json, tmp_path: Path) -> None:
    """Every two bytes of the text merge, so that the cuts show."""
    text = "".join(AWKWARD)
    ((spelt, _),) = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(text)
    pairs = sorted({spelt[place : place + 2] for place in range(len(spelt) - 1)})
    vocabulary = {spelling: number for number, spelling in enumerate([*LETTERS, *pairs])}
    check(written(tmp_path, steps(step, BYTE_LEVEL), vocab=vocabulary, merges=[*map(list, pairs)]), text, tmp_path)


@pytest.mark.parametrize("plain", [False, True], ids=["special", "plain"])
def test_added_tokens_that_overlap(plain: bool, tmp_path: Path) -> None:
    tokens = [
        added(256, "ab"),
        added(257, "abc", special=True),
        added(258, "ca", normalized=True),
        added(259, " é", normalized=True, special=True),
        added(260, "éb", normalized=True),
    ]
    text = "".join(random.Random(0).choices("abc é", k=3000))
    check(written(tmp_path, {"added_tokens": tokens}), text, tmp_path, plain)


@pytest.mark.parametrize(
    ("parts", "model", "message"),
    [
        ({"normalizer": {"type": "NFC"}}, {}, 'normalizer is "NFC"'),
        ({"truncation": {"max_length": 5}}, {}, "truncation is"),
        ({"padding": {"pad_id": 0}}, {}, "padding is"),
        ({"decoder": {"type": "Metaspace"}}, {}, 'decoder is "Metaspace"'),
        ({"post_processor": {"type": "RobertaProcessing"}}, {}, 'post_processor is "RobertaProcessing"'),
        ({"post_processor": template(0, TEXT, START)}, {}, "post_processor's template"),
        ({"post_processor": template(256, START, TEXT)}, {}, "post_processor's token is 256"),
        ({"pre_tokenizer": None}, {}, "pre_tokenizer doesn't end with ByteLevel"),
        (steps({"type": "Whitespace"}, BYTE_LEVEL), {}, 'pre_tokenizer is "Whitespace"'),
        (steps(BYTE_LEVEL, split("a")), {}, 'pre_tokenizer after ByteLevel is "Split"'),
        (steps(BYTE_LEVEL | {"add_prefix_space": True}), {}, "add_prefix_space is true"),
        (steps(split("a", behavior="Removed"), BYTE_LEVEL), {}, 'behavior is "Removed"'),
        (steps(split("a", invert=True), BYTE_LEVEL), {}, "invert is true"),
        (steps(split("a", pattern={"String": "a"}), BYTE_LEVEL), {}, 'pattern is {"String"'),
        (steps(split("(a"), BYTE_LEVEL), {}, "can't compile (a: missing closing parenthesis"),
        (steps(split(r"\h+"), BYTE_LEVEL), {}, r"has \h,"),
        (steps(split("[a-z&&b]"), BYTE_LEVEL), {}, "has &&,"),
        ({"added_tokens": [added(256, "<a>", lstrip=True)]}, {}, "<a>'s lstrip is true"),
        ({"added_tokens": [added(256, "<a>", rstrip=True)]}, {}, "<a>'s rstrip is true"),
        ({"added_tokens": [added(256, "<a>", single_word=True)]}, {}, "<a>'s single_word is true"),
        ({"added_tokens": [added(300, "<a>")]}, {}, "id is 300, but should be 256"),
        ({"added_tokens": [added(256, "")]}, {}, "empty added token"),
        ({"model": None}, {}, "it has no model"),
        ({}, {"type": "Unigram"}, 'type is "Unigram"'),
        ({}, {"dropout": 0.1}, "dropout is 0.1"),
        ({}, {"byte_fallback": True}, "byte_fallback is true"),
        ({}, {"continuing_subword_prefix": "##"}, "continuing_subword_prefix is"),
        ({}, {"end_of_word_suffix": "</w>"}, "end_of_word_suffix is"),
        ({}, {"vocab": {"?": 0}, "unk_token": "?"}, "unk_token is"),
        ({}, {"vocab": {"a": -1}}, "a token with the number -1"),
        ({}, {"vocab": {"a": 2**32}}, "a token with the number 4294967296"),
        ({}, {"vocab": {"a": 0, "b": 0}}, "two of its tokens have the number 0"),
        ({}, {"merges": None}, "lacks the vocab or the merges"),
        ({}, {"merges": ["ab"]}, 'merge "ab" is not a pair'),
        ({}, {"merges": ["a b"]}, "needs ab, which is not in the vocab"),
    ],
)
def test_a_part_that_it_lacks_is_refused_by_name(parts: Json, model: Json, message: str, tmp_path: Path) -> None:
    path = written(tmp_path, parts, **model)
    printed = complaint(path, path)
    assert message in printed
    assert f"can't use {path}" in printed


def test_bad_files_and_arguments_are_refused(tmp_path: Path) -> None:
    path, text = written(tmp_path, {}), tmp_path / "text"
    assert "usage" in complaint(path)
    assert "unknown argument --special" in complaint(path, text, "--special")
    assert "No such file" in complaint(path, text)
    assert "fetch-transformer" in complaint(text, path)
    for flaw in (b"\xe9 ", b"\xf0\x9f", b"\xc0\x80", b"\xed\xa0\x80"):
        text.write_bytes(b"caf" + flaw)
        assert f"{text} is not valid UTF-8 at byte offset 3" in complaint(path, text)
    path.write_bytes(path.read_bytes()[:100])
    assert "parse error" in complaint(path, text)
