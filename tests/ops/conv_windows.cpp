// An output of a convolution depends on its own window alone, whatever the method.

#include "../support/op_check.hpp"

namespace test {
namespace {

using maps = tensor<float, any4>;

struct operands {
  maps x, w, dy;
};

/// The output and both gradients.
template <class T>
std::array<std::vector<double>, 3> all_passes(const operands& given) {
  const auto [y, dx, dw] = training(
      tag{},
      [](auto x, auto w, auto dy) {
        auto made = conv<padding<1>>(x, w);
        auto loss = sum(made * dy);
        return std::tuple(made, gradient(loss, x), gradient(loss, w));
      },
      options())(cast<T>(given.x), cast<T>(given.w), cast<T>(given.dy));
  return {array_of(y).items, array_of(dx).items, array_of(dw).items};
}

/// No operand is negative, so each element must be right by its own size: zero where that is, and finite likewise.
void check_each_element(const operands& given, const char* subject) {
  const auto found = all_passes<float>(given);
  const auto exact = all_passes<double>(given);
  for (std::size_t pass = 0; pass < 3; ++pass) {
    int wrong = 0;
    for (std::size_t place = 0; place < exact[pass].size(); ++place) {
      const double a = found[pass][place];
      const double b = exact[pass][place];
      wrong += (std::isnan(b) ? std::isnan(a) : a == b || std::abs(a - b) <= 1e-4 * b) ? 0 : 1;
    }
    CHECK_MESSAGE(wrong == 0, std::string(subject), ", pass ", pass, ", side ", given.x.extent(2));
  }
}

}  // namespace

TEST_CASE("conv: zeros, NaN and outliers stay in their windows, in all three passes") {
  manual_seed(0);
  for (const auto& [batch, channels, side] : {std::array{1, 32, 16}, std::array{1, 128, 7}, std::array{3, 48, 19}}) {
    const extents sizes{batch, channels, side, side};
    const operands dense{rand<float, any4>(sizes) + 0.01, rand<float, any4>(extents{channels, channels, 3, 3}) + 0.01,
                         rand<float, any4>(sizes) + 0.01};
    operands pixel{dense.x * 0, dense.w, dense.dy * 0};
    for (int channel = 0; channel < dense.x.extent(1); ++channel) {
      pixel.x(0, channel, 5, 5) = pixel.dy(0, channel, 4, 6) = 0.5;
    }
    check_each_element(pixel, "one pixel");

    for (const float odd : {nan, inf, 1e3F, 1e4F, 1e5F, 1e9F}) {
      operands spoilt = dense;
      spoilt.x(0, 3, 0, 5) = odd;
      if (std::isfinite(odd)) spoilt.dy(0, 7, 6, 0) = odd;
      check_each_element(spoilt, "one odd cell");
    }

    operands scaled = dense;
    operands softly_masked = dense;
    for (int place = 0; place < batch * side * side; ++place)
      scaled.x(place / side / side, 0, place / side % side, place % side) *= 1e6F;
    for (int place = 0; place < channels * 9; ++place) {
      scaled.w(place / 9, 0, place % 9 / 3, place % 3) *= 1e-6F;
      if (place % 9 > 0) softly_masked.w(1, place / 9, place % 9 / 3, place % 3) *= 1e-20F;
    }
    scaled.x(0, 3, 4, 4) = 1e6F;
    check_each_element(scaled, "a large channel with small weights");
    check_each_element(softly_masked, "one output with tiny taps");

    operands corner = dense;
    for (int place = 1; place < batch * side * side; ++place) {
      corner.x(place / side / side, 2, place / side % side, place % side) = 0;
      corner.dy(place / side / side, 5, place / side % side, place % side) = 0;
    }
    check_each_element(corner, "a channel that has only a corner");
  }
}

TEST_CASE("conv: a masked filter leaks nothing, though it is masked after the first call") {
  manual_seed(0);
  nn::conv2d<32, 32, 3, padding<1>, no_bias> layer;
  auto run = inference(
      tag{}, [&](auto in) { return layer(in); }, options());
  auto x = rand<float, shape<1, 32, 16, 16>>();
  run(x);
  layer.weight = layer.weight * tensor<float, shape<3, 3>>{1, 1, 1, 1, 0, 0, 0, 0, 0};
  const auto before = run(x);
  const auto transposed_before = array_of(conv_transpose<padding<1>>(to(tag{}, x), layer.weight)).items;
  x(0, 4, 6, 6) *= 3;
  const auto after = run(x);
  const auto transposed_after = array_of(conv_transpose<padding<1>>(to(tag{}, x), layer.weight)).items;
  int leaks = 0;
  for (std::size_t place = 0; place < transposed_after.size(); ++place) {
    const std::size_t cell = place % 256;
    leaks += cell <= 6 * 16 + 6 && before.data()[place] != after.data()[place] ? 1 : 0;
    leaks += cell >= 6 * 16 + 6 && transposed_before[place] != transposed_after[place] ? 1 : 0;
  }
  CHECK(leaks == 0);
  CHECK(before(0, 0, 6, 7) != after(0, 0, 6, 7));
}

}  // namespace test
