"""Convolution, pooling and upsampling."""

import torch
import torch.nn.functional as F
from cases import Case, Inputs, Shape

IMAGES: list[Inputs] = [[(2, 3, 5, 7)], [(1, 1, 2, 2)], [(9, 36, 31, 18)]]
ODD_IMAGES: list[Inputs] = [[(2, 19, 10, 12)], [(1, 4, 7, 8)]]
VOLUMES: list[Inputs] = [[(2, 5, 7, 4, 9)], [(1, 8, 3, 2, 5)]]
LINES: list[Inputs] = [[(2, 5, 33)], [(1, 8, 7)]]


def conv_shapes(*rows: tuple[Shape, Shape]) -> list[Inputs]:
    return [[x, w, w[:1]] for x, w in rows]


def residual(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    h = F.conv2d(x, w, padding="same").relu() + x
    return F.conv2d(h, w, padding="same") + h


def pooled(x: torch.Tensor, w: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return F.max_pool2d(F.conv2d(x, w, b).relu(), 3, 2)


CASES: dict[str, Case] = {
    "conv": (
        lambda x, w, b: F.conv2d(x, w, b, padding=1),
        conv_shapes(
            ((2, 3, 7, 5), (4, 3, 3, 3)),
            ((1, 1, 1, 1), (1, 1, 3, 3)),
            ((3, 17, 23, 29), (70, 17, 3, 2)),
            ((2, 96, 6, 5), (136, 96, 3, 3)),
            ((5, 8, 9, 300), (16, 8, 1, 1)),
            ((1, 64, 7, 8), (80, 64, 3, 3)),
            ((3, 32, 22, 19), (48, 32, 3, 3)),
        ),
    ),
    "conv_static": (lambda x, w, b: F.conv2d(x, w, b).relu(), conv_shapes(((2, 4, 9, 6), (8, 4, 3, 2)))),
    "conv_all_options": (
        lambda x, w, b: F.conv2d(x, w, b, stride=(3, 2), padding=(1, 4), dilation=(2, 3), groups=2),
        conv_shapes(((2, 6, 15, 12), (10, 3, 4, 2)), ((1, 2, 2, 1), (2, 1, 2, 3)), ((3, 38, 20, 21), (42, 19, 1, 1))),
    ),
    "conv_same_flipped": (
        lambda x, w, b: F.conv2d(x, w.flip(2, 3), b, padding="same"),
        conv_shapes(((2, 3, 7, 6), (5, 3, 2, 4)), ((2, 3, 7, 6), (5, 3, 3, 1)), ((2, 32, 15, 12), (32, 32, 3, 3))),
    ),
    "conv_1d": (lambda x, w: F.conv1d(x, w, stride=2, groups=3), [[(2, 3, 20), (3, 1, 5)], [(2, 6, 9), (9, 2, 2)]]),
    "conv_3d": (
        lambda x, w, b: F.conv3d(x, w, b, stride=(2, 1, 3), padding=(1, 0, 2)),
        conv_shapes(((2, 3, 6, 5, 9), (4, 3, 3, 2, 4))),
    ),
    "max_pool": (lambda x: F.max_pool2d(x, 2), [[(2, 3, 5, 7)], [(1, 1, 2, 2)], [(9, 36, 31, 18)]]),
    "max_pool_all_options": (
        lambda x: F.max_pool2d(x, (3, 4), (2, 3), (1, 2), (2, 1), ceil_mode=True),
        [[(2, 19, 10, 12)], [(1, 4, 7, 8)]],
    ),
    "max_pool_1d": (lambda x: F.max_pool1d(x, 300, 7), [[(2, 5, 333)]]),
    "max_pool_3d": (lambda x: F.max_pool3d(x, (2, 1, 2), 3), [[(2, 5, 7, 4, 9)]]),
    "residual": (residual, [[(2, 5, 6, 7), (5, 5, 3, 3)], [(2, 8, 6, 7), (8, 8, 2, 2)]]),
    "pooled": (pooled, conv_shapes(((3, 2, 12, 9), (20, 2, 2, 3)))),
    "conv_uneven": (
        lambda x, w, b: F.conv2d(F.pad(x, (0, 2, 3, 1)), w, b, stride=(2, 1)),
        conv_shapes(((2, 3, 7, 6), (5, 3, 4, 3)), ((2, 8, 5, 6), (16, 8, 4, 3))),
    ),
    "conv_depthwise": (lambda x, w, b: F.conv2d(x, w, b, 2, 1, groups=24), conv_shapes(((2, 24, 9, 7), (24, 1, 3, 3)))),
    "conv_depthwise_1d": (
        lambda x, w, b: F.conv1d(x, w, b, dilation=3, groups=32),
        conv_shapes(((2, 32, 700), (32, 1, 5)), ((1, 32, 9), (64, 1, 2))),
    ),
    "conv_dilated_1d": (
        lambda x, w, b: F.conv1d(x, w, b, padding=40, dilation=40),
        conv_shapes(((2, 5, 1500), (19, 5, 3)), ((1, 128, 600), (8, 128, 2))),
    ),
    "conv_odd_padding": (
        lambda x, w, b: F.conv2d(x, w, b, padding=(0, 3)),
        conv_shapes(((2, 32, 18, 13), (48, 32, 3, 3)), ((2, 130, 9, 11), (20, 130, 1, 1))),
    ),
    "conv_pointwise": (F.conv2d, conv_shapes(((3, 19, 14, 15), (41, 19, 1, 1)), ((1, 128, 7, 7), (64, 128, 1, 1)))),
    "conv_transpose_relu": (
        lambda x, w, b: F.conv_transpose2d(x, w, b, stride=2).relu(),
        [[(2, 3, 5, 7), (3, 8, 1, 3), (8,)]],
    ),
    "conv_transpose": (
        lambda x, w, b: F.conv_transpose2d(x, w, b, stride=2),
        [
            [(2, 3, 5, 7), (3, 4, 2, 2), (4,)],
            [(1, 1, 1, 1), (1, 1, 1, 1), (1,)],
            [(3, 40, 9, 6), (40, 24, 4, 3), (24,)],
        ],
    ),
    "conv_transpose_all_options": (
        lambda x, w, b: F.conv_transpose2d(x, w.flip(2, 3), b, (3, 2), (1, 4), (2, 1), 2, (2, 3)),
        [[(2, 6, 5, 4), (6, 5, 4, 3), (10,)], [(1, 2, 1, 5), (2, 1, 2, 2), (2,)]],
    ),
    "conv_transpose_1d": (
        lambda x, w: F.conv_transpose1d(x, w, padding=3, output_padding=2, dilation=3),
        [[(2, 3, 9), (3, 5, 4)]],
    ),
    "conv_transpose_3d": (
        lambda x, w, b: F.conv_transpose3d(x, w, b, stride=(2, 1, 3))[..., 1:, :-1, 2:-1],
        [[(2, 3, 4, 5, 3), (3, 4, 3, 2, 4), (4,)]],
    ),
    "max_pool_uneven": (lambda x: F.max_pool2d(F.pad(x, (0, 1, 0, 1), value=-torch.inf), 3, 2), ODD_IMAGES),
    "max_pool_overlapping": (lambda x: F.max_pool2d(x, 3, 2, 1), ODD_IMAGES),
    "avg_pool": (lambda x: F.avg_pool2d(x, 2, padding=1), IMAGES),
    "avg_pool_ceil": (lambda x: F.avg_pool2d(x, (3, 4), (2, 3), (1, 2), ceil_mode=True), ODD_IMAGES),
    "avg_pool_excluding": (lambda x: F.avg_pool2d(x, (3, 4), (2, 3), (1, 2), True, False), ODD_IMAGES),
    "avg_pool_1d": (lambda x: F.avg_pool1d(x, 5, 2, 2, count_include_pad=False), LINES),
    "avg_pool_3d": (lambda x: F.avg_pool3d(x, (2, 1, 2), 3), VOLUMES),
    "adaptive_avg_pool": (lambda x: F.adaptive_avg_pool2d(x, (3, 5)), IMAGES),
    "adaptive_max_pool": (lambda x: F.adaptive_max_pool2d(x, (3, 5)), IMAGES),
    "adaptive_pools_3d": (lambda x: F.adaptive_avg_pool3d(x, 2) + F.adaptive_max_pool3d(x, 2), VOLUMES),
    "global_pools_1d": (lambda x: F.adaptive_avg_pool1d(x, 1) + F.adaptive_max_pool1d(x, 1), LINES),
    "upsample_nearest": (lambda x: F.interpolate(x, scale_factor=(2, 3)), ODD_IMAGES),
    "upsample_nearest_sized": (lambda x: F.interpolate(x, 23), LINES),
    "upsample_bilinear": (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), [*ODD_IMAGES, [(1, 1, 1, 1)]]),
    "upsample_aligned": (lambda x: F.interpolate(x, (5, 1, 11), mode="trilinear", align_corners=True), VOLUMES),
    "upsample_like": (
        lambda x, like: F.interpolate(x, like.shape[2:], mode="linear"),
        [[(2, 5, 9), (1, 2, n)] for n in (4, 20)],
    ),
}
