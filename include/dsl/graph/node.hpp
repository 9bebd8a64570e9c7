#pragma once

#include <algorithm>

#include "../../backend/interface/executor.hpp"
#include "../core/element.hpp"
#include "../core/variable.hpp"

namespace tenon::detail {

struct node;
using node_ptr = shared<node>;

/// One output of a node.
struct edge {
  node_ptr source;
  int output = 0;

  explicit operator bool() const { return static_cast<bool>(source); }
};

struct convolution;
struct draft;

/// The steps that quantising a program replaces.
enum class int8_role { none, conv, linear, max_pool };

/// What the planner may know about a step without knowing its op.
struct op_traits {
  const char* name = "";
  std::uint64_t shape_only = 0;   ///< bit i: only the extents of input i are read
  std::uint64_t no_gradient = 0;  ///< bit i: input i is read, but gets no gradient
  size_t results = 1;             ///< how many outputs the user can have; any others are notes for the derivative
  bool is_view = false;           ///< the output is input 0 under other strides, and there is no kernel
  bool is_identity_if_same_extents = false;
  bool is_cast = false;
  bool derives_jointly = false;     ///< its derivative is one step, whose output i is the gradient of input i
  bool checks_data = false;         ///< it runs on every call, and keeps its place among the effects
  bool refuses_data = false;        ///< it is one of those, and may find bad data
  bool pools = false;               ///< its outputs take the place of its last inputs, and lie side by side
  bool works_in_place = false;      ///< its kernel finds the last input in the output's memory, not among its inputs
  bool scatters_selection = false;  ///< it sends input 0 back to the cells that a selection, saved in input 1, chose

  epilogue acts_as = epilogue::none;
  epilogue absorbs = epilogue::none;
  /// A pass that makes the merges particular to it. It goes before the general ones.
  void (*merges)(draft&) = nullptr;
  /// A pass that moves steps before any extent is known, so that all plans of a program have them in one order.
  void (*reorders)(draft&) = nullptr;
  /// For a convolution or a product: how many multiplications it does.
  int64_t (*products)(span<const geometry> in, const geometry& out) = nullptr;
  /// If its outputs are parts of input 0, and could stay there under its strides: the element at which one starts.
  int64_t (*part_start)(const geometry& whole, size_t output) = nullptr;
  int8_role in_int8 = int8_role::none;
  /// Gives the window of such a convolution, from the extents of its weight, or of such a pooling, from its input's.
  void (*slides)(const axes& extents, convolution& how) = nullptr;

  [[nodiscard]] constexpr bool reads(size_t input) const { return input >= 64 || (shape_only >> input & 1U) == 0; }
  [[nodiscard]] constexpr bool is_smooth_in(size_t input) const {
    return input < 64 && ((shape_only | no_gradient) >> input & 1U) == 0;
  }
};

/// A term of a gradient, and how to record its sum with another.
struct share {
  edge slope{};
  edge (*add)(const edge& a, const edge& b) = nullptr;
};

/// An op on one backend, with its types erased. Each function was chosen from those types at compile time.
class step : public counted {
 public:
  explicit step(const op_traits& properties) : traits(properties) {}

  /// The shape rule, on run-time extents.
  virtual void infer(span<const geometry> in, span<geometry> out) const = 0;
  virtual void arrange(span<geometry> in, span<geometry> out) const = 0;
  [[nodiscard]] virtual launcher_ptr prepare(const problem& task) const = 0;

  /// The same step with other traits, if these extents and options lead to a kernel that needs other inputs.
  [[nodiscard]] virtual shared<step> adapted(span<const geometry> /*in*/, const program_options& /*options*/) const {
    return nullptr;
  }

  /// If it acts as epilogue::norm: the step that gives the shifts and scales, from its other inputs and perhaps a bias.
  [[nodiscard]] virtual shared<step> folded() const { return nullptr; }

  /// Records the gradients of the inputs of `self` whose bits are set, given those of its outputs, some of which may be
  /// empty.
  virtual void differentiate(std::uint64_t /*wanted*/, span<const share> /*slopes*/, node& /*self*/,
                             span<share> /*found*/) const {
    fail<error>(
        {"gradient: a step (", traits.name,
         ") was computed from parameters and captured tensors alone, so it has no gradient; pass the tensors as "
         "arguments, or give a `value` the type of one of the program's, as in `decltype(loss) penalty = sum(w "
         "* w);`"});
  }

  const op_traits traits;
};

using step_ptr = shared<step>;

/// Where in a model a step stands, as far as the weights behind it tell.
struct origin {
  variable_ptr weights{};  ///< of the layer that the step is in, or else of the last one before it
  bool inside = false;
  bool backward = false;

  [[nodiscard, gnu::cold, gnu::noinline]] std::string layer() const {
    return weights ? weights->label.substr(0, weights->label.rfind('.')) : "";
  }
};

/// A step applied to its inputs, or else a source: a program's argument, a variable, or a tensor outside any program.
struct node final : counted {
  struct result {
    element_kind element;
    variable_ptr home{};  ///< set if this output is a version of a variable
    int overwrites = -1;  ///< the input that holds the version before
  };

  /// Unlinks a long chain without recursion.
  [[gnu::cold]] ~node() override {
    vector<edge> orphans = std::move(inputs);
    while (!orphans.empty()) {
      const node_ptr last = std::move(orphans.back().source);
      orphans.pop_back();
      if (!last->has_one_owner()) continue;
      for (; !last->inputs.empty(); last->inputs.pop_back()) orphans.push_back(last->inputs.back());
    }
  }

  [[nodiscard]] bool is_effect() const { return action && outputs[0].home; }

  TENON_DETAIL_ONE_PER_PROCESS static inline std::atomic<std::uint64_t> count = 0;
  /// The order of creation, which is an order of evaluation.
  const std::uint64_t serial = ++count;
  step_ptr action;
  vector<edge> inputs;
  vector<result> outputs;
  origin from;
  bool is_fixed = false;     ///< a step with only variables behind it
  bool is_random = false;    ///< a source of 64 bits that are drawn anew for each call
  bool is_gradient = false;  ///< what `gradient` gives, which has none of its own
  bool is_tensor = false;
  std::uint64_t version = 0;  ///< outside a program: that of a variable when the code named it
  region tensor;
};

/// A step is in the layer whose weights it reads last, as they are or cast or reshaped. So is a cast of its result.
[[gnu::cold]] inline void find_origin(node& made) {
  std::uint64_t newest = 0;
  made.is_fixed = !made.inputs.empty();
  for (const edge& input : made.inputs) {
    const node& source = *input.source;
    const variable_ptr& home = source.outputs[static_cast<size_t>(input.output)].home;
    const variable_ptr& weights = home ? home : source.from.weights;
    const bool fixed = home || source.is_fixed;
    made.is_fixed &= fixed;
    if (!weights || weights->label.empty() || (!fixed && (made.from.inside || source.serial < newest))) continue;
    made.from = {weights, fixed || (made.action->traits.is_cast && source.from.inside)};
    newest = source.serial;
  }
}

[[gnu::cold]] inline edge make_node(const step_ptr& action, span<const edge> inputs, span<const node::result> outputs) {
  for (const edge& input : inputs) {
    if (!input) fail<error>({"an expression was used after it was moved from"});
  }
  edge result{new node};
  result.source->action = action;
  for (const edge& input : inputs) result.source->inputs.push_back(input);
  for (const node::result& output : outputs) result.source->outputs.push_back(output);
  if (!result.source->is_effect()) find_origin(*result.source);
  return result;
}

[[gnu::cold]] inline edge make_source(element_kind element, const variable_ptr& home = {}) {
  const node::result output{element, home};
  return make_node({}, {}, {&output, 1});
}

[[gnu::cold]] inline edge make_constant(element_kind element, const region& contents) {
  return make_source(element, new variable(variable::role::constant, copy_region(contents, host)));
}

template <class T>
edge make_scalar(T number) {
  return make_constant(kind_of<T>, {&number, {}, sizeof(T), host, {}});
}

/// The nodes behind some roots, oldest first. The roots keep them alive.
class ancestry {
 public:
  [[gnu::cold]] explicit ancestry(span<const edge> roots) {
    // A node's inputs are older than it, so once the newest waiting node is taken, nothing can reach it again.
    vector<node*> waiting;
    for (const edge& root : roots) admit(waiting, root.source.get());
    vector<node*> newest_first;
    while (!waiting.empty()) {
      std::pop_heap(waiting.begin(), waiting.end(), &is_older);
      node* const newest = waiting.back();
      waiting.pop_back();
      if (!newest_first.empty() && newest_first.back() == newest) continue;
      for (const edge& input : newest_first.push_back(newest)->inputs) admit(waiting, input.source.get());
    }
    first_output_.push_back(0);
    for (; !newest_first.empty(); newest_first.pop_back()) {
      first_output_.push_back(first_output_.back() + nodes.push_back(newest_first.back())->outputs.size());
    }
  }

  /// Outputs are numbered from 0 to `edge_count`, which also stands for an edge that is not here.
  [[nodiscard]] size_t edge_count() const { return first_output_.back(); }
  [[nodiscard]] size_t first_output(size_t place) const { return first_output_[place]; }
  [[nodiscard, gnu::cold, gnu::noinline]] size_t number(const edge& link) const {
    const size_t place = place_for(nodes, link.source.get());
    if (place == nodes.size() || nodes[place] != link.source.get()) return edge_count();
    return first_output_[place] + static_cast<size_t>(link.output);
  }

  vector<node*> nodes;

 private:
  static bool is_older(const node* a, const node* b) { return a->serial < b->serial; }

  /// A binary search among nodes that are in order of age.
  [[gnu::noinline]] static size_t place_for(const vector<node*>& sorted, const node* wanted) {
    size_t low = 0;
    for (size_t high = sorted.size(); low < high;) {
      const size_t middle = (low + high) / 2;
      sorted[middle]->serial < wanted->serial ? low = middle + 1 : high = middle;
    }
    return low;
  }

  [[gnu::cold, gnu::noinline]] static void admit(vector<node*>& heap, node* member) {
    heap.push_back(member);
    std::push_heap(heap.begin(), heap.end(), &is_older);
  }

  vector<size_t> first_output_;
};

}  // namespace tenon::detail
