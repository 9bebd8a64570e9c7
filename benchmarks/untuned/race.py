"""Times contenders in turns, and spreads the jobs of a GPU over processes that take turns on it."""

import contextlib
import fcntl
import functools
import math
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import TypeVar

import torch

Runs = Callable[[int], object]
Job = TypeVar("Job")
Result = TypeVar("Result")


@contextlib.contextmanager
def turn(kind: int = fcntl.LOCK_EX) -> Iterator[None]:
    """With the device to itself, among the processes of one run. A shared turn only keeps out those."""
    with open(__file__) as file:
        fcntl.flock(file, kind)
        yield


def repeated(step: Callable[[], object]) -> Runs:
    def run(count: int) -> None:
        for _ in range(count):
            step()

    return run


@functools.cache
def side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


def replayed(step: Callable[[], object]) -> Callable[[], object]:
    """As a CUDA graph."""
    graph, stream = torch.cuda.CUDAGraph(), side_stream()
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

    On the CPU a turn starts with a rest, since OpenMP's threads spin for some milliseconds after their last work.
    """
    best = {name: seconds_for(runs, 1) for name, runs in contenders.items()}
    for _ in range(rounds):
        for name, runs in contenders.items():
            time.sleep(0 if torch.cuda.is_initialized() else 0.008)  # type: ignore[no-untyped-call]
            for _ in range(bursts if best[name] < 10 * burst else 1):
                best[name] = min(best[name], seconds_for(runs, math.ceil(burst / best[name])))
    return best


def spread(work: Callable[[Job], list[Result]], jobs: Sequence[Job], processes: int) -> list[Result | str]:
    """A job whose process dies gives a text, and the others go on."""
    if processes == 1:
        return [each for job in jobs for each in work(job)]
    waiting, results = list(jobs)[::-1], list[Result | str]()

    def serve() -> None:
        process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), torch.set_num_threads, (2,))
        with process, contextlib.suppress(IndexError):
            while not (failure := (done := process.submit(work, job := waiting.pop())).exception()):
                results.extend(done.result())
            results.append(f"FAILED {job}: {failure!r}")
        if waiting:
            serve()

    with ThreadPoolExecutor(processes) as threads:
        for each in [threads.submit(serve) for _ in range(processes)]:
            each.result()
    return results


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
    mean = statistics.geometric_mean(every)
    return f"geometric mean {mean:.2f}, least {min(every):.2f}, {short} of {len(every)} below {goal}"
