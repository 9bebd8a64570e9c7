"""The nanobind example, on NumPy's and PyTorch's tensors."""

import importlib
import sys

import numpy as np
import pytest
import torch
from compilers import built
from safetensors.torch import save_file
from torch import nn

NAMES = {"0": "conv1", "3": "conv2", "7": "fc1", "9": "fc2"}


@pytest.fixture(scope="module")
def module():
    if not list(built("examples").glob("tenon_lenet*.so")):
        pytest.skip("the Python example was not built")
    sys.path.append(str(built("examples")))
    return importlib.import_module("tenon_lenet")


@pytest.fixture(scope="module")
def networks(module, tmp_path_factory):
    stages = [
        each for sizes in [(1, 32), (32, 64)] for each in (nn.Conv2d(*sizes, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(2))
    ]
    twin = nn.Sequential(*stages, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10))
    path = tmp_path_factory.mktemp("python") / "lenet.safetensors"
    save_file({NAMES[key[0]] + key[1:]: weights for key, weights in twin.state_dict().items()}, path)
    return module.Network(path), twin.requires_grad_(False)


def test_tensors_of_any_strides_give_pytorchs_logits(networks):
    own, twin = networks
    wide = torch.randn(6, 1, 28, 56)
    for images in (
        wide[..., :28].contiguous(),
        wide[1::2, :, :, ::2],
        wide[..., 28:].transpose(2, 3),
        wide[:0, ..., :28],
    ):
        torch.testing.assert_close(torch.from_dlpack(own(images)), twin(images))
        np.testing.assert_allclose(np.from_dlpack(own(images.numpy())), twin(images), atol=1e-5)


def test_the_logits_are_shared_and_outlive_their_holder(networks):
    result = networks[0](torch.zeros(2, 1, 28, 28))
    result.__dlpack__()  # a capsule that nobody takes
    first, second = torch.from_dlpack(result), np.from_dlpack(result)
    del result
    first.fill_(7)
    assert (second == 7).all()


def test_a_wrong_tensor_throws_and_is_released_once(module, networks):
    images = np.zeros((1, 1, 28, 28), np.float32)
    for given, words in [(images.astype(np.float64), "float64, not float32"), (images[..., :9], r"\[1, 1, 28, 9\]")]:
        references = sys.getrefcount(given)
        with pytest.raises(module.Error, match=words):
            networks[0](given)
        assert sys.getrefcount(given) == references
    references = sys.getrefcount(images)
    networks[0](images)
    assert sys.getrefcount(images) == references
    with pytest.raises(TypeError, match="__dlpack__"):
        networks[0]([1, 2])
