#pragma once

#include "../../dsl/core/memory.hpp"

namespace tenon::detail {

/// An element-wise formula as a list of the `body`s of its ops. It is how the compiled runtime, which has no loop for a
/// whole formula, evaluates one outside a program. It allocates nothing: its arrays are the caller's.
class tape {
 public:
  /// The values are numbered: first the inputs, and then the results of the steps.
  struct link {
    tape* owner;
    size_t value;
  };

  struct step {
    const void* body;  ///< null for a literal
    const void* functor;
    span<const size_t> operands;
    std::uint64_t bits;
    int size;     ///< of an element
    size_t slot;  ///< for its result; one is used again once that has been read
    bool is_read;
  };

  /// `operands` has the target first.
  tape(span<const region* const> operands, step* room, size_t* operand_room)
      : regions(operands), steps(room, 0), next_operand_(operand_room) {}

  link add(const void* body, const void* functor, span<const link> inputs, int size);
  link add_literal(std::uint64_t bits, int size);

  /// The last step writes the target.
  void run(backend::eigen_t tag) const;
  /// On the stream of the first view that names one, and complete on return.
  void run(backend::cudnn_t tag) const;

  [[nodiscard]] size_t input_count() const { return regions.size() - 1; }

  span<const region* const> regions;
  span<step> steps;
  size_t slot_count = 0;

 private:
  size_t* next_operand_;
};

}  // namespace tenon::detail
