// The suite that runs on every target. It needs no PyTorch: its references are plain loops in `double`.

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <dsl/io.hpp>
#include <dsl/io/atomic_file.hpp>
#include <fstream>
#include <tenon.hpp>

namespace {

using namespace tenon;
namespace files = std::filesystem;

constexpr bool has_threads =
#if defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__)
    false;
#else
    true;
#endif

/// max|found - wanted| / max|wanted|, where `wanted` takes an element's place in row-major order.
double distance(const auto& found, const auto& wanted) {
  double error = 0;
  double scale = 0;
  for (std::int64_t place = 0; place < found.size(); ++place) {
    const double own = wanted(place);
    const double gap = std::abs(found.data()[place] - own);
    error = gap <= error ? error : std::isnan(gap) ? INFINITY : gap;
    scale = std::max(scale, std::abs(own));
  }
  return error / scale;
}

/// Of a 3 x 3 filter with a padding of 1, over one image.
double convolved(const auto& x, const auto& w, std::int64_t place) {
  const std::int64_t side = x.extent(2);
  const std::int64_t output = place / side / side;
  const std::int64_t first = w.extent(1) == 1 ? output : 0;
  double sum = 0;
  for (std::int64_t tap = 0; tap < w.extent(1) * 9; ++tap) {
    const std::int64_t row = place / side % side + tap / 3 % 3 - 1;
    const std::int64_t column = place % side + tap % 3 - 1;
    if (row >= 0 && row < side && column >= 0 && column < side)
      sum += static_cast<double>(x(0, first + tap / 9, row, column)) * w(output, tap / 9, tap / 3 % 3, tap % 3);
  }
  return sum;
}

struct small_network {
  TENON_MODULE(small_network, (nn::conv2d<1, 8, 3>, conv), (nn::linear<72, 4>, head));

  auto operator()(auto x) const { return head(flatten(max_pool<window<2>>(relu(conv(x))))); }
};

/// A folder whose name isn't ASCII, and fits no single code page.
struct scratch_folder {
  scratch_folder() { files::remove_all(path), files::create_directories(path); }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder() {
    std::error_code ignored;
    files::remove_all(path, ignored);
  }

  [[nodiscard]] std::ptrdiff_t count() const { return std::distance(files::recursive_directory_iterator(path), {}); }

  files::path path = files::path(u8"tenon Žüрик 日本 🪚");
};

std::vector<float> weights_of(const small_network& model) { return to_vector(model.head.weight.get()); }

}  // namespace

TEST_CASE("convolution: by Winograd's method, channel by channel, and in int8") {
  const auto x = randn<float, shape<1, 32, 22, 22>>();
  const auto dense = randn<float, shape<48, 32, 3, 3>>();
  const auto narrow = randn<float, shape<32, 1, 3, 3>>();
  const auto [y, z] = inference(backend::eigen, [&](auto in) {
    return std::tuple(conv<padding<1>>(in, dense), conv<padding<1>, groups<32>>(in, narrow));
  })(x);
  CHECK(distance(y, [&](std::int64_t place) { return convolved(x, dense, place); }) <= 1e-4);
  CHECK(distance(z, [&](std::int64_t place) { return convolved(x, narrow, place); }) <= 1e-4);

  const auto bytes = randint<std::int8_t, shape<1, 20, 9, 9>>(-128, 128);
  const auto filter = randint<std::int8_t, shape<21, 20, 3, 3>>(-128, 128);
  const tensor sums = int8_conv<std::int32_t, padding<1>>(bytes, filter);
  CHECK(distance(sums, [&](std::int64_t place) { return convolved(bytes, filter, place); }) == 0);
}

TEST_CASE("attention: whole, and token by token from a cache") {
  using heads = shape<1, 1, dynamic, 16>;
  const auto x = randn<float, heads>(extents{70});
  const auto attended = [&](std::int64_t row, std::int64_t feature) {
    double total = 0;
    double sum = 0;
    for (std::int64_t key = 0; key <= row; ++key) {
      double score = 0;
      for (std::int64_t own = 0; own < 16; ++own) score += x(0, 0, row, own) * x(0, 0, key, own) / 4.0;
      total += std::exp(score);
      sum += std::exp(score) * x(0, 0, key, feature);
    }
    return sum / total;
  };
  auto next = inference(backend::eigen, [](auto in, auto& cache) {
    return scaled_dot_product_attention(in, in, in, cache, {.is_causal = true});
  });
  nn::kv_cache<dynamic, 1, dynamic, 16> cache{extents{1, 70}};
  CHECK(distance(next(view<heads>(x.data(), extents{69}), cache),
                 [&](auto place) { return attended(place / 16, place % 16); }) <= 1e-5);
  CHECK(distance(next(view<heads>(&x(0, 0, 69, 0), extents{1}), cache),
                 [&](auto place) { return attended(69, place); }) <= 1e-5);
  CHECK_THROWS_AS(next(view<heads>(x.data(), extents{1}), cache), data_error);
}

TEST_CASE_TEMPLATE("small weights", T, float16, bfloat16, grouped<8>, grouped<4>) {
  nn::linear<300, 250, no_bias> layer;
  store_as<T>(layer);
  const tensor w = layer.weight.get();
  auto run = inference(backend::eigen, [&](auto x) { return layer(x); });
  for (const int rows : {1, 9}) {
    // Whole numbers with 127 in each group lose nothing in 8 bits.
    auto x = randint<float, shape<dynamic, 300>>(-127, 128, extents{rows});
    for (std::int64_t place = 0; place < x.size(); ++place)
      x.data()[place] = place % 300 % 32 == 0 ? 127 : x.data()[place];
    const auto product = [&](std::int64_t place) {
      double sum = 0;
      for (std::int64_t term = 0; term < 300; ++term) sum += double{x(place / 250, term)} * w(place % 250, term);
      return sum;
    };
    CHECK(distance(run(x), product) <= 1e-5);
  }
}

TEST_CASE("training: the gradient is the slope, and the loss falls") {
  manual_seed(1);
  small_network model;
  const auto x = randn<float, shape<16, 1, 8, 8>>();
  const auto labels = randint<std::int32_t, shape<16>>(0, 4);
  optim::adam adam{model, {.lr = 0}};
  auto step = training(backend::eigen, [&](auto in) {
    auto loss = cross_entropy(model(in), labels);
    auto slope = gradient(loss, model.conv.bias);
    adam.minimize(loss);
    return std::tuple(loss, slope);
  });
  const auto [first, slope] = step(x);
  const tensor bias = model.conv.bias.get();
  model.conv.bias.set(bias + 0.01F * slope);
  CHECK((std::get<0>(step(x)).item() - first.item()) / 0.01 ==
        doctest::Approx(sum(slope * slope).item()).scale(0).epsilon(0.05));
  adam.lr.set(0.02);
  for (int count = 0; count < 50; ++count) step(x);
  CHECK(std::get<0>(step(x)).item() < first.item() / 10);
}

TEST_CASE("files: weights, shards, checkpoints and arrays, under names that aren't ASCII") {
  const scratch_folder folder;
  small_network model;
  const files::path path = folder.path / u8"gewicht-é.safetensors";
  const auto check_loaded = [&](const files::path& from) {
    small_network other;
    load(other, from);
    CHECK(weights_of(other) == weights_of(model));
  };
  save(small_network{}, path);
#ifndef __EMSCRIPTEN__
  std::ofstream(detail::part_path(path, 1)) << "what a killed save left";
#endif
  save(model, path);
  check_loaded(path);
  CHECK(folder.count() == 1);

  save_shards(small_network{}, folder.path / u8"осколки", 400);
  const std::ptrdiff_t with_shards = folder.count();
  save_shards(model, folder.path / u8"осколки", 400);
  check_loaded(folder.path / u8"осколки");
  CHECK(folder.count() == with_shards);

  store_as<grouped<4>>(model);
  save_checkpoint(path, model);
  check_loaded(path);
  // It has the bytes that text mode would change.
  save_npy(tensor<std::uint8_t, shape<3>>{10, 13, 26}, folder.path / u8"配列.npy");
  CHECK(to_vector(load_npy<std::uint8_t, shape<3>>(folder.path / u8"配列.npy")) ==
        std::vector<std::uint8_t>{10, 13, 26});

  const auto message_of = [](const auto& action) -> std::string {
    try {
      return action(), "";
    } catch (const file_error& failure) {
      return failure.what();
    }
  };
  CHECK(message_of([&] { load(model, folder.path / u8"ничего"); }).find("ничего") != std::string::npos);
  CHECK(message_of([&] { save(model, folder.path / u8"нет" / "x"); }).find("нет") != std::string::npos);
  files::permissions(path, files::perms::owner_read);
  CHECK(message_of([&] { save(model, path); }).find("read-only") != std::string::npos);
  files::permissions(path, files::perms::owner_all);
}

TEST_CASE("threads: they call one program, and save to one path" * doctest::skip(!has_threads)) {
  const scratch_folder folder;
  const small_network model;
  auto run = inference(backend::eigen, [&](auto x) { return model(x); });
  const auto x = randn<float, shape<500, 1, 8, 8>>();
  const std::vector<float> alone = to_vector(run(x));
  std::atomic<int> good = 0;
  std::vector<std::thread> threads(3);
  for (std::thread& each : threads) {
    each = std::thread([&] {
      for (int count = 0; count < 5; ++count) good += to_vector(run(x)) == alone ? 1 : 0;
      for (int count = 0; count < 5; ++count) save_shards(model, folder.path, 1000);
    });
  }
  for (std::thread& each : threads) each.join();
  CHECK(good == 15);
  small_network other;
  load(other, folder.path);
  CHECK(weights_of(other) == weights_of(model));
}

TEST_CASE("a tensor past what addresses can reach is refused") {
  const int side = sizeof(void*) == 4 ? 1 << 15 : 1 << 30;
  CHECK_THROWS_AS((tensor<float, shape<dynamic, dynamic>>{extents{side, side}}), shape_error);
}
