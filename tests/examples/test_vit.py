"""The Vision Transformer, with the published weights and real photographs, against the transformers library."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from compilers import ROOT, built, run
from PIL import ExifTags, Image, ImageOps
from transformers import ViTForImageClassification, ViTImageProcessorPil

PHOTOS = Path(find_spec("skimage").origin).parent / "data"


@pytest.fixture(scope="module")
def folder():
    result = run(ROOT / "scripts/fetch-transformer", "vit", built("models/vit"))
    if "can't fetch" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    return built("models/vit")


def vit(*arguments):
    return run(built("examples/vit_cpu"), *arguments)


def test_the_published_weights_give_transformers_logits_and_top_five(folder, tmp_path):
    Image.open(PHOTOS / "camera.png").resize((150, 200)).save(tmp_path / "small and grey.png")
    photos = [PHOTOS / "chelsea.png", PHOTOS / "coffee.png", tmp_path / "small and grey.png"]
    prepare = ViTImageProcessorPil.from_pretrained(folder)
    images = prepare([Image.open(photo).convert("RGB") for photo in photos], return_tensors="pt").pixel_values
    model = ViTForImageClassification.from_pretrained(folder, dtype=torch.float64)
    with torch.no_grad():
        expected = model(images.double()).logits
    arrays = [tmp_path / f"{number}.npy" for number in range(len(photos))]
    for path, image in zip(arrays, images, strict=True):
        np.save(path, image)

    result = vit(folder, "--logits", tmp_path / "logits.npy", *arrays, *photos)
    assert (result.returncode, result.stderr) == (0, "")
    from_arrays, _ = torch.from_numpy(np.load(tmp_path / "logits.npy")).split(len(photos))
    assert (from_arrays - expected).abs().max() <= 1e-4 * expected.abs().max()

    shares, labels = zip(*re.findall(r"^ *([\d.]+)%  (.*)$", result.stdout, re.MULTILINE), strict=True)
    best = expected.softmax(1).topk(5)
    assert list(labels) == 2 * [model.config.id2label[number] for number in best.indices.flatten().tolist()]
    assert np.allclose(np.array(shares, float).reshape(2, -1), 100 * best.values.flatten().numpy(), atol=0.3)
    assert ("cat" in labels[0], labels[5]) == (True, "espresso")


def test_a_turned_photograph_and_a_transparent_one_are_seen_as_shown(folder, tmp_path):
    photo = Image.open(PHOTOS / "chelsea.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.jpg", exif=exif)
    ImageOps.exif_transpose(Image.open(tmp_path / "phone.jpg")).save(tmp_path / "upright.png")
    photo.putalpha(0)
    photo.save(tmp_path / "hidden.png")
    Image.new("RGB", photo.size, "white").save(tmp_path / "white.png")
    names = ["phone.jpg", "upright.png", "hidden.png", "white.png"]
    assert vit(folder, "--logits", tmp_path / "logits.npy", *(tmp_path / name for name in names)).returncode == 0
    logits = np.load(tmp_path / "logits.npy")
    assert np.abs(logits[::2] - logits[1::2]).max() <= 1e-4 * np.abs(logits).max()


def test_a_file_that_is_no_image_is_named_and_the_rest_go_on(folder, tmp_path):
    np.save(tmp_path / "channels last.npy", np.zeros((224, 224, 3), np.float32))
    bad = [tmp_path / "channels last.npy", folder / "config.json", tmp_path / "absent.jpg"]
    result = vit(folder, *bad, PHOTOS / "rocket.jpg")
    assert (result.returncode, result.stdout.count("%")) == (1, 5)
    assert all(str(path) in line for path, line in zip(bad, result.stderr.splitlines(), strict=True))


def test_other_models_and_mistaken_arguments_are_refused(folder, tmp_path):
    def complaint(*arguments):
        result = vit(*arguments)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        return result.stderr

    def with_settings(name, **settings):
        for each in "config.json", "preprocessor_config.json":
            changes = settings if each == name else {}
            (tmp_path / each).write_text(json.dumps(json.loads((folder / each).read_text()) | changes))
        return complaint(tmp_path, PHOTOS / "coffee.png")

    assert "usage" in complaint(folder)
    assert "ends in .npy" in complaint(folder, "--logits", tmp_path / "a.png", PHOTOS / "coffee.png")
    assert "fetch-transformer" in complaint(tmp_path, PHOTOS / "coffee.png")
    assert "hidden_size is 1024, but this program is built for 768" in with_settings("config.json", hidden_size=1024)
    assert "2 labels" in with_settings("config.json", id2label={"0": "no", "1": "yes"})
    assert "size is 384" in with_settings("preprocessor_config.json", size=384)
    assert "resample is 3" in with_settings("preprocessor_config.json", resample=3)
    assert "model.safetensors" in with_settings("preprocessor_config.json", size={"height": 224, "width": 224})
    assert "holds another model" in run(ROOT / "scripts/fetch-transformer", "gpt2", tmp_path).stderr
