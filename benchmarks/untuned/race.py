"""Times contenders in turns, and spreads the jobs of a GPU over processes that take turns on it."""

import contextlib
import math
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

import torch

Runs = Callable[[int], object]
Job = TypeVar("Job")
Result = TypeVar("Result")


class Turn:
    """Whoever holds the lock has the device to itself."""

    lock: contextlib.AbstractContextManager[object] = contextlib.nullcontext()


def repeated(step: Callable[[], object]) -> Runs:
    def run(count: int) -> None:
        for _ in range(count):
            step()

    return run


def replayed(step: Callable[[], object]) -> Callable[[], object]:
    """As a CUDA graph."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step()
        step()
        graph.capture_begin()
        try:
            step()
        finally:
            graph.capture_end()
    torch.cuda.synchronize()
    return graph.replay


def seconds_for(runs: Runs, count: int) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else tuple  # type: ignore[no-untyped-call]
    wait()
    start = time.perf_counter()
    runs(count)
    wait()
    return (time.perf_counter() - start) / count


def race(contenders: Mapping[str, Runs], burst: float, bursts: int, rounds: int) -> dict[str, float]:
    """The seconds of one run: the least mean over any burst. The contenders are warm.

    A turn is several bursts, since the threads of the one before still spin during the first.
    """
    best = {name: seconds_for(runs, 1) for name, runs in contenders.items()}
    for _ in range(rounds):
        for name, runs in contenders.items():
            for _ in range(bursts if best[name] < 10 * burst else 1):
                best[name] = min(best[name], seconds_for(runs, math.ceil(burst / best[name])))
    return best


def adopt(lock: contextlib.AbstractContextManager[object]) -> None:
    Turn.lock = lock
    torch.set_num_threads(2)


def spread(work: Callable[[Job], Result], jobs: Sequence[Job], processes: int) -> Iterator[Result]:
    if processes == 1:
        yield from map(work, jobs)
        return
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, adopt, (context.Lock(),)) as pool:
        yield from pool.map(work, jobs)


def distance(found: torch.Tensor, expected: torch.Tensor) -> float:
    """max|a - b| / max|b|"""
    if expected.numel() == 0:
        return 0.0
    wide = torch.float64 if expected.dtype.itemsize == 8 else torch.float32
    a, b = found.detach().to(wide), expected.detach().to(wide)
    return float(torch.where(a == b, 0, a - b).abs().max() / b.nan_to_num(0, 0, 0).abs().max().clamp_min(1e-30))


def summary(ratios: Iterable[float], goal: float) -> str:
    every = list(ratios)
    short = sum(each < goal for each in every)
    return f"geometric mean {statistics.geometric_mean(every):.2f}, least {min(every):.2f}, {short} of {len(every)} below {goal}"
