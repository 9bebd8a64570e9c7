"""The sweep's table: every op of the manual, its twin in PyTorch, and shapes of each kind."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from operands import Grown as G
from operands import Operand, Row, fixed, flags, last, made_from, real, skewed, unit, whole
from torch import Tensor
from torch.nn import functional as f
from torchvision import ops

MAPS = [(3, 5), (G(1021), 1023)]
GRIDS = [(3, 5), (G(1021), 1023), (G(100000), 7), (G(2), 500001)]
LINES = [real(*each) for each in GRIDS]
CUBES = [real(G(16), 61, 1000), real(G(64), 1000, 9), real(G(512), 5, 400)]
IMAGES = [real(1, 3, 8, 8), real(G(4), 64, 56, 56), last(G(4), 64, 56, 56), real(G(2), 3, 201, 333)]
SMALL_IMAGES = [real(G(2), 64, 28, 28), last(G(2), 64, 28, 28), real(G(1), 3, 101, 133)]


def sampled(logits: Tensor) -> Tensor:
    best, indices = logits.topk(50)
    odds = best.softmax(1)
    return indices.gather(1, (odds * (odds.cumsum(1) - odds < 0.9)).multinomial(1))[:, 0]


def element_wise() -> Iterator[Row]:
    named = "exp expm1 log log1p log2 log10 sqrt rsqrt square reciprocal erf sin cos tan asin acos atan sinh cosh"
    for name in named.split():
        yield Row(f"{name}(a)", getattr(torch, name), [unit(*each) for each in MAPS])
    signed = [real(*each) for each in MAPS]
    for name in ("abs", "sigmoid", "tanh"):
        yield Row(f"{name}(a)", getattr(torch, name), signed)
    for name in ("relu", "relu6", "leaky_relu", "elu", "softplus", "silu", "hardswish", "hardsigmoid", "gelu"):
        yield Row(f"{name}(a)", getattr(f, name), signed, has_ties=True)
    for name in ("sign", "floor", "ceil", "round", "trunc", "isnan", "isfinite"):
        yield Row(f"{name}(a)", getattr(torch, name), signed, has_gradient=False)
    yield Row("gelu_tanh(a)", lambda a: f.gelu(a, approximate="tanh"), signed)
    yield Row("clipped_relu(a, 2)", lambda a: f.hardtanh(a, 0, 2), signed, has_ties=True)
    yield Row("clamp(a, -1, 1)", lambda a: a.clamp(-1, 1), signed, has_ties=True)
    yield Row("-a", torch.neg, signed)
    yield Row("cast<float16>(a)", lambda a: a.to(torch.float16, copy=True), signed, has_gradient=False)
    yield Row("type_as(a, b)", Tensor.type_as, [(whole(255, *MAPS[1], dtype=torch.uint8), real(1))], has_gradient=False)

    pairs = [(unit(*each), unit(*each)) for each in MAPS]
    spread = [(unit(*each), unit(*other)) for each in GRIDS[1:3] for other in ((1, each[1]), (each[0], 1))]
    yield Row("a + b", torch.add, [*pairs, *spread, (last(G(4), 64, 56, 56), real(G(4), 64, 56, 56))])
    yield Row("a * b", torch.mul, [*pairs, *spread, *((each, real(G(4), 64, 1, 1)) for each in IMAGES[1:3])])
    yield Row("a - b", torch.sub, pairs)
    yield Row("a / b", torch.div, pairs)
    for name in ("pow", "atan2", "maximum", "minimum"):
        yield Row(f"{name}(a, b)", getattr(torch, name), pairs)
    yield Row("a < b", torch.lt, pairs, has_gradient=False)
    yield Row("prelu(a, b)", f.prelu, [(each, real(64)) for each in IMAGES[1:3]])
    yield Row(
        "where(c, a, b)", lambda a, b, c: torch.where(c, a, b), [(*each, flags(*each[0].extents)) for each in pairs]
    )
    yield Row("masked_fill(a, b, 0)", lambda a, b: a.masked_fill(b, 0), [(real(*each), flags(*each)) for each in MAPS])
    types = (torch.int64, torch.int32, torch.int8, torch.uint8)
    numbers = [(whole(60, *MAPS[1], dtype=each), whole(7, *MAPS[1], start=1, dtype=each)) for each in types]
    yield Row("a + b", torch.add, numbers)
    yield Row("a % b", torch.remainder, numbers[:2])
    yield Row("floor_divide(a, b)", torch.floor_divide, numbers[:2])
    yield Row("(a & b) << b", lambda a, b: (a & b) << b, numbers[:2])


def made_up() -> Iterator[Row]:
    """The operand gives only the sizes."""
    line, grid = [real(G(500000))], [real(*each) for each in MAPS]
    element, count = "typename decltype(a)::value_type", "extent_of<0>(a)"
    constants: dict[str, Callable[[Tensor], Tensor]] = {
        f"arange({count})": lambda a: torch.arange(len(a), device=a.device),
        f"linspace(0, 1, {count})": lambda a: torch.linspace(0, 1, len(a), device=a.device),
        f"hann_window({count})": lambda a: torch.hann_window(len(a), device=a.device),
        f"full<{element}>(2, {count})": lambda a: a.new_full([len(a)], 2),
        "full_like(a, 2)": lambda a: torch.full_like(a, 2),
        "positions<0>(a)": lambda a: torch.arange(len(a), device=a.device),
    }
    for source, twin in constants.items():
        yield Row(source, twin, line, has_gradient=False)
    yield Row(f"eye({count})", lambda a: torch.eye(len(a), device=a.device), [real(1000)], has_gradient=False)
    drawn = Row("", len, grid, has_gradient=False, is_random=True)
    yield replace(drawn, source="rand_like(a)", twin=torch.rand_like)
    yield replace(drawn, source="randn_like(a)", twin=torch.randn_like)
    for name, twin in (("rand", torch.rand_like), ("randn", torch.randn_like)):
        yield replace(drawn, source=f"{name}<{element}, shape<1000000>>()", twin=twin, cases=[real(1000000)])
    source, cases = "randint<std::int64_t, shape<1000000>>(0, 9)", [whole(9, 1000000)]
    yield replace(drawn, source=source, twin=lambda a: torch.randint_like(a, 9), cases=cases)
    yield replace(drawn, source="bernoulli(a)", twin=torch.bernoulli, cases=[unit(*each) for each in MAPS])
    weights = [unit(G(4000), 50), unit(G(4), 50257)]
    yield replace(drawn, source="sample(a, {.top_k = 50, .top_p = 0.9})", twin=sampled, cases=weights, waits=True)
    yield replace(drawn, source="multinomial(a)", twin=lambda a: a.multinomial(1)[:, 0], cases=weights, waits=True)
    yield Row("dropout(a, 0.1)", lambda a: f.dropout(a, 0.1), grid, is_random=True, needs_training=True)
    yield Row(
        "dropout_channels(a, 0.1)", lambda a: f.dropout2d(a, 0.1), IMAGES[1:3], is_random=True, needs_training=True
    )


def along(source: str, twin: Callable[[Tensor, int], Tensor], **traits: bool) -> Iterator[Row]:
    """Over the last, the first and a middle axis."""
    yield Row(source.format(1), lambda a: twin(a, 1), LINES + CUBES, **traits)  # type: ignore[arg-type]
    yield Row(source.format(0), lambda a: twin(a, 0), LINES[1:], **traits)  # type: ignore[arg-type]


def reductions() -> Iterator[Row]:
    for source, twin in (("sum", torch.sum), ("var", torch.var), ("max", torch.amax), ("cumsum", torch.cumsum)):
        yield from along(source + "<{}>(a)", twin)
    yield from along("softmax<{}>(a)", torch.softmax)
    yield from along("argmax<{}>(a)", torch.argmax, has_gradient=False)
    yield Row("sum(a)", torch.sum, [unit(*each) for each in MAPS])
    yield Row("sum<1>(a)", lambda a: a.sum(1), [whole(9, *GRIDS[1], dtype=each) for each in (torch.int64, torch.uint8)])
    yield Row("mean<2, 3>(a)", lambda a: a.mean((2, 3)), [*IMAGES, real(G(8), 512, 7, 7), last(G(8), 512, 7, 7)])
    yield Row("mean<0, 2, 3>(a)", lambda a: a.mean((0, 2, 3)), IMAGES)
    yield Row("log_softmax<1>(a)", lambda a: a.log_softmax(1), [*LINES, real(G(32), 50257)])
    yield Row("stddev<1>(a)", lambda a: a.std(1), LINES[1:3])
    yield Row("amin<1>(a) + min<1>(a) + amax<1>(a)", lambda a: 2 * a.amin(1) + a.amax(1), LINES[1:3])
    yield Row("argmin<1>(a)", lambda a: a.argmin(1), LINES[1:3], has_gradient=False)
    yield Row("logsumexp<1>(a)", lambda a: a.logsumexp(1), LINES)
    yield Row("norm<1>(a)", lambda a: torch.linalg.vector_norm(a, dim=1), LINES)
    yield Row("normalize(a)", f.normalize, LINES)
    factors = [made_from(lambda x: 1 + x / 64, real(*each)) for each in GRIDS[:3]]
    yield Row("prod<1>(a)", lambda a: a.prod(1), factors, waits=True)
    yield Row("cumprod<1>(a)", lambda a: a.cumprod(1), factors, waits=True)
    yield Row("any<1>(a)", lambda a: a.any(1), [flags(*each) for each in GRIDS])
    yield Row("all<0>(a)", lambda a: a.all(0), [flags(*each) for each in GRIDS])
    ranked = [real(3, 5), real(G(1000), 1000), real(G(2), 50257), real(G(20000), 8)]
    yield Row("top_k<2>(a).first", lambda a: a.topk(2)[0], ranked, has_ties=True)
    yield Row("top_k<50>(a).first", lambda a: a.topk(50)[0], ranked[1:3], has_ties=True)
    yield Row("top_k<1000>(a).first", lambda a: a.topk(1000)[0], ranked[2:3], has_ties=True)
    unsorted = [real(3, 5), real(G(500), 200), real(1, G(100000)), real(G(10000), 8)]
    yield Row("sort(a).first", lambda a: a.sort(stable=True)[0], unsorted, has_ties=True)
    yield Row("argsort<0>(a)", lambda a: a.argsort(dim=0, stable=True), [real(300, G(300))], has_gradient=False)
    ordered = made_from(lambda x: x.sort()[0], real(G(32), 1000))
    yield Row("searchsorted(a, b)", torch.searchsorted, [(ordered, real(G(32), 4000))], has_gradient=False)


def algebra() -> Iterator[Row]:
    sizes = [(4, 4, 4), (G(256), 512, 512), (G(127), 253, 381), (1, 2048, 2048), (G(2000), 256, 1), (16, G(10000), 16)]
    yield Row("matmul(a, b)", torch.matmul, [(real(m, k), real(k, n)) for m, k, n in sizes])
    batches = [(G(20000), 3, 3, 3), (G(2000), 9, 64, 9), (G(24), 128, 64, 128)]
    yield Row("matmul(a, b)", torch.matmul, [(real(b, m, k), real(b, k, n)) for b, m, k, n in batches])
    yield Row("linear(a, b, c)", f.linear, [(real(m, k), real(n, k), real(n)) for m, k, n in sizes[:5]])
    pairs = [(real(G(4), 100, 8, 64), real(G(4), 100, 8, 64))]
    yield Row('einsum<"bihd,bjhd->bhij">(a, b)', lambda a, b: torch.einsum("bihd,bjhd->bhij", a, b), pairs)

    def definite(x: Tensor) -> Tensor:
        return x + x.mT + 2 * x.shape[1] * torch.eye(x.shape[1], device=x.device)

    matrices = [made_from(definite, unit(count, side, side)) for count, side in ((G(2000), 4), (G(4), 100))]
    yield Row("inverse(a)", torch.linalg.inv, matrices, waits=True)
    yield Row("cholesky(a)", torch.linalg.cholesky, matrices, waits=True)
    yield Row("solve(a, b)", torch.linalg.solve, [(each, real(*each.extents[:2], 3)) for each in matrices], waits=True)
    signals = [real(G(1000), 400), real(G(1000), 512), real(G(2), 65536), real(G(100), 997)]
    yield Row("rfft(a)", lambda a: torch.view_as_real(torch.fft.rfft(a)), signals)
    spectra = [real(G(1000), 257, 2)]
    yield Row("irfft(a)", lambda a: torch.fft.irfft(torch.view_as_complex(a)), spectra, static_axes={0: (2,)})
    yield Row(
        "stft<400, 160>(a, b)",
        lambda a, b: torch.view_as_real(torch.stft(a, 400, 160, window=b, return_complex=True)),
        [(real(G(1), 160000), fixed(unit(400)))],
    )


def copied(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def shapes() -> Iterator[Row]:
    images = IMAGES[1:3]
    yield Row("transpose(a)", lambda a: copied(a.mT), [*LINES, *CUBES])
    yield Row("permute<0, 2, 1, 3>(a)", lambda a: copied(a.transpose(1, 2)), [real(G(8), 197, 12, 64), IMAGES[3]])
    yield Row("movedim<1, 3>(a)", lambda a: copied(a.movedim(1, 3)), IMAGES)
    yield Row("flatten(detach(a))", lambda a: copied(a).flatten(1), images, has_gradient=False)
    source = "squeeze<1>(unsqueeze<1>(unflatten<1, 8, -1>(reshape<-1, 64>(a))))"
    yield Row(source, lambda a: copied(a).view(-1, 8, 8), images)
    yield Row("expand<0>(a, b)", lambda a, b: copied(a.expand_as(b)), [(real(1, 1023), fixed(real(*GRIDS[1])))])
    yield Row("slice<1, 1, -1>(a)", lambda a: copied(a[:, 1:-1]), LINES)
    yield Row("slice<1, 0, to_end, 2>(a)", lambda a: copied(a[:, ::2]), LINES[1:])
    yield Row("std::get<1>(split<1, 24, 40>(a))", lambda a: a[:, 24:].clone(), images)
    yield Row("concat<1>(a, b)", lambda *x: torch.cat(x, 1), [(each, each) for each in LINES + IMAGES[1:]])
    yield Row("concat<1>(a, b)", lambda *x: torch.cat(x, 1), [(real(G(4000), 63), real(G(4000), 256))])
    yield Row("stack<2>(a, b)", lambda *x: torch.stack(x, 2), [(LINES[1], LINES[1])])
    yield Row("pad<1, 2, 3, 1>(a)", lambda a: f.pad(a, (1, 2, 3, 1)), IMAGES)
    for mode in ("reflect", "replicate"):
        twin = torch.nn.ReflectionPad2d(2) if mode == "reflect" else torch.nn.ReplicationPad2d(2)
        yield Row(f"pad<2, 2, 2, 2, pad_mode::{mode}>(a)", twin, IMAGES[1:])
    yield Row("pixel_shuffle<2>(a)", lambda a: f.pixel_shuffle(a, 2), images)
    yield Row("flip<1>(a)", lambda a: a.flip(1), LINES[:3] + CUBES[:1])
    yield Row("roll<1, 2>(a, 3, 3)", lambda a: a.roll((3, 3), (1, 2)), [real(G(4), 56, 56, 96), CUBES[0]])
    yield Row("tril(a) + triu(a, 2)", lambda a: a.tril() + a.triu(2), [real(G(4), 500, 500)])
    yield Row("repeat<2, 3>(a)", lambda a: a.repeat(2, 3), [real(G(400), 500), real(G(20000), 7)])
    yield Row(
        "repeat_interleave<1>(a, 3)", lambda a: a.repeat_interleave(3, 1), [real(G(400), 500), real(G(8), 4, 9000)]
    )
    yield Row("unfold<1, 400, 160>(a)", lambda a: copied(a.unfold(1, 400, 160)), [real(G(2), 160000)])


def indexing() -> Iterator[Row]:
    picks = [(real(G(1000), 1000), whole(1000, G(1000), count)) for count in (1, 500)]
    yield Row("gather<1>(a, b)", lambda a, b: a.gather(1, b), picks, is_sparse=True)
    tables = [(real(30000, 768), draw(30000, G(2048))) for draw in (whole, skewed)]
    tables += [(real(1000000, 16), whole(1000000, G(8192))), (real(2, 768), whole(2, G(2048)))]
    yield Row("embedding(b, a)", lambda a, b: f.embedding(b, a), tables, is_sparse=True)
    yield Row("index_select<1>(a, b)", lambda a, b: a.index_select(1, b), [(each, whole(5, 9)) for each in LINES[1:3]])
    yield Row("one_hot<100>(a)", lambda a: f.one_hot(a, 100), [whole(100, G(5000))], waits=True)
    sums = [(real(10000, 64), draw(10000, G(20000)), real(G(20000), 64)) for draw in (whole, skewed)]
    yield Row("index_add<0>(a, b, c)", lambda a, b, c: a.index_add(0, b, c), sums)
    places = Operand((G(1000), 300), lambda sizes, device: torch.rand(sizes, device=device).argsort(), torch.int64)
    scattered = [(real(G(1000), 1000), places, real(G(1000), 300))]
    yield Row("scatter<1>(a, b, c)", lambda a, b, c: a.scatter(1, b, c), scattered)
    yield Row("scatter_add<1>(a, b, c)", lambda a, b, c: a.scatter_add(1, b, c), scattered)
    bags = [(real(100000, 64), whole(100000, G(1024), 30))]
    yield Row("embedding_bag(b, a)", lambda a, b: f.embedding_bag(b, a), bags, is_sparse=True, waits=True)


def norms() -> Iterator[Row]:
    maps = [*IMAGES[1:3], real(G(8), 512, 7, 7), last(G(8), 512, 7, 7)]
    scaled = [(each, real(each.extents[1]), real(each.extents[1])) for each in maps]
    flat = [(real(count, width), real(width), real(width)) for count, width in ((3, 5), (G(1000), 768), (G(20000), 33))]
    yield Row("batch_norm(a, b, c)", lambda a, b, c: f.batch_norm(a, None, None, b, c, True), scaled + flat)
    given = [(a, fixed(b), fixed(unit(*b.extents)), b, c) for a, b, c in scaled]
    yield Row("batch_norm(a, b, c, d, e)", f.batch_norm, given)
    yield Row("instance_norm(a, b, c)", lambda a, b, c: f.instance_norm(a, weight=b, bias=c), scaled)
    yield Row("group_norm<32>(a, b, c)", lambda a, b, c: f.group_norm(a, 32, b, c), scaled)
    wide = [(last(1, 320, 14, 14), real(320), real(320)), *scaled[1::2]]
    yield Row("group_norm<1>(a, b, c)", lambda a, b, c: f.group_norm(a, 1, b, c), wide)
    flat += [(real(G(8000), 96), real(96), real(96)), (real(G(4), 100000), real(100000), real(100000))]
    yield Row("layer_norm(a, b, c)", lambda a, b, c: f.layer_norm(a, b.shape, b, c), flat)
    yield Row(
        "rms_norm(a, b, {.eps = 1e-5})", lambda a, b: f.rms_norm(a, b.shape, b, 1e-5), [each[:2] for each in flat]
    )
    yield Row("lrn<5>(a)", lambda a: f.local_response_norm(a, 5), IMAGES[1:3])
    yield Row("lrn_within_channel<3>(a)", lambda a: a * (1 + 1e-4 * f.avg_pool2d(a * a, 3, 1, 1)) ** -0.75, IMAGES[1:2])


def losses() -> Iterator[Row]:
    labelled = [(real(count, width), whole(width, count)) for count, width in ((3, 5), (G(32), 50257), (G(50000), 10))]
    labelled += [(draw(G(2), 21, 128, 128), whole(21, G(2), 128, 128)) for draw in (real, last)]
    yield Row("cross_entropy(a, b)", f.cross_entropy, labelled)
    yield Row("nll_loss(a, b)", f.nll_loss, [(unit(*a.extents), b) for a, b in labelled[:3]], is_sparse=True)
    yield Row("cross_entropy(a, b)", f.cross_entropy, [(real(G(500), 1000), fixed(unit(G(500), 1000)))])
    pairs = [(real(*each), fixed(unit(*each))) for each in MAPS]
    for name in ("mse_loss", "l1_loss", "huber_loss", "binary_cross_entropy_with_logits", "kl_div"):
        yield Row(f"{name}(a, b)", getattr(f, name), pairs)
    lengths = [whole(count + 1, G(8), start=count) for count in (200, 30)]
    yield Row(
        "ctc_loss(log_softmax<2>(a), b, c, d)",
        lambda a, b, c, d: f.ctc_loss(a.log_softmax(2), b, c, d),
        [(real(200, G(8), 40), whole(40, G(8), 30, start=1), *lengths)],
        waits=True,
    )


def convolution(channels: int, outputs: int, side: int, window: int, stride: int = 1, groups: int = 1) -> Row:
    source = f"conv<stride<{stride}>, padding<{window // 2}>, groups<{groups}>>(a, b)"
    weights = last(outputs, channels // groups, window, window)
    cases = [(draw(G(2), channels, side, side), weights) for draw in (last, real)[: 1 + (window == 3)]]
    return Row(
        source, lambda a, b: f.conv2d(a, b, None, stride, window // 2, 1, groups), cases, static_axes={1: (0, 1, 2, 3)}
    )


def windows() -> Iterator[Row]:
    for sizes in ((64, 64, 28, 3), (256, 64, 28, 1), (3, 32, 112, 7, 2), (37, 51, 23, 5), (128, 128, 28, 3, 1, 32)):
        yield convolution(*sizes)
    for channels, side, window, stride in (
        (96, 56, 3, 1),
        (144, 56, 5, 2),
        (192, 28, 7, 1),
        (58, 28, 3, 2),
        (64, 28, 13, 1),
    ):
        yield convolution(channels, channels, side, window, stride, channels)
    sounds = [(real(G(2), 256, 500), real(256, 1, 31))]
    yield Row("conv<padding<15>, groups<256>>(a, b)", lambda a, b: f.conv1d(a, b, None, 1, 15, 1, 256), sounds)
    yield Row(
        "conv<dilation<4>>(a, b)", lambda a, b: f.conv1d(a, b, dilation=4), [(real(G(1), 64, 4000), real(64, 64, 3))]
    )
    yield Row("conv<>(a, b)", f.conv3d, [(last(G(1), 32, 10, 24, 24), last(32, 32, 3, 3, 3))])
    doubled = [(last(G(2), 128, 16, 16), last(128, outputs, 4, 4)) for outputs in (64, 3)]
    yield Row("conv_transpose<stride<2>, padding<1>>(a, b)", lambda a, b: f.conv_transpose2d(a, b, None, 2, 1), doubled)

    yield Row("max_pool<window<3>, stride<2>, padding<1>>(a)", lambda a: f.max_pool2d(a, 3, 2, 1), IMAGES)
    yield Row("max_pool<window<5>, stride<1>, padding<2>>(a)", lambda a: f.max_pool2d(a, 5, 1, 2), SMALL_IMAGES[:2])
    yield Row("avg_pool<window<2>>(a)", lambda a: f.avg_pool2d(a, 2), IMAGES)
    yield Row("avg_pool<window<3>, stride<1>, padding<1>>(a)", lambda a: f.avg_pool2d(a, 3, 1, 1), SMALL_IMAGES)
    yield Row("adaptive_avg_pool<6, 6>(a)", lambda a: f.adaptive_avg_pool2d(a, 6), IMAGES[1:])
    yield Row("adaptive_max_pool<6, 6>(a)", lambda a: f.adaptive_max_pool2d(a, 6), IMAGES[1:], has_ties=True)
    yield Row("global_avg_pool(a)", lambda a: f.adaptive_avg_pool2d(a, 1), IMAGES[1:])
    yield Row("global_max_pool(a)", lambda a: f.adaptive_max_pool2d(a, 1), IMAGES[1:], has_ties=True)
    for name, mode in (("nearest", "nearest"), ("linear", "bilinear"), ("bicubic", "bicubic")):
        yield Row(f"upsample_{name}<scale_factor<2>>(a)", torch.nn.Upsample(scale_factor=2, mode=mode), SMALL_IMAGES)
    yield Row("unfold<window<3>>(a)", lambda a: f.unfold(a, 3), SMALL_IMAGES[::2])
    yield Row("fold<window<3>, output_size<28, 28>>(a)", lambda a: f.fold(a, 28, 3), [real(G(2), 576, 676)])
    points = [(each, made_from(torch.tanh, real(G(2), 32, 32, 2))) for each in SMALL_IMAGES[:2]]
    yield Row("grid_sample(a, b)", lambda a, b: f.grid_sample(a, b, align_corners=False), points, static_axes={1: (3,)})
    yield Row("affine_grid(a, 64, 64)", lambda a: f.affine_grid(a, [len(a), 1, 64, 64], False), [real(G(32), 2, 3)])

    def boxes(x: Tensor) -> Tensor:
        return 32 * torch.cat([x[:, :2], x[:, :2] + x[:, 2:]], 1)

    regions = [(real(1, 256, 64, 64), fixed(made_from(boxes, unit(G(30), 4))))]
    yield Row("roi_align<7>(a, pad<1, 0>(b))", lambda a, b: ops.roi_align(a, f.pad(b, (1, 0)), 7), regions)
    scored = [(made_from(boxes, unit(2000, 4)), unit(2000))]
    yield Row("nms<20>(a, b, 0.5).first", lambda a, b: ops.nms(a, b, 0.5)[:20], scored, has_gradient=False, waits=True)


def sequences() -> Iterator[Row]:
    attend = f.scaled_dot_product_attention
    heads = [[real(count, 8, length, width)] * 3 for count, length, width in ((G(1), 512, 64), (G(16), 49, 32))]
    yield Row("scaled_dot_product_attention(a, b, c)", attend, heads)
    yield Row("scaled_dot_product_attention(a, b, c, {.is_causal = true})", partial(attend, is_causal=True), heads[:1])
    masks = [flags(G(1), 1, 1, 512), fixed(real(1, 8, 512, 512))]
    yield Row("scaled_dot_product_attention(a, b, c, d)", attend, [(*heads[0], each) for each in masks])
    for rate in (0.1, 0.25):
        source = f"scaled_dot_product_attention(a, b, c, {{.dropout_p = {rate}}})"
        yield Row(source, partial(attend, dropout_p=rate), heads[:1], is_random=True, needs_training=True)
    yield Row("join_heads(split_heads<8>(a))", copied, [real(G(4), 512, 512)])

    def turned(x: Tensor) -> Tensor:
        places, pairs = (torch.arange(count, device=x.device, dtype=torch.float64) for count in (512, 32))
        angles = places[:, None] * 1e4 ** (-pairs / 32)
        cos, sin, (a, b) = angles.cos().to(x.dtype), angles.sin().to(x.dtype), x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    yield Row("rotary(a)", turned, heads[0][:1])


GROUPS = (element_wise, made_up, reductions, algebra, shapes, indexing, norms, losses, windows, sequences)
ROWS = [(group.__name__, row) for group in GROUPS for row in group()]
