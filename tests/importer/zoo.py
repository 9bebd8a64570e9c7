"""Models to import, each with inputs of two sizes if it has dynamic axes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

Inputs = tuple[torch.Tensor, ...]
VARIES = torch.export.Dim.DYNAMIC


@dataclass
class Model:
    module: nn.Module
    examples: list[Inputs]
    is_decomposed: bool = False

    def varying_axes(self) -> list[list[int]]:
        pairs = zip(self.examples[0], self.examples[-1], strict=True)
        return [[axis for axis in range(a.dim()) if a.shape[axis] != b.shape[axis]] for a, b in pairs]

    def save_pt2(self, path: Path) -> None:
        shapes = tuple(dict.fromkeys(axes, VARIES) for axes in self.varying_axes())
        program = torch.export.export(self.module.eval(), self.examples[0], dynamic_shapes=shapes)
        torch.export.save(program.run_decompositions() if self.is_decomposed else program, path)

    def save_onnx(self, path: Path, dynamo: bool = False) -> None:
        axes = {f"input{n}": {axis: f"axis{axis}" for axis in each} for n, each in enumerate(self.varying_axes())}
        sizes: dict[str, Any] = {"dynamic_axes": axes}
        if dynamo:
            sizes = {"dynamic_shapes": tuple(axes.values()), "verbose": False}
        torch.onnx.export(self.module.eval(), self.examples[0], path, input_names=list(axes), dynamo=dynamo, **sizes)

    def save_inputs(self, folder: Path) -> list[Path]:
        paths = [folder / f"inputs{number}.npz" for number in range(len(self.examples))]
        for path, inputs in zip(paths, self.examples, strict=True):
            np.savez(path, *(each.numpy() for each in inputs))
        return paths


def shaken(module: nn.Module, x: torch.Tensor | None = None) -> nn.Module:
    """Fresh modules have zeros, ones and tiny scales that would hide mistakes, and statistics that fit nothing."""
    with torch.no_grad():
        for each in module.parameters():
            if each.numel() > 1 and each.min() == each.max():
                each.add_(0.1 * torch.randn_like(each))
        norms = [each for each in module.modules() if isinstance(each, nn.modules.batchnorm._BatchNorm)]
        if norms and x is not None:
            module.eval()
            for each in norms:
                each.train().momentum = 1.0
            module(x)
            for each in norms:
                each.momentum = 0.1
                each.running_var.add_(0.1)  # type: ignore[union-attr]
    return module.eval()


def images(*sizes: tuple[int, int, int]) -> list[Inputs]:
    return [(torch.randn(batch, 3, height, width),) for batch, height, width in sizes]


def tokens(*sizes: tuple[int, int], masked: bool = True) -> list[Inputs]:
    """The last row is padded."""
    found: list[Inputs] = []
    for size in sizes:
        mask = torch.ones(size, dtype=torch.int64)
        mask[-1, -3:] = 0
        found.append((torch.randint(5, 900, size), mask)[: 1 + masked])
    return found


def from_torchvision(name: str, *sizes: tuple[int, int, int], **options: object) -> Model:
    import torchvision

    examples = images(*(sizes or [(2, 224, 224), (1, 224, 224)]))
    return Model(shaken(torchvision.models.get_model(name, **options), examples[0][0]), examples)


def from_timm(name: str, *sizes: tuple[int, int, int], pretrained: bool = False) -> Model:
    import timm

    examples = images(*(sizes or [(2, 224, 224), (1, 224, 224)]))
    module = timm.create_model(name, pretrained=pretrained)
    return Model(module if pretrained else shaken(module, examples[0][0]), examples)


def published(kind: str, name: str) -> Any:
    import transformers

    module = getattr(transformers, kind).from_pretrained(name)
    for part in module.modules():
        if hasattr(part, "config"):
            part.config.use_cache = False
    return module


def configured(family: str, kind: str = "Model", **sizes: object) -> nn.Module:
    import transformers

    settings = getattr(transformers, f"{family}Config")(use_cache=False, **sizes)
    return shaken(getattr(transformers, family + kind)(settings))


class Decoder(nn.Module):
    def __init__(self, decoder: nn.Module) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, input_ids: torch.Tensor, memory: torch.Tensor) -> Any:
        return self.decoder(input_ids=input_ids, encoder_hidden_states=memory).last_hidden_state


def decoder(kind: str, name: str, width: int) -> Model:
    sizes = [(2, 7, 30), (1, 12, 45)]
    examples: list[Inputs] = [(torch.randint(5, 900, (n, new)), torch.randn(n, old, width)) for n, new, old in sizes]
    return Model(Decoder(published(kind, name).decoder), examples)


def noise(*shapes: tuple[int, ...]) -> list[Inputs]:
    return [(torch.randn(shape),) for shape in shapes]


TEXTS = (2, 9), (3, 20)
PICTURES = (2, 224, 256), (1, 182, 140)
PUBLISHED: dict[str, Callable[[], Model]] = {
    "resnet50": partial(from_timm, "resnet50.a1_in1k", *PICTURES, pretrained=True),
    "minilm": lambda: Model(published("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"), tokens(*TEXTS)),
    "dinov2": lambda: Model(published("AutoModel", "facebook/dinov2-small"), images(*PICTURES)),
    "detr": lambda: Model(published("DetrForObjectDetection", "facebook/detr-resnet-50"), images(*PICTURES)),
    "wav2vec2": lambda: Model(published("Wav2Vec2ForCTC", "facebook/wav2vec2-base-960h"), noise((2, 8000), (1, 12345))),
    "whisper_encoder": lambda: Model(
        published("WhisperModel", "openai/whisper-tiny").encoder, noise((2, 80, 3000), (1, 80, 3000))
    ),
    "whisper_decoder": partial(decoder, "WhisperModel", "openai/whisper-tiny", 384),
    "t5_encoder": lambda: Model(published("T5Model", "google-t5/t5-small").encoder, tokens(*TEXTS)),
    "t5_decoder": partial(decoder, "T5Model", "google-t5/t5-small", 512),
}

FAMILIES = (
    "alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s maxvit_t mnasnet0_5 mobilenet_v2 "
    "mobilenet_v3_small regnet_y_400mf resnet18 resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1 swin_t swin_v2_t "
    "vgg11_bn vit_b_32 wide_resnet50_2"
)
TORCHVISION: dict[str, Callable[[], Model]] = {name: partial(from_torchvision, name) for name in FAMILIES.split()} | {
    "googlenet": partial(from_torchvision, "googlenet", init_weights=False),
    "inception_v3": partial(from_torchvision, "inception_v3", (2, 299, 299), (1, 299, 299), init_weights=False),
    "deeplabv3": partial(
        from_torchvision, "deeplabv3_mobilenet_v3_large", (2, 128, 160), (1, 97, 130), weights_backbone=None
    ),
}

SMALL = {
    "hidden_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "intermediate_size": 96,
    "vocab_size": 1000,
}
OTHERS: dict[str, Callable[[], Model]] = {
    "mobilevit": partial(from_timm, "mobilevit_xxs", (2, 256, 256), (1, 256, 256)),
    "levit": partial(from_timm, "levit_128s"),
    "xcit": partial(from_timm, "xcit_nano_12_p16_224"),
    "nfnet": partial(from_timm, "nf_regnet_b0"),
    "eva02": partial(from_timm, "eva02_tiny_patch14_224"),
    "llama": lambda: Model(configured("Llama", "ForCausalLM", num_key_value_heads=2, **SMALL), tokens(*TEXTS)),
    "gpt_neox": lambda: Model(configured("GPTNeoX", "ForCausalLM", **SMALL), tokens(*TEXTS, masked=False)),
    "deberta": lambda: Model(
        configured("DebertaV2", relative_attention=True, pos_att_type=["p2c", "c2p"], **SMALL), tokens(*TEXTS)
    ),
    "segformer": lambda: Model(configured("Segformer", "ForSemanticSegmentation"), images((2, 96, 128), (1, 160, 64))),
    "mamba": lambda: Model(
        configured("Mamba", hidden_size=32, num_hidden_layers=2, vocab_size=1000), tokens((2, 6), (3, 6), masked=False)
    ),
}
