#pragma once

#include "../core/shape.hpp"
#include "node.hpp"

namespace tenon::detail {

/// Copies its last input: to fresh memory, or, as the effect of `assign`, over the variable that is its first.
class copy_step final : public step {
 public:
  copy_step(const char* name, int element_size) : step({.name = name}), element_size_(element_size) {}

  void infer(span<const geometry> in, span<geometry> out) const override {
    check_assignable(in[0].extents, in[in.size() - 1].extents);
    out[0].extents = in[0].extents;
  }
  void arrange(span<geometry> /*in*/, span<geometry> /*out*/) const override {}
  [[nodiscard]] launcher_ptr prepare(const problem& task) const override {
    if (task.in.size() == 1) return task.device.copier(task.in[0], task.out[0], element_size_, false);
    return new overwrite(task.device.copier(task.in[1], task.out[0], element_size_, true));
  }

 private:
  struct overwrite final : launcher {
    explicit overwrite(launcher_ptr inner) : copier(std::move(inner)) {}
    void run(const buffers& data) override { copier->run({data.in + 1, data.out, nullptr}); }
    launcher_ptr copier;
  };

  int element_size_;
};

}  // namespace tenon::detail
