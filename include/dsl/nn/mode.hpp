#pragma once

#include "module.hpp"

namespace tenon {

enum class mode { train, eval };

namespace detail {

/// The member through which `set_mode` reaches a layer. It is neither saved nor changed by assignment.
class mode_flag : public variable_holder {
 public:
  using value_type = bool;

  mode_flag() : variable_holder(variable::role::mode, {}, 1) {}

  /// The program that is being recorded is recorded again when the answer changes.
  [[nodiscard]] bool trains() const {
    const bool training = !subject().frozen;
    if (recording::active != nullptr) recording::active->depend_on(access::contents(*this));
    return training;
  }
};

}  // namespace detail

/// Whether the batch norm and dropout layers of a module behave as in training, inside `training` programs. Programs
/// that use it record again at their next call.
template <class Module>
void set_mode(Module& root, mode wanted) {
  detail::set_frozen(detail::variables_of(root, true), wanted == mode::eval);
}

}  // namespace tenon
