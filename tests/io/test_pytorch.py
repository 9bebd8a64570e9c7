"""PyTorch loads what the C++ suite saved."""

import os
import sys
from pathlib import Path

import pytest
import torch
from compilers import ROOT
from safetensors import safe_open
from safetensors.torch import load_file

sys.path.append(str(ROOT / "tests/reference"))
import network
from lenet import Lenet


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_pytorch_predicts_the_same_classes(device):
    folder = Path(os.environ["TENON_REFERENCE"])
    if device == "cuda" and not (folder / "cuda-trained.safetensors").exists():
        pytest.skip("the GPU suite has not run")
    model = Lenet()
    model.load_state_dict(load_file(folder / f"{device}-trained.safetensors"), strict=True)
    saved = load_file(folder / f"{device}-predictions.safetensors")
    assert len(saved["classes"].unique()) > 5
    assert model(saved["images"]).argmax(1).tolist() == saved["classes"].tolist()


def test_pytorch_loads_a_sequential_with_running_statistics():
    model = network.make()
    model.load_state_dict(load_file(Path(os.environ["TENON_REFERENCE"]) / "network.cpu.safetensors"), strict=True)
    assert model[1].num_batches_tracked == 3


def test_pytorch_loads_tied_weights_and_metadata():
    folder = Path(os.environ["TENON_REFERENCE"])
    model = torch.nn.ModuleDict({"embed": torch.nn.Embedding(4, 2), "head": torch.nn.Linear(2, 4, bias=False)})
    model.head.weight = model.embed.weight
    model.load_state_dict(load_file(folder / "tied.saved"), strict=True)
    assert model.head.weight.flatten().tolist() == list(range(8))
    with safe_open(folder / "metadata.saved", "pt") as file:
        assert file.metadata() == {"format": "pt", 'a"b': '{"c": [1]}\n\\ é'}
