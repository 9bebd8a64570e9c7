#pragma once

#include "../core/shape.hpp"
#include "typed_op.hpp"

// The ops that the graph itself needs. They are the same on every backend.
namespace tenon::detail {
namespace op {

/// The same elements in fresh memory, under the strides that its output has been given.
struct rearrange {
  static constexpr op_traits traits{.name = "rearrange"};
  static void infer(span<const geometry> in, span<geometry> out) { out[0].extents = in[0].extents; }
  static void list_moves(span<const geometry> in, span<const geometry> out, vector<box_move>& moves) {
    moves.push_back({0, {in[0]}, {out[0]}});
  }
};

/// Writes input 1 over the variable that is input 0.
struct assign {
  static constexpr op_traits traits{.name = "assign"};
  static void infer(span<const geometry> in, span<geometry> /*out*/) { check_assignable(in[0].extents, in[1].extents); }
  static void arrange(span<geometry> /*in*/, span<geometry> /*out*/) {}
  static launcher_ptr prepare(const problem& task) {
    const box_move whole{1, {task.in[1]}, {task.out[0]}};
    return prepare_moves({&whole, 1}, task, true);
  }
};

/// One number.
struct literal {
  static constexpr op_traits traits{.name = "literal"};

  [[nodiscard]] launcher_ptr prepare(const problem& task) const {
    struct writing final : launcher {
      writing(executor& on, std::uint64_t word) : device(on), bits(word) {}
      void run(const buffers& data) override { device.put(data.output<std::uint64_t>(), bits); }
      executor& device;
      std::uint64_t bits;
    };
    return new writing(task.device, bits);
  }

  std::uint64_t bits;  ///< they start with those of the element
};

/// Extents alone, for an input of which nothing else is read.
struct shaped {
  static constexpr op_traits traits{.name = "shape"};
  static launcher_ptr prepare(const problem& /*task*/) { return nullptr; }
  void infer(span<const geometry> /*in*/, span<geometry> out) const { out[0].extents = extents; }

  axes extents;
};

}  // namespace op

[[TENON_COLD]] TENON_LINKED edge make_literal(element_kind element, std::uint64_t bits) {
  return make_node(erased<void>(op::literal{bits}), span<const edge>{}, {&element, 1});
}

template <class T>
std::uint64_t bits_of(T number) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &number, sizeof number);
  return bits;
}

/// Of a floating type.
[[TENON_COLD]] TENON_LINKED edge make_number(element_kind element, double number) {
  return make_literal(element, element.size == 8             ? bits_of(number)
                               : element.size == 4           ? bits_of(static_cast<float>(number))
                               : element == kind_of<float16> ? bits_of(float16(number))
                                                             : bits_of(bfloat16(number)));
}

[[TENON_COLD]] TENON_LINKED edge make_shape(const axes& extents) {
  edge made = make_node(erased<void>(op::shaped{extents}), span<const edge>{}, {&kind_of<bool>, 1});
  made->layout = laid_out<row_major>(extents);
  return made;
}

}  // namespace tenon::detail
