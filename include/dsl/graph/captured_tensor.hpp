#pragma once

#include "../core/variable.hpp"

namespace tenon::detail {

/// Keeps a constant equal to a tensor or view that a program's function has captured. The program reads the constant,
/// so that what is derived from it, such as a packed form or a copy on the GPU, is made anew only after a change.
class captured_tensor final : public variable::follower {
 public:
  [[TENON_COLD]] TENON_LINKED static variable_ptr constant_for(const region& contents) {
    if (contents.is_local && !contents.owner) {
      fail<error>(
          {"a view that is made inside a program can't be an operand there, since its memory may be gone at the next "
           "call. Make the view outside, pass it as an argument, or, for a constant, copy it to a tensor"});
    }
    variable_ptr constant = new variable(variable::role::constant, copy_region(contents, host));
    if (!contents.is_local) follow(*constant, contents);
    return constant;
  }

  static void follow(variable& constant, const region& contents) { constant.follows = new captured_tensor(contents); }

  /// Tenon counts its own writes. Memory to which the user has had a pointer is compared.
  void catch_up(variable& constant) override {
    const block* const owner = source_.owner.get();
    if (owner != nullptr && !owner->is_exposed && owner->writes == seen_) return;
    const std::lock_guard lock(mutex_);
    const void* elements = source_.data;
    source_.settle();
    if (!source_.where.on_host()) {
      if (!staging_.owner) staging_ = allocate_region(source_.layout, source_.element_size, host);
      copy_bytes(staging_.data, host, source_.data, source_.where, source_.bytes());
      elements = staging_.data;
    }
    if (source_.bytes() > 0 && std::memcmp(elements, constant.read().data, source_.bytes()) != 0) {
      constant.write(elements);
    }
    if (owner != nullptr) seen_ = owner->writes.load();
  }

  [[nodiscard]] bool reads(const region& memory) const override { return source_.overlaps(memory); }

 private:
  explicit captured_tensor(const region& source) : source_(source) {
    if (!source.owner) return;
    source.owner->is_captured = true;
    seen_ = source.owner->writes.load();
  }

  const region source_;
  region staging_;
  std::atomic<std::uint64_t> seen_ = 0;
  std::mutex mutex_;  ///< clones share it
};

}  // namespace tenon::detail
