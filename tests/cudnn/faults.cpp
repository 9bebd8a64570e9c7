// The ways around what goes wrong in NVIDIA's libraries.

#include <filesystem>
#include <thread>

#include "../support/gpu_check.hpp"

namespace test {

namespace {

namespace gpu = detail::gpu;

/// What a kernel is prepared with, for a step that has no operands.
struct bare_step {
  explicit bare_step(const program_options& settings = {})
      : device(detail::locator<tag>::find({}), settings), task{{}, {}, {}, device.options, device} {}

  gpu::stream_executor device;
  detail::problem task;
};

class calling final : public detail::launcher {
 public:
  explicit calling(std::function<void()> action) : action_(std::move(action)) {}
  void run(const detail::buffers& /*data*/) override { action_(); }

 private:
  std::function<void()> action_;
};

/// A copy, during whose first captures another thread waits for the whole device.
struct disturbed_copy {
  static constexpr const char* name = "disturbed_copy";
  static constexpr extents shape(shape_check& /*check*/, extents x) { return x; }

  void run(backend::cudnn_t where, auto y, auto x) const {
    static_cast<void>(cudaMemcpyAsync(y.data(), x.data(), static_cast<std::size_t>(x.size()) * sizeof(float),
                                      cudaMemcpyDefault, where.stream));
    cudaStreamCaptureStatus status{};
    REQUIRE(cudaStreamIsCapturing(where.stream, &status) == cudaSuccess);
    if (status != cudaStreamCaptureStatusActive || *disturbances == 0) return;
    --*disturbances;
    std::thread(cudaDeviceSynchronize).join();
  }

  int* disturbances;
};

constexpr auto convolving = [](auto x, auto w) { return conv<padding<1>>(x, w); };

}  // namespace

TEST_CASE("faults: a version with faulty attention or TF32 convolutions doesn't get them") {
  manual_seed(0);
  const auto q = randn<bfloat16, any4>(extents{1, 2, 64, 64});
  const auto x = randn<float, any5>(extents{2, 32, 8, 8, 8});
  const auto w = randn<float, any5>(extents{32, 32, 3, 3, 3});
  const array exact = array_of(inference(backend::eigen, convolving)(x, w));
  for (const int patch : {1, 2}) {
    const pretending installed({{9, 10, patch}, {13, 3, 0}, 90});
    auto attention = inference(tag{}, [](auto in) { return scaled_dot_product_attention(in, in, in); },
                               {.conv = {.path = cudnn::conv_path::graph}});
    attention(q);
    CHECK(mentions(attention.describe(), "fused engine") == (patch == 2));
    for (const cudnn::conv_path path : {cudnn::conv_path::graph, cudnn::conv_path::legacy}) {
      const array found = array_of(inference(tag{}, convolving, {.tf32 = true, .conv = {.path = path}})(x, w));
      CHECK((distance(found.items, exact.items) <= 2e-5) == (patch == 2));
    }
  }
}

TEST_CASE("faults: a faulty engine is not a candidate") {
  bare_step step;
  const auto task = gpu::describe_conv<float16, channels_last>(
      detail::conv_pass::forward, detail::conv_settings<>::of(extents{1, 1, 3, 3}), extents{8, 64, 12, 12},
      extents{64, 64, 3, 3}, extents{8, 64, 10, 10});
  const auto engines = [&](std::span<const std::int64_t> faulty) {
    std::vector<std::int64_t> numbers;
    for (const gpu::candidate& option :
         gpu::graph::conv_candidates(step.device.cudnn_handle(), task, {}, gpu::graph::heuristics_mode::a, faulty)) {
      numbers.push_back(std::stoll(option.name.substr(sizeof "engine")));
    }
    return numbers;
  };
  std::vector<std::int64_t> expected = engines({});
  const std::int64_t first = expected.at(0);
  std::erase(expected, first);
  CHECK(engines({&first, 1}) == expected);
}

TEST_CASE("faults: without cuBLASLt's faulty algorithm every product still has one") {
  const pretending installed({cudnn::library_version(), {13, 1, 0}, 100});
  bare_step step;
  const auto square = detail::laid_out<row_major>(extents{1024, 1024});
  const gpu::product_descriptors described({square, square}, cudnn::data_type::bfloat16, true, false, step.task);
  const auto offered = gpu::product_algorithms(described, step.device).list();
  CHECK(mentions(offered.at(offered.size() - 1).name, "cuBLASLt algorithm "));
  for (const auto& entry : offered) CHECK(gpu::product_algorithms::number_of(entry.found.algo) != 66);

  manual_seed(0);
  const auto passes = [](auto x, auto w, auto bias) {
    auto y = gelu_tanh(linear(x, w, bias));
    auto loss = sum(y * detach(y));
    return std::tuple(y, gradient(loss, w));
  };
  for (const int size : {24, 77, 512}) {
    const auto x = randn<bfloat16, any2>(extents{size, 256}), w = randn<bfloat16, any2>(extents{size, 256});
    const auto bias = randn<bfloat16, any1>(extents{size});
    const auto [true_y, true_dw] = training(backend::eigen, passes)(x, w, bias);
    for (const bool autotune : {false, true}) {
      const auto [y, dw] = training(tag{}, passes, {.autotune = autotune})(x, w, bias);
      CHECK(distance(array_of(y).items, array_of(true_y).items) <= 2e-2);
      CHECK(distance(array_of(dw).items, array_of(true_dw).items) <= 2e-2);
    }
  }
}

TEST_CASE("faults: a candidate that can't be listed, built or launched makes way for the next") {
  const auto refuse = [] { throw device_error("the library refuses"); };
  const gpu::offer unlisted{[&] { return refuse(), gpu::candidates{}; }};
  const gpu::candidate unbuilt{"unbuilt", [&] { return refuse(), detail::launcher_ptr(); }};
  const gpu::candidate unlaunched{"unlaunched", [&] { return new calling(refuse); }};
  const gpu::candidate sound{"sound", [] { return new calling([] {}); }};
  for (const program_options& settings : {program_options{}, {.autotune = true}, {.cuda_graph = false}}) {
    const bare_step step(settings);
    const auto chosen = [&](const gpu::candidates& list) {
      return gpu::choice(step.task, "a step", {unlisted, {[&] { return list; }}}).make()->note;
    };
    CHECK(mentions(chosen({unbuilt, unlaunched, sound}), "a step; sound"));
    CHECK_FAILS(device_error, "can do a step: the library refuses", chosen({unbuilt, unlaunched}));
  }
}

TEST_CASE("faults: a capture that another thread invalidates is made again, or done without") {
  manual_seed(0);
  const nn::lstm<8, 8> lstm;
  const auto x = randn<float, shape<2, 16, 8, 8>>();
  const auto w = randn<float, shape<16, 16, 3, 3>>();
  const auto layers = [&](auto in, auto weight) {
    return std::get<0>(lstm(sum<1>(relu(convolving(in, weight))) / 100));
  };
  const array expected = array_of(inference(backend::eigen, layers)(x, w));
  for (const int count : {1, 1000}) {
    int disturbances = count;
    auto run = inference(
        tag{}, [&](auto in, auto weight) { return layers(apply_op(disturbed_copy{&disturbances}, in * 1), weight); });
    for (int call = 0; call < 2; ++call) CHECK(distance(array_of(run(x, w)).items, expected.items) <= 1e-4);
    CHECK(disturbances == (count == 1 ? 0 : count - 2));
    CHECK(mentions(run.describe(), "without a CUDA graph") == (count > 1));
    CHECK(gpu::capture_pause::is_on() == (count > 1));
    CHECK(distance(array_of(inference(tag{}, layers, {.autotune = true})(x, w)).items, expected.items) <= 1e-4);
    gpu::capture_pause::reset();
  }
}

TEST_CASE("faults: no pass of a convolution spreads beyond its windows, on either path, timed or not") {
  const auto passes = [](auto x, auto w) {
    auto y = convolving(x, w);
    auto loss = sum(y * detach(x));
    return std::tuple(y, gradient(loss, x), gradient(loss, w));
  };
  const auto nonzero = [](const auto& x) {
    return std::ranges::count_if(array_of(x).items, [](double item) { return item != 0; });
  };
  const auto check = [&]<class T>(T /*type*/, const program_options& settings) {
    tensor<T, any4> x{extents{16, 64, 28, 28}};
    x(3, 7, 5, 5) = T(1.5F);
    auto step = training(tag{}, passes, settings);
    const auto [y, dx, dw] = step(x, tensor(cast<T>(rand<float, any4>(extents{64, 64, 3, 3}) + 1)));
    INFO(step.describe());
    CHECK(nonzero(y) == 9 * 64);
    CHECK(nonzero(dx) == 9 * 64);
    CHECK(nonzero(dw) == 1);
  };
  for (const cudnn::conv_path path : {cudnn::conv_path::graph, cudnn::conv_path::legacy}) {
    for (const bool autotune : {false, true}) {
      check(float{}, {.autotune = autotune, .conv = {.path = path}});
      check(float16{}, {.autotune = autotune, .conv = {.path = path}});
    }
  }
  using note = gpu::graph::numerical_note;
  for (const note each :
       {note::fft, note::winograd, note::winograd_tile_4, note::winograd_tile_6, note::winograd_tile_13}) {
    CHECK_FALSE(gpu::graph::is_faithful({each}, cudnn::data_type::float32, {.tf32 = true}));
  }
}

TEST_CASE("faults: a tuning file's choice of Winograd's method is not taken, and its other choices are") {
  const program_options settings{
      .autotune = true, .autotune_file = scratch_path("old choices"), .conv = {.path = cudnn::conv_path::legacy}};
  const auto plan = [&] {
    auto step = training(
        tag{}, [](auto x, auto w) { return std::tuple(convolving(x, w), gradient(sum(convolving(x, w)), w)); },
        settings);
    step(tensor<float, any4>{extents{8, 32, 16, 16}}, tensor<float, any4>{extents{32, 32, 3, 3}});
    return step.describe();
  };
  plan();
  const std::string saved = read_file(settings.autotune_file);
  const std::size_t setting = saved.find('\n') + 1;
  const std::size_t forward = saved.find("convolution forward");
  gpu::tuning_file(settings.autotune_file, saved.substr(setting, saved.find('\t') - setting))
      .store(saved.substr(forward, saved.find('\t', forward) - forward), "legacy winograd_nonfused");
  const std::string again = plan();
  CHECK(mentions(again, "legacy winograd_nonfused is not offered"));
  CHECK_FALSE(mentions(again, "; legacy winograd"));
  CHECK(mentions(again, "(timed before)"));
  std::filesystem::remove(settings.autotune_file);
}

TEST_CASE("faults: a thread that has been left without a context goes on working") {
  const auto x = make<shape<2>>(1, 2);
  std::thread([&] {
    const gpu::context_calls& driver = gpu::context_calls::get();
    CHECK(driver.device_has_context(0));
    CHECK_FALSE(driver.thread_has_context());
    CHECK_ITEMS(x * 2, 2, 4);
    CHECK(driver.thread_has_context());
    CHECK(driver.set_current(nullptr) == 0);
    CHECK(gpu::device_scope::current() == 0);
    CHECK_FALSE(driver.thread_has_context());
    CHECK_ITEMS(x * 3, 3, 6);
  }).join();
}

}  // namespace test
