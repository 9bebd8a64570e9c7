#pragma once

#include "schedule.hpp"

namespace tenon::detail {

/// What the constant jobs of a plan leave for its other jobs. Each such job writes to a derived form of a variable, so
/// no other plan, clone or program that has the same job runs it again.
class derived_weights {
 public:
  derived_weights() = default;
  derived_weights(const derived_weights&) = delete;
  derived_weights& operator=(const derived_weights&) = delete;

  [[TENON_COLD]] ~derived_weights() {
    for (entry& each : entries_) {
      if (std::exchange(each.form, {}) && !each.sources.empty()) each.sources[0]->drop_unused_forms();
    }
  }

  /// The first `count` jobs are constant. Gives the stores that last their memory.
  [[TENON_COLD]] void adopt(span<const schedule::job> jobs, size_t count, span<schedule::store> stores,
                            span<const size_t> results, const location& where) {
    const vector<size_t> lasts(stores.size());
    for (const size_t place : results) lasts[place] = 1;
    for (size_t time = count; time < jobs.size(); ++time) {
      for (const size_t place : jobs[time].inputs) {
        if (place != schedule::none) lasts[place] = 1;
      }
    }
    const vector<size_t> writer(stores.size());  // counted from 1
    vector<std::string> keys;
    for (const schedule::job& job : span<const schedule::job>(jobs.data(), count)) {
      entry& own = entries_.push_back({});
      std::string key = job.signature;
      bool is_shared = !key.empty();
      for (size_t input = 0; input < job.inputs.size(); ++input) {
        const size_t place = job.inputs[input];
        if (place == schedule::none) continue;
        const bool is_made = writer[place] != 0;
        if (is_made) own.inputs.push_back(writer[place] - 1);
        for (const variable_ptr& source : is_made ? span<const variable_ptr>(entries_[writer[place] - 1].sources)
                                                  : span<const variable_ptr>(&stores[place].home, 1)) {
          if (source && !own.sources.contains(source)) own.sources.push_back(source);
        }
        is_shared &= !is_made || !keys[writer[place] - 1].empty();
        key += is_made ? text({"(", keys[writer[place] - 1], ")", place - jobs[writer[place] - 1].outputs[0]})
                       : text({"#", stores[place].home ? stores[place].home->serial : 0});
        key += text({"+", job.offsets[input]});
      }
      size_t bytes = 0;
      bool is_kept = false;
      for (const size_t place : job.outputs) {
        key += text({"/", place == schedule::none ? 0 : stores[place].bytes});
        if (place == schedule::none) continue;
        writer[place] = entries_.size();
        is_kept |= lasts[place] != 0;
        own.is_mirror |= stores[place].is_mirror;
        bytes += aligned_in_arena(stores[place].bytes);
      }
      keys.push_back(is_shared && key.size() <= longest_key ? key : "");
      if (!is_kept) continue;
      own.form = keys.back().empty() || own.sources.empty()
                     ? shared<variable::derived_form>(new variable::derived_form("", bytes, where))
                     : own.sources[0]->form_for(text({where.device, key}), bytes, where);
      auto* next = static_cast<std::byte*>(own.form->contents.data);
      for (const size_t place : job.outputs) {
        if (place != schedule::none)
          stores[place].elsewhere = std::exchange(next, next + aligned_in_arena(stores[place].bytes));
      }
    }
  }

  /// Runs the tasks of the forms that are out of date, and those that lead to them.
  [[TENON_COLD]] void refresh(span<const task> tasks, executor& device) const {
    const vector<size_t> is_needed(entries_.size());
    for (size_t time = entries_.size(); time-- > 0;) {
      const entry& own = entries_[time];
      if (own.form) is_needed[time] = own.form->version != own.version() ? 1 : 0;
      for (const size_t input : own.inputs) is_needed[input] |= is_needed[time];
    }
    for (size_t time = 0; time < entries_.size(); ++time) {
      const entry& own = entries_[time];
      if (!own.form) {
        if (is_needed[time] != 0) tasks[time]();
        continue;
      }
      const std::lock_guard lock(own.form->mutex);
      shared<fence>& writer = own.form->contents.writer;
      if (writer && writer != device.queued) writer->finish();
      const std::uint64_t now = own.version();
      if (is_needed[time] == 0 || own.form->version == now) continue;
      tasks[time]();
      device.submit();
      writer = device.queued;
      own.form->version = now;
    }
  }

  /// After a call, whose updates have kept them current.
  void note_mirrors(executor& device) const {
    for (const entry& own : entries_) {
      if (!own.is_mirror || !own.form) continue;
      own.form->version = own.version();
      if (own.form->contents.writer != device.queued) own.form->contents.writer = device.queued;
    }
  }

 private:
  /// A key spells out all that lies behind its form. Past this length a plan keeps the form to itself.
  static constexpr size_t longest_key = 8192;

  struct entry {
    [[nodiscard]] std::uint64_t version() const {
      std::uint64_t total = 1;
      for (const variable_ptr& source : sources) total += source->version();
      return total;
    }

    vector<size_t> inputs;  ///< earlier entries
    vector<variable_ptr> sources;
    shared<variable::derived_form>
        form;  ///< null if only constant jobs read what it makes, which then lies in the arena
    bool is_mirror = false;
  };

  vector<entry> entries_;  ///< for each constant job
};

}  // namespace tenon::detail
