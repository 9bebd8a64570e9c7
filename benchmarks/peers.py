#!/usr/bin/env python3
"""Times the benchmarks' workloads in PyTorch and ONNX Runtime, and prints `NAME MODE MILLISECONDS ms` for each.

As in Tenon's benchmarks, a time is the median of seven means over about 0.2 s each, after warm-up, with the inputs
already on the device.
"""

import argparse
import ctypes
import io
import statistics
import time
from collections.abc import Callable

import torch
from torch import nn

Step = Callable[[], object]

MODES = {
    "cpu": {
        "lenet_train": ["eager", "compile"],
        "lstm_infer_1": ["eager", "ort"],
        "mlp_infer_1": ["eager", "compile", "ort"],
    },
    "cuda": {"lenet_train": ["graph", "compile"], "lstm_train": ["graph"]},
}


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(256, 256, num_layers=2, batch_first=True)
        self.head = nn.Linear(256, 64)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.lstm(x)[0]).flatten(0, 1)
        return logits


def training(model: nn.Module, x: torch.Tensor, labels: torch.Tensor, mode: str) -> Step:
    """Mixed precision if x has 16 bits."""
    sgd = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)

    def plain_loss() -> torch.Tensor:
        with torch.autocast(x.device.type, torch.float16, enabled=x.dtype == torch.float16, cache_enabled=False):
            return nn.functional.cross_entropy(model(x), labels)

    loss = torch.compile(plain_loss) if mode == "compile" else plain_loss

    def step() -> None:
        sgd.zero_grad()
        torch.autograd.backward(loss())
        sgd.step()

    return step


def inference(model: nn.Module, sample: torch.Tensor, mode: str) -> Step:
    model.to(sample.device).eval().requires_grad_(False)
    if mode == "ort":
        import onnxruntime  # only this mode needs it

        exported = io.BytesIO()
        torch.onnx.export(model, (sample,), exported, input_names=["x"], dynamo=False)  # type: ignore[arg-type]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(exported.getvalue(), options)
        inputs = {"x": sample.numpy()}
        return lambda: session.run(None, inputs)
    forward = torch.compile(model, options={"freezing": True}) if mode == "compile" else model
    return lambda: forward(sample)


def lenet_train(device: str, mode: str) -> Step:
    layers: list[nn.Module] = []
    for channels in ((1, 32), (32, 64)):
        layers += [nn.Conv2d(*channels, kernel_size=3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10))
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    images = torch.randn(128, 1, 28, 28, device=device).to(memory_format=torch.channels_last)
    return training(model, images, torch.randint(10, (128,), device=device), mode)


def lstm_train(device: str, mode: str) -> Step:
    x = torch.randn(64, 128, 256, device=device).half()
    return training(Tagger().to(device), x, torch.randint(64, (8192,), device=device), mode)


def lstm_infer_1(device: str, mode: str) -> Step:
    return inference(Tagger(), torch.randn(1, 128, 256, device=device), mode)


def mlp_infer_1(device: str, mode: str) -> Step:
    model = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 8))
    return inference(model, torch.randn(1, 32, device=device), mode)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=MODES)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--mode", action="append", help="only this mode; on a GPU all are replayed as CUDA graphs")
    arguments = parser.parse_args()
    known = MODES[arguments.device]
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no workload {', '.join(unknown)}; there are: {', '.join(known)}")

    # Give PyTorch its best: glibc keeps freed blocks, so that no step pays for page faults.
    libc = ctypes.CDLL("libc.so.6")
    for parameter, setting in {-1: 2**31 - 1, -4: 0}.items():  # M_TRIM_THRESHOLD, M_MMAP_MAX
        libc.mallopt(parameter, setting)
    if arguments.device == "cuda":
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")

    makers = {make.__name__: make for make in (lenet_train, lstm_train, lstm_infer_1, mlp_infer_1)}
    for name in arguments.names or known:
        for mode in (mode for mode in known[name] if mode in (arguments.mode or known[name])):
            step = makers[name](arguments.device, mode)
            step = Replay(step) if arguments.device == "cuda" else step
            seconds_each(step, arguments.device, 5)
            count = max(1, round(0.2 / seconds_each(step, arguments.device, 5)))
            median = statistics.median(seconds_each(step, arguments.device, count) for _ in range(7))
            print(f"{name} {mode} {median * 1e3:.6f} ms", flush=True)


if __name__ == "__main__":
    main()
