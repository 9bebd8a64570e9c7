#include <backend/cudnn/versions/version.hpp>
#include <filesystem>

#include "../support/op_check.hpp"

namespace test {

namespace {

constexpr auto all_passes = [](auto x, auto w) {
  auto y = conv<padding<1>>(x, w);
  auto loss = sum(y * detach(y));
  return std::tuple(y, gradient(loss, x), gradient(loss, w));
};

/// Runs a convolution's three passes with these options, holds them to the CPU's, and returns the plan.
std::string plan_with(const program_options& settings, double tolerance = 1e-4) {
  manual_seed(0);
  const auto x = randn<float, any4>(extents{8, 16, 12, 12});
  const auto w = randn<float, any4>(extents{32, 16, 3, 3});
  auto step = training(tag{}, all_passes, settings);
  const auto [y, dx, dw] = step(x, w);
  const auto [true_y, true_dx, true_dw] = training(backend::eigen, all_passes)(x, w);
  CHECK(distance(array_of(y).items, array_of(true_y).items) <= tolerance);
  CHECK(distance(array_of(dx).items, array_of(true_dx).items) <= tolerance);
  CHECK(distance(array_of(dw).items, array_of(true_dw).items) <= tolerance);
  return step.describe();
}

constexpr cudnn::conv_path paths[] = {cudnn::conv_path::graph, cudnn::conv_path::legacy};

}  // namespace

TEST_CASE("choice: 16-bit attention is cuDNN's in both directions, unless its gradient must be deterministic") {
  const auto passes = [](auto q, auto k, auto v) {
    auto y = scaled_dot_product_attention(q, k, v, {.is_causal = true});
    return gradient(sum(y * detach(y)), q);
  };
  manual_seed(0);
  const auto draw = [] { return randn<bfloat16, any4>(extents{2, 4, 128, 64}); };
  const auto q = draw(), k = draw(), v = draw();
  const auto expected = array_of(training(backend::eigen, passes)(q, k, v));
  for (const bool deterministic : {false, true}) {
    auto step = training(tag{}, passes, {.deterministic = deterministic, .conv = {.path = cudnn::conv_path::graph}});
    CHECK(distance(array_of(step(q, k, v)).items, expected.items) <= 3e-2);
    CHECK(occurrences(step.describe(), "fused engine ") == (deterministic ? 1 : 2));
  }
}

TEST_CASE("choice: cuDNN's attention takes a bias, and hidden rows and keys are as on the CPU") {
  const auto passes = [](auto bias, auto... in) {
    auto y = scaled_dot_product_attention(in..., bias);
    auto loss = sum(y * detach(y));
    return std::tuple(y, gradient(loss, in)...);
  };
  const auto arrays = [](const auto&... y) { return std::vector{array_of(y).items...}; };
  const auto draw = [] { return randn<bfloat16, any4>(extents{2, 4, 128, 64}); };
  const auto q = draw(), k = draw(), v = draw();
  auto step = training(tag{}, passes, {.conv = {.path = cudnn::conv_path::graph}});
  auto bias = randn<float, any4>(extents{1, 4, 128, 128});
  for (const float hidden : {0.0F, -inf, std::numeric_limits<float>::lowest()}) {
    for (int place = 0; place < 128; ++place) bias(0, 1, 5, place) = bias(0, 2, place, 9) = hidden;
    const auto found = std::apply(arrays, step(bias, q, k, v));
    const auto expected = std::apply(arrays, training(backend::eigen, passes)(bias, q, k, v));
    for (std::size_t place = 0; place < found.size(); ++place) CHECK(distance(found[place], expected[place]) <= 3e-2);
  }
  CHECK_MESSAGE(occurrences(step.describe(), "fused engine ") == 2, step.describe());
}

TEST_CASE("choice: a large step is timed without being asked, once for all programs, unless it is deterministic") {
  const auto x = randn<float, any4>(extents{8, 24, 20, 20});
  const auto w = randn<float, any4>(extents{24, 24, 3, 3});
  const auto plan_of = [&](const program_options& settings) {
    auto step = training(tag{}, all_passes, settings);
    step(x, w);
    return step.describe();
  };
  CHECK(occurrences(plan_of({}), "(timed") == 3);
  CHECK(occurrences(plan_of({}), "(timed before)") == 3);
  CHECK_FALSE(mentions(plan_of({.deterministic = true}), "(timed"));
}

TEST_CASE("choice: either path can be forced, and describe() shows what was chosen") {
  const std::string graph = plan_with({.conv = {.path = cudnn::conv_path::graph}});
  CHECK(occurrences(graph, "; engine ") == 3);
  CHECK(mentions(graph, "x float32 nhwc [8, 16, 12, 12] strides [2304, 1, 192, 16], w float32 nhwc [32, 16, 3, 3]"));
  CHECK(occurrences(plan_with({.conv = {.path = cudnn::conv_path::legacy}}), "; legacy ") == 3);
  CHECK(occurrences(plan_with({}), "; engine ") == 3);
}

TEST_CASE("choice: TF32, determinism and the workspace limit hold on both paths") {
  for (const cudnn::conv_path path : paths) {
    plan_with({.tf32 = true, .conv = {.path = path}}, 3e-3);
    CHECK_FALSE(mentions(plan_with({.workspace_limit = 0, .conv = {.path = path}}), "workspace"));
    const std::string steady = plan_with({.deterministic = true, .autotune = true, .conv = {.path = path}});
    for (const char* unsteady : {"algo_0", "algo_3", "(timed)"}) CHECK_FALSE(mentions(steady, unsteady));
  }
}

TEST_CASE("choice: a pinned algorithm is used, or its layer is named") {
  using cudnn::pin;
  const std::string pinned = plan_with({.conv = {.forward = pin(cudnn::forward_algorithm::implicit_gemm),
                                                 .backward_data = pin(cudnn::backward_data_algorithm::algo_0),
                                                 .backward_filter = pin(cudnn::backward_filter_algorithm::algo_1)}});
  for (const char* name : {"legacy implicit_gemm", "legacy algo_0", "legacy algo_1"}) CHECK(mentions(pinned, name));
  CHECK_FAILS(device_error, "doesn't implement the algorithm direct",
              plan_with({.conv = {.forward = pin(cudnn::forward_algorithm::direct)}}));
  CHECK_FAILS(
      device_error, "algo_3 is not deterministic",
      plan_with({.deterministic = true, .conv = {.backward_filter = pin(cudnn::backward_filter_algorithm::algo_3)}}));
  CHECK_FAILS(device_error, "belongs to the legacy path",
              plan_with({.conv = {.path = cudnn::conv_path::graph, .forward = pin(cudnn::forward_algorithm::gemm)}}));
}

TEST_CASE("choice: with no workspace, each algorithm runs or says which layer it can't do") {
  for (const auto algorithm : cudnn::version_traits<9, 0>::forward_algorithms) {
    const std::string message =
        thrown<device_error>([&] { return plan_with({.workspace_limit = 0, .conv = {.forward = pin(algorithm)}}); });
    CHECK((message.empty() || mentions(message, "convolution forward, x float32 nhwc [8, 16, 12, 12]")));
  }
  // On the legacy path, uneven padding always needs a longer copy of the input.
  auto uneven = inference(tag{}, [](auto x, auto w) { return conv<padding_same>(x, w); },
                          {.workspace_limit = 0, .conv = {.path = cudnn::conv_path::legacy}});
  CHECK_FAILS(device_error, "are needed for convolution forward, x float32 nhwc [2, 4, 8, 8]",
              uneven(tensor<float, shape<2, 4, 8, 8>>{}, tensor<float, shape<4, 4, 2, 2>>{}));
}

TEST_CASE("choice: a tuning file spares the timing, and a damaged one does no harm") {
  for (const cudnn::conv_path path : paths) {
    const program_options settings{.autotune = true, .autotune_file = scratch_path("choices"), .conv = {.path = path}};
    CHECK(occurrences(plan_with(settings), "(timed)") == 3);
    const std::string saved = read_file(settings.autotune_file);
    CHECK(mentions(saved, "cuDNN " + to_string(cudnn::library_version())));
    CHECK(occurrences(plan_with(settings), "(timed before)") == 3);

    write_file("choices", saved.substr(0, saved.size() - 5));
    const std::string again = plan_with(settings);
    CHECK(occurrences(again, "(timed)") == 3);
    CHECK(mentions(again, "line 4 is damaged"));
    program_options steady = settings;
    steady.deterministic = true;
    CHECK_FALSE(mentions(plan_with(steady), "(timed"));
    std::filesystem::remove(settings.autotune_file);
  }
}

TEST_CASE("choice: it is keyed on every extent and option, and a view may have any alignment") {
  const auto memory = to(tag{}, randn<float, shape<1 + 2 * 4 * 9 * 9>>());
  const auto w = to(tag{}, randn<float, shape<4, 4, 3, 3>>());
  const auto variants = [](auto x, auto filter) {
    return std::tuple(conv(x, filter), conv<flip_kernel>(x, filter), conv<padding<2>, dilation<3>>(x, filter));
  };
  auto tuned = inference(tag{}, variants, {.autotune = true});
  auto solo = inference(backend::eigen, variants);
  for (const int offset : {0, 1}) {
    for (const int batch : {2, 1}) {
      const auto x = view<shape<dynamic, 4, 9, 9>>(tag{}, memory.data() + offset, extents{batch});
      const auto arrays = [](const auto&... y) { return std::vector{array_of(y).items...}; };
      const auto found = std::apply(arrays, tuned(x, w));
      const auto expected = std::apply(arrays, solo(x, w));
      for (std::size_t place = 0; place < found.size(); ++place) CHECK(distance(found[place], expected[place]) <= 1e-4);
    }
  }
}

TEST_CASE("choice: past 2^31 elements the graph path works, and the legacy path says why it can't") {
  const auto pixel = make<shape<1>>(1);
  const auto x = view<shape<33, 4, 4096, 4096>>(tag{}, pixel.data(), strides{0, 0, 0, 0});
  const auto w = to(tag{}, full<float, shape<4, 4, 1, 1>>(1));
  const auto total = [](auto in, auto filter) { return mean(conv(in, filter)); };
  CHECK(inference(tag{}, total, {.conv = {.path = cudnn::conv_path::graph}})(x, w).item() == 4);
  CHECK_FAILS(shape_error, "in 32 bits", inference(tag{}, total, {.conv = {.path = cudnn::conv_path::legacy}})(x, w));
}

TEST_CASE(
    "choice: the legacy path takes cuDNN's calls for the other layers that they get right, and LRN is cuDNN's on "
    "both") {
  nn::sequential<nn::conv2d<4, 4, 1>, nn::batch_norm<4>, nn::sigmoid, nn::max_pool<window<2>>, nn::avg_pool<window<2>>,
                 nn::lrn<3>>
      model;
  optim::sgd sgd{model};
  for (const cudnn::conv_path path : {cudnn::conv_path::graph, cudnn::conv_path::legacy}) {
    auto step = training(tag{}, [&](auto x) { sgd.minimize(sum(model(x))); }, {.conv = {.path = path}});
    step(randn<float, shape<2, 4, 8, 8>>());
    // Forward and backward of the sigmoid, the average and LRN, and the bias gradient.
    CHECK_MESSAGE(occurrences(step.describe(), "; cuDNN, ") == (path == cudnn::conv_path::legacy ? 7 : 2),
                  step.describe());
  }
}

}  // namespace test
