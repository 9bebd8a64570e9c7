#pragma once

#include "../../backend/interface/executor.hpp"
#include "../core/rule.hpp"
#include "../core/symbol.hpp"

namespace tenon::detail {

struct derivation;
struct edge;
struct node;

/// What passes may know about an op without knowing which it is.
struct op_traits {
  const char* name = "";
  std::uint64_t shape_only = 0;   ///< bit i: only the extents of input i are read
  std::uint64_t no_gradient = 0;  ///< bit i: input i is read, but gets no gradient
  size_t results =
      1;  ///< how many outputs the user can have; others are saved for the derivative. With none it is always run.
  bool is_view = false;  ///< its outputs are parts of input 0 under other strides, and there is no kernel
  bool is_identity_if_same_extents = false;
  bool is_elementwise = false;
  bool is_linear = false;       ///< in all inputs that have gradients, so it is the derivative of its own derivative
  bool is_users = false;        ///< its name is the user's text, and says nothing of what it does
  bool checks_data = false;     ///< it runs on every call, and keeps its place among the effects
  bool refuses_data = false;    ///< it is one of those, and may find bad data
  bool pools = false;           ///< its outputs take the place of its last inputs, and lie side by side
  bool works_in_place = false;  ///< its kernel finds the last input in the output's memory, not among its inputs
  /// Bit i: it writes variable i only past a count, which is the last that it writes. To undo it, that count is enough.
  std::uint64_t appends = 0;
};

enum class reducer { sum, mean, variance, product, largest, smallest, argmax, argmin };

/// A part of an input that becomes a part of an output. Where two moves meet, the later one counts.
struct box_move {
  size_t input;
  box from;
  box to;
  size_t output = 0;
};

/// For each floating type, how to record the sum of two gradients.
struct adders {
  edge (*by_type[element_kind::floating_count])(const edge& a, const edge& b){};
};

/// What the compiler has chosen for one op on one backend, from the types of its operands; see typed_op.hpp. The first
/// argument of each function is the op itself.
struct op_type {
  op_traits traits;
  size_t bytes = 0;            ///< of its attributes
  bool is_comparable = false;  ///< by those bytes
  span<const element_kind> outputs{};
  void (*infer)(const void*, verdict&, span<const geometry> in, span<geometry> out) = nullptr;
  void (*arrange)(const void*, span<geometry> in, span<geometry> out) = nullptr;
  launcher_ptr (*prepare)(const void*, const problem&) = nullptr;
  void (*derive)(const derivation&) = nullptr;
  /// The same in simpler ops: primitives, and those of a `composer`.
  void (*decompose)(const void*, span<const symbol> in, span<symbol> out) = nullptr;
  /// For an op that has no kernel: the values that take the place of its outputs, once extents are known.
  void (*expand)(const node&, span<edge> out) = nullptr;
  /// An op that passes or its decomposition put in for it, and whose kernel must therefore be compiled with its own.
  const op_type* companion = nullptr;
  adders sums{};  ///< for the floating types that it meets

  // For an op that moves boxes, a reduction, a gather, and whatever the backend can run inside a fused region:
  void (*list_moves)(const void*, span<const geometry> in, span<const geometry> out, vector<box_move>&) = nullptr;
  axis_mask (*reduced)(const axes& in, const axes& out) = nullptr;
  reducer reduction = reducer::sum;
  const int* gathered_axis = nullptr;
  const void* (*body)() = nullptr;
};

[[noreturn, TENON_COLD]] TENON_LINKED void raise_for(const verdict& check, span<const geometry> in,
                                                     const char* own_op = nullptr) {
  std::string shapes;
  for (const geometry& layout : in) shapes.append(text({shapes.empty() ? " (given " : " and ", layout.extents}));
  check.raise({shapes, own_op != nullptr ? " to " : "", own_op != nullptr ? own_op : "", ")"});
}

/// An op with its types erased: its table, and its attributes.
class operation {
 public:
  operation() = default;

  /// For attributes that are plain numbers.
  [[TENON_COLD]] TENON_LINKED operation(const op_type& table, const void* op) : type(&table) {
    if (table.bytes == 0) return;
    auto* const copy = new holder<vector<int64_t>>(vector<int64_t>(table.bytes / sizeof(int64_t) + 1));
    owner_ = ownership(copy);
    attributes_ = std::memcpy(copy->held.data(), op, table.bytes);
  }

  template <class Op>
  static operation of(const op_type& table, const Op& op) {
    if constexpr (std::is_trivially_copyable_v<Op>) {
      static_assert(alignof(Op) <= alignof(int64_t), "an op may hold only plain numbers");
      return {table, &op};
    } else {
      auto* const copy = new holder<Op>(op);
      operation made;
      made.type = &table;
      made.owner_ = ownership(copy);
      made.attributes_ = &copy->held;
      return made;
    }
  }

  explicit operator bool() const { return type != nullptr; }

  /// The op, or its first base.
  template <class Op>
  [[nodiscard]] const Op& as() const {
    return *static_cast<const Op*>(attributes_);
  }
  [[nodiscard]] const void* attributes() const { return attributes_; }

  /// Null if the backend can't run it inside a fused region.
  [[nodiscard]] const void* body() const { return type->body != nullptr ? type->body() : nullptr; }

  [[nodiscard]] bool is_comparable() const { return type->bytes == 0 || type->is_comparable; }

  /// If it is comparable: the same for two that are equal.
  [[nodiscard, TENON_COLD]] TENON_LINKED std::string signature() const {
    return text({"@", reinterpret_cast<std::uintptr_t>(type->prepare), ":",
                 std::string_view(static_cast<const char*>(attributes_), type->bytes)});
  }

  /// Whether both are known to compute the same from the same inputs.
  [[nodiscard, TENON_COLD]] TENON_LINKED bool equals(const operation& other) const {
    return type->infer == other.type->infer && type->arrange == other.type->arrange &&
           type->prepare == other.type->prepare && type->list_moves == other.type->list_moves &&
           type->bytes == other.type->bytes &&
           (type->bytes == 0 || attributes_ == other.attributes_ ||
            (type->is_comparable && std::memcmp(attributes_, other.attributes_, type->bytes) == 0));
  }

  const op_type* type = nullptr;

 private:
  template <class Held>
  struct holder final : counted {
    explicit holder(Held given) : held(std::move(given)) {}
    Held held;
  };

  ownership owner_;
  const void* attributes_ = &no_attributes;
  static constexpr int64_t no_attributes = 0;
};

}  // namespace tenon::detail
