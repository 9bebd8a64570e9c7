"""The command: installing it, the project that it writes, and what it refuses."""

import json
import os
import pickle
import sys
import zipfile

import numpy as np
import onnx
import pytest
import torch
from compilers import ROOT, run
from modules import Formula
from onnx import helper, numpy_helper
from safetensors.numpy import load_file
from tenon_import import ModelError, convert, convert_file
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


def onnx_model(nodes, weights=(), axis="n", source="x"):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [axis, 4]) for name in (source, "y"))
    arrays = [numpy_helper.from_array(np.random.rand(4).astype("f"), name) for name in weights]
    graph = helper.make_graph(nodes, "graph", [x], [y], arrays)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


@pytest.fixture
def onnx_file(tmp_path):
    (tmp_path / "in").mkdir()
    onnx.save(onnx_model([helper.make_node("Mul", ["x", "w"], ["y"])], ["w"]), tmp_path / "in/net.onnx")
    return tmp_path / "in/net.onnx"


@pytest.fixture
def pt2_file(tmp_path):
    program = torch.export.export(nn.Linear(4, 2), (torch.randn(3, 4),), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    torch.export.save(program, tmp_path / "net.pt2")
    return tmp_path / "net.pt2"


def refusal(model, **options):
    with pytest.raises(ModelError) as caught:
        convert_file(model, model.parent / "new/out", **options)
    assert not (model.parent / "new").exists()
    return str(caught.value)


def test_from_a_wheel_to_a_running_program(pt2_file, tmp_path):
    site, out = tmp_path / "site", tmp_path / "a folder"
    for command in (
        ["hatchling", "build", "-t", "wheel", "-d", tmp_path],
        ["pip", "install", "--no-deps", "--no-index", "--find-links", tmp_path, "--target", site, "tenon-import"],
    ):
        result = run(sys.executable, "-m", *command, cwd=ROOT / "tools/import")
        assert result.returncode == 0, result.stderr
    result = run("env", f"PYTHONPATH={site}", site / "bin/tenon-import", pt2_file, "--out", out, "--check")
    assert (result.returncode, result.stdout.count(" agrees to ")) == (0, 2), result.stderr
    assert str(site / "tenon_import/library") in (out / "CMakeLists.txt").read_text()


def test_all_unsupported_ops_are_listed_with_their_modules(tmp_path):
    inner = nn.ModuleDict({"a": Formula(lambda _, x: x.lgamma()), "b": Formula(lambda _, x: x.digamma().lgamma())})
    model = Formula(lambda self, x: self.inner.b(self.inner.a(x).relu()) + x.round(decimals=1), inner=inner)
    with pytest.raises(ModelError) as caught:
        convert(model, torch.rand(2), tmp_path / "out")
    assert str(caught.value).splitlines()[1:] == [
        "  aten.lgamma, in inner.a, inner.b",
        "  aten.digamma, in inner.b",
        "  aten.round.decimals (it has the option decimals=1), in the model itself",
    ]
    assert not (tmp_path / "out").exists()


def test_likewise_from_onnx(onnx_file):
    nodes = [helper.make_node("Det", ["x"], ["a"], "/head/Det"), helper.make_node("NonZero", ["a"], ["y"], "odd\nname")]
    onnx.save(onnx_model(nodes), onnx_file)
    assert refusal(onnx_file).splitlines()[1:] == ["  Det, in head", "  NonZero, in odd name"]


def test_a_model_in_training_mode_is_refused(pt2_file):
    torch.export.save(torch.export.export(nn.Dropout(), (torch.randn(3),)), pt2_file)
    assert "model.eval()" in refusal(pt2_file)


def test_names_stay_text(checker):
    names = ['a"); #error', "line\nbreak\\", "a.b", "a_b", "a", "a.b.c", "a..b", "7", "7up", "int", "NULL", "*/", "é"]
    names += ["@0@", "$relu", "`0:0`", "??/", "x", "model.1000000000000.weight", "_orig_mod.w", "__metadata__", "z\0"]
    values = ['\nx"', *(f"v{n}" for n in range(len(names) - 1)), "y"]
    nodes = [
        helper.make_node("Add", [values[n], name], [values[n + 1]], f"/{name}/class/Add")
        for n, name in enumerate(names)
    ]
    onnx.save(onnx_model(nodes, names, 'if "\n', values[0]), checker.folder / "1 odd-name.onnx")
    header = convert_file(checker.folder / "1 odd-name.onnx", checker.folder)
    assert header.name == "model1_odd_name.hpp"
    assert set(names[:-3]) < set(load_file(header.with_suffix(".safetensors")))
    assert checker.complaints([header.stem]) == {}


@pytest.mark.parametrize("name", ["class", "a b", "9", "std", "../up", ""])
def test_a_bad_name_is_refused(name, onnx_file):
    assert "can't be that of a struct" in refusal(onnx_file, name=name)


def save_apart(path, location="weights.bin"):
    model = onnx.load(path)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())


def test_external_data_beside_the_model_is_read(onnx_file, tmp_path):
    expected = numpy_helper.to_array(onnx.load(onnx_file).graph.initializer[0])
    save_apart(onnx_file)
    convert_file(onnx_file, tmp_path / "out")
    assert (load_file(tmp_path / "out/net.safetensors")["w"] == expected).all()


@pytest.mark.parametrize("location", ["../outside.bin", "{}/outside.bin", "link.bin", "up/outside.bin", "none.bin"])
def test_external_data_elsewhere_is_refused(location, onnx_file, tmp_path):
    save_apart(onnx_file, location.format(tmp_path))
    (tmp_path / "in/weights.bin").rename(tmp_path / "outside.bin")
    (tmp_path / "in/link.bin").symlink_to("../outside.bin")
    (tmp_path / "in/up").symlink_to("..")
    assert "inside the model's folder" in refusal(onnx_file)


def test_cut_files_are_refused(onnx_file, pt2_file):
    for path in (onnx_file, pt2_file):
        whole = path.read_bytes()
        for length in (0, 2, len(whole) // 2, len(whole) - 6, len(whole) - 1):
            path.write_bytes(whole[:length])
            assert "cut short" in refusal(path)


def test_oversized_files_are_refused(onnx_file, pt2_file):
    for path, size in ((onnx_file, 3 << 30), (pt2_file, 33 << 30)):
        os.truncate(path, size)
        assert "limit" in refusal(path)
        path.unlink()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_is_refused_with_the_lines_that_export_it(zipped, tmp_path):
    torch.save(Trap(tmp_path / "ran"), tmp_path / "net.pt", _use_new_zipfile_serialization=zipped)
    assert 'torch.export.save(program, "model.pt2")' in refusal(tmp_path / "net.pt")
    assert not (tmp_path / "ran").exists()


def changed(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in entries.items():
            archive.writestr(name, contents)


def test_no_code_in_a_pt2_file_runs(pt2_file, tmp_path):
    code = f"__import__('os').mkdir('{tmp_path}/ran')"

    def with_code(name, contents):
        if name.endswith("model.json"):
            program = json.loads(contents.decode().replace("Symbol(", f"{code} or Symbol("))
            return json.dumps(program)
        return pickle.dumps(Trap(tmp_path / "ran")) if "sample_inputs" in name else contents

    changed(pt2_file, with_code)
    convert_file(pt2_file, tmp_path / "out")
    changed(pt2_file, lambda _, contents: contents.replace(b'"guards_code": [', f'"guards_code": ["{code}"'.encode()))
    assert "which can't be checked" in refusal(pt2_file)
    changed(pt2_file, lambda _, contents: contents.replace(b"torch.ops.aten.linear.default", b"os.mkdir"))
    assert "os.mkdir, in " in refusal(pt2_file)
    changed(pt2_file, lambda _, contents: contents.replace(b'"use_pickle": false', b'"use_pickle": true'))
    assert "is pickled" in refusal(pt2_file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["net.hpp", "net.safetensors", "CMakeLists.txt"])
def test_an_edited_file_is_overwritten_only_when_asked(name, onnx_file, pt2_file, tmp_path):
    out = tmp_path / "out"
    convert_file(pt2_file, out)
    convert_file(onnx_file, out)
    (out / name).write_text("mine")
    before = {each: each.read_bytes() for each in out.iterdir()}
    with pytest.raises(ModelError, match=f"{name} isn't what the importer wrote.*--force"):
        convert_file(pt2_file, out)
    assert {each: each.read_bytes() for each in out.iterdir()} == before
    convert_file(pt2_file, out, force=True)
    assert (out / name).read_bytes() != b"mine"


def test_inputs_that_do_not_fit_are_refused(onnx_file, tmp_path):
    np.savez(tmp_path / "inputs.npz", x=np.ones((2, 5), "f"))
    assert "x must be float32 [n, 4], but an example has float32 [2, 5]" in refusal(
        onnx_file, inputs=[tmp_path / "inputs.npz"]
    )
