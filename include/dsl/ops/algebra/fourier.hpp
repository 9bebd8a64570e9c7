#pragma once

#include "../shapes/pad.hpp"
#include "../shapes/ranges.hpp"
#include "../windows/unfold.hpp"

// A complex number is a last axis of 2, as PyTorch's view_as_real gives it.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(fourier_length, >=, "rfft and irfft: the signal must have at least one sample");
TENON_DETAIL_RULE(complex_parts, ==, "irfft: the input is [..., frequencies, 2]");
TENON_DETAIL_RULE(stft_window, ==,
                  "stft: the window must be a vector of the length that is transformed; pad a shorter one");

namespace op {

struct any_fourier {
  bool to_signal;
};

/// From a signal [..., n] and a size: that many of the sums c[k] = sum of x[j] * exp(-2 pi i j k / n), and zeros from k
/// = n on. `ToSignal` is its transpose, from those and n: x[j] = the real part of the sum of c[k] * exp(2 pi i j k /
/// n).
template <bool ToSignal>
struct fourier : op_defaults {
  static constexpr op_traits traits{.name = ToSignal ? "irfft" : "rfft", .shape_only = 0b10};
  template <class T, class>
  static constexpr bool accepts = Floating<T>;

  static constexpr axes shape(verdict& check, axes x, const axes& size) {
    if (ToSignal) {
      if (!check.numbers<complex_parts>(lesser(x.rank, 2), 2)) return all_dynamic(1);
      check.sizes<complex_parts>(x[x.rank - 1], 2);
      x[--x.rank] = 0;
    } else if (!check.numbers<axis_below_rank>(0, x.rank) || !check.numbers<reshape_rank>(x.rank + 1, max_rank)) {
      return all_dynamic(2);
    }
    check.sizes<fourier_length>(ToSignal ? size[0] : x[x.rank - 1], 1);
    x[x.rank - 1] = size[0];
    if (!ToSignal) x.push_back(2);
    return x;
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& x, const auto& /*size*/) const {
    return detail::apply(fourier<!ToSignal>{}, dy, tenon::extent_of < ToSignal ? -2 : -1 > (x).carrier);
  }

  static auto general() { return any_fourier{ToSignal}; }
};

}  // namespace op

/// For a spectrum and a length n: what each frequency counts for, with its mirror image, as [frequencies, 2].
struct frequency_weights {
  static constexpr axes shape(verdict& check, const axes& spectrum, const axes& /*length*/) {
    return check.numbers<complex_parts>(lesser(spectrum.rank, 2), 2) ? axes_of(spectrum[spectrum.rank - 2], 2)
                                                                     : all_dynamic(2);
  }

  static void fill(span<const geometry> in, auto out) {
    const int64_t length = in[1].size();
    tabulate(out, [&](int64_t place) {
      const int64_t k = place / 2;
      return (k == 0 || 2 * k == length ? 1. : 2 * k < length ? 2. : 0.) / static_cast<double>(length);
    });
  }
};

namespace op {

/// So that broadcasting doesn't make one part into two.
struct complex_numbers : reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    check.sizes<complex_parts>(x.rank < 2 ? 0 : x[x.rank - 1], 2);
    return x;
  }
};

}  // namespace op
}  // namespace detail

/// The discrete Fourier transform of a real signal along an axis, which becomes n / 2 + 1 frequencies. A new last axis
/// has their real and imaginary parts.
template <int Axis = -1, Expression X>
auto rfft(const X& x) {
  using namespace detail;
  const auto lines = transpose<Axis, -1>(x);
  const auto count = extent_of<-1>(lines) / known<2> + known<1>;
  return transpose<(Axis < 0 ? Axis - 1 : Axis), -2>(detail::apply(op::fourier<false>{}, lines, count.carrier));
}

/// Its inverse: a signal of this length. Frequencies past length / 2 are left out, and missing ones are zero. `Axis` is
/// one of the signal's.
template <int Axis = -1, Expression X>
auto irfft(const X& spectrum, const detail::SizeLike auto& length) {
  using namespace detail;
  using T = element_t<X>;
  const auto lines = transpose<(Axis < 0 ? Axis - 1 : Axis), -2>(detail::apply(op::complex_numbers{}, spectrum));
  const auto weighed =
      as_type<computed<T>>(lines) * table_of<computed<T>>(frequency_weights{}, lines, carrier_of(length));
  return cast<T>(transpose<Axis, -1>(detail::apply(op::fourier<true>{}, weighed, carrier_of(length))));
}

/// With the even length that gives so many frequencies.
template <int Axis = -1>
auto irfft(const Expression auto& spectrum) {
  const auto checked = detail::apply(detail::op::complex_numbers{}, spectrum);
  return irfft<Axis>(checked, (extent_of<(Axis < 0 ? Axis - 1 : Axis)>(checked) - known<1>)*known<2>);
}

/// The spectra of windows of x [..., samples], `Hop` apart -> [..., Length / 2 + 1, frames, 2]. With `Centers` the
/// signal is first padded by reflection, so that frame t is centred on sample t * Hop.
template <std::int64_t Length, std::int64_t Hop = Length / 4, bool Centers = true, Expression X>
auto stft(const X& x, const Expression auto& window) {
  using namespace detail;
  if constexpr (Centers) {
    return stft<Length, Hop, false>(pad<Length / 2, Length / 2, pad_mode::reflect>(x), window);
  } else {
    using wide = computed<element_t<X>>;
    const auto weights = detail::apply(op::matching<stft_window>{}, window, known<greater(Length, 0)>.carrier);
    return cast<element_t<X>>(
        transpose<-3, -2>(rfft(as_type<wide>(unfold<-1, Length, Hop>(x)) * as_type<wide>(weights))));
  }
}

}  // namespace tenon
