#pragma once

#include <cstdint>

#include "containers.hpp"

namespace tenon::detail {

/// Numbers addresses from 0, in the order in which it meets them. It is a hash table; see containers.hpp.
class numbering {
 public:
  [[nodiscard]] size_t size() const { return size_; }

  /// `size()` for one that it has not met.
  [[nodiscard, TENON_COLD]] TENON_LINKED size_t find(const void* address) const {
    return size_ > 0 && slot_for(address).address != nullptr ? slot_for(address).number : size_;
  }

  /// The number that it has, or else the next.
  [[TENON_COLD]] TENON_LINKED size_t add(const void* address) {
    if (2 * size_ >= slots_.size()) {
      const vector<slot> old = std::exchange(slots_, vector<slot>(4 * size_ + 17));
      for (const slot& each : old) slot_for(each.address) = each;
    }
    slot& found = slot_for(address);
    if (found.address == nullptr) found = {address, size_++};
    return found.number;
  }

 private:
  struct slot {
    const void* address;
    size_t number;
  };

  [[nodiscard]] TENON_LINKED slot& slot_for(const void* address) const {
    size_t place =
        (reinterpret_cast<std::uintptr_t>(address) * std::uint64_t{0x9E3779B97F4A7C15} >> 32U) % slots_.size();
    while (slots_[place].address != nullptr && slots_[place].address != address) place = (place + 1) % slots_.size();
    return slots_[place];
  }

  vector<slot> slots_;
  size_t size_ = 0;
};

}  // namespace tenon::detail
