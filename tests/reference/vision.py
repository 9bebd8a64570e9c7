"""Resizing, sampling, and boxes."""

import torch
import torch.nn.functional as F
from cases import Case, Drawn, Inputs, between
from torchvision import ops

IMAGES: list[Inputs] = [[(2, 3, 5, 7)], [(1, 20, 13, 22)], [(1, 1, 2, 2)]]
SAMPLED: list[Inputs] = [
    [(2, 3, 5, 7), between(-1.6, 1.6, (2, 4, 6, 2))],
    [(1, 20, 1, 3), between(-4, 4, (1, 3, 2, 2))],
]


def boxes(count: int, side: float) -> torch.Tensor:
    corners = side * (1.2 * torch.rand(count, 2) - 0.2)
    return torch.cat([corners, corners + side * torch.rand(count, 2) / 2], 1)


def regions(count: int) -> Drawn:
    return Drawn((count, 5), lambda _: torch.cat([torch.randint(2, (count, 1)), boxes(count, 24)], 1), False)


def resized(**options: object) -> Case:
    return lambda x: F.interpolate(x, **options), IMAGES  # type: ignore[arg-type]


CASES: dict[str, Case] = {
    "nearest_fraction": resized(scale_factor=(1.5, 0.7)),
    "linear_fraction": resized(scale_factor=1.5, mode="bilinear"),
    "linear_sizes": (lambda x: F.interpolate(x, (x.shape[3] + 1, 4), mode="bilinear"), IMAGES),
    "linear_antialias": resized(size=(3, 8), mode="bilinear", antialias=True),
    "bicubic": resized(scale_factor=(2, 1.3), mode="bicubic"),
    "bicubic_corners": resized(size=(9, 4), mode="bicubic", align_corners=True),
    "bicubic_antialias": resized(scale_factor=(0.6, 1.7), mode="bicubic", antialias=True),
    "grid_sample": (lambda x, grid: F.grid_sample(x, grid, align_corners=False), SAMPLED),
    "grid_border": (lambda x, grid: F.grid_sample(x, grid, "bilinear", "border", True), SAMPLED),
    "grid_reflection": (lambda x, grid: F.grid_sample(x, grid, "bilinear", "reflection", False), SAMPLED),
    "grid_nearest": (lambda x, grid: F.grid_sample(x, grid, "nearest", "reflection", True), SAMPLED),
    "affine_grid": (lambda theta: F.affine_grid(theta, [2, 1, 3, 5], False), [[(2, 2, 3)]]),
    "affine_corners": (lambda theta: F.affine_grid(theta, [2, 1, 3, 5], True), [[(2, 2, 3)]]),
    "roi_align": (
        lambda x, b: ops.roi_align(x, b, (2, 3), 0.5),
        [[(2, 3, 9, 13), regions(7)], [(2, 70, 12, 12), regions(40)]],
    ),
    "roi_aligned": (lambda x, b: ops.roi_align(x, b, 3, 0.5, 2, aligned=True), [[(2, 3, 9, 13), regions(7)]]),
}


def numbers() -> dict[str, torch.Tensor]:
    found, scores = boxes(300, 20), torch.rand(300)
    return {"nms/boxes": found, "nms/scores": scores, "nms/kept": ops.nms(found, scores, 0.2)}
