// The merges, branches and graphs of a training step on the GPU change nothing but its speed.

#include <backend/cudnn/device/memory.hpp>

#include "../support/op_check.hpp"

namespace test {
namespace {

/// Holds the value of `f` and the gradients of its three inputs to those of the unmerged program. Returns the plan.
template <class T = float, class Function>
std::string check_unmerged(Function f, int channels, int pixels, bool with_nan = false) {
  auto x = randn<T, any3>(extents{3, channels, pixels});
  auto other = randn<T, any3>(extents{3, channels, pixels});
  if (with_nan) other(1, channels - 1, 0) = nan;
  const auto each = randn<float, any1>(extents{channels});
  const auto slope = randn<T, any3>(extents{3, channels, pixels});
  const auto passes = [&](auto a, auto b, auto c, auto dy) {
    auto y = f(a, b, c);
    auto loss = sum(y * dy);
    return std::tuple(y, gradient(loss, a), gradient(loss, b), gradient(loss, c));
  };
  const auto arrays = [](const auto&... y) { return std::vector{array_of(y).items...}; };
  auto merged = training(tag{}, passes);
  const auto found = std::apply(arrays, merged(x, other, each, slope));
  const auto expected = std::apply(arrays, training(tag{}, passes, {.merge = false})(x, other, each, slope));
  for (std::size_t place = 0; place < found.size(); ++place) {
    CHECK_MESSAGE(distance(found[place], expected[place]) <= (sizeof(T) == 2 ? 1e-2 : 1e-5), place, merged.describe());
  }
  return merged.describe();
}

struct two_paths {
  TENON_MODULE(two_paths, (nn::conv2d<8, 16, 3, padding<1>>, wide), (nn::conv2d<8, 16, 1, no_bias>, narrow),
               (nn::linear<16, 5>, head));

  auto operator()(auto x) const { return cast<float>(head(mean<2, 3>(tanh(wide(x) + narrow(x) + narrow(x * x))))); }
};

template <class T>
struct trainer {
  trainer(const two_paths& start, program_options settings) : model(start) {
    settings.deterministic = true;
    step = training(
        tag{},
        [this](auto x, auto labels) {
          auto loss = cross_entropy(model(cast<T>(x)), labels);
          adam.minimize(loss);
          return loss;
        },
        settings);
  }

  using images = tensor<float, shape<dynamic, 8, 6, 5>, tag>;
  using classes = tensor<std::int32_t, any1, tag>;

  two_paths model;
  optim::adam adam{model, {.lr = 0.05}};
  program<tensor<float, shape<>, tag>(images, classes)> step;
};

auto batch_of(int count) {
  return std::pair{to(tag{}, randn<float, shape<dynamic, 8, 6, 5>>(extents{count})),
                   to(tag{}, randint<std::int32_t, any1>(0, 5, extents{count}))};
}

}  // namespace

TEST_CASE("gates: a batch norm does the sum and the ReLU after it, and its gradient does the ReLU's") {
  manual_seed(0);
  const auto residual = [](auto x, auto other, auto each) { return relu(batch_norm(x, each, each) + other); };
  const auto two_norms = [](auto x, auto other, auto each) {
    return relu6(batch_norm(x, each * 5, each) + batch_norm(other));
  };
  const auto frozen = [](auto x, auto other, auto each) {
    return relu(other + batch_norm(x, detach(each), exp(detach(each)), each, each));
  };
  for (const auto& [channels, pixels] : {std::pair{5, 1}, {24, 37}, {3, 2001}, {268, 150}}) {
    for (const std::string& plan :
         {check_unmerged(residual, channels, pixels, true), check_unmerged(two_norms, channels, pixels),
          check_unmerged(frozen, channels, pixels, true)}) {
      CHECK_MESSAGE(occurrences(plan, " + gates [") == 2, plan);
      CHECK_MESSAGE(occurrences(plan, "  relu") == 0, plan);
    }
  }
  // Rounding between the steps would move values across 0, so nothing is added here.
  const auto plain = [](auto x, auto other, auto each) {
    auto y = relu6(batch_norm(x, each * 5, each));
    return y * other;
  };
  CHECK(occurrences(check_unmerged<bfloat16>(plain, 40, 333), " + gates [") == 2);
}

TEST_CASE("gates: a norm whose result has a second reader stays apart from its ReLU") {
  manual_seed(0);
  const auto reread = [](auto x, auto other, auto each) {
    auto normed = batch_norm(x, each, each);
    auto y = relu(normed + other);
    return y * normed;
  };
  const std::string plan = check_unmerged(reread, 12, 9);
  CHECK_MESSAGE(occurrences(plan, "gates") == 0, plan);
  CHECK_MESSAGE(occurrences(plan, "relu_gradient") == 1, plan);
}

TEST_CASE("casts: the update keeps the 16-bit weights current, whoever else changes them") {
  manual_seed(0);
  const two_paths start;
  trainer<bfloat16> merged(start, {});
  trainer<bfloat16> plain(start, {.merge = false});
  for (int round = 0; round < 9; ++round) {
    const auto batch = batch_of(round / 2 % 2 == 0 ? 7 : 3);
    for (trainer<bfloat16>* each : {&merged, &plain}) {
      if (round == 5) each->model.wide.weight.set(start.wide.weight.get());
      if (round == 7) CHECK_THROWS_AS(each->step(batch.first, tensor(batch.second + 5)), data_error);
    }
    CHECK(merged.step(batch.first, batch.second).item() ==
          doctest::Approx(plain.step(batch.first, batch.second).item()).epsilon(1e-2));
  }
  CHECK(distance(array_of(merged.model.wide.weight.get()).items, array_of(plain.model.wide.weight.get()).items) <=
        2e-2);
  // In each of two plans: the input, and the logits and their gradient unless a product does those.
  const std::string plan = merged.step.describe();
  CHECK_MESSAGE(occurrences(plan, "when weights change: cast") == 2 * 5, plan);
  // Generated products take in the casts of the data and the gradients too.
  CHECK_MESSAGE(occurrences(plan, "\n  cast [") <= (mentions(plan, "warpgroup tiles") ? 0 : 2 * 3), plan);
}

TEST_CASE("casts: weights that are read after their update, or updated twice, are cast on each call") {
  const auto x = make<shape<1, 1>, bfloat16>(1);
  nn::linear<1, 1, no_bias> layer;
  optim::sgd sgd{layer, {.lr = 1}};
  nn::init::ones(layer.weight);
  auto twice = training(tag{}, [&](auto in) {
    sgd.minimize(sum(layer(in)));
    sgd.minimize(sum(layer(in)));
  });
  auto late = training(tag{}, [&](auto in) {
    auto y = layer(in);
    sgd.minimize(sum(y));
    return concat<0>(y, layer(in));
  });
  twice(x);
  twice(x);
  CHECK_ITEMS(late(x), -3, -4);
  CHECK_ITEMS(late(x), -4, -5);
}

TEST_CASE("graphs: branches and overlapped kernels give the bits of plain launches, wherever the caller's memory is") {
  manual_seed(0);
  const two_paths start;
  trainer<bfloat16> replayed(start, {});
  trainer<bfloat16> launched(start, {.cuda_graph = false});
  const std::vector batches{batch_of(9), batch_of(9), batch_of(9)};
  std::vector<tensor<float, shape<>, tag>> losses(60);
  for (std::size_t round = 0; round < losses.size(); ++round) {
    replayed.step.into(losses[round], batches[round / 2 % 3].first, batches[round / 2 % 3].second);
  }
  for (std::size_t round = 0; round < losses.size(); ++round) {
    CHECK(launched.step(batches[round / 2 % 3].first, batches[round / 2 % 3].second).item() == losses[round].item());
  }
}

TEST_CASE("memory: running out names the bytes and the largest values, and a smaller batch then runs") {
  const nn::conv2d<1, 4096, 1> spread;
  const auto pixel = make<shape<1>>(1);
  const auto images = [&](int count) {
    return view<shape<dynamic, 1, 128, 128>>(tag{}, pixel.data(), extents{count}, strides{0, 0, 0, 0});
  };
  const double expected = tensor(mean(spread.weight.get() + reshape<4096, 1, 1, 1>(spread.bias.get()))).item();
  for (const bool autotune : {false, true}) {
    auto run = inference(tag{}, [&](auto x) { return mean(spread(x)); }, {.autotune = autotune});
    run.prepare(images(2));  // so that what a program keeps for all its plans is there
    const std::size_t held = detail::gpu::device_memory::held;
    const std::string message = thrown<memory_error>([&] { return run(images(4096)); });
    for (const char* part :
         {" bytes wanted and ", " free on device ", "\n  1099511627776 bytes: conv -> [4096, 4096, 128, 128]"}) {
      CHECK_MESSAGE(mentions(message, part), message);
    }
    CHECK(detail::gpu::device_memory::held <= held);  // the old arena goes first
    CHECK(run(images(1)).item() == doctest::Approx(expected).epsilon(1e-4));
  }
}

}  // namespace test
