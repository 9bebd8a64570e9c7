#include "../support/op_check.hpp"

namespace test {

TEST_CASE("max_pool: PyTorch's numbers") {
  check_op<any4>("max_pool", [](auto x) { return max_pool<window<2>>(x); });
  check_op<any4>("max_pool_all_options", [](auto x) {
    return max_pool<window<3, 4>, stride<2, 3>, padding<1, 2>, dilation<2, 1>, ceil_mode>(x);
  });
  check_op<any3>("max_pool_1d", [](auto x) { return max_pool<window<300>, stride<7>>(x); });
  check_op<any5>("max_pool_3d", [](auto x) { return max_pool<window<2, 1, 2>, stride<3>>(x); });
}

TEST_CASE("max_pool: NaN, -inf and ties, in vector lanes and in the tail") {
  const auto check = [](const std::vector<float>& cells, double largest, const std::vector<double>& slopes) {
    const auto [y, dx] = with_gradients([](auto x) { return max_pool<window<2>>(x); },
                                        view<shape<1, 19, 2, 2>>(cells.data(), strides{0, 0, 2, 1}));
    CHECK(distance(array_of(y).items, std::vector(19, largest)) == 0);
    for (int channel = 0; channel < 19; ++channel) {
      CHECK(slopes ==
            std::vector<double>(dx.data() + std::ptrdiff_t{4} * channel, dx.data() + std::ptrdiff_t{4} * channel + 4));
    }
  };
  check({1, nan, 5, 6}, nan, {0, 1, 0, 0});
  check({-inf, -inf, -inf, -inf}, -std::numeric_limits<double>::infinity(), {1, 0, 0, 0});
  check({1, 2, 2, 2}, 2, {0, 1, 0, 0});
}

TEST_CASE("max_pool: dilation, and a window wholly in the padding") {
  CHECK_ITEMS((max_pool<window<2>, stride<1>, dilation<2>>(make<shape<1, 1, 5>>(1, 5, 2, 4, 3))), 2, 5, 3);
  const auto [y, dx] = with_gradients([](auto x) { return max_pool<window<2>, stride<1>, padding<1>, dilation<3>>(x); },
                                      make<shape<1, 1, 2>>(1, 2));
  CHECK_ITEMS(y, -inf);
  CHECK_ITEMS(dx, 0, 0);
}

TEST_CASE("max_pool: ceil mode drops a window that would start past the data") {
  const auto x = make<shape<1, 1, 5>>(1, 2, 3, 4, 5);
  CHECK_ITEMS((max_pool<window<2>, ceil_mode>(x)), 2, 4, 5);
  CHECK_ITEMS((max_pool<window<2>, padding<1>, ceil_mode>(x)), 1, 3, 5);
  CHECK_ITEMS((max_pool<window<1>, stride<3>, ceil_mode>(x)), 1, 4);
}

TEST_CASE("max_pool: reusing memory spares what backward reads") {
  const auto [y, dx] = with_gradients([](auto x) { return max_pool<window<2>>(x) * 2; }, make<shape<1, 1, 2>>(1, 2));
  CHECK_ITEMS(y, 4);
  CHECK_ITEMS(dx, 0, 2);
}

TEST_CASE("max_pool: overlap, unequal padding and the adaptive form give PyTorch's numbers") {
  check_op<any4>("max_pool_overlapping", [](auto x) { return max_pool<window<3>, stride<2>, padding<1>>(x); });
  check_op<any4>("max_pool_uneven", [](auto x) { return max_pool<window<3>, stride<2>, padding_end<1>>(x); });
  check_op<any4>("adaptive_max_pool", [](auto x) { return adaptive_max_pool<3, 5>(x); });
}

TEST_CASE("max_pool: the adaptive form passes NaN on, and the first of equals takes the gradient") {
  const auto [y, dx] = with_gradients([](auto x) { return global_max_pool(x); },
                                      make<shape<1, 3, 3>>(1, nan, 5, 1, 2, 2, -inf, -inf, -inf));
  CHECK_ITEMS(y, nan, 2, -inf);
  CHECK_ITEMS(dx, 0, 1, 0, 0, 1, 0, 1, 0, 0);
}

TEST_CASE("max_pool: the adaptive form gives the same on long rows in either layout") {
  manual_seed(0);
  tensor<float, any4> x = floor(randn<float, any4>(extents{2, 3, 7, 53}) * 2);
  x(1, 2, 6, 40) = nan;
  const tensor<float, any4, backend::eigen_t, channels_last> turned = x * 1;
  const auto pool = [](auto in) { return adaptive_max_pool<2, 3>(in); };
  const auto [y, dx] = with_gradients(pool, x);
  const auto [true_y, true_dx] = with_gradients(pool, turned);
  CHECK(distance(array_of(y).items, array_of(true_y).items) == 0);
  CHECK(array_of(dx).items == array_of(true_dx).items);
}

TEST_CASE("max_pool: a window that the GPU has a kernel for gives what one with a third axis does") {
  manual_seed(0);
  const auto check_window = []<class T, std::int64_t Size, std::int64_t Step, std::int64_t Pad>(
                                T /*type*/, window<Size> /*size*/, stride<Step> /*step*/, padding<Pad> /*pad*/) {
    const auto both = [](auto x, auto twice) {
      const auto usual = max_pool<window<Size>, stride<Step>, padding<Pad>>(x);
      const auto deep = max_pool<window<1, Size, Size>, stride<2, Step, Step>, padding<0, Pad, Pad>>(twice);
      return std::tuple(usual, deep, gradient(sum(usual), x), gradient(sum(deep), twice));
    };
    auto step = training(tag{}, both, options());
    for (const int channels : {3, 16}) {
      const auto x = randint<T, any4>(-9, 9, extents{2, channels, 7, 10});
      const auto [usual, deep, d_usual, d_deep] = step(x, tensor<T, any5>(unsqueeze<2>(x)));
      CHECK(array_of(usual).items == array_of(deep).items);
      CHECK(array_of(d_usual).items == array_of(d_deep).items);
    }
  };
  check_window(bfloat16{}, window<2>{}, stride<2>{}, padding<0>{});
  check_window(float{}, window<3>{}, stride<2>{}, padding<0>{});
  check_window(float16{}, window<3>{}, stride<1>{}, padding<1>{});
}

}  // namespace test
