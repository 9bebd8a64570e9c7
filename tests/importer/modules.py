"""Small modules that between them use every entry of the table of PyTorch's ops, and each way of being printed."""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as f
from zoo import Model, noise, shaken

aten = torch.ops.aten


class Formula(nn.Module):
    def __init__(self, function: Callable[..., Any], **members: Any) -> None:
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x: Tensor) -> Any:
        return self.function(self, x)


def maths(_: Any, x: Tensor) -> Any:
    y, unit = x.flip(1), x.tanh() * 0.9
    anywhere = "abs ceil floor round trunc sign square neg exp expm1 exp2 erf sigmoid sin cos atan sinh cosh asinh"
    return (
        torch.stack([getattr(x, name)() for name in anywhere.split()]),
        torch.stack(
            [
                getattr(x.abs() + 1, n)()
                for n in ["log", "log1p", "log2", "log10", "sqrt", "rsqrt", "reciprocal", "acosh"]
            ]
        ),
        torch.stack([unit.tan(), unit.asin(), unit.acos(), unit.atanh(), x.atan2(y), 1 - x, 2**x, x.abs() ** y]),
        torch.stack([x % 0.7, x.fmod(-0.7), x // 0.3, x.div(0.3, rounding_mode="trunc"), x.true_divide(3)]),
        torch.stack([x.sub(y, alpha=2), x.multiply(y), x.addcmul(x, y, value=2), x.lerp(y, 0.3), x.min(y), x.max(y)]),
        torch.stack([x.minimum(y), x.maximum(y), x.clamp(-1, 0.5), x.clip(max=0), x.clamp_min(0.1), x.clamp_max(0.1)]),
        torch.stack(
            [
                x.masked_fill(y > 0, -math.inf),
                x.where(y < 0, 2.0),
                x.detach().clone(),
                aten._to_copy(x.double()).type_as(y),
            ]
        ),
    )


def activations(_: Any, x: Tensor) -> Any:
    plain = "relu relu6 silu hardswish hardsigmoid hardtanh leaky_relu elu selu softplus logsigmoid mish gelu"
    settings = f.celu(x, 2.0), f.threshold(x, 0.5, 3.0), f.gelu(x, approximate="tanh"), f.softplus(x, 2.0, 1.0)
    by_hand = 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))), x * (1 + (x / 1.5).erf()) / 2
    return torch.stack([*(getattr(f, name)(4 * x) for name in plain.split()), *settings, *by_hand]), f.glu(x, 2)


def logic(_: Any, x: Tensor) -> Any:
    y, whole = x.flip(1), (x * 9).long()
    a, b, other = x > 0, y <= 0.2, whole.flip(1)
    compared = x < y, x >= y, whole == 1, whole != 0, x.greater(y), x.less(y), x.greater_equal(0), x.less_equal(0)
    joined = a & b, a | b, a ^ b, ~a, a.logical_and(x), a.logical_or(b), a.logical_xor(b), x.logical_not()
    tested = x.log().isnan(), x.log().isfinite(), (1 / whole).isinf(), (-1 / whole).isneginf(), whole.not_equal(2)
    bits = whole.bitwise_and(other), whole.bitwise_or(3), whole.bitwise_xor(other), whole << 2, whole >> 1
    divided = whole // -3, whole % 4, whole.div(-3, rounding_mode="trunc"), whole.fmod(4), whole + a
    return torch.stack([*compared, *joined, *tested]), torch.stack([*bits, *divided]), a.any(1), b.all()


def makers(_: Any, x: Tensor) -> Any:
    n, length = x.shape[:2]
    counted = torch.arange(length), torch.arange(2, length + 2), torch.arange(length, 0, -1), torch.linspace(0, 1, 6)
    filled = torch.zeros(n, 2), torch.ones(n, 2), torch.full((n, 2), 2.5), torch.empty(n, 2).fill_(3), x.new_ones(n, 2)
    filled += x.new_zeros(n, 2), x.new_full((n, 2), length), x.new_empty(n, 2).zero_()
    alike = torch.zeros_like(x), torch.ones_like(x), torch.full_like(x, 7), torch.empty_like(x).copy_(x)
    grid = torch.meshgrid(torch.arange(length), torch.arange(3), indexing="xy")
    scalars = torch.scalar_tensor(2) * x / length, x * (3 - length), torch.tensor([1.0, 2, 3, 5, 8, 13]) + x.numel()
    return *counted, torch.stack(filled), torch.stack(alike), torch.eye(length, 3), torch.stack(grid), *scalars


def views(_: Any, x: Tensor) -> Any:
    n, length, _ = x.shape
    turned = x.swapaxes(0, 1), x.swapdims(1, 2), x.mT, x[0].t(), x[0].T, x.movedim(0, 2), x.movedim((0, 1), (2, 0))
    shaped = x.view(n * length, 6), x.reshape(length, -1, n), x.unflatten(2, (2, -1)), x[:, :1].squeeze(1)
    shaped += (
        x.flatten().view_as(x),
        x.permute(2, 0, 1).reshape_as(x),
        x.mT.contiguous(),
        aten.alias(x),
        aten._unsafe_view(x, [-1]),
    )
    grown = x[:1].expand(3, -1, -1), x[:, :1].expand_as(x), x[0].broadcast_to(2, length, 6), x.repeat(2, 1, 2)
    grown += x.tile(2), x.repeat_interleave(2, 1), *torch.broadcast_tensors(x[0], x[:, :1])
    cut = x[:, 1:], x[:, :-1, ::4], x[:, -2:], x[:, length // 2 :], x[:, :3], x[:, -1], x.narrow(1, 1, length - 2)
    return *turned, *shaped, *grown, *cut, x.roll((1, -2), (1, 2)), x.unfold(1, 2, 1), x.diff(dim=1)


def sizes(_: Any, x: Tensor) -> Any:
    n = x.shape[1]
    padded = [f.pad(x, (0, 0, 0, more)) for more in (16 - n, -n % 4, (4 - n % 4) % 4, -(n // 2))]
    scaled = x / n**0.5, x * (n / 2), x * (n - 2 * x.shape[0] - 2)
    return (
        *padded,
        *scaled,
        x[:, -n // 2 :],
        x + torch.arange(96.0).view(16, 6)[16 - n :],
        x[:, :, :4].diagonal(1, 1, 2),
    )


def distances(self: Any, x: Tensor) -> Any:
    y = x.flip(1)
    cells = *self.lstm(x[:, 0]), self.gru(x[:, 0], y[:, 0, :3])
    taken = x.take_along_dim(x[:1].argsort(2), 2), f.alpha_dropout((x / (y > 0)).log().nan_to_num(1, 2, 3))
    return f.cosine_similarity(x, y[:, :1], 2), torch.cdist(x, y, 1), *cells, *taken


def parts(_: Any, x: Tensor) -> Any:
    pieces = *x.split(4, 2), *x.split([1, 5], 2), *x.chunk(2, 2), *x.tensor_split(4, 2), *x.tensor_split([1, 3], 2)
    pieces += *x.unsafe_split(5, 2), *x.unsafe_chunk(3, 2)
    joined = torch.concat(pieces[::-1], 2), torch.concatenate(x.unbind(2)), torch.hstack([x, x]), torch.vstack([x, x])
    padded = [f.pad(x, (n, 2), mode) for mode in ("constant", "reflect", "replicate", "circular") for n in (1, -1)]
    padded += f.pad(x, (0, 0, x.shape[0], 0), value=2), aten.constant_pad_nd(x, [-1, 2], 1)
    return *joined, *padded, x.tril(1), x.triu()


def indexing(_: Any, x: Tensor) -> Any:
    order, some = x.argsort(2), x[0, 0].argsort()[:3]
    rows = torch.arange(x.shape[0])
    read = x[:, :, some - 6], x[rows, :, order[:, 0, 0]], x[:, some % 2, some], x.index_select(2, some), x[..., [4, 0]]
    written = x.scatter(2, order[..., :2], x * 2), x.scatter(2, order[..., :1], 5.0), x.scatter_add(2, order // 2, x)
    written += x.index_add(2, some, x[..., :3], alpha=2), x.index_copy(2, some, x[..., 3:])
    written += x.slice_scatter(x[:, :1] * 3, 1, 1, 2), x.select_scatter(x[..., 0], 2, 4)
    return *read, x.gather(2, order[:1]), torch.stack(written), f.one_hot(order, 6)


def in_place(_: Any, x: Tensor) -> Any:
    y = x * 1
    row, turned = y[0], y.transpose(0, 1)
    y[:, 1] = 2
    y[..., ::2] += x[..., 1::2]
    row.mul_(3)
    turned[2].neg_()
    y.view(-1, 6)[1].zero_()
    y.permute(2, 0, 1).narrow(0, 1, 2).relu_()
    y.chunk(2, 2)[1].add_(1)
    f.dropout1d(y, training=False).mul_(2)
    y[y > 2.5] = 7
    y[:, :, torch.tensor([5, 0])] = x[..., :2]
    copy = y.mT.reshape(-1)
    copy += 1
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        later = y + 1
    return y, row, turned, copy, later


def reductions(_: Any, x: Tensor) -> Any:
    rows = x.sum(1), x.mean(1), x.prod(1), x.amax(1), x.amin(1), x.logsumexp(1), x.var(1), x.std(1, unbiased=False)
    rows += x.norm(dim=1), x.norm(1, 1), x.norm(math.inf, 1), *torch.var_mean(x, 1, correction=0), x.max(1).values
    rows += (aten.norm.ScalarOpt_dim(x, 3, [1]),)
    along = x.softmax(1), x.log_softmax(2), x.cumsum(1), x.cumprod(2), x.sort(1, descending=True).values
    along += aten._softmax(x, 0, False), aten._log_softmax(x, 0, False), f.normalize(x, dim=2)
    places = x.argmax(1), x.argmin(1), x.min(1).indices, (x > 0).sum(1)
    return torch.stack(rows), torch.stack(along), torch.stack(places), x.max() - x.min(), *x.topk(2, largest=False)


def products(_: Any, x: Tensor) -> Any:
    a, v = x[0], x[0, 0]
    square = a.T @ a + torch.eye(6)
    return (
        *(x.bmm(x.mT), a.mm(a.T), a.mv(v), v.dot(v), v.outer(v), x @ v, v.addmm(a, square, beta=2, alpha=0.5)),
        *(x.baddbmm(x, square.expand(x.shape[0], 6, 6)), torch.einsum("...i,ji->j...", x, a)),
        *(torch.linalg.inv(square), torch.linalg.cholesky(square), (a * 3).long() @ (a * 3).long().T),
    )


def windows(self: Any, x: Tensor) -> Any:
    line, cube = x[:, :, 0], x.unsqueeze(2).expand(-1, -1, 4, -1, -1)
    found = []
    for n, each in enumerate((line, x, cube), 1):
        found += [self.convs[n - 1](each), self.transposed[n - 1](each)]
        found += [getattr(f, f"max_pool{n}d")(each, 3, 2, 1, ceil_mode=True)]
        found += [getattr(f, f"avg_pool{n}d")(each, 3, 2, 1, count_include_pad=False)]
        found += [getattr(f, f"adaptive_{kind}_pool{n}d")(each, 3) for kind in ("avg", "max")]
        found += [
            f.interpolate(each, scale_factor=1.5),
            f.interpolate(each, 5, mode=("", "bi", "tri")[n - 1] + "linear"),
        ]
    found += [f.interpolate(x, (x.shape[3], 4), mode="bicubic", align_corners=True)]
    found += [f.interpolate(x, 4, mode=mode, antialias=True) for mode in ("bilinear", "bicubic")]
    found += [f.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), padding_mode="border", align_corners=False)]
    found += [f.fold(f.unfold(x, 3, padding=1), x.shape[2:], 3, padding=1), f.pixel_unshuffle(f.pixel_shuffle(x, 2), 2)]
    return *found, self.convs[1](x[0]), aten.convolution(x, self.convs[1].weight, None, [2], [0], [1], False, [0], 2)


def pyramid(self: Any, x: Tensor) -> Any:
    low = f.avg_pool2d(f.max_pool2d(self.conv(x), 3, 2, 1), 2, ceil_mode=True)
    tokens = low.flatten(2).transpose(1, 2).softmax(1).transpose(1, 2).reshape_as(low)
    return torch.cat([x, f.interpolate(tokens, x.shape[2:], mode="bilinear")], 1), f.interpolate(x, scale_factor=0.6)


def norms(self: Any, x: Tensor) -> Any:
    spread = (x - x.mean(-1, keepdim=True)).pow(2).mean(-1, keepdim=True)
    by_hand = (x - x.mean(-1, keepdim=True)) / (spread + 1e-3).sqrt() * self.gain + self.shift
    return torch.stack([*(each(x) for each in self.layers), by_hand, f.layer_norm(x, x.shape[1:]), self.normed(x)])


def attention(self: Any, x: Tensor) -> Any:
    q = x.unflatten(2, (2, 3)).transpose(1, 2)
    hidden = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
    by_hand = self.drop((q @ q.mT / 2).masked_fill(hidden, -math.inf).softmax(-1)) @ q
    # A row that a finite number hides wholly is a plain mean.
    all_hidden = (q @ q.mT + torch.finfo(x.dtype).min * (x[:, None, :, :1] > 0)).softmax(-1) @ q
    grouped = f.scaled_dot_product_attention(q, q[:, :1], q[:, :1], is_causal=True, scale=0.3, enable_gqa=True)
    padding, turned = x[..., 0] > x[:, :1, 0], x.transpose(0, 1)
    layers = self.encoder(x), self.encoder(x, hidden, is_causal=True), self.encoder(x, src_key_padding_mask=padding)
    crossed = self.cross(turned[:2], turned, turned * 2, key_padding_mask=padding)[0], self.plain(x, x, x)[0]
    return by_hand, all_hidden, grouped, *layers, *crossed, self.heads(x, x.flip(1), x, attn_mask=hidden)


def recurrence(self: Any, x: Tensor) -> Any:
    y, (h, c) = self.lstm(x)
    return y, h, c, *self.gru(x.transpose(0, 1), x[None, :, 0, :4].contiguous()), self.rnn(x)[0], self.relu(x)[1]


class Block(nn.Module):
    def __init__(self, width: int = 6) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(6, width), nn.Linear(width, 6)

    def forward(self, x: Tensor, other: Tensor | None = None) -> Any:
        y = x + self.down(self.up(x).tanh())
        return y if other is None else (y, other * y.sigmoid())


def structure(self: Any, x: Tensor) -> Any:
    a, b = x, x + 1
    for block in self.pairs:
        a, b = block(a, b)
    taps = [x := block(x) for block in self.tapped]
    y = self.shared(self.shared(self.numbered(self.mixed(x)), x)[1])
    words = self.embed(y.argmax(-1))
    return a, b, taps[0], self.head(words), sum(each * y for each in self.many)


def awkward_names(self: Any, x: Tensor) -> Any:
    for each in self.table.values():
        x = each(x).relu()
    return x * self.value + self.stride(x)


def cases() -> dict[str, Model]:
    torch.manual_seed(0)
    rows, pictures = noise((2, 4, 6), (3, 7, 6)), noise((2, 4, 8, 10), (3, 4, 8, 10))
    plain = maths, activations, logic, makers, views, sizes, parts, indexing, in_place, reductions, products
    found = {each.__name__: Model(Formula(each), rows) for each in plain}

    def add(function: Callable[..., Any], examples: Any = rows, **members: Any) -> None:
        found[function.__name__] = Model(shaken(Formula(function, **members)), examples)

    convs = nn.Conv1d(4, 2, 4, padding="same"), nn.Conv2d(4, 6, (2, 3), (2, 1), 1, 2, 2), nn.Conv3d(4, 2, 3, bias=False)
    back = nn.ConvTranspose1d(4, 2, 3, 2, 1, 1), nn.ConvTranspose2d(4, 6, 2, groups=2), nn.ConvTranspose3d(4, 1, 2, 2)
    add(windows, pictures, convs=nn.ModuleList(convs), transposed=nn.ModuleList(back))
    add(distances, noise((2, 4, 6)), lstm=nn.LSTMCell(6, 3), gru=nn.GRUCell(6, 3))
    add(pyramid, noise((2, 4, 20, 24), (3, 4, 31, 18)), conv=nn.Conv2d(4, 3, 3))
    layers = [nn.BatchNorm1d(4, 1e-2), nn.BatchNorm1d(4, affine=False), nn.BatchNorm1d(4, track_running_stats=False)]
    layers += [nn.InstanceNorm1d(4, affine=True), nn.GroupNorm(2, 4), nn.LayerNorm((4, 6)), nn.RMSNorm(6), nn.PReLU(4)]
    add(
        norms,
        noise((2, 4, 6), (3, 4, 6)),
        layers=nn.ModuleList([*layers, nn.Dropout1d(), nn.LayerNorm(6, bias=False)]),
        gain=nn.Parameter(torch.randn(6)),
        shift=nn.Parameter(torch.randn(6)),
        normed=nn.utils.parametrizations.weight_norm(nn.Linear(6, 6)),
    )
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), 2, None, False)
    heads = {
        name: nn.MultiheadAttention(6, 3, bias=name != "plain", batch_first=name != "cross")
        for name in ("heads", "cross", "plain")
    }
    add(attention, drop=nn.Dropout(0.1), encoder=encoder, **heads)
    add(
        recurrence,
        noise((2, 4, 6), (3, 4, 6)),
        lstm=nn.LSTM(6, 5, 2, batch_first=True, dropout=0.2, bidirectional=True, proj_size=3),
        gru=nn.GRU(6, 4, bias=False),
        rnn=nn.RNN(6, 3, batch_first=True),
        relu=nn.RNN(6, 3, nonlinearity="relu", batch_first=True),
    )
    embed, head = nn.Embedding(6, 5), nn.Linear(5, 6, bias=False)
    head.weight = embed.weight
    add(
        structure,
        pairs=nn.ModuleList(Block() for _ in range(3)),
        tapped=nn.ModuleList(Block(width) for width in (3, 4, 4)),
        mixed=nn.Sequential(Block(7), nn.Identity(), nn.Softsign(), nn.LeakyReLU(0.2), nn.Sequential(Block(), Block())),
        numbered=nn.Sequential(OrderedDict((f"block_{n}", Block()) for n in (1, 2, 3))),
        shared=Block(),
        embed=embed,
        head=head,
        many=nn.ParameterList(torch.randn(*[1] * (n % 3), 6) for n in range(45)),
        unused=nn.Linear(1, 2),
    )
    names = "class", "2nd", "a-b", "a_b", "relu", "errno", "EOF", "stored", "h", "x", "batch", "größe", "std"
    table = nn.ModuleDict({name: nn.Linear(6, 6) for name in names})
    add(awkward_names, table=table, value=nn.Parameter(torch.randn(6)), stride=Block())
    found["chain"] = Model(nn.Sequential(nn.Linear(6, 3), nn.ReLU(), nn.Flatten(0, 1), nn.Linear(3, 3)), rows)
    stem = nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6), nn.GroupNorm(2, 6), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(2)
    whole = nn.Sequential(*stem, nn.Flatten(2), nn.Linear(4, 6), encoder)
    found["decomposed"] = Model(shaken(whole), pictures, is_decomposed=True)
    found["layer"] = Model(nn.Linear(6, 3), rows)
    found["bare_lstm"] = Model(nn.LSTM(6, 3, 2, batch_first=True), noise((2, 4, 6), (3, 4, 6)))
    found["halves"] = Model(nn.Sequential(Block(), nn.LayerNorm(6)).half(), [(x.half(),) for (x,) in rows])
    found["doubles"] = Model(nn.Sequential(Block(), nn.LayerNorm(6)).double(), [(x.double(),) for (x,) in rows])
    return found
