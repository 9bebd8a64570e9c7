#!/usr/bin/env python3
"""Imports the zoo's models, or times them beside the peers: inference at a batch of 1 and at a large one, and training.

The CPU works in float. The GPU works in bfloat16, and trains in mixed precision.
"""

import argparse
import copy
import dataclasses
import fcntl
import io
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import bridge
import torch
from models import UNSEEN, ZOO, made
from race import Runs, distance, race, repeated, replayed, seconds_for, spread, summary, turn
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent), str(HERE.parents[1] / "tools/import")]

ENTRIES = ZOO | UNSEEN["cpu"] | UNSEEN["cuda"]
USES = ("infer_1", "infer", "train")
PRECISION = {"cpu": torch.float32, "cuda": torch.bfloat16}
PEERS = {"cpu": "eager,ort,openvino", "cuda": "compile"}
LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


def write(name: str, device: str, folder: Path) -> None:
    """Of the weights it keeps only the importer's own constants, since the others can be made again."""
    from tenon_import import convert

    examples = tuple(draw(2) for draw in ENTRIES[name].inputs)
    if not (folder / f"{name}.hpp").exists():
        module = made(ENTRIES[name])
        with tempfile.TemporaryDirectory() as out:
            header = convert(
                module, examples, out, name, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}] * len(examples)
            )
            stored, own = load_file(header.with_suffix(".safetensors")), module.state_dict()
            constants = {key: each for key, each in stored.items() if key not in own}
            save_file(constants, folder / f"{name}.constants", {"keys": json.dumps(list(stored))})
            shutil.copy(header, folder)
    types = [PRECISION[device] if each.is_floating_point() else each.dtype for each in examples]
    arguments = [bridge.argument(n, types[n], ["dynamic", *each.shape[1:]]) for n, each in enumerate(examples)]
    openers = [
        bridge.opener(f"{name}_{use}", f"{program}<struct ::{name}>(weights)", arguments)
        for use, program in (("infer", "predicting"), ("train", "learning"))
    ]
    bridge.write_source(folder / f"{device}_{name}.cpp", [HERE / "zoo.hpp", f"{name}.hpp"], openers)


def save_weights(module: nn.Module, constants: Path, path: Path) -> None:
    known = module.state_dict() | load_file(constants)
    with safe_open(constants, "pt") as file:
        save_file({key: known[key].contiguous().clone() for key in json.loads(file.metadata()["keys"])}, path)


def predicting(module: nn.Module, inputs: list[Tensor], mode: str) -> Callable[[], Tensor]:
    # Leaving evaluation makes a model forget what it has cached in another type.
    model = copy.deepcopy(module).train().eval().to(PRECISION[inputs[0].device.type])
    return torch.no_grad()(partial(torch.compile(model) if mode == "compile" else model, *inputs))


def learning(module: nn.Module, inputs: list[Tensor], mode: str) -> Callable[[], Tensor]:
    model, on_gpu = copy.deepcopy(module).train(), inputs[0].is_cuda
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True, capturable=on_gpu)

    def plain_loss() -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=on_gpu, cache_enabled=False):
            return (model(*inputs).float() - 1).square().mean()  # type: ignore[no-any-return]

    loss_of = torch.compile(plain_loss) if mode == "compile" else plain_loss

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = loss_of()
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.detach()

    return step


def exported(module: nn.Module, inputs: list[Tensor], modes: list[str]) -> dict[str, Runs]:
    from peers import in_onnx_runtime, in_openvino

    feed = {f"input{n}": each.contiguous().numpy() for n, each in enumerate(inputs)}
    graph = io.BytesIO()
    try:
        torch.onnx.export(module, tuple(inputs), graph, input_names=list(feed), dynamo=False)  # type: ignore[arg-type]
    except torch.onnx.errors.UnsupportedOperatorError:
        program = torch.onnx.export(module, tuple(inputs), input_names=list(feed), verbose=False)
        graph = io.BytesIO(program.model_proto.SerializeToString())  # type: ignore[union-attr]
    engines: dict[str, Callable[..., Callable[[], object]]] = {"ort": in_onnx_runtime, "openvino": in_openvino}
    return {mode: repeated(engines[mode](graph.getvalue(), [feed])) for mode in modes}


def expectations(module: nn.Module, inputs: list[Tensor], trains: bool) -> tuple[list[Tensor], float]:
    """The results of the first calls, and how far from them Tenon's may be."""
    if trains:
        step = learning(module, inputs, "eager")
        losses = [step(), step()]
        # With dropout, another first step has another loss.
        is_exact = not inputs[0].is_cuda and learning(module, inputs, "eager")() == losses[0]
        return losses, 1e-3 if is_exact else 0.05
    with torch.no_grad():
        exact = module(*(each.float() if each.is_floating_point() else each for each in inputs))
    if not inputs[0].is_cuda:
        return [exact], 1e-4
    rounded = predicting(module, inputs, "eager")()
    return [exact], max(3 * distance(rounded, exact), 0.01)


@dataclasses.dataclass
class Outcome:
    name: str
    seconds: dict[str, float]
    first_call: float = 0.0
    steps: str = ""

    def ratio(self) -> float:
        return min(each for name, each in self.seconds.items() if name != "tenon") / self.seconds["tenon"]


def time_use(settings: argparse.Namespace, name: str, use: str, module: nn.Module, weights: Path) -> Outcome:
    entry, device, trains = ENTRIES[name], settings.device, use == "train"
    batch = 1 if use == "infer_1" else entry.cpu_batch if device == "cpu" else entry.gpu_batch
    inputs = [draw(batch) for draw in entry.inputs]
    inputs = [each.to(device, PRECISION[device] if each.is_floating_point() else None) for each in inputs]
    if (layout := LAYOUTS.get(inputs[0].dim())) and inputs[0].shape[-1] > 1:
        if trains and device == "cpu" and entry.trains_row_major:
            layout = torch.contiguous_format
        module.to(memory_format=layout)  # type: ignore[call-overload]
        inputs[0] = inputs[0].contiguous(memory_format=layout)
    outcome, contenders = Outcome(f"{name}_{use}", {}), dict[str, Runs]()
    # Compiling and planning are mostly the host's work, so processes do them side by side. But they also try kernels.
    with turn(fcntl.LOCK_SH):
        for mode in {"eager", "compile"}.intersection(settings.peers):
            torch.compiler.reset()
            step = (learning if trains else predicting)(module, inputs, mode)
            contenders[mode] = repeated(step if device == "cpu" else replayed(step))
        if (others := [each for each in settings.peers if each not in contenders]) and not trains:
            contenders |= exported(module, inputs, others)
        for runs in contenders.values():
            runs(1)
        if settings.library:
            expected, tolerance = expectations(module, inputs, trains)
            like = expected[0] if trains else expected[0].to(PRECISION[device])
            kind = f"{name}_{use.removesuffix('_1')}"
            contenders["tenon"] = program = bridge.Program(settings.library, kind, inputs, [like], str(weights))
            for each in expected:
                outcome.first_call = max(outcome.first_call, seconds_for(program, 1))
                if not (error := distance(program.results[0], each)) <= tolerance:
                    raise RuntimeError(f"it is wrong by {error:.2g}, where {tolerance:.2g} would do")
    with turn():
        outcome.seconds = race(contenders, *((0.03, 3, 2) if device == "cpu" else (0.002, 8, 3)))
        outcome.steps = program.measure() if settings.describe else ""
    return outcome


def time_model(settings: argparse.Namespace, job: tuple[str, list[str]]) -> list[Outcome | str]:
    """A text is a failure."""
    name, uses = job
    torch.backends.cudnn.benchmark = bool(settings.peers)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    module, outcomes = made(ENTRIES[name]), list[Outcome | str]()
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "weights.safetensors")
        save_weights(module, settings.folder / f"{name}.constants", weights)
        for use in uses:
            try:
                outcomes.append(last := time_use(settings, name, use, module.to(settings.device), weights))
                times = (f"{n} {1e3 * t:.3f} ms" for n, t in last.seconds.items())
                print(last.name, *times, f"first call {last.first_call:.1f} s", flush=True)
            except (RuntimeError, AssertionError) as failure:
                outcomes.append(f"FAILED {name}_{use}: {str(failure)[:300]}")
            torch.cuda.empty_cache()
    return outcomes


def report(outcomes: list[Outcome]) -> None:
    titles = dict(zip(USES, ("One sample", "A batch", "Training"), strict=True))
    ratios = {each.name: each.ratio() for each in outcomes}
    uses = [use for use in USES if any(name.endswith(use) for name in ratios)]

    def print_row(title: str, found: list[float | None]) -> None:
        cells = ("" if each is None else f"**{each:.2f}**" if each < 0.995 else f"{each:.2f}" for each in found)
        print(f"| {title} | {' | '.join(cells)} |")

    print(f"\n| Best peer's time over Tenon's | {' | '.join(titles[use] for use in uses)} |\n|---{'|--:' * len(uses)}|")
    for model in sorted(ENTRIES):
        if any(found := [ratios.get(f"{model}_{use}") for use in uses]):
            print_row(f"`{model}`", found)
    print_row(
        f"geometric mean, which is {geometric_mean(ratios.values()):.2f} for all",
        [geometric_mean(ratio for name, ratio in ratios.items() if name.endswith(use)) for use in uses],
    )
    print(f"\n{summary(ratios.values(), 1.0)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=list(PEERS))
    parser.add_argument("folder", type=Path, help="of the imported models")
    parser.add_argument("names", nargs="*", default=list(ZOO), help="models, or `unseen`")
    parser.add_argument("--write", action="store_true", help="imports them and writes their sources")
    parser.add_argument("--library", type=Path, help="built from those; without it, only the peers run")
    parser.add_argument("--peers", help="of eager, compile, ort and openvino, with commas; or none")
    parser.add_argument("--uses", default=",".join(USES))
    parser.add_argument("--times", type=Path, help="keeps the peers' times, for a later run without them")
    parser.add_argument("--describe", type=Path, help="a file for Tenon's steps and their times")
    parser.add_argument("--jobs", type=int, default=1, help="processes, for a GPU")
    settings = parser.parse_intermixed_args()
    names = list(UNSEEN[settings.device]) if settings.names == ["unseen"] else settings.names
    if unknown := [name for name in names if name not in ENTRIES]:
        parser.error(f"no model {unknown[0]}; there are: {' '.join(ENTRIES)}")
    if settings.write:
        settings.folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            write(name, settings.device, settings.folder)
        return

    settings.peers = [each for each in (settings.peers or PEERS[settings.device]).split(",") if each != "none"]
    uses = settings.uses.split(",")
    is_long = "compile" in settings.peers
    jobs = [(name, [use]) for use in uses[::-1] for name in names] if is_long else [(name, uses) for name in names]
    found = spread(partial(time_model, settings), jobs, settings.jobs)
    outcomes = [each for each in found if isinstance(each, Outcome)]
    if settings.times:
        kept = json.loads(settings.times.read_text()) if settings.times.exists() else {}
        for each in outcomes:
            each.seconds = kept[each.name] = kept.get(each.name, {}) | each.seconds
        settings.times.write_text(json.dumps(kept))
    if settings.describe:
        settings.describe.write_text("".join(f"## {each.name}\n{each.steps}" for each in outcomes))
    if compared := [each for each in outcomes if "tenon" in each.seconds and len(each.seconds) > 1]:
        report(compared)
    sys.exit("\n".join(each for each in found if isinstance(each, str)) or None)


if __name__ == "__main__":
    main()
