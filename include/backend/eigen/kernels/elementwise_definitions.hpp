#pragma once

#include "../threads/thread_pool.hpp"
#include "elementwise.hpp"

namespace tenon::detail::cpu {

class map_launcher final : public launcher {
 public:
  [[TENON_COLD]] map_launcher(const map_body& body, const void* op, size_t bytes, span<const geometry* const> layouts,
                              const problem& task)
      : body_(body),
        op_(bytes / sizeof(size_t) + 1),
        sizes_(layouts.size()),
        strides_(layouts.size()),
        loop_(layouts, sizes_.data(), strides_),
        threads_(task.options, task.out[0].size()),
        parts_(task.out[0].size(), team::least_work, chunked_loop::chunk) {
    std::memcpy(op_.data(), op, bytes);
    for (size_t place = 0; place < sizes_.size(); ++place)
      sizes_[(place + 1) % sizes_.size()] = task.elements[place].size;
    for (size_t input = 0; input < task.in.size(); ++input)
      may_overwrite |= std::uint64_t{strides_[1 + input] == strides_[0]} << input;
    const bool are_alike = may_overwrite + 1 == std::uint64_t{1} << task.in.size();
    const bool is_one_call =
        are_alike && strides_[0] == axes_of(1) && parts_.total % body.granule == 0 && threads_.size() == 1;
    while (is_one_call && masks_.size() < sizes_.size()) masks_.push_back(-1);
  }

  void run(const buffers& data) override {
    void* all[chunked_loop::most_operands];
    all[0] = data.out[0];
    for (size_t operand = 1; operand < sizes_.size(); ++operand) all[operand] = data.in[operand - 1];
    if (!masks_.empty()) return body_.run(op_.data(), all, masks_.data(), parts_.total);
    if (threads_.size() == 1) return loop_.run(body_, op_.data(), all, 0, parts_.total);
    threads_.share(parts_.count, [&](int64_t part, int /*member*/) {
      loop_.run(body_, op_.data(), all, parts_.first(part), parts_.end(part));
    });
  }

 private:
  const map_body& body_;
  vector<size_t> op_;
  vector<int> sizes_;
  vector<axes> strides_;
  chunked_loop loop_;
  team threads_;
  pieces parts_;
  vector<int64_t> masks_;  ///< if one call of the body does all, which shows in the time of a small program
};

[[TENON_COLD]] TENON_RUNTIME launcher_ptr plan_map(const map_body& body, const void* op, size_t bytes,
                                                   const problem& task) {
  vector<const geometry*> layouts;
  layouts.push_back(task.out.data());
  for (const geometry& input : task.in) layouts.push_back(&input);
  return new map_launcher(body, op, bytes, layouts, task);
}

}  // namespace tenon::detail::cpu
