#!/usr/bin/env python3
"""Times PyTorch eager on the ops of ops.cpp: peer_ops.py cpu|cuda."""

import sys
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.benchmark import Timer
from torchvision.ops import nms, roi_align


def matrices(count: int, side: int) -> Tensor:
    a = torch.rand(count, side, side)
    return a + a.mT + 2 * side * torch.eye(side)


def boxes(count: int) -> Tensor:
    corners = torch.rand(count, 2) * 32
    return torch.cat([corners, corners + 4 + 28 * torch.rand(count, 2)], 1)


def scan(sequence: Tensor) -> Tensor:
    states = [torch.zeros_like(sequence[0])]
    for x in sequence:
        states.append(torch.add(x, states[-1], alpha=0.9))
    return torch.stack(states[1:])


def workloads() -> dict[str, tuple[Callable[..., object], list[object]]]:
    rand, randint = torch.rand, torch.randint
    return {
        "cumsum_rows": (torch.cumsum, [rand(4000, 500), 1]),
        "cumsum_long": (torch.cumsum, [rand(1, 2000000), 1]),
        "sort_rows": (torch.sort, [rand(2000, 200)]),
        "sort_long": (torch.sort, [rand(1, 500000)]),
        "searchsorted": (torch.searchsorted, [rand(256, 1000).sort().values, rand(256, 4000)]),
        "rfft_rows": (torch.fft.rfft, [rand(3000, 400)]),
        "rfft_long": (torch.fft.rfft, [rand(4, 65536)]),
        "inverse_4": (torch.linalg.inv_ex, [matrices(20000, 4)]),
        "inverse_100": (torch.linalg.inv_ex, [matrices(16, 100)]),
        "cholesky_4": (torch.linalg.cholesky_ex, [matrices(20000, 4)]),
        "cholesky_100": (torch.linalg.cholesky_ex, [matrices(16, 100)]),
        "index_add": (torch.index_add, [rand(10000, 64), 0, randint(10000, [100000]), rand(100000, 64)]),
        "embedding_bag": (F.embedding_bag, [randint(100000, [2048, 30]), rand(100000, 64)]),
        "unfold": (F.unfold, [rand(8, 32, 56, 56), 3]),
        "bicubic": (F.interpolate, [rand(8, 3, 200, 200), None, 2, "bicubic"]),
        "grid_sample": (F.grid_sample, [rand(8, 32, 64, 64), rand(8, 64, 64, 2) * 2 - 1, "bilinear", "zeros", False]),
        "roi_align": (roi_align, [rand(1, 256, 64, 64), F.pad(boxes(300), [1, 0]), 7]),
        "nms": (nms, [boxes(2000), rand(2000), 0.5]),
        "ctc_loss": (
            lambda x, *rest: F.ctc_loss(x.log_softmax(2), *rest),
            [rand(200, 32, 40), randint(1, 40, [32, 30]), [200] * 32, [30] * 32],
        ),
        "scan": (scan, [rand(500, 16, 256)]),
    }


def main() -> None:
    torch.set_default_device(sys.argv[1])
    all_workloads = workloads()
    torch.set_default_device(None)
    for name, (function, arguments) in sorted(all_workloads.items()):
        timer = Timer("f(*x)", globals={"f": function, "x": arguments}, num_threads=torch.get_num_threads())
        print(f"{name} pytorch {timer.blocked_autorange(min_run_time=0.4).median * 1e3:.6f} ms", flush=True)


if __name__ == "__main__":
    main()
