#pragma once

#include "../sequences/scan.hpp"
#include "../shapes/concat.hpp"
#include "../shapes/expand.hpp"
#include "../shapes/pad.hpp"
#include "../shapes/slice.hpp"
#include "../shapes/table.hpp"
#include "cross_entropy.hpp"

// Connectionist temporal classification. A path goes through the target with a blank around each label, and
// alpha[n, s] is the logarithm of the probability of all paths that are at place s of that after the steps so far.
namespace tenon {

struct ctc_loss_options {
  std::int64_t blank = 0;
  /// Whether a target that its input is too short for counts as 0 rather than as infinity. Its gradient is zero either
  /// way.
  bool zero_infinity = false;
};

namespace detail {

TENON_DETAIL_RULE(ctc_shape, ==,
                  "ctc_loss: the input is [steps, N, classes], the targets [N, labels], and both lengths [N]");

inline constexpr index_wording ctc_label_wording{"ctc_loss", "label", "classes"};
inline constexpr index_wording ctc_input_wording{"ctc_loss", "an input length of", "longest input",
                                                 index_wording::length};
inline constexpr index_wording ctc_target_wording{"ctc_loss", "a target length of", "longest target",
                                                  index_wording::length};

/// It stands for the logarithm of zero, through which gradients would be NaN.
inline constexpr double impossible = -1e30;

namespace op {

struct ctc_operands : reshaping_by_others {
  static constexpr axes shape(verdict& check, const axes& x, const axes& targets, const axes& steps,
                              const axes& labels) {
    if (!check.numbers<ctc_shape>(x.rank, 3) || !check.numbers<ctc_shape>(targets.rank, 2) ||
        !check.numbers<ctc_shape>(steps.rank, 1) || !check.numbers<ctc_shape>(labels.rank, 1)) {
      return all_dynamic(3);
    }
    for (const int64_t samples : {targets[0], steps[0], labels[0]}) check.sizes<ctc_shape>(samples, x[1]);
    return x;
  }
};

}  // namespace op

auto log_of_sum(const auto& a, const auto& b, const auto& c) {
  const auto peak = tenon::detach(tenon::maximum(tenon::maximum(a, b), c));
  return peak + tenon::log(tenon::exp(a - peak) + tenon::exp(b - peak) + tenon::exp(c - peak));
}

/// The logarithm of the probability of each target. The lengths are [N, 1].
template <class X>
auto ctc_likelihood(const X& x, const auto& targets, const auto& steps, const auto& labels, int64_t blank) {
  const auto present = where(places_along<1>(targets) < labels, cast<int64_t>(targets), blank);
  const auto listed = checked_along<2>(ctc_label_wording, present, x);
  const auto blanks = checked_along<2>(ctc_label_wording, filled_like(blank, pad<0, 1>(listed)), x);
  const auto path = slice<1, 0, -1>(flatten<1, 2>(stack<2>(blanks, pad<0, 1>(listed))));
  const auto may_skip = path != slice<1, 0, -2>(pad<2, 0>(path));
  const auto scores = detail::apply(op::gather<2>{}, x, expand<0>(unsqueeze<0>(path), x));
  const auto is_running = places_along<0>(scores) < steps;
  const auto shifted = [](const auto& alpha, auto cells) {
    return slice<1, 0, -cells()>(pad<cells(), 0>(alpha, impossible));
  };
  const auto advance = [&](const auto& alpha, const auto& now) {
    const auto& [score, runs] = now;
    const auto skipping = where(may_skip, shifted(alpha, std::integral_constant<int, 2>{}), impossible);
    const auto next = log_of_sum(alpha, shifted(alpha, std::integral_constant<int, 1>{}), skipping) + score;
    return std::pair(where(runs, next, alpha), runs);
  };
  const auto first = where(places_along<1>(path) == 0, filled_like(element_t<X>{}, path), impossible);
  const auto last =
      scan(advance, first, std::tuple(where(is_running, maximum(scores, impossible), 0), is_running)).first;
  const auto at = [&](const auto& place) { return detail::apply(op::gather<1>{}, last, place); };
  return log_of_sum(at(2 * labels), where(labels > 0, at(2 * labels - 1), impossible),
                    filled_like(element_t<X>(impossible), labels));
}

}  // namespace detail

/// -log(the probability of each target), from log_softmax<2> of [steps, N, classes]. The targets [N, labels] may have
/// anything past their lengths. A mean first divides each term by its target's length.
template <reduction Terms = reduction::mean, Expression X>
auto ctc_loss(const X& log_probabilities, const Expression auto& targets, const Expression auto& input_lengths,
              const Expression auto& target_lengths, const ctc_loss_options& options = {}) {
  using namespace detail;
  static_assert(Terms != reduction::batch_mean, "ctc_loss: the reduction is none, sum or mean");
  const auto x = detail::apply(op::ctc_operands{}, log_probabilities, targets, input_lengths, target_lengths);
  const auto each = [&] {
    if constexpr (decltype(x)::valid) {
      const auto steps =
          unsqueeze<1>(checked_along<0>(ctc_input_wording, input_lengths, (extent_of<0>(x) + 1).carrier));
      const auto labels = checked_along<0>(ctc_target_wording, target_lengths, (extent_of<1>(targets) + 1).carrier);
      const auto likelihood = squeeze<1>(
          ctc_likelihood(cast<computed<element_t<X>>>(x), targets, steps, unsqueeze<1>(labels), options.blank));
      return where(likelihood < impossible / 2, options.zero_infinity ? 0 : INFINITY, -likelihood);
    } else {
      return unknown_like<1>(x);
    }
  }();
  if constexpr (Terms == reduction::none) {
    return each;
  } else if constexpr (Terms == reduction::sum) {
    return sum(each);
  } else {
    return mean(each / maximum(target_lengths, 1));
  }
}

}  // namespace tenon
