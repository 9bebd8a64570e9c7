#!/usr/bin/env python3
"""Puts a benchmark's output into the manual, at `<!-- table: NAME -->`, and renews the README's table and chart.

The output is a Markdown table, or the lines of benchmarks/peers.py:

    scripts/bench cpu --peers | tools/manual/tables.py cpu
"""

import argparse
import re
import sys
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONTENDERS = {
    "tenon": "Tenon",
    "eager": "PyTorch eager",
    "compile": "`torch.compile`",
    "ort": "ONNX Runtime",
    "openvino": "OpenVINO",
    "llama.cpp": "llama.cpp",
}
PEERS = [*list(CONTENDERS.values())[1:], "JAX"]

HEADLINES = [
    ("cpu", "lenet_train", "LeNet, a training step"),
    ("cpu", "resnet18_train", "ResNet-18, a training step"),
    ("cpu", "resnet18_infer_1", "ResNet-18, one image"),
    ("cpu", "resnet50_infer_1", "ResNet-50, one image"),
    ("cpu", "mobilenet_infer_1", "MobileNetV2, one image"),
    ("cpu", "vit_infer_1", "ViT-B/16, one image"),
    ("gpu", "lenet_train", "LeNet, a training step"),
    ("gpu", "resnet50_train", "ResNet-50, a training step"),
    ("gpu", "resnet50_infer_1", "ResNet-50, one image"),
    ("gpu", "resnet50_infer_128", "ResNet-50, 128 images"),
    ("gpu", "gpt2_train", "GPT-2, a training step"),
    ("gpu", "gpt2_generate", "GPT-2, 64 tokens"),
]
DEVICES = {"cpu": ("CPU", "#1b6ca8"), "gpu": ("H100", "#4f9a4a")}


class Headline(NamedTuple):
    title: str
    device: str
    own: str
    peer: str
    theirs: str

    @property
    def ratio(self) -> float:
        return float(self.theirs) / float(self.own)


def markdown(heading: list[str], rows: list[list[str]]) -> str:
    rule = "|---" + "|--:" * (len(heading) - 1) + "|"
    lines = ["| " + " | ".join(cells) + " |" for cells in [heading, *rows]]
    return "\n".join([lines[0], rule, *lines[1:]]).replace("|  ", "| ")


def digits(number: float) -> str:
    return f"{number:.0f}" if number >= 100 else f"{number:#.3g}"


def from_peers(output: str) -> str:
    rows: dict[str, dict[str, str]] = {}
    for name, mode, time in re.findall(r"^(\w+) ([\w.]+) ([\d.]+) ms$", output, re.MULTILINE):
        rows.setdefault(name, {})[CONTENDERS[mode.split("_")[0]]] = digits(float(time))
    if not rows:
        sys.exit("error: the input has no table and no times")
    ratios = dict(re.findall(r"^(\w+) [\w.]+/tenon (.*)$", output, re.MULTILINE))
    columns = [title for title in CONTENDERS.values() if any(title in row for row in rows.values())]
    cells = [
        [f"`{name}`", *(row.get(title, "") for title in columns), re.sub(r"^(0\.\d+)", r"**\1**", ratios.get(name, ""))]
        for name, row in rows.items()
    ]
    return markdown(["ms", *columns, "Best peer over Tenon"], cells)


def place_of(name: str) -> tuple[Path, re.Match[str]]:
    for page in PAGES:
        if found := re.search(rf"<!-- table: {re.escape(name)} -->\n(.*?)<!-- end -->", page.read_text(), re.DOTALL):
            return page, found
    sys.exit(f"error: no page has a table named {name}")


def write_table(name: str, table: str) -> None:
    page, found = place_of(name)
    page.write_text(f"{found.string[: found.start(1)]}\n{table}\n\n{found.string[found.end(1) :]}")


def headline(device: str, workload: str, title: str) -> Headline:
    lines = place_of(device)[1][1].strip().splitlines()
    heading, *rows = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines)
    row = next(dict(zip(heading, cells, strict=True)) for cells in rows if cells[0] == f"`{workload}`")
    peer = min((name for name in PEERS if row.get(name)), key=lambda name: float(row[name]))
    return Headline(title, device, row["Tenon"], peer, row[peer])


def draw(headlines: list[Headline]) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tenon"})
    figure, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
    for device, (label, colour) in DEVICES.items():
        own = {place: each.ratio for place, each in enumerate(headlines) if each.device == device}
        axes.bar_label(axes.barh(list(own), list(own.values()), color=colour, label=label), fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(headlines)), [each.title for each in headlines])
    axes.invert_yaxis()
    axes.set_xlabel("the best peer's time over Tenon's (longer is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(ROOT / "docs/speed.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", nargs="?", help="without one, only the README is renewed")
    if name := parser.parse_args().name:
        output = sys.stdin.read()
        write_table(name, "\n".join(re.findall(r"^\|.*", output, re.MULTILINE)) or from_peers(output))
    headlines = [headline(*each) for each in HEADLINES]
    rows = [
        [
            f"{DEVICES[each.device][0]}: {each.title}",
            each.own,
            f"**{each.theirs}**" if each.ratio < 1 else each.theirs,
            each.peer,
        ]
        for each in headlines
    ]
    write_table("headline", markdown(["ms", "Tenon", "The best peer", "which is"], rows))
    draw(headlines)


if __name__ == "__main__":
    main()
