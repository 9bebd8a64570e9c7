"""Structs that differ only in their whole numbers become one template."""

import re
from collections import defaultdict
from collections.abc import Sequence

from .names import Names
from .structs import Struct

NUMBER = re.compile(r'"[^"]*"|stored_as[^;]*;|(?<![\w.])(?<!\de[-+])(?<!::eps<)(\d+)(?![\w.])')
REFERENCE = re.compile(r"@(\d+)@")
DEFAULTS = r"\?(?:tenon::)?(?:(?:stride|dilation|groups)<1>|(?:output_)?padding<0>)"
NORMS = dict.fromkeys(["batch_norm", "layer_norm", "rms_norm", "instance_norm"], ("Width",))
# What the arguments of these templates are called.
ARGUMENTS: dict[str, Sequence[str]] = NORMS | {
    **{f"conv{kind}{n}d": ("In", "Out", "Kernel") for kind in ("", "_transpose") for n in (1, 2, 3)},
    **{name: (name.capitalize(),) * 3 for name in ("stride", "padding", "dilation", "groups", "window")},
    "linear": ("In", "Out"),
    "embedding": ("Rows", "Width"),
    "group_norm": ("Groups", "Width"),
    "split_heads": ("Heads",),
    "array": ("", "Count"),
}


def called(text: str, place: int, arguments: dict[str, Sequence[str]]) -> str:
    """A name for the number at this place, from the template that it is an argument of."""
    depth = commas = 0
    for start in range(place - 1, -1, -1):
        depth += (text[start] in ">)") - (text[start] in "<(")
        commas += depth == 0 and text[start] == ","
        if depth < 0:
            owner = re.search(r"\w*$", text[max(start - 80, 0) : start])
            return "".join(arguments.get(owner[0] if owner else "", ())[commas : commas + 1]) or "Size"
    return "Size"


class Templates:
    def __init__(self, structs: list[Struct], taken: set[str]) -> None:
        self.names = Names(
            taken | {name for each in structs for name in re.findall(r"(?<![\w:])(?<!nn::)\w+", each.text)}
        )
        self.arguments = dict(ARGUMENTS)
        self.spellings: dict[int, str] = {}
        self.definitions: list[str] = []
        heights: list[int] = []
        for each in structs:
            heights.append(max((heights[int(n)] + 1 for n in REFERENCE.findall(each.text)), default=0))
        for height in sorted(set(heights)):
            families: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
            for number, each in enumerate(structs):
                if heights[number] == height:
                    text = REFERENCE.sub(lambda found: self.spellings[int(found[1])], each.text)
                    families[each.name, NUMBER.sub(lambda n: "#" if n[1] else n[0], text)][number] = text
            for (name, _), texts in families.items():
                self.define(name, texts)

    def define(self, wanted: str, texts: dict[int, str]) -> None:
        name = self.names.new(
            wanted if wanted not in self.names.taken or wanted in self.arguments else wanted + "_layer"
        )
        model = next(iter(texts.values()))
        holes = [each for each in NUMBER.finditer(model) if each[1]]
        rows = [[int(each) for each in NUMBER.findall(text) if each] for text in texts.values()]
        columns = list(zip(*rows, strict=True))
        varying = [each for each in dict.fromkeys(columns) if len(set(each)) > 1]
        multiples = {each: found for each in varying if (found := multiple_of(each, varying))}
        own = Names(re.findall(r"\w+", model))
        spelled = {
            each: own.new(called(model, holes[columns.index(each)].start(), self.arguments))
            for each in varying
            if each not in multiples
        }
        self.arguments[name] = [each.rstrip("0123456789") for each in spelled.values()]
        for row, number in enumerate(texts):
            listed = ", ".join(str(each[row]) for each in spelled)
            self.spellings[number] = f"{name}<{listed}>" if listed else name
        head = f"template <{', '.join(f'std::int64_t {each}' for each in spelled.values())}>\n" * bool(spelled)
        spelled |= {each: f"{factor} * {spelled[base]}" for each, (factor, base) in multiples.items()}
        for hole, column in reversed(list(zip(holes, columns, strict=True))):
            text = spelled.get(column, hole[0])
            is_argument = re.search(r"[<,{] ?$", model[max(hole.start() - 2, 0) : hole.start()])
            model = (
                model[: hole.start()] + (text if is_argument or "*" not in text else f"({text})") + model[hole.end() :]
            )
        model = re.sub(rf", {DEFAULTS}|{DEFAULTS}(, )?", "", model).replace("?", "").replace("@@", name)
        model = re.sub(r"(?<!nn::)\b(conv|conv_transpose)<>", r"\1", model)
        body = "".join(f"  {line}\n" if line else "\n" for line in model.splitlines())
        self.definitions.append(f"{head}struct {name} {{\n{body}}};")


def multiple_of(column: tuple[int, ...], others: list[tuple[int, ...]]) -> tuple[int, tuple[int, ...]] | None:
    """The factor and the smallest column that it is a multiple of. Two rows of small numbers prove nothing."""
    for base in sorted(others):
        factor = column[0] // base[0] if min(base) > 2 else 0
        if factor > 1 and all(a == factor * b for a, b in zip(column, base, strict=True)):
            return factor, base
    return None
