#pragma once

#include "../graph/expression.hpp"

// Slicing, joining and constant padding only move boxes of elements, which any backend's copier can do.
namespace tenon::detail {

/// A part of a tensor.
struct box {
  /// Keeps `count` cells of an axis: first, first + step, ...
  [[nodiscard]] box narrowed(int axis, int64_t first, int64_t count, int64_t step = 1) const {
    box part = *this;
    part.offset += first * layout.strides[axis];
    part.layout.extents[axis] = count;
    part.layout.strides[axis] *= step;
    return part;
  }

  geometry layout;
  int64_t offset = 0;
};

class box_copies final : public launcher {
 public:
  box_copies(const problem& task, int element_size) : device_(task.device), element_size_(element_size) {}

  [[gnu::cold]] void copy(size_t input, const box& from, const box& to, size_t output = 0) {
    if (to.layout.size() == 0) return;
    moves_.push_back(
        {device_.copier(from.layout, to.layout, element_size_, false), input, output, from.offset, to.offset});
  }

  /// Sets all of the output to one element. Call it first, and once.
  [[gnu::cold]] void fill(const geometry& out, const void* element) {
    filler_ = new block(static_cast<size_t>(element_size_), device_.where);
    copy_bytes(filler_->data, device_.where, element, host, filler_->bytes);
    copy(from_filler, {{out.extents, {out.rank()}}}, {out});
  }

  void run(const buffers& data) override {
    for (const move& next : moves_) {
      if (data.out[next.output] == nullptr) continue;
      void* const source = next.input == from_filler ? filler_->data : data.in[next.input];
      void* const from = static_cast<std::byte*>(source) + next.from * element_size_;
      void* const to = data.output<std::byte>(next.output) + next.to * element_size_;
      next.copier->run({&from, &to, nullptr});
    }
  }

 private:
  static constexpr size_t from_filler = ~size_t{0};

  struct move {
    launcher_ptr copier;
    size_t input;
    size_t output;
    int64_t from;
    int64_t to;
  };

  executor& device_;
  int element_size_;
  shared<block> filler_;
  vector<move> moves_;
};

/// An op with `template <class T> void list(const problem&, box_copies&) const`.
struct moves_boxes : op_defaults {
  static constexpr bool ignores_shapes = true;
};

struct box_kernel {
  using takes_short_floats = void;

  /// The inputs stay as they are, and the outputs are nested like the first.
  static void arrange(span<geometry> in, span<geometry> out) {
    if (in[0].reach() < in[0].size()) return;
    for (geometry& layout : out) layout = packed(layout.extents, in[0].order());
  }

  template <class T, class Op>
  static launcher_ptr copies_for(const Op& op, const problem& task) {
    const shared<box_copies> copies = new box_copies(task, sizeof(T));
    op.template list<T>(task, *copies);
    return copies.get();
  }
};

template <std::derived_from<moves_boxes> Op, class Tag>
struct kernel<Op, Tag> : box_kernel {
  template <class X, class... Rest>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    return copies_for<element_t<X>>(op, task);
  }
};

}  // namespace tenon::detail
