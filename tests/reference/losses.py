"""Losses."""

import torch.nn.functional as F
from cases import Case, Inputs, Shape, between, indices, scaled

PAIRS: list[Inputs] = [[s, s] for s in [(3, 37), (1, 1), (20, 64)]]
SHARES: list[Inputs] = [[scaled(3, s), between(0.05, 1, s)] for s in [(3, 37), (20, 64)]]


def labelled(*shapes: Shape, weighted: bool = False, ignored: int = -100) -> list[Inputs]:
    return [
        [scaled(3, s), indices(s[1], s[:1] + s[2:], ignored), *[between(0.2, 2, s[1:2], False)] * weighted]
        for s in shapes
    ]


CASES: dict[str, Case] = {
    "cross_entropy": (F.cross_entropy, labelled((7, 10), (2, 2), (300, 1001))),
    "cross_entropy_pixels": (F.cross_entropy, labelled((2, 5, 3, 7))),
    "cross_entropy_all_options": (
        lambda x, y, w: F.cross_entropy(x, y, w, ignore_index=1, label_smoothing=0.125),
        labelled((7, 10), (70, 101), weighted=True, ignored=1),
    ),
    "cross_entropy_each": (
        lambda x, y: F.cross_entropy(x, y, reduction="none", label_smoothing=0.25),
        labelled((2, 5, 9), (300, 40, 1)),
    ),
    "nll_loss": (F.nll_loss, labelled((7, 10), (300, 33), weighted=True)),
    "nll_loss_sum": (lambda x, y: F.nll_loss(x, y, reduction="sum"), labelled((2, 5, 9))),
    "mse_loss": (F.mse_loss, PAIRS),
    "l1_loss": (lambda x, y: F.l1_loss(x, y, reduction="sum"), PAIRS),
    "huber_loss": (lambda x, y: F.huber_loss(x, y, reduction="none", delta=0.75), PAIRS),
    "binary_cross_entropy": (F.binary_cross_entropy_with_logits, SHARES),
    "binary_cross_entropy_weighted": (
        lambda x, y, w, p: F.binary_cross_entropy_with_logits(x, y, w, pos_weight=p),
        [[*SHARES[0], between(0.2, 2, (3, 1), False), between(0.2, 2, (37,), False)]],
    ),
    "kl_div": (lambda x, y: F.kl_div(x, y, reduction="batchmean"), SHARES),
    "kl_div_logs": (lambda x, y: F.kl_div(x, y, reduction="sum", log_target=True), PAIRS),
}
