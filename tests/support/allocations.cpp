// Counts allocations, and fails one on request. Aligned blocks, which hold tensors and arenas, start as NaN, so that
// every test also shows that no kernel reads its output or its scratch before writing it.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

namespace {

std::atomic<long> count = 0;
std::atomic<long> freed = 0;
thread_local long to_spare = -1;
thread_local bool has_failed = false;

void* allocate(std::size_t bytes, std::size_t alignment) noexcept {
  constexpr std::size_t most_poisoned = std::size_t{1} << 27;
  if (to_spare >= 0 && to_spare-- == 0) {
    has_failed = true;
    return nullptr;
  }
  ++count;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<std::size_t>(bytes, 1)) != 0) return nullptr;
  return alignment > alignof(std::max_align_t) ? std::memset(memory, 0xff, std::min(bytes, most_poisoned)) : memory;
}

void release(void* memory) noexcept {
  freed += memory != nullptr ? 1 : 0;
  std::free(memory);
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

namespace test {
long allocations() { return count; }
long allocated_blocks() { return count - freed; }

bool fail_allocation(long spared) {
  to_spare = spared;
  return std::exchange(has_failed, false);
}
}  // namespace test

void* operator new(std::size_t bytes) { return or_throw(allocate(bytes, alignof(std::max_align_t))); }
void* operator new(std::size_t bytes, const std::nothrow_t& /*quiet*/) noexcept {
  return allocate(bytes, alignof(std::max_align_t));
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return or_throw(allocate(bytes, static_cast<std::size_t>(alignment)));
}
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t& /*quiet*/) noexcept {
  return allocate(bytes, static_cast<std::size_t>(alignment));
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { release(memory); }
