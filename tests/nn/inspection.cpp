#include <dsl/io.hpp>
#include <regex>
#include <sstream>

#include "../../examples/lenet.hpp"
#include "../support/op_check.hpp"

namespace test {

namespace {

template <bool Noted>
struct residual {
  TENON_MODULE(residual, (nn::linear<2, 2>, fc), (nn::relu, act));

  auto operator()(auto x) const {
    if constexpr (Noted) {
      return observed(*this, x + act(fc(act(x))));
    } else {
      return x + act(fc(act(x)));
    }
  }
};

struct nest {
  TENON_MODULE(nest, (nn::sequential<nn::linear<2, 2>, nn::tanh, residual<false>>, stem),
               (std::array<residual<true>, 2>, blocks), (residual<false>, last));

  auto operator()(auto x) const {
    value h = stem(x);
    for (const auto& block : blocks) h = block(h);
    return last(observed("halved", h / 2));
  }
};

struct rooted {
  TENON_MODULE(rooted, (nn::linear<1, 1, no_bias>, first), (nn::sequential<nn::linear<1, 1, no_bias>>, rest));

  rooted(float a, float b) {
    first.weight.set(a);
    get<0>(rest).weight.set(b);
  }

  auto operator()(auto x) const { return rest(sqrt(first(x))); }
};

std::string printed(const auto& report) {
  std::ostringstream out;
  out << report;
  return out.str();
}

}  // namespace

TEST_CASE("summary: each layer's output, parameters and FLOPs") {
  CHECK(printed(summary(lenet{}, shape<dynamic, 1, 28, 28>{})) ==
        "layer  output           parameters      FLOPs\n"
        "conv1  [1, 32, 28, 28]         320    451,584\n"
        "conv2  [1, 64, 14, 14]      18,496  7,225,344\n"
        "fc1    [1, 128]            401,536    802,816\n"
        "fc2    [1, 10]               1,290      2,560\n"
        "total  [1, 10]             421,642  8,482,304\n");

  const model_summary nested = summary(nest{}, shape<dynamic, 2>{}, extents{3});
  CHECK(nested.layers[0].name == "stem");
  CHECK(nested.layers[0].output == std::vector<std::int64_t>{3, 2});
  CHECK(nested.layers[0].parameters == 12);
  CHECK(nested.layers[0].flops == 48);
  CHECK(nested.flops == 120);

  const nn::sequential<nn::embedding<9, 4>, nn::conv_transpose1d<6, 2, 3, groups<2>>> words;
  CHECK(summary(words, tensor<std::int32_t, shape<5, 6>>{}).flops == 2 * (5 * 6 * 4) * 3);
  CHECK_FAILS(shape_error, "linear: the input's last axis", summary(lenet{}, shape<1, 1, dynamic, 28>{}, extents{20}));
}

TEST_CASE("tap: any layer's output, by name") {
  const nest model;
  const auto x = to(tag{}, randn<float, shape<3, 2>>());
  const tensor stem = model.stem(x);
  const tensor first = model.blocks[0](stem);
  const auto same = [](const auto& a, const auto& b) { return distance(array_of(a).items, array_of(b).items) <= 1e-6; };
  const auto tapped = [&](const char* name) { return tap<any2>(model, name, x); };
  CHECK(same(tapped("stem"), stem));
  CHECK(same(tapped("stem.2"), stem));
  CHECK(same(tapped("stem.1"), tanh(get<0>(model.stem)(x))));
  CHECK(same(tapped("blocks.0"), first));
  CHECK(same(tapped("blocks.1.act"), relu(first)));
  CHECK(same(tapped("blocks.1.act#2"), relu(model.blocks[1].fc(relu(first)))));
  CHECK(same(tapped("halved"), model.blocks[1](first) / 2));

  CHECK_FAILS(error, "no layer blocks.0.fcc (nearest: blocks.0.fc)", tapped("blocks.0.fcc"));
  CHECK_FAILS(error, "no layer stem.0#2", tapped("stem.0#2"));
  CHECK_FAILS(error, "must return observed(*this, y)", tapped("last"));
  CHECK_FAILS(shape_error, "tap: the layer's output must have the shape that is given: 5 == 2",
              tap<shape<3, 5>>(model, "stem", x));
  CHECK_FAILS(shape_error, "(given [3, 2])", tap<any3>(model, "stem", x));
}

TEST_CASE("tap: in a program it has gradients, and the layers after it are dropped") {
  const rooted model(4, 3);
  auto step = training(
      tag{},
      [&](auto x) {
        auto [inner, whole] = tap<any2, shape<1, 1>>(model, {"first", ""}, x);
        return std::tuple(whole, gradient(sum(inner * inner), x));
      },
      options());
  const auto [whole, slope] = step(make<shape<1, 1>>(1));
  CHECK_ITEMS(whole, 6);
  CHECK_ITEMS(slope, 32);

  auto features = inference(
      tag{}, [&](auto x) { return tap<any2>(model, "first", x); }, options());
  CHECK_ITEMS(features(make<shape<1, 1>>(2)), 8);
  CHECK(mentions(features.describe(), ": 1 steps"));
}

TEST_CASE("check_finite: it names the first layer, forward or backward, and nothing is updated") {
  program_options chosen = options();
  chosen.check_finite = true;
  const auto complaint = [&](float a, float b, float x) {
    const rooted original(a, b);
    rooted model = original;
    optim::sgd sgd{model, {.lr = 1e30}};
    auto step = training(
        tag{}, [&](auto in) { sgd.minimize(sum(model(in))); }, chosen);
    std::string message = thrown<data_error>([&] { step(make<shape<1, 1>>(x)); });
    if (mentions(message, " pass")) CHECK(model.first.weight.item() == a);
    return message;
  };
  CHECK(complaint(1, 1, 1).empty());
  CHECK(complaint(1e30F, 1, 1e30F) ==
        "check_finite: the first NaN or infinity comes from linear in layer first, in the forward pass");
  CHECK(mentions(complaint(-1, 1, 1), "from sqrt after layer first, in the forward pass"));
  CHECK(mentions(complaint(0, 1, 1), "after layer first, in the backward pass"));
  CHECK(mentions(complaint(1, nan, 1), "in layer rest.0, in the backward pass"));  // its output is not needed
  CHECK(mentions(complaint(1, 1e20F, 1), "from sgd writing first.weight"));

  const rooted model(300, 1);
  auto predict = inference(
      tag{}, [&](auto x) { return model(x); }, chosen);
  CHECK(mentions(thrown<data_error>([&] { predict(make<shape<1, 1>, float16>(300)); }), "in layer first"));
  CHECK_ITEMS(predict(make<shape<1, 1>, float16>(3)), 30);
  auto square = inference(
      tag{}, [](auto x) { return x * x; }, chosen);
  CHECK(std::isfinite(square(make<shape<>, double>(1e150)).item()));
  CHECK(std::isfinite(static_cast<float>(square(make<shape<>, bfloat16>(1e19)).item())));
  CHECK_FAILS(data_error, "comes from", square(make<shape<>, double>(1e160)));
  CHECK_FAILS(data_error, "comes from", square(make<shape<>, bfloat16>(1e20)));
}

TEST_CASE("measure: each step gets a time and its memory, and the run goes on as if nothing had happened") {
  const nn::sequential<nn::linear<4, 8>, nn::batch_norm<8>, nn::dropout<>, nn::linear<8, 3>> start;
  const auto x = to(tag{}, randn<float, shape<6, 4>>());
  const auto labels = make<shape<6>, std::int32_t>(0, 1, 2, 0, 1, 2);
  const auto train = [&](bool measured) {
    manual_seed(1);
    auto model = start;
    optim::adam adam{model};
    program_options chosen = options();
    chosen.check_finite = true;
    auto step = training(
        tag{}, [&](auto in, auto classes) { adam.minimize(cross_entropy(model(in), classes)); }, chosen);
    step(x, labels);
    if (measured) {
      CHECK_FALSE(mentions(step.describe(), " us"));
      CHECK_FAILS(data_error, "label", step.measure(x, labels + 1));
      const std::string lines = step.measure(x, labels);
      CHECK(lines == step.describe());
      CHECK(std::regex_search(
          lines, std::regex(R"(linear \[6, 4\].* -> \[6, 8\]; in 0;.* 192 bytes out, \d+ alive; \d+\.\d us\n)")));
      CHECK(occurrences(lines, " us\n") == 1 + occurrences(lines, " alive"));
      CHECK(mentions(lines, "; backward in 3"));
      CHECK(mentions(step.graphviz(), R"(label="linear\nin 0\n[6, 8]\n)"));
    }
    step(x, labels);
    save(model, scratch_path("measured"));
    return read_file(scratch_path("measured"));
  };
  CHECK(train(true) == train(false));
}

TEST_CASE("describe: a value is alive from the step that writes it to the last that reads it") {
  auto run = inference(backend::eigen, [](auto x) {
    const value kept = softmax<1>(x);
    return softmax<1>(softmax<1>(softmax<1>(kept)) * kept);
  });
  run(tensor<float, shape<4, 64>>{});
  CHECK(std::regex_search(run.describe(),
                          std::regex("1024 alive\n.*2048 alive\n.*3072 alive\n.*2048 alive\n.*2048 alive\n$")));
}

TEST_CASE("compare_activations: it reports the first layer that differs from PyTorch's") {
  lenet model;
  load(model, reference_path("lenet.safetensors"));
  const std::string path = reference_path("lenet-activations.safetensors");
  const auto x = to(tag{}, load_tensor<float, shape<dynamic, 1, 28, 28>>(path, "(input)"));
  CHECK(printed(compare_activations(model, path, x)) == "all 6 compared outputs agree to 0.0001\n");
  CHECK(compare_activations(model, path, x * 2).first_difference()->name == "(input)");
  CHECK(mentions(printed(compare_activations(model, path, concat<0>(x, x))),
                 "it is [4, 1, 28, 28] here but [2, 1, 28, 28] in the file"));

  model.conv2.bias.set(model.conv2.bias.get() + 0.01F);
  activation_report report = compare_activations(model, path, x);
  CHECK(std::regex_match(
      printed(report),
      std::regex("the first layer that differs is conv2, by 0.0.*\nthe last before it is conv1, which agrees\n")));
  report.tolerance = 0.5;
  CHECK(report.first_difference() == nullptr);
  model.conv1.bias.set(nan);
  CHECK(mentions(printed(compare_activations(model, path, x)), "conv1: only one of them has NaN"));
  CHECK_FAILS(file_error, "none of its keys names a layer",
              compare_activations(model, reference_path("lenet.safetensors"), x));
}

}  // namespace test
