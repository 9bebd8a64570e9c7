#pragma once

#include "../../dsl/core/element.hpp"
#include "../interface/executor.hpp"

namespace tenon::detail {

/// Work that is [outer, inner] independent items.
struct grid_extents {
  int64_t outer = 1;
  int64_t inner = 1;
  int64_t cost = 1;      ///< of one item, in simple operations
  bool guarded = false;  ///< it is skipped in a call that has met bad data
  /// On a device the items of one outer index, at most 1,024, run side by side, and may `meet`.
  bool are_together = false;
};

/// A team shares a loop: each member starts at its `own` place and steps by the team's `size`. This one has one member.
struct alone {
  TENON_HOST_DEVICE static double sum(double term) { return term; }

  static constexpr int64_t own = 0;
  static constexpr int64_t size = 1;
};

/// Runs host and device code over such work. A backend's specialisation has
///
///     grid(const problem&, const grid_extents&);
///     template <class Body> void operator()(const Body& body) const;   // body(outer, first inner, end inner)
///     static constexpr int64_t filling_items;                          // how many keep it busy
///     static constexpr bool is_device;    // each item has a thread, and `add_to` may be shared
///     using team = ...;                   // of whole warps of items that `are_together`
template <class Tag>
class grid {
  static_assert(sizeof(Tag) == 0,
                "this op has no kernel on this backend here: backend::cudnn needs nvcc and TENON_CUDNN");
};

/// Adds to a cell. On a device other items may do so too, if it `is_shared`; the order of the sums then varies.
template <class T>
TENON_HOST_DEVICE void add_to(T& cell, T term, [[maybe_unused]] bool is_shared) {
#ifdef __CUDA_ARCH__
  using number = std::conditional_t<std::is_integral_v<T>, unsigned long long, T>;
  if (is_shared) return void(atomicAdd(reinterpret_cast<number*>(&cell), static_cast<number>(term)));
#endif
  cell += term;
}

/// Waits for the other items that `are_together` with this one, if there are any.
TENON_HOST_DEVICE inline void meet([[maybe_unused]] int64_t items) {
#ifdef __CUDA_ARCH__
  if (items > 1) __syncthreads();
#endif
}

/// The launcher of one Body, which takes its addresses in `bind(const buffers&)`.
template <class Body, class Tag>
class portable final : public launcher {
 public:
  portable(const problem& task, const Body& body, const grid_extents& size) : body_(body), grid_(task, size) {}

  void run(const buffers& data) override {
    body_.bind(data);
    grid_(body_);
  }

 private:
  Body body_;
  grid<Tag> grid_;
};

template <class Tag, class Body>
launcher_ptr make_portable(const problem& task, const Body& body, const grid_extents& size) {
  return new portable<Body, Tag>(task, body, size);
}

/// Two launchers over the same buffers and workspace.
class in_turn final : public launcher {
 public:
  in_turn(launcher_ptr first, launcher_ptr second, size_t bytes = 0)
      : first_(std::move(first)), second_(std::move(second)) {
    workspace_bytes = bytes;
  }

  void run(const buffers& data) override {
    first_->run(data);
    second_->run(data);
  }

 private:
  launcher_ptr first_;
  launcher_ptr second_;
};

}  // namespace tenon::detail
