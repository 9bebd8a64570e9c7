#pragma once

#include <chrono>

#include "../fusion/kernel_cache.hpp"
#include "candidate.hpp"
#include "stopwatch.hpp"
#include "trial_run.hpp"

namespace tenon::detail::gpu {

/// Whether a step must go by a `choice` even where its best candidate is known.
inline bool is_tuned(const program_options& options) { return options.autotune || !options.autotune_file.empty(); }

/// Where candidates come from. It is asked only if they are needed.
struct offer {
  std::function<candidates()> list;
  bool last_resort = false;  ///< not timed unless the offers before it have nothing
  int most_timed = 24;       ///< in the order of the heuristics
  float credit = 0;  ///< milliseconds that its kernels gain in a program, and that timing them alone doesn't show
  bool needs_trial = true;   ///< false if building a candidate has run it already
  bool is_compiled = false;  ///< building a candidate takes seconds, so only `.autotune` goes past the first
};

/// Picks the launcher of a step: the one that was timed before, or the fastest, or the first that the library suggests.
/// One that fails to be built or launched makes way for the next.
class choice {
 public:
  /// `subject` says all that the step computes.
  choice(const problem& task, std::string subject, std::vector<offer> offers)
      : task_(task),
        device_(device_context::of(task)),

        subject_(std::move(subject)),
        offers_(std::move(offers)) {}

  launcher_ptr make() {
    const program_options& options = task_.options;
    key_ = text({subject_, options.tf32 ? ", tf32" : "", options.deterministic ? ", deterministic" : "",
                 ", workspace limit ", std::to_string(options.workspace_limit), ", path ",
                 static_cast<int>(options.conv.path), ", wishes ",
                 axes_of(code_of(options.conv.forward), code_of(options.conv.backward_data),
                         code_of(options.conv.backward_filter))});
    tuning_file* file = device_.tuning();
    const std::string known = device_.tuned.contains(key_) ? device_.tuned[key_]
                              : file != nullptr            ? file->find(key_)
                                                           : "";
    launcher_ptr chosen = known.empty() ? launcher_ptr() : first(known);
    const char* reason = " (timed before)";
    if (!chosen && !known.empty() && file != nullptr) {
      file->report(text({"has a stale choice, which is not used: ", known, " is not offered for ", subject_}));
    }
    // Timing picks differently from run to run, so a deterministic program goes by it only if a file keeps the result.
    if (!chosen && options.autotune && (!options.deterministic || (file != nullptr && file->is_usable()))) {
      reason = " (timed)";
      chosen = fastest();
      const bool kept = chosen && file != nullptr && file->store(key_, chosen->note);
      if (options.deterministic && !kept) chosen = {};
      if (chosen) device_.tuned[key_] = chosen->note;
    }
    if (!chosen && is_timed_briefly()) {
      kernel_cache cache(kernel_cache::default_folder());
      const std::string entry = text({"choice on ", device_.setting(), " for ", key_});
      const std::string remembered = cache.find(entry);
      if (!remembered.empty()) chosen = first(remembered);
      if (!chosen && device_.seconds_timing < most_seconds_timing && (chosen = fastest_in_brief())) {
        reason = " (timed)";
        cache.keep(entry, chosen->note);
        if (!std::exchange(device_.has_trimmed, true)) cache.trim();
      }
      if (chosen) device_.tuned[key_] = chosen->note;
    }
    if (!chosen) {
      reason = "";
      chosen = first("");
    }
    if (!chosen) refuse();
    chosen->note = text({subject_, "; ", chosen->note, reason});
    return chosen;
  }

 private:
  template <class Algorithm>
  static int code_of(const cudnn::algorithm_wish<Algorithm>& wish) {
    return 100 * static_cast<int>(wish.wanted) + static_cast<int>(wish.algorithm);
  }

  /// What `action` gives, or nothing if a library fails in it.
  template <class Action>
  std::invoke_result_t<Action> unless_failing(const Action& action) {
    try {
      return action();
    } catch (const device_error& failure) {
      if (failure_.empty()) failure_ = failure.what();
      return {};
    }
  }

  launcher_ptr build(const candidate& option, const offer& source) {
    return unless_failing([&]() -> launcher_ptr {
      launcher_ptr built = option.build();
      if (!built) return nullptr;
      if (built->workspace_bytes > task_.options.workspace_limit) {
        least_workspace_ = std::min(least_workspace_, built->workspace_bytes);
        return nullptr;
      }
      if (source.needs_trial) trial_run::require(*built, task_, text({key_, "; ", option.name}));
      built->note = option.name;
      return built;
    });
  }

  /// The first candidate that can be built, of this name if one is given.
  launcher_ptr first(const std::string& name) {
    for (const offer& source : offers_) {
      for (const candidate& option : unless_failing(source.list)) {
        if (!name.empty() && option.name != name) continue;
        if (launcher_ptr built = build(option, source)) return built;
      }
    }
    return nullptr;
  }

  /// Without `.autotune`, a step is timed if it is large enough for its candidates to differ.
  [[nodiscard]] bool is_timed_briefly() const {
    constexpr int64_t least_elements = 1 << 16;
    int64_t elements = 0;
    for (const span<const geometry> layouts : {task_.in, task_.out}) {
      for (const geometry& layout : layouts) elements += layout.size();
    }
    return !task_.options.deterministic && !device_.is_for_one_call && elements >= least_elements;
  }

  [[nodiscard]] double seconds_spent() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  /// Null if there is no memory for it.
  launcher_ptr fastest_in_brief() try {
    launcher_ptr best = fastest();
    device_.seconds_timing += seconds_spent();
    return best;
  } catch (const memory_error&) {
    return nullptr;
  }

  /// The offers take turns, so that each has its first candidates timed however soon the time is up.
  launcher_ptr fastest() {
    struct turn {
      const offer& source;
      candidates list;
      size_t next = 0;
    };
    stopwatch clock(task_);
    launcher_ptr best;
    float best_time = std::numeric_limits<float>::infinity();
    for (const bool last_resort : {false, true}) {
      std::vector<turn> turns;
      for (const offer& source : offers_) {
        if (!best && source.last_resort == last_resort) turns.push_back({source, unless_failing(source.list)});
      }
      for (int round = 0; round < offer{}.most_timed && !is_time_up(round, best_time); ++round) {
        for (turn& own : turns) {
          launcher_ptr built;
          const int most = own.source.is_compiled && !task_.options.autotune ? 1 : own.source.most_timed;
          while (!built && round < most && own.next < own.list.size()) built = build(own.list[own.next++], own.source);
          // Within the noise of the clock, the earlier one stays.
          const float time = built ? clock.time(*built) - own.source.credit : best_time;
          if (!(time < 0.99F * best_time)) continue;
          best_time = time;
          best = std::move(built);
        }
      }
    }
    return best;
  }

  /// A step gets more time the longer it takes itself.
  [[nodiscard]] bool is_time_up(int round, float best_milliseconds) const {
    return !task_.options.autotune && round >= 2 && seconds_spent() > 0.02 + 0.4 * best_milliseconds;
  }

  [[noreturn]] void refuse() const {
    if (least_workspace_ == std::numeric_limits<size_t>::max()) {
      const std::string message = last_message();
      if (!failure_.empty()) fail<device_error>({"no engine or algorithm can do ", subject_, ": ", failure_});
      fail<device_error>({"no engine or algorithm that the options allow can do ", subject_,
                          message.empty() ? "" : "; cuDNN says: ", message});
    }
    fail<device_error>({"workspace_limit is ", task_.options.workspace_limit, " bytes, but at least ", least_workspace_,
                        " are needed for ", subject_});
  }

  /// For all plans of a program, unless it asks for `.autotune`.
  static constexpr double most_seconds_timing = 5;

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const problem& task_;
  device_context& device_;

  std::string subject_;
  std::vector<offer> offers_;
  std::string key_;      ///< the subject and the options that bear on it
  std::string failure_;  ///< the first
  size_t least_workspace_ = std::numeric_limits<size_t>::max();
};

}  // namespace tenon::detail::gpu
