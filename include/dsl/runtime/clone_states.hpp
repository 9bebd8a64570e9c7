#pragma once

#include "../graph/graph.hpp"

namespace tenon::detail {

/// The copies that a clone of an inference program has of the states that it writes. A state that it only reads stays
/// shared, or it would pair newly loaded weights with old statistics.
class clone_states final : public counted {
 public:
  /// `family` is the same for a program and all its clones.
  explicit clone_states(std::uint64_t family) : family_(family) {}

  [[TENON_COLD]] ~clone_states() override {
    for (const entry& state : entries_) state.original->forget_clone(this);
  }

  /// Copies the copies of another clone.
  [[TENON_COLD]] void adopt(const clone_states& other) {
    for (const entry& state : other.entries_) add(state.original, state.copy ? state.copy->clone() : nullptr);
  }

  /// Copies the states that a graph writes, unless it has them already.
  [[TENON_COLD]] void adopt(const graph& subject) {
    for (const bool written : {true, false}) {
      for (const node_ptr& each : subject.nodes) {
        for (const graph_value& value : each->outputs) {
          if (!value.home || value.home->kind != variable::role::state) continue;
          if (written && value.overwrites >= 0 && own(value.home) == value.home) add(value.home, value.home->clone());
          bool is_new = !written;
          for (const entry& state : entries_) is_new &= state.original != value.home;
          if (is_new) add(value.home, {});
        }
      }
    }
  }

  /// The variable that the clone uses in place of `subject`.
  [[nodiscard]] const variable_ptr& own(const variable_ptr& subject) const {
    for (const entry& state : entries_) {
      if (state.original == subject && state.copy) return state.copy;
    }
    return subject;
  }

 private:
  struct entry {
    variable_ptr original;
    variable_ptr copy;
  };

  void add(const variable_ptr& original, const variable_ptr& copy) {
    entries_.push_back({original, {}});
    if (!original->admit_clone({this, family_, copy})) {
      entries_.pop_back();
      fail<error>(
          {"clone: clones of two programs use one state, and would no longer share it, since a clone has its own copy "
           "of what it writes. Make each thread its own states and programs, or do both jobs in one program"});
    }
    entries_.back().copy = copy;
  }

  std::uint64_t family_;
  vector<entry> entries_;
};

}  // namespace tenon::detail
