#!/usr/bin/env python3
"""Has two ranks of Tenon, on one core each, take turns with two of PyTorch's DistributedDataParallel on gloo."""

import argparse
import functools
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from peer_models import lenet
from peers import alternate, channels_last, keep_freed_blocks, milliseconds_printed, seconds_each, training
from torch import distributed, nn

RANKS = 2
LAUNCH = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "--bind-to", "hwthread", "-n", str(RANKS)]
WORKLOADS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...], int]] = {
    "lenet_train": (lenet, (128 // RANKS, 1, 28, 28), 10),
    "resnet18_train": (torchvision.models.resnet18, (16 // RANKS, 3, 224, 224), 1000),
}


def be_a_rank(name: str, mode: str, store: str) -> None:
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    keep_freed_blocks()
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    make, shape, classes = WORKLOADS[name]
    model = make()
    x = channels_last(model, torch.randn(shape))
    shared = nn.parallel.DistributedDataParallel(model, broadcast_buffers=False, gradient_as_bucket_view=True)
    step = training(shared, x, torch.randint(classes, shape[:1]), mode)

    def slowest(count: int) -> float:
        distributed.barrier()
        seconds = torch.tensor(seconds_each(step, "cpu", count))
        distributed.all_reduce(seconds, distributed.ReduceOp.MAX)
        return seconds.item()

    slowest(2)
    count = max(1, round(0.2 / slowest(2)))
    median = statistics.median(slowest(count) for _ in range(7))
    if rank == 0:
        print(f"{name} {mode} {1e3 * median:.6f} ms", flush=True)
    distributed.barrier()
    os._exit(0)  # gloo's destructor can wait for ever on a thread that wants the interpreter's lock


def milliseconds_in_pytorch(name: str, mode: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        store = str(Path(folder, "store"))
        return milliseconds_printed([*LAUNCH, sys.executable, "-W", "ignore", __file__, name, mode, store])


def main() -> None:
    if "OMPI_COMM_WORLD_RANK" in os.environ:
        be_a_rank(*sys.argv[1:])
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the CMake target bench_ranks_cpu")
    parser.add_argument("--rounds", type=int, default=3, help="how often each takes its turn")
    arguments = parser.parse_args()
    for name in WORKLOADS:
        timers: dict[str, Callable[[], float]] = {
            "tenon": functools.partial(milliseconds_printed, [*LAUNCH, arguments.program, name])
        }
        for mode in ("eager", "compile"):
            timers[mode] = functools.partial(milliseconds_in_pytorch, name, mode)
        alternate(name, timers, arguments.rounds)


if __name__ == "__main__":
    main()
