#pragma once

#include "../executor.hpp"
#include "strided.hpp"
#include "thread_pool.hpp"

namespace tenon::detail {
namespace cpu {

class copier final : public launcher {
 public:
  [[gnu::cold]] copier(const geometry& from, const geometry& to, int element_size, const program_options& options)
      : size_(element_size), threads_(options, to.size()), parts_(to.size(), team::least_work) {
    const geometry* operands[] = {&to, &from};
    loops_ = loop_nest::build(operands, strides_);
  }

  void run(const buffers& data) override {
    threads_.share(parts_.count, [&](int64_t part, int /*member*/) {
      for (run_cursor at(loops_, parts_.first(part), parts_.end(part)); at.length() > 0; at.advance(at.length())) {
        copy_run(data.output<std::byte>() + at.offset(strides_[0]) * size_, strides_[0][0],
                 data.input<std::byte>(0) + at.offset(strides_[1]) * size_, strides_[1][0], at.length(), size_);
      }
    });
  }

 private:
  int size_;
  team threads_;
  pieces parts_;
  axes loops_;
  axes strides_[2];
};

/// Runs each task at once, on the caller's thread and the shared pool. Bad data throws before any effect has run.
class host_executor final : public executor {
 public:
  explicit host_executor(const program_options& options) : options_(options) {}

  launcher_ptr copier(const geometry& from, const geometry& to, int element_size, bool /*guarded*/) override {
    return new cpu::copier(from, to, element_size, options_);
  }

  shared<sequence> compile(span<const task> tasks, bool /*repeated*/) override { return new plain_sequence(tasks); }

  void follow(const region& callers) override { callers.settle(); }

  void transfer(void* target, const void* source, size_t bytes, const location& callers) override {
    copy_bytes(target, callers, source, callers, bytes);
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
