#pragma once

#include "../core/memory.hpp"

namespace tenon::detail {

/// Memory that is needed from step `first` to step `last`, both included.
struct lease {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
  size_t offset = 0;
  /// The empty lease that stands for it and its neighbours. `offset` then starts as its place among them.
  lease* pool = nullptr;
  lease* next[2] = {};  ///< for pack_arena

  [[nodiscard]] bool overlaps(const lease& other) const {
    return bytes > 0 && other.bytes > 0 && offset < other.offset + other.bytes && other.offset < offset + bytes;
  }
};

/// What cuDNN and cuBLASLt want, and a multiple of every CPU's vector and cache line.
inline constexpr size_t arena_alignment = 256;

/// The free parts of an arena that grows as needed.
class free_list {
 public:
  /// Takes from the smallest gap that fits, or else from the end.
  size_t take(size_t bytes) {
    gap* best = nullptr;
    for (gap& candidate : gaps_) {
      if (candidate.bytes >= bytes && (best == nullptr || candidate.bytes < best->bytes)) best = &candidate;
    }
    if (best == nullptr) {
      if (gaps_.empty() || gaps_.back().offset + gaps_.back().bytes != size_) gaps_.push_back({size_, 0});
      best = &gaps_.back();
      best->bytes = bytes;
      size_ = best->offset + bytes;
    }
    const size_t offset = best->offset;
    *best = {offset + bytes, best->bytes - bytes};
    if (best->bytes == 0) gaps_.erase(static_cast<size_t>(best - gaps_.data()));
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    size_t next = 0;
    while (next < gaps_.size() && gaps_[next].offset < offset) ++next;
    if (next < gaps_.size() && gaps_[next].offset == offset + bytes) {
      bytes += gaps_[next].bytes;
      gaps_.erase(next);
    }
    if (next > 0 && gaps_[next - 1].offset + gaps_[next - 1].bytes == offset) {
      gaps_[next - 1].bytes += bytes;
    } else {
      gaps_.insert(next, {offset, bytes});
    }
  }

  [[nodiscard]] size_t size() const { return size_; }

 private:
  struct gap {
    size_t offset;
    size_t bytes;
  };
  vector<gap> gaps_;  // by offset
  size_t size_ = 0;
};

constexpr size_t aligned_in_arena(size_t bytes) {
  return (bytes + arena_alignment - 1) / arena_alignment * arena_alignment;
}

/// Gives each lease an offset, such that two that are alive together don't overlap. Returns the arena's size.
[[TENON_COLD]] inline size_t pack_arena(span<lease> leases) {
  size_t steps = 0;
  for (lease& item : leases) {
    item.bytes = aligned_in_arena(item.bytes);
    steps = item.last < steps ? steps : item.last + 1;
    if (item.pool == nullptr) continue;
    item.pool->bytes += item.bytes;
    if (item.first < item.pool->first) item.pool->first = item.first;
    if (item.last > item.pool->last) item.pool->last = item.last;
  }
  // For each step, a list of the leases that start there and one of those that end there.
  const vector<lease*> lists(2 * steps);
  for (size_t place = leases.size(); place-- > 0;) {
    lease& item = leases[place];
    if (item.bytes == 0 || item.pool != nullptr) continue;
    item.next[0] = std::exchange(lists[2 * item.first], &item);
    item.next[1] = std::exchange(lists[2 * item.last + 1], &item);
  }
  free_list space;
  for (size_t time = 0; time < steps; ++time) {
    for (lease* item = lists[2 * time]; item != nullptr; item = item->next[0]) item->offset = space.take(item->bytes);
    for (lease* item = lists[2 * time + 1]; item != nullptr; item = item->next[1])
      space.give_back(item->offset, item->bytes);
  }
  for (lease& item : leases) {
    if (item.pool == nullptr) continue;
    item.offset += item.pool->offset;
    item.pool->bytes = 0;
  }
  return space.size();
}

/// The scratch memory of a running call. The plans that take turns in it need only as much as the largest.
class arena {
 public:
  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }

  /// The old memory is given back first, once `queued` is done with it.
  [[TENON_COLD, gnu::noinline]] void resize(size_t bytes, const location& where, const shared<fence>& queued) {
    if (queued && memory_) queued->finish();
    memory_ = {};
    data_ = nullptr;
    size_ = 0;
    memory_ = new block(bytes, where);
    data_ = static_cast<std::byte*>(memory_->data);
    size_ = bytes;
  }

 private:
  shared<block> memory_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tenon::detail
