#pragma once

#include <numbers>

#include "../../../dsl/core/math.hpp"
#include "packets.hpp"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

template <class T>
struct lanes;

/// The functions of <cmath> on vectors, to a few units in the last place. Most of Eigen's are missing or inexact on
/// some instruction set. The polynomials for `double` are Chebyshev fits.
template <class T>
class elementary {
  using V = lanes<T>;
  using packet = packet_of<T>;
  static constexpr bool is_single = std::is_same_v<T, float>;
  using word = std::conditional_t<is_single, std::uint32_t, std::uint64_t>;
  using limits = std::numeric_limits<T>;

 public:
  /// 2^n exp(r), where r is at most ln(2) / 2. Eigen's overflows too early, and has no subnormal results.
  static V exp(V x) {
    const bool is_plain = !(V(is_single ? 86 : 707) < x.size()).any();
    // Some processors are slow to underflow, so what is known to give 0, such as a masked score, isn't computed.
    const V vanishes = x < V(is_single ? -104 : -746);
    if (!is_plain) x = V::of(simd::pmin(x.unless(vanishes).bits, V(is_single ? 89 : 710).bits));
    const V biased = x.times_plus(V(std::numbers::log2e), V(rounder + bias));
    const V n = biased - V(rounder + bias);
    const V r = n.times_plus(V(-ln2_low), n.times_plus(V(-ln2_high), x));
    V power;
    if constexpr (is_single) {
      power = polynomial(r, 1, 1, 0.49999994, 0.166665211, 0.0416683890, 0.00836871006, 0.00138146128);
    } else {
      power = expm1_near_zero(r) + V(1);
    }
    return is_plain ? power * as_exponent(biased) : times_two_to_the(power, n).unless(vanishes);
  }

  static V expm1(V x) { return (x.size() < V(0.35)).select(expm1_near_zero(x), exp(x) - V(1)); }

  static V log(V x) {
    const V tiny = x < V((limits::min)());
    if (!x.not_finite().either(tiny).any()) return log_of_normal(x);
    const V finite = log_of_normal(tiny.select(x * V(1 / limits::epsilon()), x).size()).unfused() -
                     tiny.select(V(fraction_bits * std::numbers::ln2), V(0));
    const V defined = (x == V(0)).select(V(-limits::infinity()), x.not_finite().select(x, finite));
    return (x < V(0)).select(V(limits::quiet_NaN()), defined);
  }

  static V log2(V x) {
    const V close = log(x) * V(std::numbers::log2e);
    return but_where(is_nearly_whole(close), close, x, x, [](T own, T) { return std::log2(own); });
  }

  static V log10(V x) {
    const V close = log(x) * V(std::numbers::log10e);
    return but_where(is_nearly_whole(close), close, x, x, [](T own, T) { return std::log10(own); });
  }

  /// log(u) / (u - 1) changes slowly, so rounding u = 1 + x hardly moves it.
  static V log1p(V x) {
    const V u = x + V(1);
    const V whole = log(u);
    return (u == V(1)).select(x, (x.size() < V(1)).select(whole * (x / (u - V(1))), whole));
  }

  /// In `float` it is exp(power * log |x|) in `double`, where the logarithm's error stays far below the last place.
  static V pow(V x, V power) {
    const auto exactly = [](T base, T exponent) { return math::pow(base, exponent); };
    if constexpr (is_single) {
      using wide = lanes<std::common_type_t<T, double>>;
      T sizes[V::width];
      T powers[V::width];
      x.size().store(sizes), power.store(powers);
      for (int64_t lane = 0; lane < V::width; lane += wide::width)
        (wide::load(powers + lane) * wide::load(sizes + lane).log()).exp().store(sizes + lane);
      const V size = V::load(sizes);
      const V is_whole = power == rint(power);
      const V is_odd = is_whole.unless(power * V(0.5) == rint(power * V(0.5)));
      const V is_special = size.is_nan().either((x < V(0)).unless(is_whole));
      const V usual = but_where(is_special, is_odd.select(with_sign(size, x), size), x, power, exactly);
      return (power == V(2)).select(x * x, (power == V(3)).select(x * x * x, usual));
    } else {
      return lane_by_lane(x, power, exactly);
    }
  }

  static V sin(V x) {
    if constexpr (is_single) {
      return V::of(simd::psin(x.bits));
    } else {
      return (x == V(0)).select(x, sine_after<0>(x));
    }
  }

  static V cos(V x) {
    if constexpr (is_single) {
      return V::of(simd::pcos(x.bits));
    } else {
      return sine_after<1>(x);
    }
  }

  static V tan(V x) { return sin(x) / cos(x); }

  static V atan(V x) { return with_sign(first_quadrant(x.size(), V(1)), x); }
  static V asin(V x) { return with_sign(first_quadrant(x.size(), sqrt((V(1) - x) * (V(1) + x))), x); }

  static V acos(V x) {
    const V angle = first_quadrant(sqrt((V(1) - x) * (V(1) + x)), x.size());
    return (x < V(0)).select(V(std::numbers::pi) - angle, angle);
  }

  /// The origin, infinities, NaN and sums that overflow are left to the standard library.
  static V atan2(V y, V x) {
    const V both = y.size() + x.size();
    const V angle = first_quadrant(y.size(), x.size());
    return but_where(both.not_finite().either(both < V(0x1p-100)),
                     with_sign((x < V(0)).select(V(std::numbers::pi) - angle, angle), y), y, x,
                     [](T up, T across) { return std::atan2(up, across); });
  }

  static V cosh(V x) {
    const V half = half_exp(x.size());
    return half + V(0.25) / half;
  }

  static V sinh(V x) {
    const V half = half_exp(x.size());
    const V series = is_single ? polynomial(x * x, 1, 1.0 / 6, 1.0 / 120, 1.0 / 5040, 1.0 / 362880)
                               : polynomial(x * x, 1, 0.16666666666666666, 0.008333333333333299, 0.00019841269841324198,
                                            2.7557319191381816e-06, 2.5052117695907823e-08, 1.6057679623801638e-10,
                                            7.746178593018827e-13);
    return (x.size() < V(1)).select(x * series, with_sign(half - V(0.25) / half, x));
  }

  static V tanh(V x) {
    if constexpr (is_single) {
      return V::of(simd::ptanh(x.bits));
    } else {
      const V rise = expm1((x.size() * V(2)).clamped(V(0), V(80)));
      return with_sign((rise / (rise + V(2))).size(), x);
    }
  }

  /// exp(-x^2) times a slowly changing function, which is fitted as far as the result isn't 0.
  static V erfc(V x) {
    V beyond = exp(-x * x);
    if constexpr (is_single) {
      const V t = V(2) / (V(2) + x.size());
      beyond = beyond * t *
               polynomial(t, 0.28208214, 0.282458037, 0.242447361, 0.205492795, -0.0337246135, 0.289005101,
                          -0.497271866, 0.289665937, -0.0601549409);
    } else {
      const V z = x.size().clamped(V(0), V(27.3));
      beyond =
          beyond / z.times_plus(V(2), V(1)) *
          polynomial((z - V(4)) / (z + V(4)), 1.2329951186255526, -0.13962111684056286, 0.015379652102621091,
                     0.0680970542547336, -0.10103906603637362, 0.09373283499690535, -0.0663303658110103,
                     0.03716751556105671, -0.016197734065502876, 0.005031969765051122, -0.0007577732963739462,
                     -0.00019925553476007838, 0.0001506220523230599, -2.4403160497192634e-05, -1.1224293594679385e-05,
                     5.718067004785881e-06, 3.006053020270926e-07, -8.356886054802244e-07, 6.326381936013845e-08,
                     1.1597564919712835e-07, -7.796210935750394e-09, -1.3952812123042382e-08, -1.907388627007971e-09);
    }
    return (x < V(0)).select(V(2) - beyond, beyond);
  }

  static V erf(V x) {
    const V series = is_single
                         ? x * V(2 * std::numbers::inv_sqrtpi) *
                               polynomial(x * x, 1, -1.0 / 3, 1.0 / 10, -1.0 / 42, 1.0 / 216, -1.0 / 1320)
                         : x * polynomial(x * x, 1.1283791670955126, -0.37612638903183476, 0.11283791670925353,
                                          -0.026866170632887928, 0.00522397737302147, -0.0008548297753674966,
                                          0.00012053335124353741, -1.4845849259707869e-05, 1.4725865480556744e-06);
    return (x.size() < V(0.5)).select(series, V(1) - erfc(x));
  }

  /// Correctly rounded. On x86, Eigen's is an estimate.
  static V sqrt(V x) {
#if defined(EIGEN_VECTORIZE_SSE2) && !defined(__CUDA_ARCH__)
    return V::of(exact_root(x.bits));
#else
    return V::of(simd::psqrt(x.bits));
#endif
  }

  /// Adding so large a number leaves no fraction, and those past it have none.
  static V rint(V x) {
    if constexpr (rounds_directly) return V::of(simd::print(x.bits));
    const V large(1 / limits::epsilon());
    return (x.size() < large).select(with_sign((x.size() + large).unfused() - large, x), x);
  }

  static V floor(V x) {
    if constexpr (rounds_directly) return V::of(simd::pfloor(x.bits));
    return (x < rint(x)).select(rint(x) - V(1), rint(x));
  }

  static V ceil(V x) { return -floor(-x); }
  static V trunc(V x) { return with_sign(floor(x.size()), x); }

 private:
#if defined(EIGEN_VECTORIZE_SSE4_1) && !defined(__CUDA_ARCH__)
  static constexpr bool rounds_directly = true;
#else
  static constexpr bool rounds_directly = false;
#endif
  static constexpr unsigned fraction_bits = limits::digits - 1;
  static constexpr T bias = limits::max_exponent - 1;
  /// A sum with it is whole, and has the other term in its lowest bits.
  static constexpr T rounder = T{1.5} / limits::epsilon();
  /// Its product with an exponent is exact.
  static constexpr double ln2_high = is_single ? 355.0 / 512 : 0x1.62e42feep-1;
  static constexpr double ln2_low = is_single ? std::numbers::ln2 - ln2_high : 0x1.a39ef35793c76p-33;

  static auto words_of(V x) {
    if constexpr (is_single) {
      return same_bits<unsigned_words>(x.bits);
    } else {
      return same_bits<long_words>(x.bits);
    }
  }
  static V of_words(auto all) { return V::of(same_bits<packet>(all)); }

  /// The number whose exponent's bits are the lowest of x.
  static V as_exponent(V x) { return of_words(words_of(x) << fraction_bits); }

  /// For x that isn't negative.
  static V with_sign(V x, V sign) { return V::of(simd::por(x.bits, simd::pand(sign.bits, V(-0.).bits))); }

  /// `n` is whole. In two steps, each factor is a normal number.
  static V times_two_to_the(V x, V n) {
#if defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
    if constexpr (is_single) return V::of(_mm512_scalef_ps(x.bits, n.bits));
#endif
    const V half = n.times_plus(V(0.5), V(rounder + bias));
    return x * as_exponent(half) * as_exponent(n - (half - V(rounder + bias)) + V(rounder + bias));
  }

  /// Up to a size of 0.35.
  static V expm1_near_zero(V x) {
    if constexpr (is_single) {
      return x * polynomial(x, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040);
    } else {
      return x * polynomial(x, 1, 0.5, 0.1666666666666667, 0.04166666666666667, 0.008333333333325551,
                            0.0013888888888883332, 0.00019841269876840357, 2.480158732699005e-05, 2.755725286336732e-06,
                            2.755727183153613e-07, 2.5106262550879078e-08, 2.0915433598076003e-09);
    }
  }

  /// exp(x) / 2, from two halves, or it would overflow before the result does.
  static V half_exp(V x) {
    const V root = exp(x * V(0.5));
    return root * V(0.5) * root;
  }

  /// Of 2^n (1 + f), where 1 + f is between the roots of 1/2 and 2. The coefficients for `float` are Moshier's.
  static V log_of_normal(V x) {
    constexpr word one = same_bits<word>(T{1});
    const auto exponent = (words_of(x) + (one - same_bits<word>(std::numbers::sqrt2_v<T> / 2))) >> fraction_bits;
    const V f = of_words(words_of(x) + one - (exponent << fraction_bits)) - V(1);
    const V n = (of_words(exponent + same_bits<word>(rounder)) - V(rounder + bias)).unfused();
    if constexpr (is_single) {
      const V series = polynomial(f, -0.5, 0.33333331174, -0.24999993993, 0.20000714765, -0.16668057665, 0.14249322787,
                                  -0.12420140846, 0.1167699874, -0.1151461031, 0.070376836292);
      return n.times_plus(V(ln2_high), f + (f * f).times_plus(series, n * V(ln2_low)));
    } else {
      // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
      const V s = f / (V(2) + f);
      const V series = polynomial(s * s, 0.666666666666667, 0.3999999999989889, 0.28571428626253836,
                                  0.22222211089379496, 0.1818289243253687, 0.15331611722055008, 0.14617807153417325);
      return n.times_plus(V(ln2_high), f + s.times_plus((s * s).times_plus(series, -f), n * V(ln2_low)));
    }
  }

  /// sin(x + Quarters pi / 2). Three parts of pi / 2 are too few for a large x, and for one very near a multiple.
  template <unsigned Quarters>
  static V sine_after(V x) {
    const V shifted = x.times_plus(V(2 * std::numbers::inv_pi), V(rounder));
    const V n = shifted - V(rounder);
    const V r = n.times_plus(V(-0x1.3198a2e037073p-69),
                             n.times_plus(V(-0x1.0b4611a6p-34), n.times_plus(V(-0x1.921fb544p0), x)));
    const V z = r * r;
    const V sine =
        (r * z).times_plus(polynomial(z, -0.16666666666666666, 0.008333333333330936, -0.00019841269836740532,
                                      2.7557316093198404e-06, -2.5051129896450185e-08, 1.5917988979397435e-10),
                           r);
    const V cosine = polynomial(z, 1, -0.5, 0.041666666666666664, -0.0013888888888887389, 2.48015872987544e-05,
                                -2.755731726587808e-07, 2.087614504941318e-09, -1.138254464534925e-11);
    const auto quarters = words_of(shifted) + Quarters;
    const auto is_odd = 0 - (quarters & 1U);
    const V close = of_words(((is_odd & words_of(cosine)) | (~is_odd & words_of(sine))) ^ (quarters >> 1U << 63U));
    return but_where((V(0x1p20) < x.size()).either(r.size() < x.size() * V(0x1p-45)), close, x, x,
                     [](T own, T) { return Quarters == 0 ? std::sin(own) : std::cos(own); });
  }

  /// atan(up / across), for a ratio from 0 to 1. Past tan(pi / 8), pi / 4 is split off.
  static V first_octant(V up, V across) {
    const V is_far = across * V(std::numbers::sqrt2 - 1) < up;
    const V t = is_far.select(up - across, up) / is_far.select(up + across, across);
    const V series =
        is_single ? polynomial(t * t, -0.333329491539, 0.199777106478, -0.138776856032, 0.0805374449538)
                  : polynomial(t * t, -0.3333333333333333, 0.1999999999999548, -0.14285714284657894,
                               0.11111111014561013, -0.09090904549884611, 0.07692182535116648, -0.06664502215671447,
                               0.058580687568615106, -0.05085030492810941, 0.03921955253255129, -0.019162068915902577);
    return (series * t * t).times_plus(t, t) + is_far.select(V(std::numbers::pi / 4), V(0));
  }

  /// Of the point (across, up), where neither is negative, and not both are 0 or infinite.
  static V first_quadrant(V up, V across) {
    const V is_steep = across < up;
    const V angle = first_octant(is_steep.select(across, up), is_steep.select(up, across));
    return is_steep.select(V(std::numbers::pi / 2) - angle, angle);
  }

  /// A mask. Such a logarithm is left to the standard library, so that a power of the base gives its exponent.
  static V is_nearly_whole(V x) { return (x - rint(x)).size() < x.size() * V(8 * limits::epsilon()); }

  template <class Function>
  [[gnu::noinline]] static V lane_by_lane(V a, V b, Function function) {
    T items[2][V::width];
    a.store(items[0]), b.store(items[1]);
    for (int64_t lane = 0; lane < V::width; ++lane) items[0][lane] = function(items[0][lane], items[1][lane]);
    return V::load(items[0]);
  }

  /// Only the lanes of the mask get `function(a, b)`, so that no result depends on its neighbours.
  template <class Function>
  static V but_where(V mask, V usual, V a, V b, Function function) {
    return mask.any() ? mask.select(lane_by_lane(a, b, function), usual) : usual;
  }

  /// The constant term comes first.
  static V polynomial(V x, double lowest, auto... higher) {
    if constexpr (sizeof...(higher) == 0) {
      return V(lowest);
    } else {
      return x.times_plus(polynomial(x, higher...), V(lowest));
    }
  }
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu

#pragma GCC diagnostic pop
