#!/usr/bin/env python3
"""Times ResNet-50 in JAX on a GPU, as peers.py times PyTorch, and prints `NAME jax MILLISECONDS ms`."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any
Layer = dict[str, Array]
STAGES = {64: 3, 128: 4, 256: 6, 512: 3}  # blocks of each width
RANDOM = np.random.default_rng(0)


def make_layers() -> list[Layer]:
    """Each convolution with its batch norm, in the order of use, and last the classifier."""

    def layer(size: int, inputs: int, outputs: int, gain: float = 1) -> Layer:
        filters = RANDOM.normal(0, (2 / (size * size * inputs)) ** 0.5, (size, size, inputs, outputs))
        return {"filters": filters, "gain": np.full(outputs, gain), "bias": RANDOM.normal(0, 0.01, outputs)}

    layers, inputs = [layer(7, 3, 64)], 64
    for width, blocks in STAGES.items():
        for block in range(blocks):
            layers += [layer(1, inputs, width), layer(3, width, width), layer(1, width, 4 * width, 0.25)]
            layers += [] if block else [layer(1, inputs, 4 * width)]
            inputs = 4 * width
    return [*layers, layer(1, inputs, 1000)]


def resnet50(layers: Iterator[Layer], x: Array, moments: list[Array] | None) -> Array:
    """In training it appends each norm's statistics to `moments`. In inference the norms have been folded."""

    def normed(x: Array, stride: int = 1) -> Array:
        own = next(layers)
        padding = [(len(own["filters"]) // 2,) * 2] * 2
        y = jax.lax.conv_general_dilated(
            x, own["filters"].astype(x.dtype), (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        if moments is not None:
            y = y.astype(jnp.float32)
            mean = y.mean((0, 1, 2))
            variance = jnp.maximum((y * y).mean((0, 1, 2)) - mean * mean, 0)
            moments.append(jnp.stack([mean, variance]))
            y = (y - mean) * jax.lax.rsqrt(variance + 1e-5)
        return (y * own["gain"] + own["bias"]).astype(x.dtype)

    border = ((0, 0), (1, 1), (1, 1), (0, 0))
    x = jax.lax.reduce_window(jax.nn.relu(normed(x, 2)), -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), border)
    for width, blocks in STAGES.items():
        for block in range(blocks):
            stride = 1 if block or width == 64 else 2
            y = normed(jax.nn.relu(normed(jax.nn.relu(normed(x)), stride)))
            x = jax.nn.relu(y + (x if block else normed(x, stride)))
    head = next(layers)
    return x.mean((1, 2)) @ head["filters"][0, 0].astype(x.dtype) + head["bias"].astype(x.dtype)


def images(count: int, precision: object) -> Array:
    return jnp.asarray(RANDOM.standard_normal((count, 224, 224, 3), np.float32)).astype(precision)


def inference(count: int) -> Callable[[], Array]:
    # The norms are folded here, and the weights are constants.
    folded = [
        {
            "filters": (each["filters"] * each["gain"]).astype(np.float16),
            "gain": 1,
            "bias": each["bias"].astype(np.float16),
        }
        for each in make_layers()
    ]
    forward = jax.jit(lambda x: resnet50(iter(folded), x, None))
    x = images(count, jnp.float16)
    return lambda: forward(x)


def training(count: int) -> Callable[[], Array]:
    def loss_of(layers: list[Layer], x: Array, labels: Array) -> tuple[Array, list[Array]]:
        moments: list[Array] = []
        scores = jax.nn.log_softmax(resnet50(iter(layers), x, moments).astype(jnp.float32))
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean(), moments

    def update(state: list[Array], x: Array, labels: Array) -> tuple[list[Array], Array]:
        layers, velocity, running = state
        (loss, moments), slopes = jax.value_and_grad(loss_of, has_aux=True)(layers, x, labels)
        velocity = jax.tree.map(lambda old, slope: 0.9 * old + slope, velocity, slopes)
        layers = jax.tree.map(lambda weight, move: weight - 1e-3 * move, layers, velocity)
        return [layers, velocity, [0.9 * old + 0.1 * new for old, new in zip(running, moments, strict=True)]], loss

    start = make_layers()
    plain = [start, jax.tree.map(np.zeros_like, start), [np.zeros((2, len(each["bias"]))) for each in start[:-1]]]
    state = jax.tree.map(lambda each: jax.device_put(each.astype(np.float32)), plain)
    compiled = jax.jit(update, donate_argnums=0)
    x, labels = images(count, jnp.bfloat16), jnp.asarray(RANDOM.integers(1000, size=count))

    def step() -> Array:
        state[:], loss = compiled(state, x, labels)
        return loss

    return step


def seconds_each(step: Callable[[], Array], count: int) -> float:
    begun = time.perf_counter()
    jax.block_until_ready([step() for _ in range(count)])
    return (time.perf_counter() - begun) / count


def main() -> None:
    for name, step in (
        ("resnet50_infer_1", inference(1)),
        ("resnet50_infer_128", inference(128)),
        ("resnet50_train", training(256)),
    ):
        seconds_each(step, 2)
        count = max(1, round(0.2 / seconds_each(step, 2)))
        print(f"{name} jax {1e3 * statistics.median(seconds_each(step, count) for _ in range(7)):.6f} ms", flush=True)


if __name__ == "__main__":
    main()
