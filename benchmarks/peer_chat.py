#!/usr/bin/env python3
"""Sets SmolLM2-135M in Tenon beside llama.cpp, whose programs must be on the PATH, at 16, 8.5 and 4.5 bits.

BENCH_CHAT is the program that the CMake target bench_chat builds, with -DTENON_EXAMPLES=ON and -DTENON_BENCHMARKS=ON.

For perplexity, Newton's Opticks is in the public domain. Debian's golang-1.19-src installs it as
/usr/share/go-1.19/src/testdata/Isaac.Newton-Opticks.txt.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from peer_gguf import write_gguf

THREADS = len(os.sched_getaffinity(0))


class Workload(NamedTuple):
    """Counts of tokens. `depth` are in the cache already."""

    prompt: int = 0
    generated: int = 0
    depth: int = 0


WORKLOADS = {
    "generate_at_32": Workload(generated=64, depth=32),
    "generate_at_8000": Workload(generated=64, depth=8000),
    "prompt_512": Workload(prompt=512),
}


def run(*command: object) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{command[0]} failed: {result.stderr[-2000:]}")
    return result


def gguf_files(model: Path, out: Path) -> dict[int, list[Path]]:
    """Writes them in `out`, and returns those of each precision. Every matrix has that precision, the embedding too."""
    paths = {kind: out / f"{kind}.gguf" for kind in ("BF16", "F16", "Q8_0", "Q4_0")}
    for kind in ("BF16", "F16"):
        write_gguf(model, paths[kind], kind)
    for kind in ("Q8_0", "Q4_0"):
        run("llama-quantize", "--pure", paths["BF16"], paths[kind], kind, THREADS)
    return {16: [paths["BF16"], paths["F16"]], 8: [paths["Q8_0"]], 4: [paths["Q4_0"]]}


def tokens_a_second(files: list[Path], workload: Workload, repetitions: int = 5) -> float:
    """The median of the repetitions, for the best of the files with flash attention on or off.

    llama-bench feeds random tokens rather than choosing, and keeps its cache in float16, its default.
    """
    flags = f"--n-prompt {workload.prompt} --n-gen {workload.generated} --n-depth {workload.depth} --flash-attn on,off"
    flags += f" --repetitions {repetitions} --threads {THREADS} --output json"
    outputs = (run("llama-bench", "--model", file, *flags.split()).stdout for file in files)
    return max(float(statistics.median(each["samples_ts"])) for output in outputs for each in json.loads(output))


def perplexity(file: Path, text: Path, chunks: int = 16) -> float:
    """The text's first tokens are cut into chunks of 512, and the last 255 of each are scored."""
    flags = f"--ctx-size 512 --batch-size 512 --chunks {chunks} --threads {THREADS}"
    log = run("llama-perplexity", "--model", file, "--file", text, *flags.split()).stderr
    found = re.search(r"Final estimate: PPL = ([\d.]+)", log)
    if not found:
        raise RuntimeError(f"llama-perplexity gave no estimate for {text}: {log[-2000:]}")
    return float(found[1])


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_table(
    own: list[Path], files: dict[int, list[Path]], workloads: list[str], text: Path | None, chunks: int
) -> None:
    """`own` is the start of Tenon's command. The two take turns."""
    headings = ["Tenon; llama.cpp", *(f"{name}, tokens/s" for name in workloads), *(["perplexity"] if text else [])]
    print_row(*headings)
    print_row(*("---" for _ in headings))
    for bits, paths in files.items():
        cells = []
        for name in workloads:
            ours = float(run(*own, bits, "speed", *WORKLOADS[name]).stdout)
            theirs = tokens_a_second(paths, WORKLOADS[name])
            cells.append(f"{ours:.0f}; {theirs:.0f} ({ours / theirs:.2f})")
        if text:
            ours = float(run(*own, bits, "perplexity", text, chunks).stdout)
            cells.append(f"{ours:.3f}; {perplexity(paths[0], text, chunks):.3f}")
        print_row(f"{bits} bits", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenon", type=Path, metavar="BENCH_CHAT")
    parser.add_argument("model", type=Path, metavar="MODEL_FOLDER")
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="only this one")
    parser.add_argument("--text", type=Path, help="also give the perplexity on this file")
    parser.add_argument("--chunks", type=int, default=16, help="of 512 tokens, for the perplexity")
    arguments = parser.parse_args()
    for program in ("llama-bench", "llama-quantize", "llama-perplexity"):
        if not shutil.which(program):
            parser.error(f"put a {program} built for this processor on the PATH")
    if arguments.text and not arguments.text.is_file():
        parser.error(f"there is no file {arguments.text}")
    if arguments.chunks < 1:
        parser.error("--chunks needs a number from 1")

    try:
        with tempfile.TemporaryDirectory() as folder:
            files = gguf_files(arguments.model, Path(folder))
            own = [arguments.tenon.resolve(), arguments.model]
            print_table(own, files, arguments.workload or list(WORKLOADS), arguments.text, arguments.chunks)
    except (OSError, RuntimeError, ValueError) as failure:
        sys.exit(f"error: {failure}")


if __name__ == "__main__":
    main()
