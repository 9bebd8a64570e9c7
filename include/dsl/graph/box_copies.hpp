#pragma once

#include "op.hpp"

// Joining, constant padding and the gradients of slices only move boxes of elements, which any backend's copier can do.
namespace tenon::detail {

/// The inputs stay as they are, and the outputs are nested like the first.
[[TENON_COLD]] TENON_LINKED void arrange_boxes(const void* /*op*/, span<geometry> in, span<geometry> out) {
  if (in[0].reach() < in[0].size() || in[0].rank() != out[0].rank()) return;
  for (geometry& layout : out) layout = packed(layout.extents, in[0].order());
}

/// Repeats an input of one element over all of an output.
inline box_move filling(size_t input, const geometry& out) { return {input, {{out.extents, {out.rank()}}}, {out}}; }

class box_copies final : public launcher {
 public:
  [[TENON_COLD]] TENON_LINKED box_copies(span<const box_move> moves, const problem& task, bool guarded) {
    const int size = task.elements[task.in.size()].size;
    for (const box_move& next : moves) {
      if (next.to.layout.size() == 0) continue;
      copies_.push_back({task.device.copier(next.from.layout, next.to.layout, size, guarded), next.input,
                         next.from.offset * size, next.to.offset * size});
    }
    if (copies_.size() != 1 || copies_[0].from != 0 || copies_[0].to != 0) return;
    (chore = copies_[0].copier->chore).input = copies_[0].input;
  }

  void run(const buffers& data) override {
    for (const copy& next : copies_) {
      void* const from = static_cast<std::byte*>(data.in[next.input]) + next.from;
      void* const to = data.output<std::byte>() + next.to;
      next.copier->run({&from, &to, nullptr});
    }
  }

 private:
  struct copy {
    launcher_ptr copier;
    size_t input;
    int64_t from;
    int64_t to;
  };

  vector<copy> copies_;
};

/// A `guarded` copy is skipped in a call that has met bad data.
[[TENON_COLD]] TENON_LINKED launcher_ptr prepare_moves(span<const box_move> moves, const problem& task,
                                                       bool guarded = false) {
  int64_t cells = 0;
  for (const box_move& next : moves) cells += next.to.layout.size();
  if (moves.size() > 1 && cells == task.out[0].size() && !guarded) {
    if (launcher_ptr joint = task.device.joint_copier(moves, task.elements[task.in.size()].size)) return joint;
  }
  return new box_copies(moves, task, guarded);
}

}  // namespace tenon::detail
