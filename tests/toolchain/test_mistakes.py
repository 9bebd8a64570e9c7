"""A mistake gives one error, in the rule's own words, and its corrected twin compiles."""

import re
import sys

import pytest
from compilers import ROOT, attempt, build
from mistakes import MISTAKES, PRELUDE

sys.path.append(str(ROOT / "benchmarks"))
from build_time import resnet_source

# Either side may hold one level of braces.
SIDE = r"((?:[^{}|]|\{[^{}|]*\})*)"
CHOICE = re.compile(rf"\{{{SIDE}\|{SIDE}\}}")


def errors_in(output):
    return [line for line in output.splitlines() if "error: " in line or "error #" in line]


@pytest.fixture(scope="module")
def prelude(tmp_path_factory):
    header = tmp_path_factory.mktemp("prelude") / "prelude.hpp"
    header.write_text(PRELUDE)
    build("g++", "-x", "c++-header", header)
    return header


def errors_of(codes, prelude, folder):
    wrong = [CHOICE.subn(r"\1", code) for code in codes]
    assert {count for _, count in wrong} == {1}
    (folder / "wrong.cpp").write_text("\n".join(f"void mistake{n}() {{ {body} }}" for n, (body, _) in enumerate(wrong)))
    return errors_in(attempt("g++", "-fsyntax-only", "-include", prelude, folder / "wrong.cpp").stderr)


def tell(errors, messages):
    """As many errors as messages, each of which is a different one's."""
    rest = [each for each in errors if "static assertion failed" in each]
    for message in sorted(messages, key=len, reverse=True):
        matching = [each for each in rest if message in each]
        if not matching:
            return False
        rest.remove(matching[0])
    return len(errors) == len(messages)


# Starting the compiler takes longer than a mistake does, so several from far apart in the list share a file.
BATCHES = len(MISTAKES) // 12


def check_errors(mistakes, prelude, folder):
    """A batch can fail though each of its mistakes passes alone, so one that fails is halved."""
    codes, messages = zip(*mistakes, strict=True)
    errors = errors_of(codes, prelude, folder)
    if tell(errors, messages):
        return
    assert len(mistakes) > 1, (codes, errors)
    for half in (mistakes[::2], mistakes[1::2]):
        check_errors(half, prelude, folder)


@pytest.mark.parametrize("batch", range(BATCHES))
def test_one_error_each(batch, prelude, tmp_path):
    check_errors(MISTAKES[batch::BATCHES], prelude, tmp_path)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_corrections_compile(compiler, tmp_path):
    bodies = [CHOICE.sub(r"\2", code) for code, _ in MISTAKES]
    (tmp_path / "right.cpp").write_text(
        PRELUDE + "\n".join(f"void twin{n}() {{ {body} }}" for n, body in enumerate(bodies))
    )
    build(compiler, "-fsyntax-only", "-Wno-unused", tmp_path / "right.cpp")


def test_every_rule_has_a_mistake():
    text = "".join(path.read_text() for path in (ROOT / "include").rglob("*.hpp"))
    rules = re.findall(r'^TENON_DETAIL_RULE\([^"]*((?:\s*"[^"]*")+)\);', text, re.MULTILINE)
    sentences = ["".join(re.findall(r'"([^"]*)"', rule)) for rule in rules]
    assert len(sentences) == text.count("\nTENON_DETAIL_RULE(")
    assert [s for s in sentences if not any(s.endswith(message) for _, message in MISTAKES)] == []


def check_quoted(page, number, output):
    """Each line of one of a page's text blocks is in the compiler's output."""
    for line in re.findall(r"```text\n(.*?)```", page.read_text(), re.DOTALL)[number].splitlines():
        assert line.strip(". ") in re.sub("[\u2018\u2019]", "'", output)


@pytest.mark.parametrize("compiler", ["g++", "clang++", "nvcc"])
def test_a_wrong_size_in_lenet_is_one_short_error(compiler, tmp_path):
    program = re.search(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    name = "lenet.cu" if compiler == "nvcc" else "lenet.cpp"
    (tmp_path / name).write_text(program.replace("3136", "3000"))
    flags = ["-DTENON_CUDNN"] if compiler == "nvcc" else []
    output = attempt(compiler, *flags, "-c", name, cwd=tmp_path).stderr.replace(str(ROOT), "/usr/local/tenon")
    assert len(errors_in(output)) == 1, output
    assert "linear: the input's last axis must equal the layer's input size" in errors_in(output)[0]
    assert re.search(r"3136\D{1,20}3000", output)
    assert re.search(r"lenet.cpp:16:|line 16 of lenet.cu", output)
    assert len(output.encode()) < (2000 if compiler == "g++" else 3000), output
    if compiler == "g++":
        check_quoted(ROOT / "README.md", 0, output)


@pytest.mark.parametrize("compiler", ["g++", "clang++", "nvcc"])
def test_a_wrong_size_deep_inside_resnet50_is_one_short_error(compiler, tmp_path):
    name = "resnet.cu" if compiler == "nvcc" else "resnet.cpp"
    (tmp_path / name).write_text(resnet_source(50, wrong=True))
    flags = ["-DTENON_CUDNN"] if compiler == "nvcc" else []
    output = attempt(compiler, *flags, "-c", name, cwd=tmp_path).stderr.replace(str(ROOT), "/usr/local/tenon")
    assert len(errors_in(output)) == 1, output
    assert "conv: the input's channels must equal the layer's input channels" in errors_in(output)[0]
    assert re.search(r"512\D{1,20}500", output)
    assert len(output.encode()) < (3400 if compiler == "g++" else 6000), output


MODEL = """#include <tenon.hpp>
using namespace tenon;
constexpr auto batch = named<"batch">, frames = named<"frames">;
struct net {
  TENON_MODULE(net, (std::array<nn::linear<8, 8>, 3>, blocks));
  auto operator()(auto x) const {
    %s
  }
};
int main() {
  net model;
  training(backend::best, [&](auto x) { return gradient(sum(model(x)), x); })(tensor<float, shape<batch, frames, 8>>{});
}"""


def complaint(compiler, source, folder):
    name = "net.cu" if compiler == "nvcc" else "net.cpp"
    (folder / name).write_text(source)
    flags = ["-c"] if compiler == "nvcc" else ["-fsyntax-only"]
    return attempt(compiler, *flags, name, cwd=folder).stderr.replace(str(ROOT), "/usr/local/tenon")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("auto h = relu(x); for (auto& block : blocks) h = block(h); return h;", "declare it with `value`"),
        ("value total = 0.f; for (auto& block : blocks) total = total + block(x); return total;", "its first term"),
        ("return blocks[1](blocks[0](x + transpose<0, 1>(x)));", "different names"),
        ("return blocks[0](expect<shape<frames, batch, 8>>(x));", "different names"),
    ],
)
def test_a_usual_mistake_is_one_short_error_on_its_line(body, words, tmp_path):
    output = complaint("g++", MODEL % body, tmp_path)
    assert [words in each for each in errors_in(output)] == [True], output
    assert "net.cpp:7:" in output
    assert len(output.encode()) < 2200, output


@pytest.mark.parametrize("compiler", ["g++", "clang++", "nvcc"])
def test_mixed_names_are_both_shown(compiler, tmp_path):
    output = complaint(compiler, MODEL % "return x + transpose<0, 1>(x);", tmp_path)
    assert len(errors_in(output)) == 1, output
    letters = re.sub(r"[', ]", "", output)
    assert ("batch" in letters, "frames" in letters) == (True, True), output


def test_the_tutorials_mistake_is_as_it_says(tmp_path):
    page = ROOT / "docs/tutorial.md"
    program = re.findall(r"```cpp\n(.*?)```", page.read_text(), re.DOTALL)[1]
    output = complaint("g++", program.replace(", keep_dims", ""), tmp_path)
    assert len(errors_in(output)) == 1, output
    check_quoted(page, -1, output)


def test_a_signature_puts_the_error_on_the_call(tmp_path):
    source = (MODEL % "return x;").replace("(auto x) const", "(Shaped<frames, batch, 8> auto x) const")
    errors = errors_in(complaint("g++", source, tmp_path))
    assert [each.startswith("net.cpp:12:") for each in errors] == [True], errors
