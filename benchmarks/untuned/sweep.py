#!/usr/bin/env python3
"""Writes the sweep's sources, or times each case of its table beside PyTorch and its floor, and prints the worst first.

`backward` is the forward pass and the gradients of all floating operands. The floor is the longer of two times: that of
a copy of as many bytes as the op must read and write, and that of its products at the rate of a large one.
"""

import argparse
import dataclasses
import functools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean

import bridge
import torch
from operands import Operand, Row
from race import distance, race, repeated, replayed, spread, summary, turn
from table import ROWS
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-7, torch.bfloat16: 3e-2, torch.float16: 4e-3}
TF32_TOLERANCE = 4e-3
BURSTS = {"cpu": (0.001, 5, 2), "cuda": (0.0003, 3, 2)}
OPENERS_IN_A_FILE = 100


@dataclasses.dataclass
class Case:
    row: Row
    operands: Sequence[Operand]
    dtype: torch.dtype
    is_backward: bool

    def derived(self) -> list[int]:
        return [n for n, each in enumerate(self.operands) if each.dtype is None and each.has_gradient]

    def signature(self) -> list[tuple[torch.dtype, list[object]]]:
        static = self.row.static_axes
        return [
            (
                each.dtype or self.dtype,
                [n if axis in static.get(place, ()) else "dynamic" for axis, n in enumerate(each.extents)],
            )
            for place, each in enumerate(self.operands)
        ]

    def key(self) -> str:
        return f"{self.row.source} {self.signature()} {self.derived() if self.is_backward else ''}".replace('"', "")

    def opener(self) -> str:
        """The gradient's seed is the last argument, and has the shape of the result."""
        names = "abcde"[: len(self.operands)]
        parameters = ", ".join(f"[[maybe_unused]] auto {name}" for name in names)
        arguments = [bridge.argument(place, *each) for place, each in enumerate(self.signature())]
        function = f"[]({parameters}) {{ return std::tuple({self.row.source}); }}"
        if self.is_backward:
            gradients = "".join(f", gradient(total, {names[n]})" for n in self.derived())
            body = f"auto y = {self.row.source}; auto total = sum(y * seed); return std::tuple(y{gradients});"
            forward = f"inference(backend::best, {function})({', '.join(arguments)})"
            seed = f"operand<const {bridge.CPP_TYPES[self.dtype]}, first_shape<decltype({forward})>>"
            arguments.append(f"{seed}::over(arrays[{len(arguments)}])")
            function = f"[]({parameters}, auto seed) {{ {body} }}"
        kind = "training" if self.is_backward or self.row.needs_training else "inference"
        return bridge.opener(self.key(), f"{kind}(backend::best, {function}, options())", arguments)


def cases_of(row: Row, types: list[torch.dtype]) -> Iterator[Case]:
    for given in row.cases:
        operands = [given] if isinstance(given, Operand) else given
        for dtype in types if any(each.dtype is None for each in operands) else types[:1]:
            yield (case := Case(row, operands, dtype, False))
            if row.has_gradient and case.derived():
                yield dataclasses.replace(case, is_backward=True)


@functools.cache
def seconds_a_byte(device: str, bits: int) -> float:
    a, b = torch.zeros(2, 2**bits // 8, device=device)
    step = functools.partial(torch.neg, a, out=b)
    return race({"": repeated(step if device == "cpu" else replayed(step))}, *BURSTS[device])[""] / (1 << bits)


@functools.cache
def seconds_a_flop(device: str, dtype: torch.dtype) -> float:
    side = 768 if device == "cpu" else 4096
    a = torch.randn(side, side, device=device).to(dtype if device == "cuda" or dtype.itemsize > 2 else torch.float32)
    return race({"": repeated(lambda: a @ a)}, *BURSTS[device])[""] / (2 * side**3)


def twin_of(case: Case, inputs: list[Tensor]) -> Callable[[], list[Tensor]]:
    """A last input past the operands is the seed."""
    if not case.is_backward:
        return lambda: [case.row.twin(*inputs)]
    leaves = [each.detach().requires_grad_(n in case.derived()) for n, each in enumerate(inputs[:-1])]
    derived = [leaves[n] for n in case.derived()]

    def step() -> list[Tensor]:
        y = case.row.twin(*leaves)
        gradients = torch.autograd.grad(y, derived, inputs[-1])
        # Tenon writes each result to memory of its own, so a mere view of the seed is copied.
        seed = inputs[-1].untyped_storage().data_ptr()
        views = [0 in each.stride() or each.untyped_storage().data_ptr() == seed for each in gradients]
        return [y.detach(), *(each.clone() if view else each for each, view in zip(gradients, views, strict=True))]

    return step


def least_step(found: Tensor) -> float:
    """That of float16's subnormal numbers, over the largest one found: the gradient of a long mean is among them."""
    is_coarse = found.dtype == torch.float16 and found.numel() > 0
    return 2**-24 / max(float(found.abs().max()), 2**-20) if is_coarse else 0


def check(case: Case, found: list[Tensor], expected: list[Tensor], tolerance: float) -> None:
    pairs = list(zip(found, expected, strict=True))
    for a, b in pairs[:1] if case.row.has_ties and case.dtype != torch.float64 else pairs:
        if case.row.is_random:
            error = distance(a.double().square().mean(), b.double().square().mean()) - 8 / b.numel() ** 0.5 - 0.1
        else:
            error = distance(a, b.to(a.dtype)) - least_step(a)
        if not error <= max(tolerance, TOLERANCES.get(a.dtype, 0)):
            raise RuntimeError(f"it is wrong by {error:.2g}")


@dataclasses.dataclass
class Outcome:
    group: str
    element: str
    title: str
    tenon: float
    peer: float
    floor: float
    steps: str


def time_case(settings: argparse.Namespace, group: str, case: Case, title: list[str]) -> Outcome | None:
    """Nothing, if PyTorch lacks the op in this type."""
    device = settings.device
    with turn():
        torch.manual_seed(0)
        inputs = [each.make(device, case.dtype) for each in case.operands]
        if case.row.has_ties and case.dtype == torch.float64:  # they were drawn in float
            inputs = [x + 1e-9 * torch.rand_like(x) for x in inputs]
        title += ["x".join(map(str, x.shape)) + ("" if x.is_contiguous() else "L") for x in inputs]
        try:
            if case.is_backward:
                inputs.append(torch.rand_like(case.row.twin(*inputs)))
            peer = twin_of(case, inputs)
            with FlopCounterMode(display=False) as counter:
                like = peer()
        except (NotImplementedError, RuntimeError):
            return None
        wider = torch.float32 if case.dtype.itemsize == 2 else torch.float64
        # Row-major, since PyTorch's gradient of a padded average pooling is wrong for channels last on the GPU.
        expected = twin_of(case, [(x.to(wider) if x.is_floating_point() else x).contiguous() for x in inputs])()
    program = bridge.Program(settings.library, case.key(), inputs, like)
    program.prepare()
    with turn():
        program()
        flops = counter.get_total_flops()
        rounds = flops > 0 and device == "cuda" and case.dtype == torch.float32
        check(case, program.results, expected, TF32_TOLERANCE if rounds else TOLERANCES[case.dtype])
        as_graph = device == "cuda" and not case.row.waits
        seconds = race({"tenon": program, "peer": repeated(replayed(peer) if as_graph else peer)}, *BURSTS[device])
        written, read = (sum(each.nbytes for each in some) for some in (program.results, inputs))
        moved = written + (min(read, written) if case.row.is_sparse else read)
        floor = moved * seconds_a_byte(device, max(moved.bit_length(), 20))
        floor = max(floor, flops and flops * seconds_a_flop(device, case.dtype))
        steps = program.measure() if settings.describe else ""
    return Outcome(group, title[2], " ".join(title), seconds["tenon"], seconds["peer"], floor, steps)


def time_row(settings: argparse.Namespace, place: int) -> list[Outcome | str]:
    """A text is a failure."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    group, row = ROWS[place]
    outcomes: list[Outcome | str] = []
    for case in cases_of(row, settings.types):
        kind = bridge.CPP_TYPES[case.signature()[0][0]].removeprefix("std::")
        title = [row.source, "backward" if case.is_backward else "forward", kind]
        try:
            if outcome := time_case(settings, group, case, title):
                outcomes.append(outcome)
        except RuntimeError as failure:
            outcomes.append(f"FAILED {' '.join(title)}: {str(failure)[:200]}")
        if settings.device == "cuda":
            torch.cuda.synchronize()  # a fault of the device ends the process
            if torch.cuda.memory_reserved() > 3 << 30:
                torch.cuda.empty_cache()
    return outcomes


def write(folder: Path, device: str, cases: list[Case]) -> None:
    openers = list({case.key(): case.opener() for case in cases}.values())
    parts = {
        folder / f"{device}_{start}.cpp": openers[start : start + OPENERS_IN_A_FILE]
        for start in range(0, len(openers), OPENERS_IN_A_FILE)
    }
    folder.mkdir(parents=True, exist_ok=True)
    for old in set(folder.glob(f"{device}_*.cpp")) - set(parts):
        old.unlink()
    for path, some in parts.items():
        bridge.write_source(path, [Path(__file__).resolve().with_name("bridge.hpp")], some)


def print_table(outcomes: list[Outcome]) -> None:
    """A case is tiny if its floor is 0.2 us or less."""
    print("\n| PyTorch's time over Tenon's | Cases | Geometric mean | Without tiny shapes | Cases below 0.8 |")
    print("|---|--:|--:|--:|--:|")
    kinds = [bridge.CPP_TYPES[dtype] for dtype in TOLERANCES]
    parts = {f"`{kind}`": [each for each in outcomes if each.element == kind] for kind in kinds}
    for title, some in (parts | {"all, with whole numbers": outcomes}).items():
        if large := [each.peer / each.tenon for each in some if each.floor > 2e-7]:
            ratios = [each.peer / each.tenon for each in some]
            means = f"{geometric_mean(ratios):.2f} | {geometric_mean(large):.2f}"
            print(f"| {title} | {len(some)} | {means} | {sum(each < 0.8 for each in ratios)} |")


def main() -> None:
    types = {name: dtype for dtype, name in bridge.CPP_TYPES.items() if dtype in TOLERANCES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=list(BURSTS))
    parser.add_argument("folder", type=Path, help="of the sources")
    parser.add_argument("names", nargs="*", default=[""], help="patterns for a row's C++ or its group")
    parser.add_argument("--write", action="store_true", help="writes the sources")
    parser.add_argument("--library", type=Path, help="built from those")
    parser.add_argument("--types", default=",".join(types), type=lambda text: [types[n] for n in text.split(",")])
    parser.add_argument("--describe", type=Path, help="a file for Tenon's steps and their times")
    parser.add_argument("--jobs", type=int, default=1, help="processes, for a GPU")
    settings = parser.parse_intermixed_args()
    chosen = [n for n, (group, row) in enumerate(ROWS) if re.search("|".join(settings.names), f"{row.source} {group}")]
    if not chosen:
        parser.error(f"no row matches {' or '.join(settings.names)}")
    if settings.write:
        write(settings.folder, settings.device, [case for n in chosen for case in cases_of(ROWS[n][1], settings.types)])
        return

    found = spread(functools.partial(time_row, settings), chosen, settings.jobs)
    outcomes = sorted((each for each in found if isinstance(each, Outcome)), key=lambda each: each.peer / each.tenon)
    print("ratio  Tenon, us  PyTorch, us  floor, us")
    for each in outcomes:
        times = f"{1e6 * each.tenon:10.1f} {1e6 * each.peer:12.1f} {1e6 * each.floor:10.1f}"
        print(f"{each.peer / each.tenon:5.2f} {times}  {each.title}")
    if settings.describe:
        settings.describe.write_text("".join(f"## {each.title}\n{each.steps}" for each in outcomes))
    for group in dict.fromkeys(ROWS[n][0] for n in chosen):
        print(f"{group}: {summary((each.peer / each.tenon for each in outcomes if each.group == group), 0.8)}")
    print_table(outcomes)
    sys.exit("\n".join(each for each in found if isinstance(each, str)) or None)


if __name__ == "__main__":
    main()
