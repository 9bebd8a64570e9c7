"""Imported models give their source's numbers, and read well. scripts/test-import has the large ones."""

import json
import re
import zipfile
from collections import UserDict

import modules
import onnx_nodes
import pytest
import torch
import zoo
from compilers import ROOT, output_of
from safetensors.torch import load_file
from tenon_import import convert, convert_file
from tenon_import.examples import meets_guards
from tenon_import.readers.aten import ATEN
from tenon_import.readers.files import read_file
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = modules.cases()


def imported(model, name, checker, kind="pt2"):
    path = checker.folder / f"{name}.{kind}"
    model.save_pt2(path) if kind == "pt2" else model.save_onnx(path)
    return convert_file(path, checker.folder, inputs=model.save_inputs(checker.folder)).read_text()


@pytest.fixture(scope="module")
def headers(checker):
    return {name: imported(model, name, checker) for name, model in CASES.items()}


def test_small_modules_agree_at_two_sizes(headers, checker):
    assert checker.complaints(list(headers)) == {}


def test_they_use_every_op_of_the_table(headers, checker):
    used = set()
    for name in headers:
        program = json.loads(zipfile.ZipFile(checker.folder / f"{name}.pt2").read(f"{name}/models/model.json"))
        used |= set(re.findall(r"torch\.ops\.aten\.(\w+)", str(program["graph_module"]["graph"]["nodes"])))
    assert {each.partition(".")[0] for each in ATEN} - used - {each.removesuffix("_") for each in used} == set()


def test_layers_are_recognised(headers):
    assert headers["attention"].count("scaled_dot_product_attention(") == 3
    assert headers["attention"].count("nn::multi_head_attention<6, ") == 3
    assert headers["attention"].count("softmax") == 1  # of the layer whose weights are returned
    assert "layer_norm(x, gain, shift, {.eps = 0.001})" in headers["norms"]
    assert (headers["activations"].count("gelu_tanh("), headers["activations"].count("erf(")) == (2, 1)


def test_equal_blocks_are_a_loop(headers):
    assert re.search(r"for \(const auto& \w+ : part1.pairs\) std::tie\(h, h2\) = ", headers["structure"])
    assert '{"block", "block", 1, "_"}' in headers["structure"]
    assert "nn::tie(part1.head.weight, part1.embed.weight);" in headers["structure"]


def test_weights_keep_their_names(headers, checker):
    for name in ("structure", "awkward_names", "recurrence", "chain"):
        CASES[name].module.load_state_dict(load_file(checker.folder / f"{name}.safetensors"), strict=True)


def test_a_classifier_through_both_readers(checker):
    model = zoo.TORCHVISION["shufflenet_v2_x0_5"]()
    for kind in ("pt2", "onnx"):
        header = imported(model, f"shufflenet_{kind}", checker, kind)
        assert header.count("\n") < 80
        assert "for (const auto& block : stage3)" in header
    assert checker.complaints(["shufflenet_pt2", "shufflenet_onnx"]) == {}


def test_recurrence_and_sizes_through_onnx(checker):
    def formula(self, x):
        n, padded = x.shape[1], nn.functional.pad(x, (0, 0, 0, 5 - x.shape[1]))
        return (
            self.gru(self.lstm(x)[0])[0],
            padded,
            x * abs(n - 2 * x.shape[0] - 2),
            *x.chunk(3, 2),
            x[:, : x.shape[0] * 3],
        )

    module = modules.Formula(formula, lstm=nn.LSTM(6, 3, 2, bidirectional=True), gru=nn.GRU(6, 4, 2))
    imported(zoo.Model(module, zoo.noise((2, 4, 6), (2, 8, 6))), "stacked", checker, "onnx")
    assert checker.complaints(["stacked"]) == {}


def test_the_published_minilm(checker):
    try:
        model = zoo.PUBLISHED["minilm"]()
    except OSError:
        pytest.skip("the model can't be downloaded")
    header = imported(model, "minilm", checker)
    assert header.count("\n") < 200
    assert "Shaped<batch, length> auto input_ids, Shaped<batch, length> auto attention_mask" in header
    assert checker.complaints(["minilm"]) == {}


def test_a_sample_of_onnxs_node_tests(checker):
    kinds = [each.kind for each in onnx_nodes.outcomes_of(onnx_nodes.cases()[::17], checker)]
    assert not {"wrong", "failed"} & set(kinds)
    assert kinds.count("passed") > 9 * kinds.count("refused")


class Patches(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 4, 4), nn.BatchNorm2d(32), nn.ReLU())
        self.token = nn.Parameter(torch.randn(1, 1, 32))
        self.blocks = nn.ModuleList(nn.TransformerEncoderLayer(32, 4, 48, batch_first=True) for _ in range(2))

    def forward(self, x):
        h = torch.cat([self.token.expand(x.shape[0], -1, -1), self.stem(x).flatten(2).mT], 1)
        for block in self.blocks:
            h = block(h)
        return h


def test_it_runs_in_16_bits_and_int8_and_trains_as_in_pytorch(checker):
    torch.manual_seed(0)
    model, x = zoo.shaken(Patches()).train(), torch.randn(2, 3, 16, 16)
    convert(model, x, checker.folder, dynamic_shapes=[{0: zoo.VARIES}])
    assert model.training
    half, int8, *losses = checker.other_uses("patches")
    assert (0 < half < 3e-2, 0 < int8 < 5e-2) == (True, True)

    start = {name: each.clone() for name, each in model.eval().state_dict().items()}
    sgd = torch.optim.SGD(model.parameters(), 1e-3)
    for found in losses:
        sgd.zero_grad()
        loss = (model(x).tanh() - 0.5).square().mean()
        assert found == pytest.approx(loss.item(), 1e-5)
        loss.backward()
        sgd.step()
    tuned = load_file(checker.folder / "patches.tuned.safetensors")
    assert set(tuned) == set(start)
    for name, each in model.named_parameters():
        assert (tuned[name] - each).abs().max() <= 0.02 * (each - start[name]).abs().max() + 1e-7, name


def test_a_model_of_tokens_takes_its_precision_as_an_argument(checker):
    imported(zoo.OTHERS["llama"](), "llama", checker)
    half, int8, first, _, last = checker.other_uses("llama")
    assert (0 < half < 3e-2, 0 < int8 < 5e-2, last < first) == (True, True, True)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (lambda n: n > 5, "4 5"),
        (lambda n: n % 2 == 0, "5 7 9"),
        (lambda n: n / 3 > 2.5, "4 5 6 7"),
        (lambda n: int(n * 0.3) == 2, "4 5 6 10"),
        (lambda n: (n == 5) | (n > 9), "5 10"),
    ],
)
def test_sizes_that_take_another_branch_are_refused(condition, expected, tmp_path):
    """The pooling and the slice of a table have guards too, which must not count."""
    table = torch.randn(10)
    module = modules.Formula(
        lambda _, x: nn.functional.max_pool2d(x + table[: x.shape[2]] * (2 if condition(x.shape[2]) else 1), 2)
    )
    zoo.Model(module, zoo.noise((1, 2, 8), (1, 2, 9))).save_pt2(tmp_path / "net.pt2")
    graph = read_file(tmp_path / "net.pt2").graph
    refused = [n for n in range(4, 11) if not meets_guards(graph, {graph.inputs[0].shape[2]: n})]
    assert " ".join(map(str, refused)) == expected


def test_the_header_checks_those_sizes(checker):
    branching = modules.Formula(lambda _, x: x if x.shape[1] > 5 and x.shape[1] % 2 == 0 and x.shape[1] != 12 else -x)
    convert(branching, torch.randn(2, 8), checker.folder, "branching", dynamic_shapes=[{1: zoo.VARIES}])
    (checker.folder / "sizes.cpp").write_text("""
        #include "branching.hpp"
        int main() {
          auto run = tenon::inference(tenon::backend::best, branching{});
          for (int length : {4, 7, 10, 12, 14}) try {
            std::cout << run(tenon::tensor<float, tenon::shape<2, tenon::dynamic>>{tenon::extents{length}}).size();
          } catch (const tenon::shape_error& refusal) {
            std::cout << ' ' << std::string(refusal.what(), 9) << ' ';
          }
        }""")
    assert checker.build(checker.folder / "sizes.cpp").stderr == ""
    assert output_of(checker.folder / "sizes").split() == ["expect_at", "expect_eq", "20", "expect_at", "28"]


def test_an_axis_that_inputs_share_is_not_broadcast(checker):
    class Masked(torch.nn.Module):
        def forward(self, x, mask):
            return x * mask

    example = UserDict(x=torch.randn(3, 2), mask=torch.randn(3, 2))  # as a tokenizer's result is
    convert(Masked(), example, checker.folder, "masked", dynamic_shapes={name: {0: zoo.VARIES} for name in example})
    (checker.folder / "shared.cpp").write_text("""
        #include "masked.hpp"
        int main() {
          using rows = tenon::tensor<float, tenon::shape<tenon::dynamic, 2>>;
          auto run = tenon::inference(tenon::backend::best, masked{});
          for (int count : {4, 1}) try {
            std::cout << run(rows{tenon::extents{4}}, rows{tenon::extents{count}}).size();
          } catch (const tenon::shape_error& refusal) {
            std::cout << ' ' << std::string(refusal.what(), 12);
          }
        }""")
    assert checker.build(checker.folder / "shared.cpp").stderr == ""
    assert output_of(checker.folder / "shared").split() == ["8", "expect_equal"]


def test_the_check_sees_a_difference(checker):
    header = convert(nn.Linear(3, 2), torch.randn(4, 3), checker.folder, "spoiled")
    header.write_text(header.read_text().replace("return ", "return 1.001 * "))
    assert "DIFFERS by 0.001" in checker.complaints(["spoiled"])["spoiled"].replace("0.00099", "0.001")


def test_the_manual_shows_what_is_written(tmp_path, monkeypatch):
    page = (ROOT / "docs/import.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {"__name__": "manual"})
    assert re.findall(r"```c\+\+\n(.*?)```", page, re.DOTALL)[0] in (tmp_path / "imported/tagger.hpp").read_text()
