#pragma once

#include "expression.hpp"

namespace tenon::detail {

/// An op that writes to variables. It has any number of inputs, so it is no expression.
template <class Op, class Backend>
class effect_step final : public step {
 public:
  explicit effect_step(const Op& op) : step(properties()), op_(op) {}

  void infer(span<const geometry> /*in*/, span<geometry> /*out*/) const override {}
  void arrange(span<geometry> in, span<geometry> out) const override {
    if constexpr (Arranges<kernel<Op, Backend>>) {
      kernel<Op, Backend>::arrange(in, out);
    } else {
      arranged<row_major>::arrange(in, out);
    }
  }

  [[nodiscard]] launcher_ptr prepare(const problem& task) const override {
    return kernel<Op, Backend>::template prepare<>(op_, task);
  }

 private:
  static constexpr op_traits properties() {
    op_traits result = Op::traits;
    if constexpr (Absorbs<kernel<Op, Backend>>) result.absorbs = kernel<Op, Backend>::absorbs;
    return result;
  }

  Op op_;
};

/// Gathers the inputs of such a step. Those that it writes are its outputs too, in the same order.
class effect {
 public:
  explicit effect(step* action) : action_(action) {}

  [[gnu::noinline]] void read(const edge& input) { inputs_.push_back(input); }

  [[gnu::cold, gnu::noinline]] void read(const variable_ptr& source, element_kind element = kind_of<float>) {
    read(lower_variable(element, source, recording::now()));
  }

  [[gnu::cold, gnu::noinline]] void write(const variable_ptr& target, element_kind element = kind_of<float>) {
    written_.push_back(inputs_.size());
    read(target, element);
  }

  void record() const {
    if (!written_.empty()) recording::required(action_->traits.name).write(action_, inputs_, written_);
  }

 private:
  step_ptr action_;
  vector<edge> inputs_;
  vector<size_t> written_;
};

}  // namespace tenon::detail
