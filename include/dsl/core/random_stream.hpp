#pragma once

#include <atomic>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "host_device.hpp"
#include "system.hpp"

namespace tenon::detail {

/// SplitMix64. Each number depends only on its position, so a seed means the same on every platform.
class random_stream {
 public:
  explicit constexpr random_stream(std::uint64_t position) : position_(position) {}

  /// The process's stream, from which all others are split.
  struct source {
    [[TENON_COLD]] TENON_LINKED source() {
      draw_seed();
      on_fork(nullptr, nullptr, [] { global().is_chosen ? void() : global().draw_seed(); });
    }

    void draw_seed();
    void restart(std::uint64_t number) { position = random_stream(seed = number).bits(); }

    std::atomic<std::uint64_t> seed = 0;
    std::atomic<std::uint64_t> position = 0;
    std::atomic<bool> is_chosen = false;  ///< by the user, rather than drawn from the system
    /// Sets what this process's programs draw apart from what those of the other ranks do.
    std::uint64_t salt = 0;
  };

  [[gnu::noinline]] TENON_DETAIL_ONE_PER_PROCESS static source& global() {
    static source only;
    return only;
  }

  /// The next number of the global stream.
  static std::uint64_t next_seed() { return random_stream(global().position.fetch_add(increment)).bits(); }
  static random_stream split() { return random_stream(next_seed()); }

  std::uint64_t bits() { return at(position_ += increment, 0); }

  /// The number that comes `count` after a position.
  TENON_HOST_DEVICE static std::uint64_t at(std::uint64_t position, std::uint64_t count) {
    std::uint64_t z = position + count * increment;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
  }

  /// In [0, 1), with as many digits as T holds, so that rounding can't give 1.
  template <class T>
  T unit() {
    return static_cast<T>(unit(std::numeric_limits<T>::digits));
  }

  double unit(int digits) {
    return static_cast<double>(bits() >> (64 - digits)) / static_cast<double>(std::uint64_t{1} << digits);
  }

  /// In [0, bound).
  std::uint64_t below(std::uint64_t bound) {
    const std::uint64_t surplus = (0 - bound) % bound;
    std::uint64_t drawn = bits();
    while (drawn < surplus) drawn = bits();
    return drawn % bound;
  }

 private:
  static constexpr std::uint64_t increment = 0x9e3779b97f4a7c15U;
  std::uint64_t position_;
};

/// Which elements one use of dropout keeps.
struct thinning {
  /// Of its random numbers, from the key of a call.
  [[nodiscard]] TENON_HOST_DEVICE std::uint64_t start(std::uint64_t key) const { return random_stream::at(key, draw); }

  /// A run that is resumed from a checkpoint depends on these bits.
  [[nodiscard]] TENON_HOST_DEVICE bool keeps(std::uint64_t from, int64_t place) const {
    return random_stream::at(from, static_cast<std::uint64_t>(place)) >> 11 >= threshold;
  }

  /// The factor that keeps the mean.
  [[nodiscard]] double gain() const { return probability < 1 ? 1 / (1 - probability) : 0; }

  double probability = 0;  ///< of being dropped
  std::uint64_t draw = 0;  ///< it sets this use apart from the program's others
  std::uint64_t threshold = static_cast<std::uint64_t>(probability * 0x1p53);
};

}  // namespace tenon::detail
