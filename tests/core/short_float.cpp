#include <memory>

#include "../support/support.hpp"

namespace test {

namespace {

/// Every number survives a trip through `float`, and the midpoint of two neighbours goes to the even one.
template <class T>
void check_rounding() {
  int wrong = 0;
  const auto number = [](unsigned bits) {
    return static_cast<float>(std::bit_cast<T>(static_cast<std::uint16_t>(bits)));
  };
  for (unsigned bits = 0; bits < 0x10000; ++bits) {
    const float own = number(bits);
    wrong += (std::isnan(own) ? std::isnan(static_cast<float>(T(own))) : T(own).bits == bits) ? 0 : 1;
    if (!std::isfinite(own) || !std::isfinite(number(bits + 1))) continue;
    const float middle = own / 2 + number(bits + 1) / 2;
    wrong += T(middle).bits == bits + bits % 2 && T(std::nextafter(middle, own)).bits == bits &&
                     T(std::nextafter(middle, number(bits + 1))).bits == bits + 1
                 ? 0
                 : 1;
  }
  CHECK(wrong == 0);
}

}  // namespace

TEST_CASE("short floats: conversions round to the nearest, and ties to even") {
  check_rounding<float16>();
  check_rounding<bfloat16>();
  using limits = std::numeric_limits<float16>;
  CHECK_ITEMS((make<shape<4>, float16>(limits::lowest(), limits::infinity(), limits::quiet_NaN(), 65520)), -65504, inf,
              nan, inf);
  CHECK(limits::epsilon() == 0x1p-10F);
  CHECK(limits::denorm_min() == 0x1p-24F);
  CHECK((std::numeric_limits<bfloat16>::min)() == 0x1p-126F);
  CHECK(std::numeric_limits<bfloat16>::epsilon() == 0x1p-7F);
}

TEST_CASE("short floats: types promote as in PyTorch, and a cast inside a chain rounds") {
  const auto half = make<shape<1>, float16>(1);
  static_assert(std::is_same_v<decltype(half * 2.5)::value_type, float16>);
  static_assert(std::is_same_v<decltype(half + cast<std::int64_t>(half))::value_type, float16>);
  static_assert(std::is_same_v<decltype(half + cast<bfloat16>(half))::value_type, float>);
  CHECK_ITEMS(cast<float>(cast<bfloat16>(make<shape<2>>(257, 259))) + 1, 257, 261);
  CHECK_ITEMS(half * 1e5 * 1e-5, 1);
}

TEST_CASE("short floats: they accumulate in float") {
  const auto ones = to(tag{}, full<float16, shape<1, 4096>>(1));
  CHECK_ITEMS(sum(ones), 4096);
  CHECK_ITEMS(sum<0>(transpose(ones)), 4096);
  CHECK_ITEMS(matmul(ones, transpose(ones)), 4096);
  CHECK_ITEMS(conv(reshape<1, 4096, 1>(ones), reshape<1, 4096, 1>(ones)), 4096);
  const auto large = make<shape<1, 1, 3>, float16>(40000, 40000, 40000);
  CHECK_ITEMS(mean(large), 40000);
  CHECK_ITEMS(avg_pool<window<3>>(large), 40000);
  CHECK_ITEMS(amin(softmax<0>(to(tag{}, full<bfloat16, shape<512>>(3)))), 1.0 / 512);
}

TEST_CASE("short floats: pooling's offsets don't wrap at 2^31 elements") {
  using volume = shape<70, 32, 100, 100, 100>;
  const strides last{32000000, 1, 320000, 3200, 32};
  const auto pool = [&](float16* first) {
    view<shape<>>(tag{}, first + std::int64_t{70} * 32000000 - 1) = make<shape<>, float16>(7);
    const auto y = inference(tag{}, [](auto x) { return max_pool<window<5>>(x); })(view<volume>(tag{}, first, last));
    CHECK_ITEMS(sum(y), 7);
    CHECK(argmax(y).item() == y.size() - 1);
  };
  if constexpr (on_gpu) {
    tensor<float16, volume, tag> zeros;
    pool(zeros.data());
  } else {
    // Pages that are only read take no memory.
    const std::unique_ptr<void, void (*)(void*)> zeros(std::calloc(std::size_t{70} * 32000000, sizeof(float16)),
                                                       &std::free);
    REQUIRE(zeros != nullptr);
    pool(static_cast<float16*>(zeros.get()));
  }
}

}  // namespace test
