#pragma once

#include "../graph/together.hpp"

// All that typed code asks of the planner.
namespace tenon::detail {

/// What the engine needs to know of a program's function and a list of argument types.
struct recipe {
  const std::type_info& signature;
  const std::type_info& backend;
  bool trains;
  span<const element_kind> arguments;
  size_t result_count;
  /// Calls the function with placeholders.
  void (*call)(void* function, const value_id* arguments, value_id* results);
};

struct program_call {
  recipe how;
  void* function;
  span<const region> arguments;
  span<const axes> orders;         ///< in memory, of each result
  span<variable* const> states{};  ///< among the arguments
};

/// The part of a program that has no types. Each is an `engine`. Its functions aren't virtual, so that a header-only
/// build compiles only those that are called.
class runner : public counted {
 public:
  static shared<runner> make(const shared<executor>& device, const program_options& options);

  /// Runs and waits. `results` have their element sizes, and get fresh memory at `where`, or if that is null on the
  /// program's device.
  void call(const program_call& asked, span<region> results, const location* where);
  /// Writes to the caller's memory. `orders` is a copy of the call's, which it may change.
  void call_into(const program_call& asked, span<const region> targets, span<axes> orders);
  /// Does what the next such call would otherwise have to do first.
  void prepare(const program_call& asked);
  /// Times the steps of its plan, and describes it.
  std::string measure(const program_call& asked);
  /// Its graph after each pass that changes it.
  std::string explain(const program_call& asked);

  /// Makes it a clone. It takes the original's traces, if they are for this backend. Unless it `trains`, it takes
  /// copies of the states that those write, as they are now.
  void inherit(const runner& original, bool same_backend, bool trains);
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] std::string graphviz() const;

  const program_options options;
  shared<program_pass> own_pass;
  /// Unless it is 0, the next call first zeroes the states that were last set before this time, by `set_clock`.
  std::atomic<std::uint64_t> resets = 0;

 protected:
  explicit runner(const program_options& settings) : options(settings) {}
};

/// Inside a program, the host may compute only from tensors that were made there.
void check_not_captured(const edge& root);

/// A constant that stays equal to what another backend computes from captured tensors.
edge constant_from_other_backend(const edge& root, const axes& order, const location& where, executor_maker start);

}  // namespace tenon::detail
