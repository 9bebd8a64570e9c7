#pragma once

#include "../graph/recording.hpp"

namespace tenon::detail {

/// A layer's probability of dropout. It is used as a `double`, and the programs that have read it record again when it
/// is changed.
class probability {
 public:
  probability(double number) : number_(number) {}
  probability(const probability& other)
      : number_(other.number_), changes_(recording::active != nullptr ? other.changes_ : shared<tally>(new tally)) {}
  ~probability() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): an equal number changes nothing
  probability& operator=(const probability& other) { return *this = other.number_; }

  probability& operator=(double number) {
    if (std::exchange(number_, number) != number && recording::active == nullptr) ++changes_->count;
    return *this;
  }

  probability& operator+=(double term) { return *this = number_ + term; }
  probability& operator-=(double term) { return *this = number_ - term; }
  probability& operator*=(double factor) { return *this = number_ * factor; }
  probability& operator/=(double divisor) { return *this = number_ / divisor; }

  TENON_LINKED operator double() const {
    if (recording::active != nullptr) recording::active->depend_on(changes_, changes_->count);
    return number_;
  }

 private:
  struct tally final : counted {
    std::atomic<std::uint64_t> count = 0;
  };

  double number_;
  shared<tally> changes_ = new tally;
};

}  // namespace tenon::detail
