#pragma once

#include "arithmetic.hpp"

namespace tenon {

struct cross_entropy_options {
  /// Samples with this label count neither in the sum nor in its divisor.
  std::int64_t ignore_index = -100;
};

namespace detail {

TENON_DETAIL_RULE(logits_rank, >=, "cross_entropy: the logits are [N, classes, ...], with at least 2 axes");
TENON_DETAIL_RULE(labels_rank, ==, "cross_entropy: the labels must have the axes of the logits, less the classes");
TENON_DETAIL_RULE(labels_extent, ==, "cross_entropy: there must be one label for each sample of the logits");
TENON_DETAIL_RULE(class_count, >=, "cross_entropy: there must be at least one class");

[[noreturn, gnu::cold]] inline void raise_bad_label(int64_t label, int64_t position, int64_t classes) {
  fail<data_error>(
      {"cross_entropy: label ", label, " at position ", position, " is out of range for ", classes, " classes"});
}

namespace op {

/// It saves softmax - one_hot, which is 0 for an ignored sample, and the number of samples that count, at least 1.
struct cross_entropy : op_defaults {
  static constexpr step_traits traits{.name = "cross_entropy", .checks_data = true};
  template <class T, class Label>
  static constexpr bool accepts = std::is_floating_point_v<T> &&
                                  (std::is_same_v<Label, std::int32_t> || std::is_same_v<Label, std::int64_t> ||
                                   std::is_same_v<Label, std::uint8_t>);
  template <class Loss, class Logits, class Labels>
  using saved = type_list<Logits, Loss>;

  static constexpr axes shape(verdict& check, const axes& logits, const axes& labels) {
    if (!check.numbers<logits_rank>(logits.rank, 2) || !check.numbers<labels_rank>(labels.rank, logits.rank - 1)) {
      return {};
    }
    check.sizes<class_count>(logits[1], 1);
    for (int axis = 0; axis < labels.rank; ++axis) {
      check.sizes<labels_extent>(labels[axis], logits[axis == 0 ? 0 : axis + 1]);
    }
    return {};
  }

  static void saved_extents(span<const geometry> in, span<geometry> out) { out[1] = in[0]; }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*loss*/, const auto& slope, const auto& count,
                                const auto& /*logits*/, const auto& /*labels*/) const {
    return slope * (dy / count);
  }

  cross_entropy_options options;
};

}  // namespace op

/// One row of classes for each label.
struct cross_entropy_arrangement {
  static void arrange(span<geometry> in, span<geometry> out) {
    out[1] = in[0] = laid_out<channels_last>(in[0].extents);
    in[1] = laid_out<row_major>(in[1].extents);
  }
};

}  // namespace detail

/// The mean of -log_softmax<1>(logits) at the labels: [N, classes, ...] and [N, ...] -> a scalar.
/// A label out of range throws data_error, and that call skips the updates and assignments that would follow.
auto cross_entropy(const Expression auto& logits, const Expression auto& labels,
                   const cross_entropy_options& options = {}) {
  return detail::apply(detail::op::cross_entropy{{}, options}, logits, labels);
}

}  // namespace tenon
