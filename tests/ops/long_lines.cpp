// Large and odd extents take other kernels than those of PyTorch's small cases. These hold them to plain loops.

#include <numeric>

#include "../support/op_check.hpp"

namespace test {
namespace {

using index3 = std::array<std::int64_t, 3>;

/// Whole numbers that every type holds.
template <class T, class Shape>
tensor<T, Shape> small_numbers(const extents& sizes, unsigned bound = 101) {
  tensor<T, Shape> x{sizes};
  detail::random_stream random = detail::random_stream::split();
  for (T& item : x.span()) item = static_cast<T>(static_cast<float>(random.below(bound)));
  return x;
}

/// `item(i, j, k)` in row-major order.
std::vector<double> tabulated(const index3& sizes, const std::function<double(int, int, int)>& item) {
  std::vector<double> items;
  for (int i = 0; i < sizes[0]; ++i) {
    for (int j = 0; j < sizes[1]; ++j) {
      for (int k = 0; k < sizes[2]; ++k) items.push_back(item(i, j, k));
    }
  }
  return items;
}

constexpr index3 cubes[] = {{2, 131, 67}, {3, 2, 2050}, {2, 1030, 3}, {70, 8, 16},
                            {1, 5, 9001}, {2, 3, 517},  {3, 77, 2}};

template <class T>
void check_copies() {
  auto run = inference(
      tag{},
      [](auto x) {
        return std::tuple(permute<0, 2, 1>(x), permute<2, 1, 0>(x), permute<1, 0, 2>(x), slice<2, 1, to_end>(x),
                          roll<1, 2>(x, 1, -2), flip<1>(x), concat<2>(x, slice<2, 0, 1>(x), x));
      },
      options());
  for (const index3& sizes : cubes) {
    const auto a = sizes[0], b = sizes[1], c = sizes[2];
    const auto x = small_numbers<T, any3>(extents{a, b, c});
    const auto at = [&](auto i, auto j, auto k) { return static_cast<double>(x.data()[(i * b + j) * c + k]); };
    const std::vector expected{
        tabulated({a, c, b}, [&](int i, int j, int k) { return at(i, k, j); }),
        tabulated({c, b, a}, [&](int i, int j, int k) { return at(k, j, i); }),
        tabulated({b, a, c}, [&](int i, int j, int k) { return at(j, i, k); }),
        tabulated({a, b, c - 1}, [&](int i, int j, int k) { return at(i, j, k + 1); }),
        tabulated({a, b, c}, [&](int i, int j, int k) { return at(i, (j + b - 1) % b, (k + 2) % c); }),
        tabulated({a, b, c}, [&](int i, int j, int k) { return at(i, b - 1 - j, k); }),
        tabulated({a, b, 2 * c + 1}, [&](int i, int j, int k) { return at(i, j, k > c ? k - c - 1 : k % c); })};
    const auto found = std::apply([](const auto&... y) { return std::vector{array_of(y).items...}; }, run(x));
    for (std::size_t place = 0; place < found.size(); ++place)
      CHECK_MESSAGE(found[place] == expected[place], place, " of ", a, " x ", b, " x ", c);
  }
}

template <class T>
void check_lines(double tolerance) {
  auto run = inference(
      tag{},
      [](auto x) {
        return std::tuple(sum<1>(x), max<1>(x), argmax<1>(x), cumsum<1>(x), softmax<1>(x), log_softmax<1>(x));
      },
      options());
  for (const index3& sizes : {cubes[0], cubes[1], cubes[2], index3{700, 7, 1}, {9, 33, 1}, {2, 20011, 1}}) {
    const auto a = sizes[0], b = sizes[1], c = sizes[2];
    const auto x = small_numbers<T, any3>(extents{a, b, c}, 9);
    const auto at = [&](auto i, auto j, auto k) { return static_cast<double>(x.data()[(i * b + j) * c + k]); };
    const auto folded = [&](auto next) {
      return tabulated({a, 1, c}, [&](int i, int /*j*/, int k) {
        double kept = 0;
        for (int j = 0; j < b; ++j)
          kept = next(kept, j, [&](double place) { return at(i, static_cast<int>(place), k); });
        return kept;
      });
    };
    const auto exponentials = folded([](double kept, int j, auto line) { return kept + std::exp(line(j)); });
    const auto weight = [&](int i, int j, int k) {
      return std::exp(at(i, j, k)) / exponentials[static_cast<std::size_t>(i * c + k)];
    };
    std::vector<double> running(static_cast<std::size_t>(a * c));
    const std::vector expected{
        folded([](double kept, int j, auto line) { return kept + line(j); }),
        folded([](double kept, int j, auto line) { return std::max(kept, line(j)); }),
        folded([](double kept, int j, auto line) { return line(j) > line(kept) ? j : kept; }),
        tabulated(sizes,
                  [&](int i, int j, int k) { return running[static_cast<std::size_t>(i * c + k)] += at(i, j, k); }),
        tabulated(sizes, weight),
        tabulated(sizes, [&](int i, int j, int k) { return std::log(weight(i, j, k)); })};
    const auto found = std::apply([](const auto&... y) { return std::vector{array_of(y).items...}; }, run(x));
    for (std::size_t place = 0; place < found.size(); ++place) {
      CHECK_MESSAGE(distance(found[place], expected[place]) <= (place == 2 ? 0 : tolerance), place, " of ", a, " x ", b,
                    " x ", c);
    }
  }
}

template <class T>
void check_products(double tolerance) {
  auto layer = inference(
      tag{}, [](auto x, auto w, auto bias) { return relu(linear(x, w, bias)); }, options());
  auto batched = inference(
      tag{}, [](auto x, auto y) { return matmul(x, y); }, options());
  for (const index3& sizes : {index3{515, 131, 253},
                              {4096, 64, 72},
                              {300, 250, 1},
                              {1, 300, 70},
                              {16, 3001, 16},
                              {50, 700, 201},
                              {1, 256, 300}}) {
    const auto rows = sizes[0], depth = sizes[1], columns = sizes[2];
    auto x = randn<T, any2>(extents{rows, depth});
    const auto w = randn<T, any2>(extents{columns, depth});
    const auto bias = randn<T, any1>(extents{columns});
    if (rows > 1) x(rows - 1, depth - 1) = T(nan);
    const std::vector left = array_of(x).items, right = array_of(w).items;
    const auto expected = tabulated({1, rows, columns}, [&](int /*i*/, int row, int column) {
      const double total = std::inner_product(left.begin() + row * depth, left.begin() + (row + 1) * depth,
                                              right.begin() + column * depth, static_cast<double>(bias.data()[column]));
      return total < 0 ? 0 : total;
    });
    const array found = array_of(layer(x, w, bias));
    CHECK_MESSAGE(distance(found.items, expected) <= tolerance, layer.describe());
  }
  for (const index3& sizes : {index3{3, 3, 3}, {9, 64, 9}, {5, 7, 19}}) {
    const auto x = small_numbers<T, any3>(extents{301, sizes[0], sizes[1]}, 2);
    const auto y = small_numbers<T, any3>(extents{301, sizes[1], sizes[2]}, 3);
    const auto expected = tabulated({301, sizes[0], sizes[2]}, [&](int i, int row, int column) {
      double total = 0;
      for (int k = 0; k < sizes[1]; ++k)
        total += static_cast<double>(x(i, row, k)) * static_cast<double>(y(i, k, column));
      return total;
    });
    CHECK(array_of(batched(x, y)).items == expected);
  }
}

}  // namespace

TEST_CASE("long lines: transposes, slices, rolls and concatenations of each width") {
  check_copies<std::uint8_t>();
  check_copies<bfloat16>();
  check_copies<float>();
}

TEST_CASE("long lines: reductions, running sums and softmax, along short, long and strided lines") {
  check_lines<float>(1e-5);
  check_lines<bfloat16>(4e-3);
}

TEST_CASE("long lines: odd, thin and tiny products, with NaN in one row") {
  check_products<float>(1e-5);
  check_products<bfloat16>(8e-3);
}

TEST_CASE("long lines: top_k is the start of a stable sort") {
  auto run = inference(
      tag{}, [](auto x) { return std::tuple(top_k<37, 1>(x).second, top_k<37, 1>(x, {.largest = false}).second); },
      options());
  for (const index3& sizes : {index3{3, 37, 1}, {2, 9001, 1}, {2, 300, 5}}) {
    for (const unsigned bound : {3U, 1U << 20}) {
      auto x = small_numbers<float, any3>(extents{sizes[0], sizes[1], sizes[2]}, bound);
      x(0, 9, 0) = nan, x(0, 20, 0) = -inf, x(1, 5, 0) = -0.0F, x(1, 6, 0) = -2;
      const auto expected = [&](float sign) {
        return tabulated({sizes[0], 37, sizes[2]}, [&](int i, int j, int k) {
          std::vector<int> places(static_cast<std::size_t>(sizes[1]));
          std::iota(places.begin(), places.end(), 0);
          const auto key = [&](int place) {
            const float item = x.data()[(i * sizes[1] + place) * sizes[2] + k];
            return std::pair(sign * (std::isnan(item) ? inf : item), place);
          };
          std::nth_element(places.begin(), places.begin() + j, places.end(),
                           [&](int a, int b) { return key(a) < key(b); });
          return places[static_cast<std::size_t>(j)];
        });
      };
      const auto [largest, least] = run(x);
      CHECK(array_of(largest).items == expected(-1));
      CHECK(array_of(least).items == expected(1));
    }
  }
}

TEST_CASE("long lines: the embedding's gradient adds up rows that are taken many times") {
  for (const bool deterministic : {false, true}) {
    program_options settings = options();
    settings.deterministic = deterministic;
    auto step = training(
        tag{}, [](auto table, auto ids, auto dy) { return gradient(sum(embedding(ids, table) * dy), table); },
        settings);
    for (const int width : {1, 7, 64}) {
      const auto ids = small_numbers<std::int32_t, any1>(extents{3001}, 5);
      const auto dy = small_numbers<bfloat16, any2>(extents{3001, width}, 3);
      const auto expected = tabulated({1, 9, width}, [&](int /*i*/, int row, int column) {
        double total = 0;
        for (int place = 0; place < 3001; ++place)
          total += ids.data()[place] == row ? static_cast<double>(dy.data()[place * width + column]) : 0;
        return total;
      });
      CHECK(distance(array_of(step(tensor<bfloat16, any2>{extents{9, width}}, ids, dy)).items, expected) <= 4e-3);
    }
  }
}

TEST_CASE("long lines: cross-entropy over many samples, and its first bad label") {
  auto step = training(
      tag{},
      [](auto x, auto classes) {
        auto own = cross_entropy(x, classes);
        auto composed = -mean(gather<1>(log_softmax<1>(x), unsqueeze<1>(classes)));
        return std::tuple(own, composed, gradient(own, x), gradient(composed, x));
      },
      options());
  auto loss = inference(
      tag{}, [](auto x, auto classes) { return cross_entropy(x, classes); }, options());
  for (const int width : {3, 21}) {
    const auto x = randn<float, any2>(extents{20011, width});
    auto classes = small_numbers<std::int32_t, any1>(extents{20011}, 3);
    const auto [own, composed, slopes, true_slopes] = step(x, classes);
    CHECK(distance(array_of(own).items, array_of(composed).items) <= 1e-5);
    CHECK(distance(array_of(slopes).items, array_of(true_slopes).items) <= 1e-5);
    classes(9001) = 77, classes(19000) = 88;
    CHECK_FAILS(data_error, "77", loss(x, classes).item());
  }
}

TEST_CASE("long lines: layer norm over rows of any length") {
  const auto passes = [](auto x, auto w) {
    auto y = layer_norm(x, w, w);
    auto loss = sum(y * detach(y) * detach(x));
    return std::tuple(y, gradient(loss, x), gradient(loss, w));
  };
  const auto arrays = [](const auto&... y) { return std::vector{array_of(y).items...}; };
  auto step = training(tag{}, passes, options());
  auto exact = training(backend::eigen, passes);
  for (const extents& sizes : {extents{3, 9001}, extents{2, 4096}, extents{2100, 33}, extents{300, 768}}) {
    const auto x = randn<float, any2>(sizes);
    const auto w = randn<float, any1>(extents{x.extent(1)});
    const auto found = std::apply(arrays, step(x, w));
    const auto expected = std::apply(arrays, exact(tensor(cast<double>(x)), tensor(cast<double>(w))));
    for (std::size_t place = 0; place < found.size(); ++place) CHECK(distance(found[place], expected[place]) <= 1e-5);
  }
}

TEST_CASE("long lines: norms of images are the same in either layout") {
  const auto passes = [](auto x, auto w) {
    auto y = square(relu(batch_norm(x, w, w))) + group_norm<3>(x, w, w) + batch_norm(x, w, exp(w), w, w);
    auto loss = sum(y * detach(y) * detach(x));
    return std::tuple(y, gradient(loss, x), gradient(loss, w));
  };
  const auto arrays = [](const auto&... y) { return std::vector{array_of(y).items...}; };
  auto step = training(tag{}, passes, options());
  auto exact = training(backend::eigen, passes);
  for (const extents& sizes : {extents{5, 21, 7, 7}, extents{2, 3, 201, 133}, extents{300, 3, 5, 27}}) {
    const tensor x = randn<float, any4>(sizes) + 3;
    const auto w = randn<float, any1>(extents{x.extent(1)});
    const auto expected = std::apply(
        arrays, exact(tensor<double, any4, backend::eigen_t, channels_last>(cast<double>(x)), tensor(cast<double>(w))));
    for (const auto& found : {std::apply(arrays, step(x, w)),
                              std::apply(arrays, step(tensor<float, any4, backend::eigen_t, channels_last>(x), w))}) {
      for (std::size_t place = 0; place < found.size(); ++place) CHECK(distance(found[place], expected[place]) <= 2e-5);
    }
  }
}

TEST_CASE("long lines: pooling takes the first of equal maxima, or else NaN, for any number of channels") {
  const auto passes = [](auto x) {
    auto whole = global_max_pool(x);
    auto sliding = max_pool<window<3, 4>>(x);
    return std::tuple(whole, sliding, gradient(sum(whole), x), gradient(sum(sliding), x));
  };
  auto step = training(tag{}, passes, options());
  for (const int channels : {3, 37}) {
    auto x = small_numbers<float, any4>(extents{2, channels, 3, 4}, 4);
    x(1, 1, 2, 1) = nan;
    std::vector<double> maxima;
    std::vector<double> slopes(static_cast<std::size_t>(x.size()));
    for (const float* first = x.data(); first != x.data() + x.size(); first += 12) {
      const float* best = std::max_element(first, first + 12, [](float a, float b) { return a < b || std::isnan(b); });
      maxima.push_back(*best);
      slopes.data()[best - x.data()] = 1;
    }
    const auto [whole, sliding, whole_slopes, sliding_slopes] = step(x);
    CHECK(distance(array_of(whole).items, maxima) + distance(array_of(sliding).items, maxima) == 0);
    CHECK(array_of(whole_slopes).items == slopes);
    CHECK(array_of(sliding_slopes).items == slopes);
  }
}

TEST_CASE("long lines: a row that is broadcast over part of the batch, flips and products") {
  auto run = inference(
      tag{}, [](auto x, auto row) { return std::tuple(x * row + row, flip<2>(x), prod<2>(1 + x / 1024)); }, options());
  for (const index3& sizes : {index3{5, 333, 24}, {7, 3, 40}, {3, 4, 1500}}) {
    const auto x = small_numbers<float, any3>(extents{sizes[0], sizes[1], sizes[2]}, 9);
    const auto row = small_numbers<float, shape<dynamic, 1, dynamic>>(extents{sizes[0], sizes[2]});
    const auto [scaled, flipped, products] = run(x, row);
    CHECK(array_of(scaled).items ==
          tabulated(sizes, [&](int i, int j, int k) { return (x(i, j, k) + 1) * row(i, 0, k); }));
    CHECK(array_of(flipped).items == tabulated(sizes, [&](int i, int j, int k) { return x(i, j, sizes[2] - 1 - k); }));
    const auto expected = tabulated({sizes[0], sizes[1], 1}, [&](int i, int j, int /*k*/) {
      double total = 1;
      for (int k = 0; k < sizes[2]; ++k) total *= 1 + x(i, j, k) / 1024;
      return total;
    });
    CHECK(distance(array_of(products).items, expected) <= 1e-6);
  }
}

TEST_CASE("long lines: sums over axes that are apart, and running products of many rows") {
  auto step = training(
      tag{},
      [](auto x) {
        auto products = cumprod<2>(1 + x / 1024);
        return std::tuple(sum<0, 2>(x), mean<0, 2>(x), sum<0, 2>(cast<std::int32_t>(x)), products,
                          gradient(sum(cumsum<2>(x)), x));
      },
      options());
  for (const index3& sizes : {index3{5, 67, 33}, {131, 3, 7}, {2, 2, 40001}, {70, 101, 35}}) {
    const auto x = small_numbers<float, any3>(extents{sizes[0], sizes[1], sizes[2]}, 3);
    const auto total = [&](int /*i*/, int j, int /*k*/) {
      double all = 0;
      for (int i = 0; i < sizes[0]; ++i) all += std::accumulate(&x(i, j, 0), &x(i, j, 0) + sizes[2], 0.0);
      return all;
    };
    const auto [sums, means, counts, products, slopes] = step(x);
    CHECK(array_of(sums).items == tabulated({1, sizes[1], 1}, total));
    CHECK(array_of(counts).items == tabulated({1, sizes[1], 1}, total));
    CHECK(distance(array_of(means * (sizes[0] * sizes[2])).items, tabulated({1, sizes[1], 1}, total)) <= 1e-6);
    double running = 1;
    const auto product = [&](int i, int j, int k) { return running = (k > 0 ? running : 1) * (1 + x(i, j, k) / 1024); };
    CHECK(distance(array_of(products).items, tabulated(sizes, product)) <= 1e-6);
    CHECK(array_of(slopes).items == tabulated(sizes, [&](int /*i*/, int /*j*/, int k) { return sizes[2] - k; }));
  }
}

TEST_CASE("long lines: gathers whose indices count up, down or at random") {
  auto run = inference(
      tag{}, [](auto x, auto places) { return std::tuple(gather<2>(x, places), gather<1>(x, places % 3)); }, options());
  for (const index3& sizes : {index3{2, 5, 2501}, {301, 3, 47}}) {
    const extents all{sizes[0], sizes[1], sizes[2]};
    const auto x = small_numbers<bfloat16, any3>(all);
    auto places = small_numbers<std::int32_t, any3>(all, static_cast<unsigned>(sizes[2]));
    for (int k = 0; k < sizes[2]; ++k) places(0, 1, k) = k == 21 ? 0 : k, places(1, 1, k) = (9000 - k) % 47;
    const auto [along, across] = run(x, places);
    CHECK(array_of(along).items == tabulated(sizes, [&](int i, int j, int k) { return x(i, j, places(i, j, k)); }));
    CHECK(array_of(across).items ==
          tabulated(sizes, [&](int i, int j, int k) { return x(i, places(i, j, k) % 3, k); }));
  }
}

TEST_CASE_TEMPLATE("long lines: resampling in 16 bits rounds once", T, float16, bfloat16) {
  auto run = inference(
      tag{},
      [](auto x) {
        const auto all = [](auto own) {
          return concat<1>(flatten(avg_pool<window<2>>(own)), flatten(pad<2, 1, 0, 3, pad_mode::reflect>(own)),
                           flatten(upsample_linear<scale_factor<2>>(own)));
        };
        return std::tuple(all(x), cast<T>(all(cast<float>(x))));
      },
      options());
  const auto x = small_numbers<T, any4>(extents{2, 19, 23, 37});
  for (const auto& [own, widened] : {run(x), run(tensor<T, any4, backend::eigen_t, channels_last>(x))})
    CHECK(array_of(own).items == array_of(widened).items);
}

TEST_CASE("long lines: each element of a transcendental function is within a few roundings") {
  tensor<float, any1> x{extents{6000}};
  for (int place = 0; place < 6000; ++place)
    x(place) = (place % 2 == 0 ? 1.0F : -1.0F) * std::exp2(static_cast<float>(place - 3000) / 120);
  x(0) = 0, x(1) = nan, x(2) = inf, x(3) = -inf, x(4) = 1, x(5) = -1, x(6) = 2.5, x(7) = 88.5, x(8) = 89.25;
  const auto all = [](auto a) {
    using std::exp, std::tan, std::atan, std::asin, std::acos, std::sinh, std::cosh, std::floor, std::ceil, std::trunc,
        std::atan2, std::log2, std::log10;
    return std::tuple(exp(a), tan(a), atan(a), asin(a), acos(a), sinh(a), cosh(a), floor(a), ceil(a), trunc(a),
                      atan2(a, floor(a)), atan2(ceil(a), -a), log2(a), log10(a));
  };
  const auto found = std::apply([](const auto&... y) { return std::vector{array_of(y).items...}; },
                                inference(tag{}, all, options())(x));
  std::vector<int> wrong(found.size());
  for (std::size_t place = 0; place < 6000; ++place) {
    const auto expected = std::apply([](auto... y) { return std::array{static_cast<float>(y)...}; },
                                     all(static_cast<double>(x.data()[place])));
    for (std::size_t which = 0; which < found.size(); ++which) {
      const bool is_tiny = std::abs(expected[which]) < 1e-37 && std::abs(found[which][place]) < 1e-37;
      wrong[which] += is_tiny || distance({found[which][place]}, {expected[which]}) <= 6e-7 ? 0 : 1;
    }
  }
  CHECK_MESSAGE(wrong == std::vector<int>(found.size()), listed({wrong.begin(), wrong.end()}));
}

}  // namespace test
