"""The examples and benchmarks, run as a user runs them."""

import gzip
import re
import struct
import wave
from pathlib import Path

import numpy as np
import pytest
import torch
from compilers import ROOT, built, output_of, run
from PIL import Image
from safetensors.numpy import load_file, save_file

DATASET = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture
def data(tmp_path):
    """The first 300 samples of each part, not gzipped."""
    folder = tmp_path / "some data"
    folder.mkdir()
    for path in DATASET.glob("*-ubyte.gz"):
        start, size = (16, 784) if "images" in path.name else (8, 1)
        with gzip.open(path) as file:
            head = file.read(start + 300 * size)
        (folder / path.stem).write_bytes(head[:4] + struct.pack(">I", 300) + head[8:])
    return folder


@pytest.mark.parametrize("flags", [[], ["--ranks=2"]])
def test_the_demo_learns(flags, tmp_path):
    result = run(ROOT / "scripts/demo", "--epochs", 1, "--out", tmp_path / "new folder", *flags)
    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    assert "building for the" in lines[0]
    assert re.match(r"epoch 1/1 \[#+\] loss 0\.\d+ +\d+ images/s +0:00 left", lines[-3])
    assert float(re.fullmatch(r"test accuracy: (\d\d\.\d\d)%", lines[-1])[1]) > 85
    assert load_file(tmp_path / "new folder/lenet.safetensors")["fc1.weight"].shape == (128, 3136)
    assert {(0, 120, 40), (200, 0, 0)} <= {
        ink for _, ink in Image.open(tmp_path / "new folder/predictions.png").getcolors(999)
    }


def test_burgers_nears_the_exact_solution_and_draws_both(tmp_path):
    printed = output_of(built("examples/burgers_cpu"), "--epochs", 3, "--out", tmp_path)
    assert float(printed.split()[-1]) < 0.2
    picture = np.asarray(Image.open(tmp_path / "burgers.png"), dtype=float)
    assert picture.shape == (512, 400, 3)
    assert np.abs(picture[:256] - picture[256:]).mean() < 10 < picture.std()


def test_the_users_own_folder(data, tmp_path):
    (data / "t10k-labels-idx1-ubyte").rename(data / "t10k-labels.idx1-ubyte")
    printed = output_of(built("examples/train_lenet_cpu"), "--data", data, "--epochs", 2, "--out", tmp_path)
    assert "epoch 2/2" in printed


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("train-images-idx3-ubyte", lambda whole: whole[:-1], "cut short"),
        ("t10k-labels-idx1-ubyte", lambda whole: whole[:-1] + b"\x0a", "label 10, which is out of range"),
        (
            "train-labels-idx1-ubyte",
            lambda whole: whole[:4] + struct.pack(">I", 299) + whole[8:-1],
            "300 images and 299 labels",
        ),
        ("t10k-images-idx3-ubyte", lambda whole: whole[:8] + struct.pack(">II", 14, 56) + whole[16:], "[300, 14, 56]"),
        ("train-images-idx3-ubyte", None, "there is no train-images-idx3-ubyte"),
    ],
)
def test_bad_data_is_one_line_and_spares_the_old_weights(name, damage, words, data, tmp_path):
    (tmp_path / "lenet.safetensors").write_text("old")
    if damage:
        (data / name).write_bytes(damage((data / name).read_bytes()))
    else:
        (data / name).unlink()
    result = run(built("examples/train_lenet_cpu"), "--data", data, "--out", tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert words in result.stderr
    assert (tmp_path / "lenet.safetensors").read_text() == "old"


@pytest.mark.parametrize(
    "flags", [["--epochs", "0"], ["--epochs=many"], ["--out"], ["--bogus"], ["--data", "/no/such"], ["--ranks", "0"]]
)
def test_bad_flags_are_one_line(flags):
    result = run(ROOT / "scripts/demo", *flags)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)


def test_the_gpu_build_never_turns_into_the_cpu(data, tmp_path):
    if not built("examples/train_lenet_cuda").exists():
        pytest.skip("there is no GPU build")
    result = run("env", "CUDA_VISIBLE_DEVICES=", built("examples/train_lenet_cuda"), "--data", data, "--out", tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "no GPU can be used" in result.stderr


def test_the_resnet_learns(data, tmp_path):
    printed = output_of(built("examples/train_resnet_cpu"), "--data", data, "--epochs", 20, "--out", tmp_path)
    exact, quantized = map(float, re.search(r"test accuracy: ([\d.]+)%\nin int8: ([\d.]+)%", printed).groups())
    assert exact > 55
    assert abs(quantized - exact) < 3
    assert load_file(tmp_path / "resnet.safetensors")["4.downsample.1.num_batches_tracked"] == 60


def test_the_unet_takes_noise_off(data, tmp_path):
    printed = output_of(built("examples/train_unet_cpu"), "--data", data, "--epochs", 20, "--out", tmp_path)
    before, after = map(float, re.search(r"([\d.]+) dB before, ([\d.]+) dB after", printed).groups())
    assert after > before + 4
    noisy, denoised, original = np.asarray(Image.open(tmp_path / "denoised.png"), float).reshape(3, 90, 12 * 90)
    assert np.square(denoised - original).mean() < np.square(noisy - original).mean() / 2


def test_the_character_model_learns_a_text(tmp_path):
    line = "Sphinx of black quartz, judge my vow. Über den Fluß, und zurück!\r\n"
    (tmp_path / "text").write_bytes(line.encode() * 40)
    printed = output_of(built("examples/char_lstm_cpu"), tmp_path / "text", 200)
    assert float(re.search(r"step 200/200: ([\d.]+) bits", printed)[1]) < 0.3
    assert printed.count(line.strip()) >= 3
    (tmp_path / "text").write_text("too short")
    assert "from 65 bytes" in run(built("examples/char_lstm_cpu"), tmp_path / "text").stderr
    assert "not 1x" in run(built("examples/char_lstm_cpu"), tmp_path / "text", "1x").stderr


def test_the_streamed_gru_learns_the_pedal_and_equals_pytorchs_on_the_whole_file(tmp_path):
    time = np.arange(4001) / 8000
    dry = (np.stack([0.6 * np.sin(2 * np.pi * 220 * time), 0.2 * np.sin(2 * np.pi * 700 * time)], 1) * 2**15).astype(
        "<i2"
    )
    with wave.open(str(tmp_path / "in.wav"), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(dry.tobytes())

    def streamed(*weights):
        output_of(built("examples/stream_gru"), tmp_path / "in.wav", tmp_path / "out.wav", *weights)
        written = (tmp_path / "out.wav").read_bytes()
        return np.frombuffer(written, "<f4", offset=written.index(b"data") + 8).reshape(dry.shape)

    pedal = 0.5 * np.tanh(4 * (dry / 2**15))
    pedal = np.stack([np.convolve(side, 0.5 ** np.arange(1, 30))[: len(dry)] for side in pedal.T], 1)
    assert np.abs(streamed() - pedal).max() < 0.03

    model = torch.nn.ModuleDict({"gru": torch.nn.GRU(1, 16, batch_first=True), "out": torch.nn.Linear(16, 1)})
    save_file({key: weights.numpy() for key, weights in model.state_dict().items()}, tmp_path / "weights")
    with torch.no_grad():
        whole = model.out(model.gru(torch.tensor(dry.T / 2**15).float()[..., None])[0])[..., 0].T.numpy()
    assert np.abs(streamed(tmp_path / "weights") - whole).max() <= 1e-4 * np.abs(whole).max()

    assert "can't read" in run(built("examples/stream_gru"), tmp_path / "weights", tmp_path / "out.wav").stderr
    assert "overwrite" in run(built("examples/stream_gru"), tmp_path / "in.wav", tmp_path / "in.wav").stderr


def test_own_ops():
    assert output_of(built("examples/own_ops_cpu")) == "y = [[0, 20, 50]]\ngradient = [[1.8, 2, 1]]\n"


def test_descriptors():
    printed = output_of(built("examples/descriptors"))
    assert "float32 nchw [8, 32, 992, 1] strides [31744, 992, 1, 1]" in printed
    assert "float16 nhwc [64, 64, 112, 112] strides [802816, 1, 7168, 64]" in printed
    assert "float64 nchw [1, 8, 1, 1, 1]" in printed


def test_the_benchmarks_pass_their_own_checks():
    names = ["lenet_train", "lstm_infer_1", "mlp_infer_1", "mlp_infer_1_by_hand"]
    assert re.fullmatch(
        "".join(rf"{name} tenon [\d.]+ ms\n" for name in names),
        output_of(built("benchmarks/bench_cpu")),
    )
    assert "no workload" in run(built("benchmarks/bench_cpu"), "absent").stderr
