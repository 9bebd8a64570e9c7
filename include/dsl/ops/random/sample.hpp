#pragma once

#include "../indexing/sort.hpp"
#include "../indexing/top_k.hpp"
#include "../reductions/cumulative.hpp"
#include "../reductions/softmax.hpp"
#include "random.hpp"

namespace tenon {

struct sample_options {
  /// The logits are divided by it. 0 takes the largest.
  double temperature = 1;
  /// Only so many of the likeliest are kept, or with 0 all.
  std::int64_t top_k = 0;
  /// Of those, only the fewest whose probabilities add up to this.
  double top_p = 1;
};

namespace detail {

inline constexpr index_wording sample_wording{"sample", "the logits", "must have no NaN, and a finite maximum",
                                              index_wording::condition};

namespace op {

/// The indices of at most `count` of the largest along the last axis, in order.
struct leading_indices : op_defaults {
  static constexpr op_traits traits{.name = "top_k"};
  static constexpr bool ignores_shapes = true;

  template <class>
  using result = int64_t;

  static constexpr axes shape(verdict& /*check*/, axes x) {
    x[x.rank - 1] = dynamic;
    return x;
  }

  void infer(span<const geometry> in, span<geometry> out) const {
    int64_t& last = (out[0].extents = in[0].extents)[in[0].rank() - 1];
    last = lesser(last, count);
  }

  [[nodiscard]] auto general() const { return any_top_indices{count, -1, true}; }

  int64_t count;
};

}  // namespace op

/// One of the `ranked` indices, which start with the likeliest.
auto sample_among(const auto& ranked, const auto& scaled, double top_p) {
  const value odds = softmax<-1>(apply(op::gather<-1>{}, scaled, ranked));
  // Rounding must not drop the tail when all are to be kept.
  const auto chosen = multinomial(where(cumsum<-1>(odds) - odds < (top_p < 1 ? top_p : 2), odds, 0));
  return squeeze<-1>(apply(op::gather<-1>{}, ranked, unsqueeze<-1>(chosen)));
}

}  // namespace detail

/// Inside a program: for logits [..., classes], one int64 index [...] that is drawn anew on each call.
template <Expression X>
auto sample(const X& logits, const sample_options& options = {}) {
  using namespace detail;
  static_assert(InProgram<context_t<X>>, "sample: it takes the values of a program");
  if (!(options.temperature >= 0 && std::isfinite(options.temperature)) || options.top_k < 0 ||
      !(options.top_p > 0 && options.top_p <= 1)) {
    fail<data_error>({"sample: the temperature and top_k can't be negative, and top_p must be above 0 and at most 1"});
  }
  const value x = detach(as_type<computed<floating<element_t<X>>>>(logits));
  const value peak = amax<-1>(x);
  using result = decltype(value(cast<int64_t>(peak)));
  if (options.temperature == 0) return result(provided(sample_wording, isfinite(peak), cast<int64_t>(argmax<-1>(x))));
  const value scaled =
      (x - unsqueeze<-1>(provided(sample_wording, isfinite(peak), peak))) / std::fmax(options.temperature, 0x1p-126);
  if (options.top_k > 0) {
    return result(sample_among(apply(op::leading_indices{{}, options.top_k}, x), scaled, options.top_p));
  }
  if (options.top_p < 1) return result(sample_among(argsort<-1>(x, {.descending = true}), scaled, options.top_p));
  return result(multinomial(exp(scaled)));
}

}  // namespace tenon
