#pragma once

#include "../graph/node.hpp"

namespace tenon::detail {

/// Packs a variable into memory that all plans share which want it in the same form, unless one of them already has.
class shared_packing final : public launcher {
 public:
  [[gnu::cold]] shared_packing(const launcher_ptr& packer, const variable_ptr& subject)
      : packer_(packer), subject_(subject), copy_(subject->packed_as(packer->packing, packer->packed_bytes)) {}

  [[gnu::cold]] ~shared_packing() override {
    copy_ = {};
    subject_->drop_unused_packs();
  }

  [[nodiscard]] void* memory() const { return copy_->contents.data; }

  void run(const buffers& data) override { pack(data); }

  [[gnu::cold]] void pack(const buffers& data) override {
    const std::lock_guard lock(copy_->mutex);
    const std::uint64_t now = subject_->version();
    if (std::exchange(copy_->version, now) != now) packer_->pack(data);
  }

 private:
  launcher_ptr packer_;
  variable_ptr subject_;
  shared<variable::packed_copy> copy_;
};

}  // namespace tenon::detail
