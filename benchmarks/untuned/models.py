"""The zoo: architectures with random weights, and their inputs. Those of many equal layers have only a few.

The importer leaves out stochastic depth and the dropout inside attention, so the peers have neither.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import own_models
import torch
from torch import Tensor, nn

Draw = Callable[[int], Tensor]


@dataclass(frozen=True)
class Entry:
    make: Callable[[], nn.Module]
    inputs: tuple[Draw, ...]
    cpu_batch: int = 8
    gpu_batch: int = 64
    trains_row_major: bool = False  # on the CPU, where PyTorch's backward pass crashes on it in channels-last


def noise(*sizes: int) -> Draw:
    return lambda batch: torch.randn(batch, *sizes)


def tokens(length: int, words: int = 8000) -> Draw:
    """Some are far more common than others."""
    return lambda batch: (torch.rand(batch, length) ** 3 * words).long()


def padding(length: int) -> Draw:
    return lambda batch: (torch.arange(length) < torch.randint(length // 2, length, (batch, 1))).long()


def vision(name: str, **options: object) -> nn.Module:
    import torchvision

    module: nn.Module = torchvision.models.get_model(name, **options)
    for each in module.modules():
        if isinstance(each, torchvision.ops.StochasticDepth):
            each.p = 0.0
    return module


def from_timm(name: str) -> nn.Module:
    import timm

    return timm.create_model(name)


def configured(family: str, kind: str = "Model", /, **sizes: object) -> nn.Module:
    import transformers

    return own_models.First(getattr(transformers, family + kind)(getattr(transformers, f"{family}Config")(**sizes)))


def classifier(make: Callable[..., nn.Module], name: str, cpu_batch: int = 8, **options: object) -> Entry:
    return Entry(partial(make, name, **options), (noise(3, 224, 224),), cpu_batch)


BERT = partial(configured, "Bert", num_hidden_layers=4, vocab_size=8000, attention_probs_dropout_prob=0.0)
LLAMA = partial(
    configured,
    "Llama",
    "ForCausalLM",
    hidden_size=1024,
    intermediate_size=2816,
    num_hidden_layers=3,
    num_attention_heads=16,
    num_key_value_heads=4,
    vocab_size=8000,
    use_cache=False,
)
T5 = partial(configured, "T5", "EncoderModel", num_layers=4, vocab_size=8000, dropout_rate=0.0, use_cache=False)
WAV2VEC2 = partial(
    configured, "Wav2Vec2", num_hidden_layers=2, attention_dropout=0.0, layerdrop=0.0, apply_spec_augment=False
)

ZOO = {
    "bert": Entry(BERT, (tokens(128), padding(128)), 4),
    "conformer": Entry(own_models.conformer, (noise(250, 80),), 4, 32),
    "convnext": classifier(vision, "convnext_tiny", 4),
    "dcgan": Entry(own_models.generator, (noise(100, 1, 1),), 32, 256),
    "densenet": classifier(vision, "densenet121", 4),
    "detector": Entry(own_models.Detector, (noise(3, 320, 320),), 4),
    "diffusion": Entry(own_models.DiffusionUnet, (noise(4, 64, 64), noise(64)), 4, 32),
    "efficientnet": classifier(vision, "efficientnet_b0"),
    "googlenet": classifier(vision, "googlenet", aux_logits=False, init_weights=False),
    "llama": Entry(LLAMA, (tokens(256),), 2, 32),
    "mixer": classifier(from_timm, "mixer_s32_224"),
    "mobilenet_v3": classifier(vision, "mobilenet_v3_large"),
    "nerf": Entry(own_models.Nerf, (noise(192, 63), noise(192, 27)), 64, 1024),
    "poolformer": classifier(from_timm, "poolformer_s12", 4),
    "pvt": classifier(from_timm, "pvt_v2_b0"),
    "recommender": Entry(own_models.Recommender, (noise(13), tokens(8, 50000)), 2048, 16384),
    "regnet": classifier(vision, "regnet_y_400mf"),
    "resnet3d": Entry(partial(vision, "r3d_18"), (noise(3, 8, 56, 56),), 2),
    "resnext": classifier(vision, "resnext50_32x4d", 4),
    "shufflenet": classifier(vision, "shufflenet_v2_x1_0"),
    "swin": classifier(vision, "swin_t", 4),
    "t5": Entry(T5, (tokens(256), padding(256)), 4),
    "wav2vec2": Entry(WAV2VEC2, (noise(16000),), 2, 32),
}

SIZES = {"hidden_size": 576, "num_hidden_layers": 3, "num_attention_heads": 9, "vocab_size": 8000}
UNSEEN_ON_GPU = {
    "edgenext": classifier(from_timm, "edgenext_xx_small"),
    "levit": classifier(from_timm, "levit_128s"),
    "mpnet": Entry(
        partial(configured, "MPNet", **SIZES, intermediate_size=2304, attention_probs_dropout_prob=0.0),
        (tokens(200), padding(200)),
        4,
    ),
    "nf_resnet": classifier(from_timm, "nf_resnet26", 4),
    "opt": Entry(partial(configured, "OPT", **SIZES, ffn_dim=2304, use_cache=False), (tokens(350),), 2, 32),
    "repvgg": replace(classifier(from_timm, "repvgg_a0", 4), trains_row_major=True),
    "resmlp": classifier(from_timm, "resmlp_12_224", 4),
    "selecsls": classifier(from_timm, "selecsls42b", 4),
}
UNSEEN_ON_CPU = {
    "cait": classifier(from_timm, "cait_xxs24_224", 2),
    "distilbert": Entry(
        partial(configured, "DistilBert", **SIZES, hidden_dim=2304, attention_dropout=0.0),
        (tokens(150), padding(150)),
        4,
    ),
    "fastvit": replace(classifier(from_timm, "fastvit_t8", 4), trains_row_major=True),
    "hrnet": classifier(from_timm, "hrnet_w18_small", 4),
    "inception_next": classifier(from_timm, "inception_next_atto"),
    "phi": Entry(partial(configured, "Phi", **SIZES, intermediate_size=2304, use_cache=False), (tokens(300),), 2, 32),
    "skresnet": classifier(from_timm, "skresnet18", 4),
    "xcit": classifier(from_timm, "xcit_nano_12_p16_224"),
}
# A backend's set is replaced once its kernels have been tuned on it.
UNSEEN = {"cpu": UNSEEN_ON_CPU, "cuda": UNSEEN_ON_GPU}


def made(entry: Entry) -> nn.Module:
    """The same on every call, and with statistics that fit the weights."""
    torch.manual_seed(0)
    module = entry.make().eval()
    norms = [each for each in module.modules() if isinstance(each, nn.modules.batchnorm._BatchNorm)]
    for each in norms:
        each.train().momentum = 1.0
    with torch.no_grad():
        if norms:
            module(*(draw(2) for draw in entry.inputs))
        for each in norms:
            each.momentum = 0.1
            each.running_var.add_(0.1)  # type: ignore[union-attr]
    return module.eval()
