#pragma once

#include "../../graph/expression.hpp"

// A loop is one node that holds a graph: its body. The node's inputs are the first carries, the sequences, which have
// their steps along axis 0, and the invariants. Its outputs are the last carries, the sequences of the body's other
// results, and the sequence of each carry as the steps got it.
//
// Its derivative is another loop, in the opposite direction, whose body computes a step again and then its gradients.
namespace tenon::detail {

/// What deriving a loop needs. All are null unless it may be derived.
struct loop_parts {
  void (*derive)(const derivation&) = nullptr;
  edge (*convert)(const edge& x, element_kind to) = nullptr;
  edge (*add_floats)(const edge& a, const edge& b) = nullptr;
};

struct loop_body final : counted {
  [[nodiscard]] size_t history_of(size_t carry) const { return results.size() + carry; }

  op_type table;  ///< of its node, which depends on the ops inside
  loop_parts parts{};
  size_t carries = 0;
  size_t sequences = 0;
  bool reverse = false;
  vector<edge> arguments;  ///< a source for each input of the node
  vector<edge> results;    ///< the next carries come first
};

// These two are in runtime/loop_launcher.hpp.
void infer_loop(const loop_body& body, span<const geometry> in, span<geometry> out);
launcher_ptr prepare_loop(const shared<loop_body>& body, const problem& task);

/// Makes a loop of what is recorded from its placeholders while it lives.
class loop_recorder {
 public:
  loop_recorder() = default;
  loop_recorder(const loop_recorder&) = delete;
  loop_recorder& operator=(const loop_recorder&) = delete;
  ~loop_recorder();

  // Each gives the placeholder for one step.
  edge carry(const edge& first);
  edge sequence(const edge& whole);

  /// Comes before a function of the user's, and after the first sequence. From here on each step draws its own random
  /// numbers.
  void enter(edge (*draw_keys)(const edge& key, const edge& like, std::uint64_t draw));

  /// Gives the node, from the next carries and then the other results.
  node_ptr finish(span<const edge> results, bool reverse, const loop_parts& parts);

 private:
  struct port {
    edge outer;
    edge placeholder;
  };

  void check_derivatives(span<const edge> next);

  std::uint64_t floor_ = node::count;
  vector<port> carries_;
  vector<port> sequences_;
  bool is_eager_ = false;
  recording* program_ = nullptr;  ///< whose random key it has replaced
  size_t outer_loop_ = 0;
  size_t effect_count_ = 0;
  size_t note_count_ = 0;
  size_t derivative_count_ = 0;
};

void derive_loop(const derivation& task);

}  // namespace tenon::detail
