#pragma once

#include "variable.hpp"

namespace tenon::detail {

/// Lets code outside programs read or write variables. It waits for the calls that would disturb it, and keeps new ones
/// waiting while it lives.
class host_access {
 public:
  [[TENON_COLD]] TENON_LINKED host_access(span<const variable_ptr> subjects, bool writes) : hold_(*claim_) {
    vector<claim::use> uses;
    for (const variable_ptr& subject : subjects) {
      if (subject->kind == variable::role::constant) continue;
      if (program_being_recorded::active != nullptr) refuse_in_program(writes);
      if (claim::is_inside_op && writes) fail<error>({"apply_op: an op may write only its output"});
      if (claim::is_inside_op) continue;  // to wait for the lobby there could be to wait for ever
      uses.push_back({subject.get(), writes});
      if (!writes) continue;
      for (const variable_ptr& copy : subject->copies_in_clones()) uses.push_back({copy.get(), true});
    }
    if (!uses.empty()) hold_.redeclare(std::move(uses));
  }

  [[noreturn, TENON_COLD]] TENON_LINKED static void refuse_in_program(bool writes) {
    if (writes) {
      fail<error>({"inside a program, change a state or a parameter with assign(target, value)"});
    }
    fail<error>(
        {"inside a program, a parameter or state can't be read on the host, or computed into a tensor: that would "
         "happen only once, and give no gradient. Use it in an expression, and hold that with `auto` or `value`"});
  }

  /// Replaces the elements of one of the subjects by row-major ones. The clones of programs get them too.
  TENON_LINKED static void write(variable& target, const void* elements) {
    target.set(elements);
    for (const variable_ptr& copy : target.copies_in_clones()) copy->set(elements);
  }

  /// Likewise by those of a variable that is then thrown away.
  TENON_LINKED static void take(variable& target, variable& source) {
    for (const variable_ptr& copy : target.copies_in_clones()) copy->set(source.read().data);
    target.take(source);
    target.set_at = ++variable::set_clock;
  }

 private:
  claim::owner claim_;
  claim::hold hold_;
};

/// A row-major copy on the host.
TENON_LINKED region read_variable(const variable_ptr& subject) {
  const host_access reading({&subject, 1}, false);
  const region elements = subject->read();
  return elements.owner->has_one_owner() ? elements : copy_region(elements, host);
}

/// Inside a program, only a variable that is being made there may be written.
TENON_LINKED void write_variable(variable& target, const void* elements) {
  if (program_being_recorded::active != nullptr && !target.is_claimed()) return target.write(elements);
  const variable_ptr subject = &target;
  const host_access writing({&subject, 1}, true);
  host_access::write(target, elements);
}

}  // namespace tenon::detail
