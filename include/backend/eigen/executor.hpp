#pragma once

#include "../interface/executor.hpp"
#include "passes/passes.hpp"
#include "simd/strided.hpp"
#include "threads/thread_pool.hpp"

namespace tenon::detail {
namespace cpu {

class copier final : public launcher {
 public:
  [[TENON_COLD]] copier(const geometry& from, const geometry& to, int element_size, const program_options& options)
      : size_(element_size), threads_(options, to.size()), parts_(to.size(), team::least_work) {
    const geometry* operands[] = {&to, &from};
    loops_ = loop_nest::build(operands, strides_);
    // A transposition is cut into planes of the loops that are innermost on each side.
    for (int loop = 1; (size_ == 2 || size_ == 4) && strides_[0][0] == 1 && loop < loops_.rank; ++loop) {
      if (strides_[1][loop] != 1 || strides_[1][0] <= 1) continue;
      std::swap(loops_[loop], loops_[1]);
      for (axes& steps : strides_) std::swap(steps[loop], steps[1]);
      transposes_ = loops_[1] >= 4 || strides_[1][0] == loops_[1];
      break;
    }
    has_short_rows_ = !transposes_ && loops_.rank > 1 && loops_[0] > 0 && loops_[0] <= short_row;
    has_few_rows_ = has_short_rows_ && loops_.rank > 2 && loops_[1] > 0 && loops_[1] < lesser(loops_[2], 8);
    if (transposes_ || has_short_rows_)
      parts_ = pieces(to.size(), team::least_work,
                      loops_[0] * (transposes_     ? lesser(loops_[1], 16)
                                   : has_few_rows_ ? loops_[1]
                                                   : 1));
  }

  void run(const buffers& data) override {
    threads_.share(parts_.count, [&](int64_t part, int /*member*/) {
      if (has_few_rows_) return copy_groups(data, parts_.first(part), parts_.end(part));
      if (transposes_ || has_short_rows_)
        return copy_rows(data, parts_.first(part) / loops_[0], parts_.end(part) / loops_[0]);
      for (run_cursor at(loops_, parts_.first(part), parts_.end(part)); at.length() > 0; at.advance(at.length())) {
        copy_run(data.output<std::byte>() + at.offset(strides_[0]) * size_, strides_[0][0],
                 data.input<std::byte>(0) + at.offset(strides_[1]) * size_, strides_[1][0], at.length(), size_);
      }
    });
  }

 private:
  /// For a row of this length, moving a cursor would cost as much as copying it.
  static constexpr int64_t short_row = 256;

  /// Rows are counted through all loops but the first.
  void copy_rows(const buffers& data, int64_t row, int64_t end) const {
    for (int64_t count = 0; row < end; row += count) {
      const run_cursor at(loops_, row * loops_[0], end * loops_[0]);
      count = lesser(loops_[1] - row % loops_[1], end - row);
      std::byte* const to = data.output<std::byte>() + at.offset(strides_[0]) * size_;
      std::byte* const from = static_cast<std::byte*>(data.in[0]) + at.offset(strides_[1]) * size_;
      if (transposes_) {
        (size_ == 4 ? &transpose_words<four_words> : &transpose_words<four_halves>)(to, strides_[0][1] * size_, from,
                                                                                    strides_[1][0] * size_, count,
                                                                                    loops_[0]);
      } else {
        cpu::copy_rows({to, strides_[0][0], strides_[0][1]}, {from, strides_[1][0], strides_[1][1]}, count, loops_[0],
                       size_);
      }
    }
  }

  /// The second loop is too short for a call, so each goes along the third.
  void copy_groups(const buffers& data, int64_t first, int64_t end) const {
    const int64_t group = loops_[0] * loops_[1];
    for (int64_t count = 0; first < end; first += count * group) {
      const run_cursor at(loops_, first, end);
      count = lesser(lesser(loops_[2] - first / group % loops_[2], (end - first) / group), 4096 / group + 1);
      std::byte* const to = data.output<std::byte>() + at.offset(strides_[0]) * size_;
      std::byte* const from = static_cast<std::byte*>(data.in[0]) + at.offset(strides_[1]) * size_;
      for (int64_t row = 0; row < loops_[1]; ++row) {
        cpu::copy_rows({to + row * strides_[0][1] * size_, strides_[0][0], strides_[0][2]},
                       {from + row * strides_[1][1] * size_, strides_[1][0], strides_[1][2]}, count, loops_[0], size_);
      }
    }
  }

  bool transposes_ = false;
  bool has_few_rows_ = false;
  bool has_short_rows_ = false;
  int size_;
  team threads_;
  pieces parts_;
  axes loops_;
  axes strides_[2];
};

/// Runs each task at once, on the caller's thread and the shared pool. Bad data throws before any effect has run.
class host_executor final : public executor {
 public:
  explicit host_executor(const program_options& options) : options_(options) { passes = cpu::passes; }

  [[nodiscard]] shared<executor> another(size_t count) const override {
    return static_cast<int64_t>(count) < core_count() ? new host_executor(options_) : nullptr;
  }

  launcher_ptr copier(const geometry& from, const geometry& to, int element_size, bool /*guarded*/) override {
    return new cpu::copier(from, to, element_size, options_);
  }

  shared<sequence> compile(span<const task> tasks, bool /*repeated*/) override { return new plain_sequence(tasks); }

  void follow(const region& callers) override { callers.settle(); }

  void transfer(void* target, const void* source, size_t bytes, const location& callers) override {
    const auto size = static_cast<int64_t>(bytes);
    const auto apart = reinterpret_cast<std::intptr_t>(target) - reinterpret_cast<std::intptr_t>(source);
    if (size < 8 * team::least_work || !callers.on_host() || greater(apart, -apart) < size)
      return copy_bytes(target, callers, source, callers, bytes);
    const pieces parts(size, 4 * team::least_work, 64);
    team(options_, size / 4).share(parts.count, [&](int64_t part, int /*member*/) {
      std::memcpy(static_cast<std::byte*>(target) + parts.first(part),
                  static_cast<const std::byte*>(source) + parts.first(part), static_cast<size_t>(parts.size(part)));
    });
  }

  bool finds_nonfinite(const void* data, size_t bytes, element_kind element) override {
    bool found = false;
    for (int64_t place = static_cast<int64_t>(bytes) / element.size; place-- > 0;) {
      found |= is_nonfinite(data, place, element);
    }
    return found;
  }

  double seconds_for(const task& timed) override {
    const auto start = std::chrono::steady_clock::now();
    timed();
    return static_cast<double>(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count()) / 1e9;
  }

 private:
  program_options options_;
};

}  // namespace cpu

template <>
struct executor_for<backend::eigen_t> {
  static shared<executor> make(const location& /*where*/, const program_options& options) {
    return new cpu::host_executor(options);
  }
};

}  // namespace tenon::detail
