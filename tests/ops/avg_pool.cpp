#include "../support/op_check.hpp"

namespace test {

TEST_CASE("avg_pool: PyTorch's numbers") {
  check_op<any4>("avg_pool", [](auto x) { return avg_pool<window<2>, padding<1>>(x); });
  check_op<any4>("avg_pool_ceil",
                 [](auto x) { return avg_pool<window<3, 4>, stride<2, 3>, padding<1, 2>, ceil_mode>(x); });
  check_op<any4>("avg_pool_excluding", [](auto x) {
    return avg_pool<window<3, 4>, stride<2, 3>, padding<1, 2>, ceil_mode, exclude_padding>(x);
  });
  check_op<any3>("avg_pool_1d", [](auto x) { return avg_pool<window<5>, stride<2>, padding<2>, exclude_padding>(x); });
  check_op<any5>("avg_pool_3d", [](auto x) { return avg_pool<window<2, 1, 2>, stride<3>>(x); });
  check_op<any4>("adaptive_avg_pool", [](auto x) { return adaptive_avg_pool<3, 5>(x); });
  check_op<any5>("adaptive_pools_3d", [](auto x) { return adaptive_avg_pool<2>(x) + adaptive_max_pool<2>(x); });
  check_op<any3>("global_pools_1d", [](auto x) { return global_avg_pool(x) + global_max_pool(x); });
}

TEST_CASE("avg_pool: it never counts cells beyond the padded edge") {
  const auto [y, dx] =
      with_gradients([](auto x) { return avg_pool<window<2>, ceil_mode>(x); }, make<shape<1, 1, 5>>(1, 2, 3, 4, 5));
  CHECK_ITEMS(y, 1.5, 3.5, 5);
  CHECK_ITEMS(dx, 0.5, 0.5, 0.5, 0.5, 1);
}

TEST_CASE("avg_pool: padding counts in the divisor unless it is excluded") {
  const auto x = make<shape<1, 1, 4>>(1, 2, 3, 4);
  CHECK_ITEMS((avg_pool<window<3>, stride<2>, padding<1>, ceil_mode>(x)), 1, 3, 2);
  CHECK_ITEMS((avg_pool<window<3>, stride<2>, padding<1>, ceil_mode, exclude_padding>(x)), 1.5, 3, 4);
  const auto nine = make<shape<1, 1, 9>>(1, 2, 3, 4, 5, 6, 7, 8, 9);
  CHECK_ITEMS((avg_pool<window<7>, stride<3>, padding_end<3>, ceil_mode>(nine)), 4, 39.0 / 7, 4);
}

TEST_CASE("avg_pool: a long window doesn't stall") {
  const auto x = to(tag{}, full<float, shape<1, 1, 1 << 21>>(0.1));
  CHECK(distance(array_of(avg_pool<window<1 << 21>>(x)).items, {0.1}) <= 1e-4);
}

TEST_CASE("upsample: PyTorch's numbers") {
  check_op<any4>("upsample_nearest", [](auto x) { return upsample_nearest<scale_factor<2, 3>>(x); });
  check_op<any3>("upsample_nearest_sized", [](auto x) { return upsample_nearest<output_size<23>>(x); });
  check_op<any4>("upsample_bilinear", [](auto x) { return upsample_linear<scale_factor<2>>(x); });
  check_op<any5>("upsample_aligned", [](auto x) { return upsample_linear<align_corners, output_size<5, 1, 11>>(x); });
  check_op<any3, any3>("upsample_like", [](auto x, auto like) { return upsample_linear(x, like); });
  CHECK_ITEMS(upsample_nearest<scale_factor<2>>(make<shape<1, 1, 2>, std::uint8_t>(7, 255)), 7, 7, 255, 255);
}

}  // namespace test
