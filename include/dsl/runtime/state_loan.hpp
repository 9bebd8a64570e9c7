#pragma once

#include "../core/host_access.hpp"
#include "trace.hpp"

namespace tenon::detail {

/// The states that a call has among its arguments, for as long as it lasts. Like tensors they are the caller's, so it
/// locks nothing; but it refuses one that would be written under another's hands.
class state_loan {
 public:
  /// The places of the states that the call only reads, and that a program has captured and so may write meanwhile.
  [[gnu::noinline]] static vector<size_t> to_copy(const program_call& asked, const trace& source,
                                                  span<const region> copies) {
    vector<size_t> places;
    for (size_t place = 0; copies.empty() && place < asked.states.size(); ++place) {
      if (source.writes_state[place] == 0 && asked.states[place]->is_claimed()) places.push_back(place);
    }
    return places;
  }

  /// It waits for those programs, and so must be called between turns.
  [[TENON_COLD]] static void copy(const program_call& asked, span<const size_t> places, vector<region>& copies) {
    copies = vector<region>(asked.states.size());
    for (const size_t place : places) copies[place] = read_variable(asked.states[place]);
  }

  /// Makes `all` the call's arguments and then the states. A state that has a copy among `copies` is left alone.
  [[gnu::noinline]] state_loan(const program_call& asked, const trace& source, span<const region> copies,
                               const executor& device, vector<region>& all)
      : states_(asked.states), source_(source), all_(all) {
    try {
      for (const region& argument : asked.arguments) all.push_back(argument);
      while (taken_ < states_.size()) {
        const size_t place = taken_;
        variable& state = take();
        all.push_back(place < copies.size() && copies[place].owner
                          ? copies[place]
                          : state.current(device.where, device.queued.get())->contents);
      }
      for (size_t place = 0; place < states_.size(); ++place) {
        if (source.writes_state[place] == 0) continue;
        const shared<variable::replica> own = states_[place]->current(device.where, device.queued.get());
        states_[place]->promote(*own);
        own->contents.owner->writer = device.queued;
      }
    } catch (...) {
      give_back();
      throw;
    }
  }
  state_loan(const state_loan&) = delete;
  state_loan& operator=(const state_loan&) = delete;
  ~state_loan() { give_back(); }

 private:
  variable& take() {
    variable& state = *states_[taken_];
    const bool writes = source_.writes_state[taken_] != 0;
    if (writes && state.is_claimed())
      fail<error>(
          {"program: it writes a state that is its argument, and that a program has captured too; pass it to both"});
    int others = 0;
    while (!state.borrowers.compare_exchange_weak(others, writes ? -1 : others + 1)) {
      if (others < 0 || (writes && others > 0)) {
        fail<error>(
            {"program: a state that is written is among the arguments twice, or in another thread's call; give each "
             "call its own"});
      }
    }
    ++taken_;
    return state;
  }

  [[gnu::noinline]] void give_back() {
    while (!all_.empty()) all_.pop_back();
    while (taken_-- > 0) states_[taken_]->borrowers += source_.writes_state[taken_] != 0 ? 1 : -1;
  }

  span<variable* const> states_;
  const trace& source_;
  vector<region>& all_;
  size_t taken_ = 0;
};

}  // namespace tenon::detail
