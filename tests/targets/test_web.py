"""The example page in headless Chromium, against PyTorch."""

import functools
import http.server
import io
import shutil
import threading

import pytest
import torch
from compilers import ROOT, output_of
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as f

torch.manual_seed(0)
LAYERS = nn.ModuleDict(
    {
        "conv1": nn.Conv2d(1, 32, 3, padding=1),
        "conv2": nn.Conv2d(32, 64, 3, padding=1),
        "fc1": nn.Linear(3136, 128),
        "fc2": nn.Linear(128, 10),
    }
).requires_grad_(False)
LAYERS.fc2.weight.mul_(50)


def odds_for(pixels):
    x = pixels[None, None] / 255
    for conv in (LAYERS.conv1, LAYERS.conv2):
        x = f.max_pool2d(conv(x).relu(), 2)
    return LAYERS.fc2(LAYERS.fc1(x.flatten(1)).relu()).softmax(1)[0].tolist()


def png_of(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels.numpy()).save(file, "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    save_file(LAYERS.state_dict(), folder / "lenet.safetensors")
    output_of(ROOT / "scripts/web-page", folder / "lenet.safetensors", folder)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page(address):
    with sync_playwright() as driver:
        opened = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        opened.goto(address)
        expect(opened.get_by_role("status")).to_have_text("Ready.")
        yield opened


def shown_odds(page):
    expect(page.locator("meter")).to_have_count(10)
    return page.locator("meter").evaluate_all("all => all.map(each => each.value)")


def drop(page, name, contents):
    dropping = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(dropping, [name, list(contents)])


def test_a_picture_that_is_dropped_or_chosen_gets_pytorchs_odds(page):
    pixels = f.pad(torch.randint(256, (24, 24), dtype=torch.uint8), (2, 2, 2, 2))
    drop(page, "dark.png", png_of(pixels))
    assert shown_odds(page) == pytest.approx(odds_for(pixels), abs=1e-4)
    page.get_by_text("Clear").click()
    page.set_input_files("input", {"name": "light.png", "mimeType": "image/png", "buffer": png_of(255 - pixels)})
    assert shown_odds(page) == pytest.approx(odds_for(pixels), abs=1e-4)


def test_a_drawing_does(page):
    page.drag_and_drop("canvas", "canvas", source_position={"x": 80, "y": 60}, target_position={"x": 190, "y": 220})
    red = page.evaluate("[...document.querySelector('canvas').getContext('2d').getImageData(0, 0, 280, 280).data]")[::4]
    pixels = f.avg_pool2d(torch.tensor(red).float().view(1, 280, 280), 10)[0]
    assert pixels[14, 13] == 255
    assert shown_odds(page) == pytest.approx(odds_for(pixels), abs=1e-4)


def test_bad_files_are_named(page):
    drop(page, "<b>notes.txt", b"no picture")
    expect(page.get_by_role("status")).to_contain_text("<b>notes.txt is no picture")
    page.route("**/lenet.safetensors", lambda route: route.fulfill(body="short"))
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("can't load lenet.safetensors: it is cut short")
