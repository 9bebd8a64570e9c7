#pragma once

#include "../graph/op.hpp"

namespace tenon::detail {

inline constexpr int max_moments = 3;

/// The inputs of an update: the learning rate, a factor on the gradients that skips the step if it is negative, and
/// then for each parameter its weights, its moments, perhaps its count of steps, its gradient, and if that is an
/// accumulator, the count of what was added to it. All are dense and row-major, and all but the first two and the
/// gradient are written in place.
struct update_inputs {
  int moments = 0;
  bool counts = false;
  bool clears = false;  ///< the gradient is an accumulator, to be left zero; a parameter with an empty one is skipped

  /// The memory of one parameter.
  struct arrays {
    float* weights;
    float* moments[max_moments];
    int64_t* count;
    float* gradient;
    int64_t* pending;
    int64_t size;
  };

  [[nodiscard]] size_t first(size_t parameter) const {
    return 2 + parameter * static_cast<size_t>(2 + moments + (counts ? 1 : 0) + (clears ? 1 : 0));
  }

  [[nodiscard]] size_t gradient(size_t parameter) const { return first(parameter + 1) - (clears ? 2 : 1); }

  /// The place of its weights among the outputs.
  [[nodiscard]] size_t first_written(size_t parameter) const { return first(parameter) - 2 - (clears ? 0 : parameter); }

  [[nodiscard]] vector<int64_t> sizes(span<const geometry> in) const {
    vector<int64_t> result;
    while (first(result.size()) < in.size()) result.push_back(in[first(result.size())].size());
    return result;
  }

  [[nodiscard]] arrays of(const buffers& data, size_t parameter, int64_t size) const {
    void* const* next = data.in + first(parameter);
    arrays result{static_cast<float*>(*next++), {}, nullptr, nullptr, nullptr, size};
    for (int moment = 0; moment < moments; ++moment) result.moments[moment] = static_cast<float*>(*next++);
    if (counts) result.count = static_cast<int64_t*>(*next++);
    result.gradient = static_cast<float*>(*next++);
    if (clears) result.pending = static_cast<int64_t*>(*next);
    return result;
  }
};

namespace op {

/// One step of an optimiser over all its parameters. A Rule is shared by both backends:
///
///     factors at(float rate, int64_t count) const;   // once for each parameter
///     void operator()(const factors&, V& weight, V gradient, V (&moments)[max_moments]) const;
template <class Rule>
struct update {
  static constexpr op_traits traits{.name = Rule::name};

  Rule rule;
  update_inputs inputs;
};

/// The same for one parameter, whose weights, moments and gradient are `double`.
template <class Rule>
struct update_double : update<Rule> {
  static constexpr op_traits traits{.name = "update"};
};

}  // namespace op

}  // namespace tenon::detail
