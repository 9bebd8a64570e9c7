#!/usr/bin/env python3
"""Draws docs/gpu-speed.svg from the first table of docs/gpu-speed.md."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {"Tenon": "#1b6ca8", "Tenon with `.autotune`": "#8fbfe3", "`torch.compile`": "#e08a2e", "JAX": "#8a8a8a"}


def main() -> None:
    table = next(part for part in (DOCS / "gpu-speed.md").read_text().split("\n\n") if part.startswith("| ms "))
    heading, _, *lines = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
    rows = [dict(zip(heading, line, strict=True)) for line in lines]
    rows = [row for row in rows if row["`torch.compile`"]]

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tenon"})
    figure, axes = plt.subplots(figsize=(7.5, 6.5), layout="constrained")
    for offset, (name, colour) in enumerate(COLOURS.items()):
        timed = {place: row for place, row in enumerate(rows) if row[name]}
        ratios = [float(row[name]) / float(row["Tenon"]) for row in timed.values()]
        bars = axes.barh(
            [place + 0.22 * offset for place in timed], ratios, 0.2, color=colour, label=name.replace("`", "")
        )
        if offset > 0:
            axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
    axes.set_yticks([place + 0.33 for place in range(len(rows))], [row["ms"].strip("`") for row in rows])
    axes.invert_yaxis()
    axes.set_xlabel("time over Tenon's, on one H100 (shorter is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(DOCS / "gpu-speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
