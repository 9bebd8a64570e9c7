#pragma once

#include "checkpoint.hpp"
#include "load.hpp"
#include "save.hpp"

namespace tenon {
namespace detail {

/// The keys of a checkpoint, and what stands behind them. docs/files.md describes the format.
class checkpoint_contents {
 public:
  /// `source` is the file that will be loaded, or null for a save.
  explicit checkpoint_contents(const weight_files* source) : source_(source) {
    const auto position = static_cast<int64_t>(random_stream::global().position.load());
    random_ = add_numbers("random", {}, &position);
  }

  [[TENON_COLD]] void add(const checkpoint_part& part) {
    if (part.batches != nullptr) return add_batches(*part.batches);
    if (part.schedule != nullptr) return add_schedule(*part.schedule);
    const std::string prefix = next(part.kind);
    if (part.ledger != nullptr) {
      facts[prefix] = part.rule_name;
      add_optimizer(prefix, *part.ledger);
    } else if (part.keys.empty()) {
      fail<error>({"checkpoint: ", prefix, " has no parameter or state; numbers and tensors are not saved"});
    }
    for (const named_variable& key : part.keys) {
      check_not_moved(key.subject);
      keys.push_back({text({prefix, key.name.empty() ? "" : ".", key.name}), key.subject, key.element});
    }
  }

  /// Reads and checks everything, and only then changes anything.
  [[TENON_COLD]] void restore(const compact_kernels& kernels) const {
    if (!source_->is_checkpoint()) source_->refuse({"it is no checkpoint; for weights alone, use load"});
    for (const auto& [key, wanted] : facts) {
      const auto found = source_->metadata.find(key);
      if (found != source_->metadata.end() && found->second != wanted) {
        source_->refuse({"its ", key, " is ", found->second, ", but this run's is ", wanted});
      }
    }
    if (source_->metadata.contains("optimizer") && !facts.contains("optimizer"))
      source_->refuse(
          {"it holds an optimiser too; pass all the parts that were saved, or for the weights alone, use load"});
    const staged_load staged(*source_, keys, {}, {&kernels});
    std::vector<batch_position> positions;
    for (const listed_batches& data : batches_) positions.push_back(position_in(staged, data));

    staged.commit(emptied_);
    for (size_t place = 0; place < positions.size(); ++place) *batches_[place].position = std::move(positions[place]);
    for (const auto& [schedule, group, base] : schedules_) {
      schedule->resume(*group, base ? *static_cast<const float*>(base->read().data) : NAN);
    }
    random_stream::global().is_chosen = true;
    random_stream::global().position = *static_cast<const std::uint64_t*>(random_->read().data);
  }

  vector<named_variable> keys;
  /// What a run must share with the one that it resumes.
  std::map<std::string, std::string> facts{{checkpoint_key, checkpoint_version}};

 private:
  struct listed_batches {
    batch_position* position;
    variable_ptr order;
    variable_ptr counts;
  };

  struct listed_schedule {
    rate_schedule* schedule;
    rate_schedule::scheduled* group;
    variable_ptr base;  ///< null if the file has none
  };

  /// "model", "model2", ...
  std::string next(const char* kind) { return ++counts_[kind] == 1 ? kind : text({kind, counts_[kind]}); }

  void add_key(const std::string& key, const variable_ptr& subject, const std::type_info* wide = &typeid(int64_t)) {
    check_not_moved(subject);
    keys.push_back({key, subject, subject->element_size == sizeof(float) ? &typeid(float) : wide});
  }

  variable_ptr add_numbers(const std::string& key, const axes& extents, const int64_t* numbers) {
    variable_ptr copy = variable::zeros(variable::role::state, extents, sizeof(int64_t));
    if (extents.product() > 0) copy->write(numbers);
    add_key(key, copy);
    return copy;
  }

  [[TENON_COLD]] void add_optimizer(const std::string& prefix, optimizer_ledger& ledger) {
    if (source_ == nullptr && ledger.peers && ledger.peers->ranks > 1 && ledger.has_pending()) {
      fail<error>({"checkpoint: between accumulate and step each rank has gradients of its own; save after the step"});
    }
    for (const named_variable& each : ledger.common_states()) add_key(text({prefix, ".", each.name}), each.subject);
    for (size_t place = 0; place < ledger.entries_.size(); ++place) {
      for (const named_variable& each : ledger.states_of(place))
        add_key(text({prefix, ".", each.name}), each.subject, each.element);
      optimizer_ledger::entry& item = ledger.entries_[place];
      const std::string own = text({prefix, ".", place, ".", item.name});
      if (source_ != nullptr ? source_->find(own + ".accumulated") != nullptr : static_cast<bool>(item.accumulator)) {
        ledger.open_accumulator(item);  // an empty one changes no result, should the load fail
        add_key(own + ".accumulated", item.accumulator, item.element());
        add_key(own + ".pending", item.pending);
        if (ledger.peers && ledger.peers->rank > 0) emptied_.push_back(item.accumulator);
      } else if (item.accumulator) {
        emptied_.insert(emptied_.end(), {item.accumulator, item.pending});
      }
    }
  }

  [[TENON_COLD]] void add_schedule(rate_schedule& schedule) {
    const std::string prefix = next("schedule");
    add_key(prefix + ".steps", access::contents(schedule.steps));
    for (size_t group = 0; group < schedule.groups_.size(); ++group) {
      add_key(text({prefix, ".lr.", group}), schedule.groups_[group].rate);
      // One that starts from the optimiser's own rate goes on from that in the code, which may have been changed.
      rate_schedule::scheduled& own = schedule.groups_[group];
      const std::string key = text({prefix, ".base.", group});
      const bool has_base = source_ != nullptr ? source_->find(key) != nullptr : own.base != own.first_rate;
      schedules_.push_back(
          {&schedule, &own, has_base ? variable::zeros(variable::role::state, {}, sizeof(float)) : nullptr});
      if (!has_base) continue;
      fill_with(*schedules_.back().base, static_cast<float>(own.base));
      add_key(key, schedules_.back().base);
    }
  }

  [[TENON_COLD]] void add_batches(batch_position& position) {
    const std::string prefix = next("batches");
    facts[prefix] = position.words();
    const int64_t counts[] = {position.passes, position.taken};
    batches_.push_back({&position,
                        add_numbers(prefix + ".order", axes_of(position.order.size()), position.order.data()),
                        add_numbers(prefix + ".position", axes_of(2), &counts[0])});
  }

  [[nodiscard]] batch_position position_in(const staged_load& staged, const listed_batches& data) const {
    const auto order = staged.elements_for<int64_t>(data.order);
    const auto counts = staged.elements_for<int64_t>(data.counts);
    batch_position found{data.position->options, {order.begin(), order.end()}, counts[0], counts[1],
                         counts[1] > 0,          data.position->peers};
    bool valid = found.passes >= 0 && found.passes < max_elements && found.taken >= 0 && found.taken <= found.size();
    std::vector<bool> seen(order.size());
    for (const int64_t sample : order) {
      valid = valid && sample >= 0 && sample < std::ssize(order) && !seen[static_cast<size_t>(sample)];
      if (valid) seen[static_cast<size_t>(sample)] = true;
    }
    if (!valid) source_->refuse({"its position in the data is damaged"});
    return found;
  }

  const weight_files* source_;
  std::map<std::string, int> counts_;
  variable_ptr random_;
  std::vector<listed_batches> batches_;
  std::vector<listed_schedule> schedules_;
  std::vector<variable_ptr> emptied_;  ///< accumulators that the file lacks, or that rank 0 holds for all
};

[[TENON_COLD]] TENON_RUNTIME void write_checkpoint(const std::filesystem::path& path,
                                                   std::initializer_list<checkpoint_part> parts) {
  checkpoint_contents contents(nullptr);
  for (const checkpoint_part& part : parts) contents.add(part);
  write_safetensors(path, arrays_for(contents.keys, typeid(void), {}), json_members(contents.facts));
}

[[TENON_COLD]] TENON_RUNTIME void read_checkpoint(const std::filesystem::path& path,
                                                  std::initializer_list<checkpoint_part> parts,
                                                  const compact_kernels& kernels) {
  const weight_files file(path);
  checkpoint_contents contents(&file);
  for (const checkpoint_part& part : parts) contents.add(part);
  contents.restore(kernels);
}

}  // namespace detail
}  // namespace tenon
