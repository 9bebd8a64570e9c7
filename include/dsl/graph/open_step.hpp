#pragma once

#include "expression.hpp"

namespace tenon::detail {

template <class Context, class X>
edge edge_of(const X& x) {
  if constexpr (InProgram<Context>) {
    return recording::redeem(lower<Context>(x));
  } else {
    return lower<Context>(x);
  }
}

template <class Value>
Value value_at(const edge& link) {
  if constexpr (InProgram<context_t<Value>>) {
    return Value(access{}, recording::issue(link));
  } else {
    return Value(access{}, link);
  }
}

inline edge output_of(const edge& made, int output) { return {made.source, output}; }

/// A step that an `expr` can't stand for: some of its inputs may be absent, and several of its outputs have gradients.
/// Its operands have been checked, and its floating ones are of type T. Beside `traits`, an Op has
///
///     void infer(span<const geometry> in, span<geometry> out) const;
///     template <class Backend, class T>   // if it is recorded in training; `slopes` are those of its outputs
///     void derive(const edge& self, span<const share> slopes, span<edge> found) const;
template <class Op, class Context, class T>
class open_step final : public step {
  using door = kernel<Op, typename Context::backend_type>;

 public:
  /// An empty edge among the inputs is absent, and the kernel gets null for it. The first is present.
  [[gnu::cold]] static edge record(const Op& op, vector<edge> inputs, span<const element_kind> outputs) {
    op_traits properties = Op::traits;
    for (size_t place = 0; place < inputs.size(); ++place) {
      if (inputs[place]) continue;
      inputs[place] = inputs[0];
      properties.shape_only |= std::uint64_t{1} << place;
    }
    vector<node::result> results;
    for (const element_kind element : outputs) results.push_back({element});
    return make_node(new open_step(op, properties), inputs, results);
  }

  void infer(span<const geometry> in, span<geometry> out) const override { op_.infer(in, out); }

  void arrange(span<geometry> in, span<geometry> out) const override {
    std::conditional_t<Arranges<door>, door, arranged<row_major>>::arrange(in, out);
  }

  [[nodiscard]] launcher_ptr prepare(const problem& task) const override {
    return door::template prepare<T>(op_, task);
  }

  void differentiate(std::uint64_t wanted, span<const share> slopes, node& self, span<share> found) const override {
    if constexpr (Context::phase == stage::training) {
      vector<edge> made(found.size());
      op_.template derive<typename Context::backend_type, T>(edge{&self}, slopes, made);
      for (size_t input = 0; input < found.size(); ++input) {
        if ((wanted >> input & 1U) != 0) {
          found[input] = {made[input], &add_gradients<typename Context::backend_type, T>};
        }
      }
    } else {
      step::differentiate(wanted, slopes, self, found);
    }
  }

 private:
  open_step(const Op& op, const op_traits& properties) : step(properties), op_(op) {}

  Op op_;
};

/// An input of such a step, or an empty edge if it was absent.
inline edge input_of(const edge& self, size_t place) {
  return self.source->action->traits.reads(place) ? self.source->inputs[place] : edge{};
}

inline vector<edge> edges(std::initializer_list<edge> links) { return {links.begin(), links.size()}; }

}  // namespace tenon::detail
