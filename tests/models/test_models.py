"""Each example model against torchvision's, with random weights and running statistics."""

import sys

import numpy as np
import pytest
import torch
import torchvision
from compilers import ROOT, built, run
from safetensors.torch import load_file, save_file
from torch.utils.flop_counter import FlopCounterMode

sys.path.append(str(ROOT / "scripts"))
from dump_activations import dump

NAMES = [f"resnet{depth}" for depth in (18, 34, 50, 101, 152)]
NAMES += ["mobilenet_v2", "alexnet", "alexnet_lrn", "vgg11", "vgg13", "vgg16", "vgg19", "vgg16_bn"]


def make(name):
    torch.manual_seed(0)
    with torch.device("meta"):
        model = torchvision.models.get_model(name.removesuffix("_lrn"))
    model.to_empty(device="cpu")
    for key, array in model.state_dict().items():
        if array.dim() > 1:
            bound = (6 / array[0].numel()) ** 0.5
            array.uniform_(-bound, bound)
        elif key.endswith("num_batches_tracked"):
            array.fill_(7)
        else:
            array.uniform_(*{"weight": (0.3, 0.9), "running_var": (0.5, 1.5)}.get(key.split(".")[-1], (-0.2, 0.2)))
    if name.endswith("_lrn"):
        for place in (1, 4):
            model.features[place] = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.LocalResponseNorm(5, 5e-4, 0.75, 2))
    return model.eval()


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def twin(request):
    program = built(f"tests/twin_{request.param}")
    if not program.exists():
        pytest.skip("there is no GPU build")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("it was built, but there is no GPU to run it on")
    return program


@pytest.mark.parametrize("name", NAMES)
def test_the_twin_agrees_and_pytorch_loads_what_it_saves(twin, name, tmp_path):
    model = make(name)
    weights = {key: array.clone() for key, array in model.state_dict().items()}
    save_file(weights, tmp_path / "weights.safetensors")
    x = 3 * torch.randn(2, 3, 95, 70)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(x)
    dump(model.double(), tmp_path / "activations.safetensors", x.double())

    result = run(twin, name, tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    lines = result.stdout.splitlines()
    assert lines[0].endswith("compared outputs agree to 0.0001"), result.stdout
    assert int(lines[0].split()[1]) > sum(array.dim() > 1 for array in weights.values())
    assert lines[-1] == f"{sum(p.numel() for p in model.parameters())} parameters, {counter.get_total_flops()} FLOPs"
    logits = load_file(tmp_path / "activations.safetensors")["(output)"].numpy()
    assert np.abs(np.load(tmp_path / "logits.npy") - logits).max() <= 1e-4 * np.abs(logits).max()

    saved = load_file(tmp_path / "saved.safetensors")
    model.load_state_dict(saved, strict=True)
    assert all(saved[key].dtype == array.dtype and saved[key].equal(array) for key, array in weights.items())
    for path in tmp_path.iterdir():
        path.unlink()  # a VGG's files take a gigabyte
