"""GPT-2 in plain PyTorch, for training and for generation with a static cache. Its layers have llama.cpp's names."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]
HEAD_FEATURES = 64


def causal_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return nn.functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attn_norm = nn.LayerNorm(width)
        self.attn_qkv = nn.Linear(width, 3 * width)
        self.attn_output = nn.Linear(width, width)
        self.ffn_norm = nn.LayerNorm(width)
        self.ffn_up = nn.Linear(width, 4 * width)
        self.ffn_down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor, attend: Attention) -> Tensor:
        batch, length, width = x.shape
        parts = self.attn_qkv(self.attn_norm(x)).view(batch, length, 3, -1, HEAD_FEATURES).unbind(2)
        heads = attend(*(part.transpose(1, 2) for part in parts))
        x = x + self.attn_output(heads.transpose(1, 2).reshape(batch, length, width))
        y: Tensor = x + self.ffn_down(nn.functional.gelu(self.ffn_up(self.ffn_norm(x)), approximate="tanh"))
        return y


class Gpt2(nn.Module):
    """Without dropout. The defaults are those of the model with 124 million parameters."""

    def __init__(self, vocabulary: int, layers: int = 12, width: int = 768) -> None:
        super().__init__()
        self.token_embd = nn.Embedding(vocabulary, width)
        self.position_embd = nn.Embedding(1024, width)
        self.blk = nn.ModuleList(Block(width) for _ in range(layers))
        self.output_norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, vocabulary, bias=False, device="meta")
        self.output.weight = self.token_embd.weight
        for table in self.token_embd, self.position_embd:
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        """[N, L] -> the logits of each next token, [N * L, vocabulary]."""
        x = self.token_embd(tokens) + self.position_embd.weight[: tokens.shape[1]]
        for block in self.blk:
            x = block(x, causal_attention)
        logits: Tensor = self.output(self.output_norm(x)).flatten(0, 1)
        return logits


class LayerCache(nn.Module):
    keys: Tensor
    values: Tensor

    def __init__(self, heads: int, capacity: int) -> None:
        super().__init__()
        for name in "keys", "values":
            self.register_buffer(name, torch.zeros(1, heads, capacity, HEAD_FEATURES))

    def forward(self, position: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Keeps the key and value, and attends to all up to them."""
        self.keys[:, :, position] = key
        self.values[:, :, position] = value
        filled = torch.arange(self.keys.shape[2], device=position.device) <= position
        return nn.functional.scaled_dot_product_attention(query, self.keys, self.values, filled.view(1, 1, 1, -1))


class Decoder(nn.Module):
    """Attention reads the whole cache under a mask, so it is fastest with no more capacity than the text needs."""

    def __init__(self, model: Gpt2, capacity: int) -> None:
        super().__init__()
        self.model = model
        heads = model.token_embd.embedding_dim // HEAD_FEATURES
        self.caches = nn.ModuleList(LayerCache(heads, capacity) for _ in model.blk)

    def forward(self, token: Tensor, position: Tensor) -> Tensor:
        """A token [1, 1] and its position [1] -> the likeliest next token, [1, 1]."""
        x = self.model.token_embd(token) + self.model.position_embd(position)
        for block, cache in zip(self.model.blk, self.caches, strict=True):
            x = block(x, functools.partial(cache, position))
        logits: Tensor = self.model.output(self.model.output_norm(x))
        return logits.argmax(2)
