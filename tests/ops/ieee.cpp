// A formula rounds each operation as written, and its types are PyTorch's.

#include "../support/op_check.hpp"

namespace test {
namespace {

/// How far f is from `exact`, in units of the last place of a `float`.
double worst_error(const auto& f, double (*exact)(double), const tensor<float, any1>& x) {
  const std::vector<double> found = array_of(f(to(tag{}, x))).items;
  double worst = 0;
  for (std::size_t place = 0; place < found.size(); ++place) {
    const double wanted = exact(x.data()[place]);
    if (std::isinf(static_cast<float>(wanted)) || std::isnan(wanted)) {
      if (std::isnan(wanted) ? !std::isnan(found[place]) : found[place] != static_cast<float>(wanted)) return HUGE_VAL;
      continue;
    }
    const double error = std::abs(found[place] - wanted) / std::max(0x1p-149, std::abs(wanted) * 0x1p-23);
    worst = error <= worst ? worst : error;
  }
  return worst;
}

/// NaN, infinities and the sign of zero must be the same.
bool is_near(double found, double wanted, double relative, double absolute) {
  if (std::isnan(wanted)) return std::isnan(found);
  if (std::signbit(found) != std::signbit(wanted)) return false;
  return std::isinf(wanted) ? found == wanted : std::abs(found - wanted) <= relative * std::abs(wanted) + absolute;
}

}  // namespace

TEST_CASE_TEMPLATE("formula: no product is fused into a sum", T, float, double) {
  manual_seed(0);
  const auto a = to(tag{}, rand<T, shape<67>>());
  const tensor b = a + 0;
  const auto whole = to(tag{}, randint<std::int32_t, shape<67>>(0, 1));
  const std::vector<double> zeros(67);
  CHECK(array_of(a * a - b * b).items == zeros);
  CHECK(array_of(sqrt(square(a) + -(b * b))).items == zeros);
  CHECK(array_of(silu(a) - silu(b)).items == zeros);
  CHECK(array_of(a * (whole + 1) * 1.1 - b * 1.1).items == zeros);
  CHECK(array_of(inference(
                     tag{}, [](auto x, auto y) { return x * x - y * y; }, options())(a, b))
            .items == zeros);

  const auto huge = to(tag{}, full<T, shape<2, 33>>(1e10));
  CHECK(array_of(exp(huge * 1.1F - max(huge * 1.1F))).items == std::vector<double>(66, 1));
  CHECK_ITEMS(sum<1>(softmax<1>(huge * 1.1F)), 1, 1);
  CHECK_ITEMS(cross_entropy(huge * 1.1F, make<shape<2>, std::int32_t>(0, 32)), std::log(33));
}

TEST_CASE_TEMPLATE("formula: square roots and quotients are correctly rounded", T, float, double) {
  manual_seed(0);
  tensor x = exp(randn<T, shape<4096>>() * 20);
  for (int root = 0; root < 64; ++root) x(root) = static_cast<T>(root * root);
  x(64) = std::numeric_limits<T>::denorm_min();
  x(65) = std::numeric_limits<T>::infinity();
  std::vector<double> roots, quotients;
  for (const T item : x.span()) {
    roots.push_back(std::sqrt(item));
    quotients.push_back(item / 7);
  }
  CHECK(array_of(sqrt(to(tag{}, x))).items == roots);
  CHECK(array_of(to(tag{}, x) / 7).items == quotients);
}

TEST_CASE("formula: the functions hold over the whole range of float") {
  tensor<float, any1> x{extents{1 << 16}};
  for (std::uint32_t place = 0; place < x.size(); ++place) x(place) = std::bit_cast<float>(place * 65537U);
  std::ranges::copy(std::array{88.6F, 88.72F, 88.73F, -87.5F, -95.0F, -103.9F, -104.1F, inf, -inf}, x.data());
  CHECK(worst_error([](const auto& in) { return exp(in); }, std::exp, x) <= 2);
  CHECK(worst_error([](const auto& in) { return expm1(in); }, std::expm1, x) <= 4);
  CHECK(worst_error([](const auto& in) { return log(in); }, std::log, x) <= 4);
  CHECK(worst_error([](const auto& in) { return log1p(in); }, std::log1p, x) <= 4);
  CHECK(worst_error([](const auto& in) { return erf(in); }, std::erf, x) <= 4);
}

TEST_CASE("formula: the functions hold over the whole range of double") {
  constexpr int count = 1 << 15;
  tensor<double, any1> x{extents{count}};
  for (int place = 0; place < count; ++place) {
    const double sign = place % 8 < 4 ? 1 : -1;
    x(place) = place % 4 == 0   ? std::bit_cast<double>(static_cast<std::uint64_t>(place) * 0x2000123456789U)
               : place % 4 == 1 ? sign * std::exp2(place * 36.0 / count - 12)
               : place % 4 == 2 ? sign * place * 6.0 / count
                                : sign * std::floor(place / 8.0) * std::numbers::pi / 2;
  }
  std::ranges::copy(std::array<double, 12>{0, -0., 1, -1, 709.7, 709.9, 710.4, -708.5, -745, -746, HUGE_VAL, -HUGE_VAL},
                    x.data());
  const auto all = [](auto a) {
    using std::exp, std::expm1, std::log, std::log1p, std::log2, std::log10, std::sin, std::cos, std::tan, std::asin,
        std::acos, std::atan, std::atan2, std::sinh, std::cosh, std::tanh, std::erf, std::floor;
    return std::tuple(exp(a), expm1(a), log(a), log1p(a), log2(a), log10(a), sin(a), cos(a), tan(a), asin(a), acos(a),
                      atan(a), atan2(floor(a), -a), sinh(a), cosh(a), tanh(a), erf(a));
  };
  const auto found = std::apply([](const auto&... y) { return std::vector{array_of(y).items...}; },
                                inference(tag{}, all, options())(x));
  std::vector<int> wrong(found.size());
  for (std::size_t place = 0; place < count; ++place) {
    const auto expected = std::apply([](auto... y) { return std::array{y...}; }, all(x.data()[place]));
    for (std::size_t which = 0; which < found.size(); ++which)
      wrong[which] += is_near(found[which][place], expected[which], 4 * 0x1p-52, 0x1p-1074) ? 0 : 1;
  }
  CHECK_MESSAGE(wrong == std::vector<int>(found.size()), listed({wrong.begin(), wrong.end()}));

  // In the lower tail, the rounding of its argument counts for x^2 units.
  const tensor tail = cast<double>(arange(3700)) / -100;
  const std::vector<double> smooth = array_of(gelu(to(tag{}, tail))).items;
  CHECK(std::ranges::equal(smooth, tail.span(), [](double y, double own) {
    return is_near(y, own * std::erfc(-own / std::numbers::sqrt2) / 2, (4 + 2 * own * own) * 0x1p-52, 0);
  }));
}

TEST_CASE("pow: every pair of special and ordinary numbers") {
  const auto each = make<shape<24>>(0, -0., 1, -1, 2, -2, 3, -3, 4, 5, -7, 10, 0.5, -0.5, 2.5, 1.0000001, 1e-40, 0.731,
                                    -3e38, 16777215, 88.3, inf, -inf, nan);
  const std::vector<double> found = array_of(pow(unsqueeze<1>(each), each)).items;
  const std::vector<double> numbers = array_of(each).items;
  for (std::size_t place = 0; place < found.size(); ++place) {
    const double base = numbers[place / 24], power = numbers[place % 24];
    CHECK_MESSAGE(is_near(found[place], static_cast<float>(std::pow(base, power)), 4 * 0x1p-23, 0x1p-149), base, " ^ ",
                  power, " gave ", found[place]);
  }
}

TEST_CASE("pow: integers give integers") {
  const auto bases = make<shape<6>, std::int32_t>(7, 1, -1, -1, 2, 0);
  static_assert(std::is_same_v<decltype(pow(bases, 9))::value_type, std::int32_t>);
  static_assert(std::is_same_v<decltype(pow(bases, 0.5))::value_type, float>);
  CHECK(array_of(pow(bases, 9)).items == std::vector<double>{40353607, 1, -1, -1, 512, 0});
  CHECK(array_of(pow(bases, make<shape<6>, std::int32_t>(-1, -5, -3, -2, 32, 0))).items ==
        std::vector<double>{0, 1, -1, 1, 0, 1});
  CHECK(pow(3, make<shape<>, std::int64_t>(39)).item() == 4052555153018976267);
  CHECK_FAILS(data_error, "negative", pow(bases, -1));
  CHECK_FAILS(data_error, "outside the range", pow(cast<std::uint8_t>(bases), 300));
}

TEST_CASE("promotion: a tensor of rank 0 counts as a number does") {
  const auto halves = make<shape<2>, bfloat16>(0.1, 3);
  const auto counts = make<shape<2>, std::uint8_t>(1, 200);
  const auto tenth = make<shape<>>(0.1);
  const auto wide = make<shape<>, std::int64_t>(300);
  static_assert(std::is_same_v<decltype(halves * tenth)::value_type, bfloat16>);
  static_assert(std::is_same_v<decltype(where(halves > 1, cast<double>(tenth), halves))::value_type, bfloat16>);
  static_assert(std::is_same_v<decltype(counts + wide)::value_type, std::uint8_t>);
  static_assert(std::is_same_v<decltype(counts * cast<double>(tenth))::value_type, double>);
  static_assert(std::is_same_v<decltype(sum(halves) * tenth)::value_type, float>);
  CHECK(array_of(halves * tenth).items == array_of(halves * 0.1F).items);
  CHECK_ITEMS(halves == tenth, 1, 0);
  CHECK_ITEMS(counts < wide, 1, 1);
  CHECK_ITEMS(minimum(counts, wide), 1, 200);
  const auto [y, by_halves, by_scale] = with_gradients([](auto a, auto b) { return a * b; }, halves, make<shape<>>(2));
  CHECK_ITEMS(by_halves, 2, 2);
  CHECK_ITEMS(by_scale, 3 + double{bfloat16(0.1)});
}

TEST_CASE("fills: a number that the type can't hold is refused") {
  CHECK_FAILS(data_error, "can't hold 0 to 999", randint<bfloat16, shape<4>>(0, 1000));
  CHECK_FAILS(data_error, "can't hold", randint<float, shape<4>>(-(1 << 24) - 1, 0));
  CHECK(max(randint<bfloat16, shape<100000>>(-256, 257)).item() == 256);
  CHECK_FAILS(data_error, "outside the range", full<std::uint8_t, shape<1>>(300));
  CHECK_FAILS(data_error, "outside the range", state<std::int8_t>(200));
}

}  // namespace test
