"""einsum, small matrices, Fourier transforms, and loops."""

import torch
import torch.nn.functional as F
from cases import Case, Drawn, Inputs, Shape, between, indices, scaled


def well_conditioned(shape: Shape) -> Drawn:
    """With its largest elements off the diagonal, so that rows must be exchanged."""
    return Drawn(shape, lambda size: torch.randn(size) / size[-1] + 2 * torch.eye(size[-1]).roll(1, 0))


def einsum(equation: str, *shapes: Shape) -> Case:
    return lambda *x: torch.einsum(equation, *x), [shapes]


def recurrence(h: torch.Tensor, x: torch.Tensor, w: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    ys = []
    for item in x.unbind(1):
        h = (F.linear(h, w, b) + item).tanh()
        ys.append(F.layer_norm(h, h.shape[-1:]) * item)
    return torch.stack(ys, 1) + h[:, None]


def backwards(a: torch.Tensor, x: torch.Tensor, tokens: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    b = torch.zeros_like(a)
    ys: list[torch.Tensor] = []
    for step in reversed(range(len(x))):
        a, b = (b + x[step] * table[tokens[step]]).sin(), a
        ys.insert(0, a * (len(x) - 1 - step))
    return torch.stack(ys) + b


def nested(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    h = torch.zeros_like(w)
    for row in x:
        for item in row:
            h = (h * w + item).tanh()
        h = h * row.mean(0)
    return h


def ctc(x: torch.Tensor, labels: torch.Tensor, reduction: str) -> torch.Tensor:
    steps, lengths = torch.tensor([12, 9, 12, 2]), torch.tensor([5, 3, 0, 4])
    return F.ctc_loss(x.log_softmax(2), labels + 1, steps, lengths, reduction=reduction, zero_infinity=True)


SIGNALS: list[Inputs] = [
    *([(2, n)] for n in (12, 1, 2, 7, 11, 45, 64, 210, 400, 1009)),
    *([shape] for shape in ((37, 11), (601, 30))),
]
MATRICES: list[Inputs] = [[well_conditioned(shape)] for shape in ((2, 4, 4), (1, 1, 1), (70, 3, 3), (1, 33, 33))]
CTC: list[Inputs] = [[(12, 4, 4), indices(3, (4, 5))]]

CASES: dict[str, Case] = {
    "einsum_batched": einsum("bij,bjk->bik", (2, 3, 5), (2, 5, 7)),
    "einsum_attention": einsum("bqhd,bkhd->bhqk", (2, 3, 4, 5), (2, 6, 4, 5)),
    "einsum_implicit": einsum("ji,kj", (3, 5), (7, 3)),
    "einsum_three": einsum("bi,oij,bj->ob", (2, 3), (4, 3, 5), (2, 5)),
    "einsum_diagonal": einsum("iji,k->kj", (3, 5, 3), (4,)),
    "einsum_ellipsis": einsum("...ij, ...jkl -> l...", (2, 1, 3, 5), (4, 5, 2, 3)),
    "einsum_dot": einsum("ij,ji->", (3, 5), (5, 3)),
    "inverse": (torch.inverse, MATRICES),
    "solve": (torch.linalg.solve, [[well_conditioned((2, 1, 4, 4)), (1, 3, 4, 5)]]),
    "solve_vectors": (torch.linalg.solve, [[well_conditioned((3, 5, 5)), (3, 5)]]),
    "cholesky": (lambda x: torch.linalg.cholesky(x @ x.mT), MATRICES),
    "rfft": (lambda x: torch.view_as_real(torch.fft.rfft(x)), SIGNALS),
    "rfft_first": (lambda x: torch.view_as_real(torch.fft.rfft(x, dim=0)), [[(9, 2, 3)]]),
    "irfft": (lambda x: torch.fft.irfft(torch.view_as_complex(x)), [[(19, n, 2)] for n in (7, 2, 12, 201)]),
    "irfft_length": (lambda x: torch.fft.irfft(torch.view_as_complex(x), 11, 0), [[(n, 3, 2)] for n in (6, 3, 20)]),
    "stft": (
        lambda x, w: torch.view_as_real(torch.stft(x, 16, 5, window=w, return_complex=True)),
        [[(2, 67), (16,)], [(1, 9), (16,)]],
    ),
    "scan": (
        recurrence,
        [[(n, c), (n, t, c), scaled(0.2, (c, c)), (c,)] for n, t, c in ((2, 5, 7), (1, 1, 5), (4, 40, 16))],
    ),
    "scan_backwards": (backwards, [[(3,), (6, 3), indices(4, (6,)), (4, 3)]]),
    "scan_nested": (nested, [[(3, 4, 5), (5,)]]),
    "ctc": (lambda x, labels: ctc(x, labels, "mean"), CTC),
    "ctc_each": (lambda x, labels: ctc(x, labels, "none"), CTC),
    "soft_labels": (F.cross_entropy, [[(5, 7), between(0, 0.3, (5, 7))]]),
    "soft_labels_weighted": (
        lambda x, t, w: F.cross_entropy(x, t, w, label_smoothing=0.25),
        [[(2, 7, 3), between(0, 0.3, (2, 7, 3)), between(0.5, 2, (7,), has_gradient=False)]],
    ),
}
