#pragma once

#include <algorithm>

#include "../core/variable.hpp"
#include "op.hpp"

namespace tenon::detail {

using node_ptr = shared<node>;
struct graph_value;

/// One output of a node.
struct edge {
  node_ptr source;
  size_t output = 0;

  explicit operator bool() const { return static_cast<bool>(source); }
  friend bool operator==(const edge&, const edge&) = default;
  graph_value* operator->() const;
  /// The value whose memory it is: itself, unless it is a view.
  [[nodiscard]] const edge& base() const;
};

/// What a node gives. Its extents are known after `infer_extents`, and its strides after `assign_layouts`.
struct graph_value {
  [[nodiscard]] int64_t bytes() const { return layout.size() * element.size; }

  element_kind element;
  geometry layout{};
  int64_t offset = 0;   ///< of a view, in the memory of its base
  variable_ptr home{};  ///< set if it is a version of a variable
  int overwrites = -1;  ///< the input that holds the version before
  int argument = -1;
  int gradient_of = -1;  ///< which input of its node's `primal` it is the gradient of
  /// A cast of weights that their update keeps current, in the layout that it has here. Its own node runs only after
  /// they were changed from outside.
  bool is_mirror = false;
  edge mirror{};  ///< for the output of such an update: the value that it writes over

  // What `graph::index` counts.
  size_t number = 0;
  size_t uses = 0;        ///< of its elements, by nodes or as results
  size_t first_read = 0;  ///< the place of a node, or the number of nodes for a result
  size_t last_read = 0;   ///< likewise, through any view of it
  edge replacement{};     ///< during a `rewrite`
};

/// Where in a model a node stands, as far as the weights behind it tell.
struct origin {
  variable_ptr weights{};  ///< of the layer that the node is in, or else of the last one before it
  bool inside = false;
  bool backward = false;

  [[nodiscard, TENON_COLD]] TENON_LINKED std::string layer() const {
    return weights ? weights->label.substr(0, weights->label.rfind('.')) : "";
  }
};

struct node_data {
  operation op;  ///< empty for a source: an argument, a variable, the random key, or a tensor outside any program
  vector<edge> inputs;
  vector<graph_value> outputs;
  /// The layouts that its kernel asked for. They differ from its inputs' at most in the strides of axes of 1.
  vector<geometry> arranged;
  std::uint64_t shape_only = 0;  ///< the op's, and the inputs that are absent
  bool works_in_place = false;
  vector<const char*> fused;  ///< the names of the ops that it does after its own
  detail::epilogue epilogue;  ///< those of them that its kernel does in registers
  origin from;
  bool is_constant = false;      ///< it changes only when a variable is changed from outside the program
  bool is_kept = false;          ///< a check that runs though nothing reads it any more
  bool is_random = false;        ///< a source of 64 bits that are drawn anew for each call
  std::uint64_t checkpoint = 0;  ///< the call of `recompute` that it belongs to
  std::uint64_t repeat = 0;      ///< sets a recomputed node apart from the first
};

/// An op applied to its inputs. An input of which only the extents are read need not be in the node's graph.
struct node final : counted, node_data {
  node() = default;
  [[TENON_COLD]] TENON_LINKED explicit node(const node_data& other) : node_data(other) {}

  /// Unlinks a long chain without recursion, and without allocating.
  [[TENON_COLD]] TENON_LINKED ~node() override {
    node_ptr orphans;
    for (release(orphans); orphans;) {
      const node_ptr first = std::exchange(orphans, {});
      orphans = std::exchange(first->next_orphan_, {});
      first->release(orphans);
    }
  }

  [[nodiscard]] const op_traits& traits() const { return op ? op.type->traits : of_source; }
  [[nodiscard]] bool is_effect() const { return op && outputs[0].home; }
  [[nodiscard]] bool is_kept_unread() const { return is_effect() || traits().results == 0 || is_kept; }
  [[nodiscard]] bool reads(size_t input) const { return input >= 64 || (shape_only >> input & 1U) == 0; }
  [[nodiscard]] bool is_smooth_in(size_t input) const {
    return reads(input) && (input >= 64 || (traits().no_gradient >> input & 1U) == 0) &&
           inputs[input]->element.floating();
  }

  /// Whether it is the library's op of this name, or of one of these, which are parted by commas.
  [[nodiscard, TENON_COLD]] TENON_LINKED bool is(const char* names) const {
    const size_t length = traits().is_users ? 0 : std::strlen(traits().name);
    for (const char* name = names; length > 0 && name != nullptr; name = std::strchr(name, ',')) {
      name += std::strspn(name, ", ");
      if (std::strncmp(name, traits().name, length) == 0 && (name[length] == ',' || name[length] == 0)) return true;
    }
    return false;
  }

  /// The names of all that it does.
  [[nodiscard, TENON_COLD]] TENON_LINKED std::string title() const {
    std::string all = traits().name;
    for (const char* name : fused) all.append(all.empty() ? "" : " + ").append(name);
    return all;
  }

  [[nodiscard, TENON_COLD]] TENON_LINKED vector<geometry> input_layouts() const {
    vector<geometry> all;
    for (const edge& input : inputs) all.push_back(input->layout);
    return all;
  }
  [[nodiscard, TENON_COLD]] TENON_LINKED vector<geometry> output_layouts() const {
    vector<geometry> all;
    for (const graph_value& output : outputs) all.push_back(output.layout);
    return all;
  }

  /// How many of its last inputs give their memory to its outputs, and are not shown to its kernel.
  [[nodiscard]] size_t reused_count() const { return traits().pools ? outputs.size() : works_in_place ? 1 : 0; }

  TENON_DETAIL_ONE_PER_PROCESS static inline std::atomic<std::uint64_t> count = 0;
  /// The order of creation, which is an order of evaluation.
  const std::uint64_t serial = ++count;
  size_t place = 0;  ///< in its graph
  /// For a gradient that has no derivative of its own: the node that it derives, and the gradient of each output.
  vector<edge> primal;
  bool has_only_weights = false;  ///< behind it
  bool is_tensor = false;
  std::uint64_t version = 0;  ///< outside a program: that of a variable when the code named it
  region tensor;

 private:
  static constexpr op_traits of_source{};

  TENON_LINKED void release(node_ptr& orphans) {
    for (vector<edge>* own : {&inputs, &primal}) {
      for (; !own->empty(); own->pop_back()) {
        const node_ptr& last = own->back().source;
        if (last && last->has_one_owner()) last->next_orphan_ = std::exchange(orphans, last);
      }
    }
  }

  node_ptr next_orphan_;
};

inline graph_value* edge::operator->() const { return &source->outputs[output]; }

TENON_LINKED const edge& edge::base() const {
  const edge* found = this;
  while (found->source->traits().is_view) found = found->source->inputs.data();
  return *found;
}

/// A node is in the layer whose weights it reads last, as they are or cast or reshaped. So is a cast of its result.
[[TENON_COLD]] TENON_LINKED void find_origin(node& made) {
  std::uint64_t newest = 0;
  made.has_only_weights = true;
  for (const edge& input : made.inputs) {
    const node& source = *input.source;
    const variable_ptr& weights = input->home ? input->home : source.from.weights;
    const bool fixed = input->home || source.has_only_weights;
    made.has_only_weights &= fixed;
    if (!weights || weights->label.empty() || (!fixed && (made.from.inside || source.serial < newest))) continue;
    made.from = {weights, fixed || (source.from.inside && made.is("cast"))};
    newest = source.serial;
  }
}

/// Gives the first output. An empty edge, after the first, is an input that is absent: the kernel gets null for it.
/// Without `outputs`, they are those of the op's table, or else one like the first input.
[[TENON_COLD]] TENON_LINKED edge make_node(const operation& op, span<const edge> inputs,
                                           span<const element_kind> outputs = {}) {
  edge result{new node};
  node& made = *result.source;
  made.op = op;
  made.shape_only = made.traits().shape_only;
  made.works_in_place = made.traits().works_in_place;
  for (const edge& input : inputs) {
    if (!input) made.shape_only |= std::uint64_t{1} << made.inputs.size();
    made.inputs.push_back(input ? input : inputs[0]);
  }
  for (const element_kind element : outputs.empty() ? op.type->outputs : outputs) made.outputs.push_back({element});
  if (made.outputs.empty()) made.outputs.push_back({inputs[0]->element});
  if (op) find_origin(made);
  return result;
}

[[TENON_COLD]] TENON_LINKED edge make_node(const operation& op, std::initializer_list<edge> inputs,
                                           span<const element_kind> outputs = {}) {
  return make_node(op, span<const edge>(inputs.begin(), inputs.size()), outputs);
}

[[TENON_COLD]] TENON_LINKED edge make_source(element_kind element, const variable_ptr& home = {}) {
  edge made = make_node({}, span<const edge>{}, {&element, 1});
  made->home = home;
  if (home) made->layout = home->layout;
  return made;
}

[[TENON_COLD]] TENON_LINKED edge make_constant(element_kind element, const region& contents) {
  return make_source(element, new variable(variable::role::constant, copy_region(contents, host)));
}

/// The nodes behind some roots, oldest first, down to those whose serial number is at most `floor`. The roots keep them
/// alive.
[[TENON_COLD]] TENON_LINKED vector<node*> ancestry(span<const edge> roots, std::uint64_t floor = 0,
                                                   bool with_primals = false) {
  vector<node*> waiting;
  const auto is_older = [](const node* a, const node* b) { return a->serial < b->serial; };
  const auto admit = [&](span<const edge> links) __attribute__((noinline)) {
    for (const edge& link : links) {
      if (!link) continue;
      waiting.push_back(link.source.get());
      std::push_heap(waiting.begin(), waiting.end(), is_older);
    }
  };
  // A node's inputs are older than it, so once the newest waiting node is taken, nothing can reach it again.
  vector<node*> found;
  for (admit(roots); !waiting.empty();) {
    std::pop_heap(waiting.begin(), waiting.end(), is_older);
    node* const newest = waiting.back();
    waiting.pop_back();
    if (!found.empty() && found.back() == newest) continue;
    if (found.push_back(newest)->serial <= floor) continue;
    admit(newest->inputs);
    if (with_primals) admit(newest->primal);
  }
  std::reverse(found.begin(), found.end());
  return found;
}

}  // namespace tenon::detail
