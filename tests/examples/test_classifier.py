"""The classifier, its C library and the fine-tuning, with the published weights and real photographs."""

import ctypes
import json
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from compilers import ROOT, built, output_of, run
from PIL import Image
from safetensors.torch import load_file
from torchvision import transforms

PHOTOS = Path(find_spec("skimage").origin).parent / "data"
PREPARE = transforms.Compose(
    [
        transforms.Resize(235, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)
SUBJECTS = {"chelsea.png": "cat", "coffee.png": "espresso", "rocket.jpg": "", "astronaut.png": "", "camera.png": ""}


def fetched(name):
    folder = built(f"models/{name}")
    result = run(ROOT / "scripts/fetch-classifier", name, folder)
    if "can't fetch" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    return folder


def prepared(names):
    return torch.stack([PREPARE(Image.open(PHOTOS / name).convert("RGB")) for name in names])


def pytorch_logits(folder, images):
    model = torchvision.models.get_model(folder.name)
    model.load_state_dict(load_file(folder / "model.safetensors"))
    with torch.no_grad():
        return model.double().eval()(images.double())


def classify(folder, *images):
    printed = output_of(built("examples/classify_cpu"), folder, *images)
    found = [(label, float(share)) for share, label in re.findall(r"^ *([\d.]+)%  (.*)$", printed, re.MULTILINE)]
    each = len(found) // len(images)
    return [dict(found[first : first + each]) for first in range(0, len(found), each)]


@pytest.fixture(scope="module")
def library():
    loaded = ctypes.CDLL(built("examples/libclassifier_cpu.so"))
    loaded.classifier_open.restype = loaded.classifier_clone.restype = ctypes.c_void_p
    loaded.classifier_run.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int64] * 3 + [ctypes.c_void_p]
    loaded.classifier_clone.argtypes = loaded.classifier_close.argtypes = [ctypes.c_void_p]
    return loaded


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_the_published_weights_give_pytorchs_logits_and_top_five(name, library):
    folder = fetched(name)
    images = prepared(SUBJECTS)
    expected = pytorch_logits(folder, images)
    original = library.classifier_open(bytes(folder))
    clone = library.classifier_clone(original)
    library.classifier_close(original)
    logits = torch.empty(len(images), 1000)
    assert library.classifier_run(clone, images.data_ptr(), len(images), 224, 224, logits.data_ptr()) == 0
    library.classifier_close(clone)
    assert (logits - expected).abs().max() <= 1e-4 * expected.abs().max()
    assert logits.topk(5).indices.equal(expected.topk(5).indices)

    labels = json.loads((folder / "labels.json").read_text())["id2label"]
    found = classify(folder, *(PHOTOS / photo for photo in SUBJECTS))
    for own, theirs, subject in zip(found, expected, SUBJECTS.values(), strict=True):
        assert list(own) == [labels[str(number)] for number in theirs.topk(5).indices.tolist()]
        assert np.allclose(list(own.values()), 100 * theirs.softmax(0).topk(5).values, atol=0.3)
        assert subject in next(iter(own))


def test_int8_keeps_the_top_class_on_other_photographs(tmp_path):
    calibrating = ["astronaut.png", "brick.png", "hubble_deep_field.jpg", "ihc.png", "moon.png", "page.png"]
    tested = ["camera.png", "chelsea.png", "coffee.png", "coins.png", "motorcycle_left.png", "rocket.jpg"]
    start = [built("examples/quantize"), fetched("resnet18"), tmp_path / "scales.safetensors"]
    printed = output_of(*start, *(PHOTOS / name for name in calibrating), "--test", *(PHOTOS / name for name in tested))
    assert "the top class is kept on 6 of 6 images" in printed
    assert len(re.findall(r"%  layer\d", printed)) == 19
    assert load_file(tmp_path / "scales.safetensors")["conv1.input_scale"] * 127 == pytest.approx(2.64, abs=0.01)
    assert "usage" in run(*start, "--test", PHOTOS / "coins.png").stderr


def test_images_as_users_save_them_and_one_that_is_none(tmp_path):
    folder = fetched("resnet18")
    photo = Image.open(PHOTOS / "coffee.png")
    photo.convert("RGBA").save(tmp_path / "alpha.png")
    photo.convert("P", palette=Image.Palette.ADAPTIVE).save(tmp_path / "palette.png")
    photo.convert("CMYK").save(tmp_path / "print.jpg", quality=95)
    photo.resize((4000, 2666)).save(tmp_path / "é large.JPG", progressive=True)
    photo.save(tmp_path / "a png.jpg", "PNG")
    assert {next(iter(found)) for found in classify(folder, *tmp_path.iterdir())} == {"espresso"}

    Image.new("RGB", (1, 3000)).save(tmp_path / "thin.png")
    (tmp_path / "cut.png").write_bytes((PHOTOS / "coffee.png").read_bytes()[:9000])
    bad = [tmp_path / "cut.png", folder / "config.json", tmp_path / "absent", tmp_path]
    result = run(built("examples/classify_cpu"), folder, *bad, tmp_path / "thin.png")
    assert (result.returncode, result.stdout.count("%")) == (1, 5)
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == [f"can't read {path}" for path in bad]
    assert "fetch-classifier" in run(built("examples/classify_cpu"), tmp_path, tmp_path / "thin.png").stderr


def test_the_classifier_is_small_and_links_only_the_runtimes_and_the_image_reader(tmp_path):
    output_of("strip", built("examples/classify_cpu"), "-o", tmp_path / "classify")
    has_every_instruction_set = built("libtenon.a").exists()
    assert (tmp_path / "classify").stat().st_size < (6_000_000 if has_every_instruction_set else 2_000_000)

    def needed_by(path):
        return set(re.findall(r"NEEDED +([\w+-]+)", output_of("objdump", "-p", path)))

    runtimes = {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64"}
    assert needed_by(tmp_path / "classify") - runtimes == {"libgdk_pixbuf-2", "libgobject-2", "libglib-2"}
    assert {"libc", "libstdc++"} <= needed_by(built("examples/libclassifier_cpu.so")) <= runtimes


def test_a_c_program_uses_the_library(tmp_path):
    shared = built("examples/libclassifier_cpu.so")
    assert {line.split()[-1][:11] for line in output_of("nm", "-D", "--defined-only", shared).splitlines()} == {
        "classifier_"
    }
    source = ROOT / "examples/classifier/client.c"
    output_of(
        "gcc",
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        source,
        shared,
        f"-Wl,-rpath,{shared.parent}",
        "-o",
        tmp_path / "client",
    )
    folder = fetched("resnet18")
    best = pytorch_logits(folder, torch.zeros(1, 3, 160, 200)).argmax().item()
    label = json.loads((folder / "labels.json").read_text())["id2label"][str(best)]
    assert output_of(tmp_path / "client", folder) == f"a grey image looks most like: {label}\n"
    result = run(tmp_path / "client", tmp_path)
    assert (result.returncode, "config.json" in result.stderr) == (1, True)


@pytest.fixture
def albums(tmp_path):
    """Ten crops of one photograph for each class, and what else such folders hold."""
    random = np.random.default_rng(0)
    for label, name in {'café "au lait"': "coffee.png", "cat": "chelsea.png", "rocket": "rocket.jpg"}.items():
        (tmp_path / "albums" / label / "more").mkdir(parents=True)
        for number in range(10):
            left, top = random.integers(0, 80, 2).tolist()
            crop = Image.open(PHOTOS / name).crop((left, top, left + 360, top + 220))
            crop.save(tmp_path / "albums" / label / (f"{number}.jpg" if number < 8 else f"more/{number}.png"))
        (tmp_path / "albums" / label / ".DS_Store").write_text("not an image")
    (tmp_path / "albums/cat/0 broken.jpg").write_text("not an image")
    (tmp_path / "albums/README.txt").write_text("no class")
    return tmp_path / "albums"


def test_fine_tuning_trains_the_head_alone_and_names_a_broken_image(albums, tmp_path):
    folder = fetched("resnet18")
    result = run(built("examples/fine_tune_cpu"), folder, "--data", albums, "--epochs", 3, "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("\n") == 1
    assert str(albums / "cat/0 broken.jpg") in result.stderr
    assert "right on 6 of 6 held-out images" in result.stdout
    before, after = load_file(folder / "model.safetensors"), load_file(tmp_path / "out/model.safetensors")
    assert {key for key in before if not before[key].equal(after[key])} == {"fc.weight", "fc.bias"}
    (found,) = classify(tmp_path / "out", PHOTOS / "coffee.png")
    assert (next(iter(found)), len(found)) == ('café "au lait"', 3)


def test_fine_tuning_refuses_what_would_lose_or_learn_nothing(albums, tmp_path):
    folder = shutil.copytree(fetched("resnet18"), tmp_path / "model")

    def complaint(data, out):
        result = run(built("examples/fine_tune_cpu"), folder, "--data", data, "--out", out)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        return result.stderr

    assert "would overwrite" in complaint(albums, folder)
    assert "outside --data" in complaint(albums, albums / "out")
    assert "but has 1" in complaint(albums / "cat", tmp_path / "out")
    assert "No such file" in complaint(tmp_path / "absent", tmp_path / "out")
    (albums / "dog").mkdir()
    assert "dog has no files" in complaint(albums, tmp_path / "out")


def test_the_dump_script_writes_every_layer(tmp_path):
    weights = fetched("resnet18") / "model.safetensors"
    script = [sys.executable, "-W", "ignore", ROOT / "scripts/dump_activations.py", "torchvision.models:resnet18"]
    output_of(*script, weights, "1,3,64,64", tmp_path / "activations.safetensors")
    shutil.copy(weights, tmp_path / "weights.safetensors")
    agreeing, unmatched, _ = output_of(built("tests/twin_cpu"), "resnet18", tmp_path).splitlines()
    assert agreeing == "all 58 compared outputs agree to 0.0001"
    assert unmatched.startswith("not compared: avgpool, layer1.0.relu, layer1.0.relu#2")


@pytest.mark.parametrize(("name", "zipped"), [("model.pt", True), ('it\'s "old".bin', False)])
def test_the_two_lines_in_the_message_convert_a_pickle(name, zipped, tmp_path):
    model = torchvision.models.resnet18().to(memory_format=torch.channels_last)
    torch.save(
        {"model": model.state_dict(), "epoch": 3} if zipped else model.state_dict(),
        tmp_path / name,
        _use_new_zipfile_serialization=zipped,
    )
    (tmp_path / "weights.safetensors").symlink_to(name)
    _, *lines = run(built("tests/twin_cpu"), "resnet18", tmp_path).stderr.splitlines()
    assert len(lines) == 2
    output_of(sys.executable, "-W", "ignore", "-c", "\n".join(line.strip() for line in lines))
    model.load_state_dict(load_file(tmp_path / "weights.safetensors.safetensors"), strict=True)
