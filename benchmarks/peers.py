#!/usr/bin/env python3
"""Times the benchmarks' workloads in other libraries, and prints `NAME MODE MILLISECONDS ms` for each.

As in Tenon's benchmarks, a time is the median of seven means over about 0.2 s each, after warm-up, with the inputs
already on the device.
"""

import argparse
import ctypes
import functools
import io
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace

import torch
import torchvision
from peer_gpt2 import Decoder, Gpt2
from peer_llama import Llama
from peer_models import Tagger, UNet, dilated, lenet, policy, steady, vit
from torch import nn

Step = Callable[[], object]

MODES = {
    "cpu": {
        "dilated_infer_1": ["eager", "compile", "ort", "openvino"],
        "gpt2_generate": ["eager", "compile", "llama.cpp"],
        "gpt2_train": ["eager", "compile"],
        "lenet_train": ["eager", "compile"],
        "lstm_infer_1": ["eager", "ort", "openvino"],
        "mlp_infer_1": ["eager", "compile", "ort", "openvino"],
        "mobilenet_infer_1": ["eager", "compile", "ort", "openvino"],
        "mobilenet_train": ["eager", "compile"],
        "resnet18_dynamic": ["eager", "compile", "ort", "openvino"],
        "resnet18_infer_1": ["eager", "compile", "ort", "openvino"],
        "resnet18_int8_1": ["ort_int8"],
        "resnet18_train": ["eager", "compile"],
        "resnet50_bfloat16_1": ["openvino_bf16"],
        "resnet50_infer_1": ["eager", "compile", "ort", "openvino"],
        "unet_infer_1": ["eager", "compile", "ort", "openvino"],
        "unet_train": ["eager", "compile"],
        "vit_infer_1": ["eager", "compile", "ort", "openvino"],
    },
    "cuda": {
        "attention_dropout": ["graph"],
        "attention_float": ["graph"],
        "attention_masked": ["graph"],
        "gpt2_generate": ["graph", "compile", "compile_tuned"],
        "gpt2_train": ["compile"],
        "lenet_train": ["graph", "compile"],
        "lstm_train": ["graph"],
        "mobilenet_infer_128": ["compile"],
        "mobilenet_train": ["compile"],
        "resnet50_infer_1": ["compile"],
        "resnet50_infer_128": ["compile"],
        "resnet50_train": ["compile"],
        "unet_infer_32": ["compile"],
        "unet_train": ["compile"],
    },
}


def channels_last(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    """Lays out the model's weights, and returns x, as PyTorch is fastest with them."""
    if x.dim() != 4:
        return x
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return x.to(memory_format=torch.channels_last)


def training(model: nn.Module, x: torch.Tensor, targets: torch.Tensor, mode: str) -> Step:
    """Mixed precision if x has 16 bits, or is tokens on a GPU. The loss is the squared error, except for labels."""
    x = channels_last(model.to(x.device), x)
    measure = nn.functional.mse_loss if targets.is_floating_point() else nn.functional.cross_entropy
    optimizer = (
        torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True, capturable=x.is_cuda)
        if isinstance(model, Gpt2)
        else torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)
    )
    precision = torch.bfloat16 if x.is_cuda and not x.is_floating_point() else x.dtype

    def plain_loss() -> torch.Tensor:
        with torch.autocast(x.device.type, precision, enabled=precision.itemsize == 2, cache_enabled=False):
            return measure(model(x), targets)

    loss = torch.compile(plain_loss) if mode == "compile" else plain_loss

    def step() -> None:
        optimizer.zero_grad()
        torch.autograd.backward(loss())
        optimizer.step()

    return step


def quantized(graph: bytes, feeds: Sequence[object]) -> bytes:
    """Unsigned activations and signed weights, which is ONNX Runtime's fastest form with VNNI."""
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as folder:
        plain, result = Path(folder, "plain.onnx"), Path(folder, "int8.onnx")
        plain.write_bytes(graph)
        reader = SimpleNamespace(get_next=functools.partial(next, iter(feeds), None))
        quantization.quantize_static(
            plain, result, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
        )
        return result.read_bytes()


def in_onnx_runtime(graph: bytes, feeds: Sequence[object]) -> Step:
    import onnxruntime  # a machine that times only the GPU needs neither this nor OpenVINO

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(graph, options)
    return lambda: [session.run(None, feed) for feed in feeds]


def in_openvino(graph: bytes, feeds: Sequence[object], precision: str = "f32") -> Step:
    """Held to a precision: on a processor that has bfloat16, it would always take that."""
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # importing this converter sends telemetry
    import openvino

    core = openvino.Core()
    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_HYPER_THREADING": True,  # or it leaves out half the threads that the others have
    }
    request = core.compile_model(core.read_model(graph), "CPU", settings).create_infer_request()
    return lambda: [request.infer(feed, share_inputs=True, share_outputs=True) for feed in feeds]


def inference(model: nn.Module, samples: list[torch.Tensor], mode: str) -> Step:
    """A step takes the samples in turn. Several are images of different sizes."""
    model.to(samples[0].device, samples[0].dtype).eval().requires_grad_(False)
    if mode in ("ort", "ort_int8", "openvino", "openvino_bf16"):
        # The exporter would share equal biases, and a layer with a shared bias is not quantised whole.
        for vector in (each for each in model.parameters() if each.dim() == 1):
            vector.add_(torch.randn_like(vector), alpha=0.01)

        exported = io.BytesIO()
        sizes = {"x": {2: "height", 3: "width"}} if len(samples) > 1 else None
        torch.onnx.export(model, (samples[0],), exported, input_names=["x"], dynamic_axes=sizes, dynamo=False)  # type: ignore[arg-type]
        feeds = [{"x": sample.numpy()} for sample in samples]
        graph = quantized(exported.getvalue(), feeds) if mode == "ort_int8" else exported.getvalue()
        if mode.startswith("ort"):
            return in_onnx_runtime(graph, feeds)
        return in_openvino(graph, feeds, "f32" if mode == "openvino" else "bf16")
    samples = [channels_last(model, sample) for sample in samples]
    forward = torch.compile(model, dynamic=False, options={"freezing": True}) if mode == "compile" else model
    return torch.no_grad()(lambda: [forward(sample) for sample in samples])


def generation(model: Gpt2, device: str, mode: str, count: int = 64) -> Step:
    """Greedy tokens after one, with the cache. Each comes to the host, as it must to be printed."""
    decoder = Decoder(model, count).to(device, torch.bfloat16 if device == "cuda" else torch.float32)
    decoder.eval().requires_grad_(False)
    forward: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] = decoder
    if mode.startswith("compile"):
        tuned = mode == "compile_tuned"
        forward = torch.compile(decoder, fullgraph=True, dynamic=False, options={"coordinate_descent_tuning": tuned})
    token = torch.zeros(1, 1, dtype=torch.int64, device=device)
    position = torch.zeros(1, dtype=torch.int64, device=device)

    @torch.no_grad()
    def advance() -> None:
        token.copy_(forward(token, position))
        position.add_(1)

    next_token = Replay(advance) if device == "cuda" else advance

    def step() -> list[int]:
        token.zero_()
        position.zero_()
        tokens = []
        for _ in range(count):
            next_token()
            tokens.append(int(token))
        return tokens

    # Without the cache, each token's logit is the largest, or rounds to it.
    written = torch.tensor([0, *step()], device=device)
    logits = model(written[None, :-1]).float()
    shortfall = (logits.amax(1) - logits.gather(1, written[1:, None])[:, 0]).max() / logits.amax(1).abs().max()
    if not shortfall <= (3e-2 if device == "cuda" else 1e-4):
        raise RuntimeError(f"the chosen logits are wrong, by {shortfall}")
    return step


def attention(precision: torch.dtype, dropout: float) -> Step:
    q, k, v, dy = (torch.randn(16, 12, 1024, 64, device="cuda", dtype=precision) for _ in range(4))
    operands = [each.requires_grad_() for each in (q, k, v)]
    kept = torch.rand(16, 1, 1, 1024, device="cuda") < 0.9
    return lambda: torch.autograd.grad(nn.functional.scaled_dot_product_attention(q, k, v, kept, dropout), operands, dy)


def make_step(name: str, device: str, mode: str) -> Step:
    def randn(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device=device)

    def labels(classes: int, count: int) -> torch.Tensor:
        return torch.randint(classes, (count,), device=device)

    def predicting(batch: int, length: int) -> Step:
        tokens = labels(50304, batch * length).view(batch, length)
        return training(Gpt2(50304), tokens, labels(50304, batch * length), mode)

    zoo = torchvision.models
    image, images = randn(1, 3, 224, 224), randn(16, 3, 224, 224)
    makers: dict[str, Callable[[], Step]] = {
        "dilated_infer_1": lambda: inference(dilated(), [randn(1, 1, 16000)], mode),
        "gpt2_generate": lambda: generation(Gpt2(50257), device, mode),
        "gpt2_train": lambda: predicting(16, 1024) if device == "cuda" else predicting(4, 128),
        "lenet_train": lambda: training(lenet(), randn(128, 1, 28, 28), labels(10, 128), mode),
        "lstm_infer_1": lambda: inference(Tagger(), [randn(1, 128, 256)], mode),
        "lstm_train": lambda: training(Tagger(), randn(64, 128, 256).half(), labels(64, 8192), mode),
        "mlp_infer_1": lambda: inference(policy(), [randn(1, 32)], mode),
        "mobilenet_infer_1": lambda: inference(zoo.mobilenet_v2(), [image], mode),
        "mobilenet_train": lambda: training(zoo.mobilenet_v2(), images, labels(1000, 16), mode),
        "resnet18_dynamic": lambda: inference(
            zoo.resnet18(), [randn(1, 3, 160, 192), image, randn(1, 3, 250, 333)], mode
        ),
        "resnet18_infer_1": lambda: inference(zoo.resnet18(), [image], mode),
        "resnet18_int8_1": lambda: inference(zoo.resnet18(), [image], mode),
        "resnet18_train": lambda: training(zoo.resnet18(), images, labels(1000, 16), mode),
        "resnet50_bfloat16_1": lambda: inference(zoo.resnet50(), [image], mode),
        "resnet50_infer_1": lambda: inference(zoo.resnet50(), [image], mode),
        "unet_infer_1": lambda: inference(UNet(1, 16), [randn(1, 1, 256, 256)], mode),
        "unet_train": lambda: training(UNet(1, 16), randn(8, 1, 128, 128), randn(8, 1, 128, 128), mode),
        "vit_infer_1": lambda: inference(vit(), [image], mode),
    }
    if device == "cuda":
        makers |= {
            "attention_dropout": lambda: attention(torch.bfloat16, 0.1),
            "attention_float": lambda: attention(torch.float32, 0),
            "attention_masked": lambda: attention(torch.bfloat16, 0),
            "mobilenet_infer_128": lambda: inference(
                steady(zoo.mobilenet_v2()), [randn(128, 3, 224, 224).half()], mode
            ),
            "mobilenet_train": lambda: training(
                zoo.mobilenet_v2(), randn(128, 3, 224, 224).bfloat16(), labels(1000, 128), mode
            ),
            "resnet50_infer_1": lambda: inference(steady(zoo.resnet50()), [image.half()], mode),
            "resnet50_infer_128": lambda: inference(steady(zoo.resnet50()), [randn(128, 3, 224, 224).half()], mode),
            "resnet50_train": lambda: training(
                zoo.resnet50(), randn(256, 3, 224, 224).bfloat16(), labels(1000, 256), mode
            ),
            "unet_infer_32": lambda: inference(steady(UNet(1, 16)), [randn(32, 1, 256, 256).half()], mode),
            "unet_train": lambda: training(
                UNet(1, 16), randn(32, 1, 256, 256).bfloat16(), randn(32, 1, 256, 256), mode
            ),
        }
    return makers[name]()


class Replay:
    """A step as one CUDA graph. It keeps the step, whose tensors the graph points into."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            for _ in range(5):
                step()
        torch.cuda.synchronize()
        with torch.cuda.graph(self.graph):
            step()

    def __call__(self) -> None:
        self.graph.replay()


def seconds_each(step: Step, device: str, count: int) -> float:
    begun = time.perf_counter()
    for _ in range(count):
        step()
    if device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - begun) / count


def milliseconds(step: Step, device: str) -> float:
    seconds_each(step, device, 2)
    count = max(1, round(0.2 / seconds_each(step, device, 2)))
    return 1e3 * statistics.median(seconds_each(step, device, count) for _ in range(7))


def milliseconds_printed(command: list[str]) -> float:
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-2])


def alternate(name: str, timers: dict[str, Callable[[], float]], rounds: int) -> None:
    """Prints each median, and the best peer's time over Tenon's: the median of the rounds, and their range."""
    times = [{mode: timer() for mode, timer in timers.items()} for _ in range(rounds)]
    medians = {mode: statistics.median(each[mode] for each in times) for mode in timers}
    for mode, median in medians.items():
        print(f"{name} {mode} {median:.6f} ms", flush=True)
    if medians.pop("tenon", None) and medians:
        best = min(medians, key=medians.__getitem__)
        ratios = sorted(each[best] / each["tenon"] for each in times)
        print(f"{name} {best}/tenon {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})", flush=True)


def keep_freed_blocks() -> None:
    """Gives PyTorch its best: no step then pays for page faults."""
    libc = ctypes.CDLL("libc.so.6")
    for parameter, setting in {-1: 2**31 - 1, -4: 0}.items():  # M_TRIM_THRESHOLD, M_MMAP_MAX
        libc.mallopt(parameter, setting)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=MODES)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--mode", action="append", help="only this mode; on a GPU all are CUDA graphs")
    parser.add_argument("--rounds", type=int, default=1, help="how often each takes its turn")
    parser.add_argument(
        "--beside", nargs=argparse.REMAINDER, help="Tenon's benchmark and its flags, to take turns with"
    )
    arguments = parser.parse_args()
    known = MODES[arguments.device]
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no workload {', '.join(unknown)}; there are: {', '.join(known)}")

    keep_freed_blocks()
    if arguments.device == "cuda":
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
    torch.set_num_threads(len(os.sched_getaffinity(0)))

    for name in arguments.names or known:
        torch.compiler.reset()
        timers: dict[str, Callable[[], float]] = {}
        if arguments.beside:
            timers["tenon"] = functools.partial(milliseconds_printed, [*arguments.beside, name])
        for mode in (mode for mode in known[name] if mode in (arguments.mode or known[name])):
            if mode != "llama.cpp":
                step = make_step(name, arguments.device, mode)
                # Generation has a graph for one token.
                step = Replay(step) if arguments.device == "cuda" and name != "gpt2_generate" else step
                timers[mode] = functools.partial(milliseconds, step, arguments.device)
            elif shutil.which("llama-bench"):
                timers[mode] = Llama(Gpt2(50257)).milliseconds
            else:
                print("llama.cpp is left out: put a llama-bench built for this processor on the PATH", file=sys.stderr)
        alternate(name, timers, arguments.rounds)


if __name__ == "__main__":
    main()
