#pragma once

#include <array>
#include <type_traits>

namespace tenon::detail {

/// An option of a group of parameters. Unless the group names it, it is the optimiser's.
template <class T>
class inherited {
 public:
  inherited() = default;
  inherited(T own) : own_(own), is_named_(true) {}
  inherited(double first, double second) requires std::is_same_v<T, std::array<double, 2>>
      : inherited(T{first, second}) {}

  [[nodiscard]] T value_or(const T& optimizers) const { return is_named_ ? own_ : optimizers; }

 private:
  T own_{};
  bool is_named_ = false;
};

}  // namespace tenon::detail
