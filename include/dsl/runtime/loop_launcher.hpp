#pragma once

#include "../ops/sequences/loop.hpp"
#include "../passes/pipeline.hpp"
#include "arena.hpp"
#include "schedule.hpp"

namespace tenon::detail {

/// The arguments of one step, but for their memory.
[[TENON_COLD]] inline vector<region> step_arguments(const loop_body& body, span<const geometry> in) {
  vector<region> arguments;
  for (size_t input = 0; input < in.size(); ++input) {
    axes extents;
    const int first = input >= body.carries && input < body.carries + body.sequences ? 1 : 0;
    for (int axis = first; axis < in[input].rank(); ++axis) extents.push_back(in[input].extents[axis]);
    arguments.push_back({nullptr, laid_out<row_major>(extents), body.arguments[input]->element.size});
  }
  return arguments;
}

[[TENON_COLD]] TENON_RUNTIME void infer_loop(const loop_body& body, span<const geometry> in, span<geometry> out) {
  graph step(body.arguments, body.results, {});
  infer_extents(step, step_arguments(body, in));
  for (size_t output = 0; output < out.size(); ++output) {
    const size_t result = output < step.results.size() ? output : output - step.results.size();
    axes& extents = out[output].extents = output < body.carries ? axes{} : axes_of(in[body.carries].extents[0]);
    for (const int64_t extent : step.results[result]->layout.extents) extents.push_back(extent);
  }
}

/// Plans a body like a program, and runs that for each step. What reads only invariants, as the packing of weights
/// does, runs once before them. A step works in the loop's own inputs and outputs wherever they are aligned, and else
/// on copies.
class loop_launcher final : public launcher {
 public:
  [[TENON_COLD]] loop_launcher(const shared<loop_body>& body, const problem& task)
      : body_(body), device_(task.device), steps_(task.in[body->carries].extents[0]) {
    const vector<region> arguments = step_arguments(*body, task.in);
    vector<edge> results;
    vector<axes> orders;
    for (const size_t result : needed_results(task.unread)) {
      const geometry& whole = task.out[result];
      results.push_back(body->results[result]);
      orders.push_back(row_major::order(whole.rank() - (result < body->carries ? 0 : 1)));
      outputs_.push_back(
          port_for(result, whole.size() / (result < body->carries ? 1 : greater(steps_, 1)), results.back()));
    }
    for (size_t input = 0; input < arguments.size(); ++input)
      inputs_.push_back(port_for(input, arguments[input].layout.size(), body->arguments[input]));
    is_many_calls = true;
    if (steps_ == 0) return;

    graph step(body->arguments, results, {});
    run_passes(step, {arguments, orders, task.options, device_}, nullptr);
    const schedule planned(step, task.options, device_, true);
    stores_ = planned.stores;
    const vector<size_t> is_invariant = order_jobs(planned.jobs);
    lay_out(planned.results, is_invariant);
    for (const schedule::job& job : jobs_) {
      waits |= job.kernel->waits;
      runs_alone |= job.kernel->runs_alone;
    }
    const auto per_step = static_cast<int64_t>(jobs_.size() - first_varying_);
    waits |= steps_ * per_step > most_replayed;
    note = text({steps_, " steps of ", per_step, per_step == 1 ? " kernel" : " kernels"});
  }

  void warm() override {
    for (const schedule::job& job : jobs_) job.kernel->warm();
  }

  void run(const buffers& data) override {
    auto* const scratch = static_cast<std::byte*>(data.workspace);
    for (size_t store = 0; store < stores_.size(); ++store) {
      const schedule::store& own = stores_[store];
      memory_[store] =
          static_cast<std::byte*>(own.elsewhere != nullptr ? own.elsewhere : scratch + leases_[store].offset);
    }
    for (port& input : inputs_) {
      input.now = static_cast<std::byte*>(data.in[input.place]);
      if (input.store != schedule::none && input.is_direct) memory_[input.store] = input.now;
    }
    run_jobs(0, first_varying_);
    for (int64_t done = 0; done < steps_; ++done) run_step(data, done);
    for (const port& output : outputs_) {
      if (output.place < body_->carries) output.copy(inputs_[output.place].now, data.out[output.place]);
    }
  }

 private:
  /// A longer loop is launched step by step, since a CUDA graph of it would take too long to build.
  static constexpr int64_t most_replayed = 16384;

  /// An argument or a result of the body.
  struct port {
    void copy(void* from, void* to) const {
      if (copier && from != nullptr && to != nullptr && from != to) copier->run({&from, &to, nullptr});
    }

    size_t place;   ///< among the node's inputs or outputs
    int64_t bytes;  ///< in one step
    launcher_ptr copier;
    size_t store = schedule::none;
    bool is_direct = false;    ///< the store lies in the loop's own operands, or in `spare`
    size_t spare = 0;          ///< for a carry: the first of two leases that it alternates between
    std::byte* now = nullptr;  ///< where it is in this step
  };

  [[nodiscard, TENON_COLD]] port port_for(size_t place, int64_t count, const edge& like) const {
    const geometry flat = laid_out<row_major>(axes_of(count));
    return {place, count * like->element.size,
            count > 0 ? device_.copier(flat, flat, like->element.size, false) : nullptr};
  }

  [[nodiscard]] bool is_aligned(const port& each) const {
    return static_cast<size_t>(each.bytes) % device_.alignment == 0;
  }

  /// Those that are read, and the carries that they depend on.
  [[nodiscard, TENON_COLD]] vector<size_t> needed_results(span<const size_t> unread) const {
    const vector<size_t> dropped(unread.data(), unread.size());
    vector<size_t> needed;
    vector<edge> roots;
    const auto need = [&](size_t result) {
      if (!needed.contains(result)) roots.push_back(body_->results[needed.push_back(result)]);
    };
    for (size_t result = 0; result < body_->results.size(); ++result) {
      if (!dropped.contains(result) || (result < body_->carries && !dropped.contains(body_->history_of(result))))
        need(result);
    }
    for (size_t known = 0; known != needed.size();) {
      known = needed.size();
      graph step(body_->arguments, roots, {});
      step.remove_unused();
      for (const node_ptr& each : step.nodes) {
        const auto argument = static_cast<size_t>(each->outputs[0].argument);
        if (argument < body_->carries) need(argument);
      }
    }
    return needed;
  }

  /// Puts the invariant jobs first. Marks the stores that no step changes.
  [[TENON_COLD]] vector<size_t> order_jobs(span<const schedule::job> jobs) {
    const vector<size_t> writers(stores_.size());
    for (const schedule::job& job : jobs) {
      for (const size_t store : job.outputs) {
        if (store != schedule::none) ++writers[store];
      }
    }
    vector<size_t> is_invariant;
    for (const schedule::store& store : stores_)
      is_invariant.push_back(store.home || store.argument >= static_cast<int>(body_->carries + body_->sequences) ? 1
                                                                                                                 : 0);
    vector<schedule::job> varying;
    for (const schedule::job& job : jobs) {
      bool stays = true;
      for (const size_t store : job.inputs) stays &= store == schedule::none || is_invariant[store] != 0;
      for (const size_t store : job.outputs) stays &= store == schedule::none || writers[store] == 1;
      for (const size_t store : job.outputs) {
        if (stays && store != schedule::none) is_invariant[store] = 1;
      }
      (stays ? jobs_ : varying).push_back(job);
    }
    first_varying_ = jobs_.size();
    for (const schedule::job& job : varying) jobs_.push_back(job);
    return is_invariant;
  }

  /// Finds which stores lie in the loop's operands, and packs the others into the workspace.
  [[TENON_COLD]] void lay_out(span<const size_t> results, span<const size_t> is_invariant) {
    const size_t end = jobs_.size();
    for (const schedule::store& store : stores_) leases_.push_back({store.bytes, end, 0});
    const auto touch = [&](size_t store, size_t time) {
      if (store == schedule::none) return;
      lease& item = leases_[store];
      item.first = time < item.first ? time : item.first;
      item.last = is_invariant[store] != 0 ? end : time > item.last ? time : item.last;
    };
    for (size_t time = 0; time < end; ++time) {
      for (const size_t store : jobs_[time].inputs) touch(store, time);
      for (const size_t store : jobs_[time].outputs) touch(store, time);
      touch(jobs_[time].workspace, time);
    }
    vector<size_t> is_taken(is_invariant.data(), is_invariant.size());
    for (size_t store = 0; store < stores_.size(); ++store) {
      schedule::store& own = stores_[store];
      if (own.home) own.elsewhere = own.home->current(device_.where)->contents.data;
      if (own.argument < 0) continue;
      port& input = inputs_[static_cast<size_t>(own.argument)];
      touch(input.store = store, 0);
      is_taken[store] = 1;
      input.is_direct = input.place < body_->carries || is_invariant[store] != 0 || is_aligned(input);
      if (input.is_direct) leases_[store].bytes = 0;
    }
    for (port& output : outputs_) {
      touch(output.store = results[static_cast<size_t>(&output - outputs_.data())], end);
      const bool is_carry = output.place < body_->carries;
      output.is_direct = is_taken[output.store] == 0 &&
                         stores_[output.store].bytes == static_cast<size_t>(output.bytes) &&
                         (is_carry || is_aligned(output));
      if (output.is_direct) is_taken[output.store] = 1, leases_[output.store].bytes = 0;
      output.spare = leases_.size();
      while (is_carry && leases_.size() < output.spare + 2)
        leases_.push_back({static_cast<size_t>(output.bytes), 0, end});
    }
    for (lease& item : leases_) item.first = item.first < item.last ? item.first : item.last;
    workspace_bytes = pack_arena(leases_);
    memory_ = vector<std::byte*>(stores_.size());
    size_t most = 0;
    for (const schedule::job& job : jobs_)
      most = job.inputs.size() + job.outputs.size() > most ? job.inputs.size() + job.outputs.size() : most;
    addresses_ = vector<void*>(most);
  }

  void run_step(const buffers& data, int64_t done) {
    const int64_t step = body_->reverse ? steps_ - 1 - done : done;
    const auto part = [&](void* whole, const port& each, int64_t place) {
      return whole == nullptr ? nullptr : static_cast<std::byte*>(whole) + place * each.bytes;
    };
    for (port& input : span<port>(inputs_.data(), body_->carries + body_->sequences)) {
      if (input.place >= body_->carries) {
        input.now = part(data.in[input.place], input, step);
      } else {
        input.copy(input.now, part(data.out[body_->history_of(input.place)], input, step));
      }
      if (input.store == schedule::none) continue;
      input.is_direct ? void(memory_[input.store] = input.now) : input.copy(input.now, memory_[input.store]);
    }
    for (port& output : outputs_) {
      output.now = static_cast<std::byte*>(data.out[output.place]);
      if (output.place >= body_->carries) {
        output.now = part(output.now, output, step);
      } else if (done + 1 < steps_ || output.now == nullptr) {
        // A carry whose sequence is wanted is written straight to that.
        void* const history =
            done + 1 < steps_ && is_aligned(output) ? data.out[body_->history_of(output.place)] : nullptr;
        output.now = history != nullptr ? part(history, output, step + (body_->reverse ? -1 : 1))
                                        : static_cast<std::byte*>(data.workspace) +
                                              leases_[output.spare + static_cast<size_t>(done % 2)].offset;
      }
      if (output.is_direct) memory_[output.store] = output.now;
    }
    run_jobs(first_varying_, jobs_.size());
    for (const port& output : outputs_) {
      output.copy(memory_[output.store], output.now);
      if (output.place < body_->carries) inputs_[output.place].now = output.now;
    }
  }

  void run_jobs(size_t first, size_t end) const {
    for (const schedule::job& job : span<const schedule::job>(jobs_.data() + first, end - first)) {
      const auto at = [&](size_t store, size_t offset) {
        return store == schedule::none ? nullptr : memory_[store] + offset;
      };
      size_t count = 0;
      for (; count < job.inputs.size(); ++count)
        addresses_[count] = at(job.inputs[count], count < job.offsets.size() ? job.offsets[count] : 0);
      for (const size_t store : job.outputs) addresses_[count++] = at(store, 0);
      task{job.kernel.get(),
           job.packs,
           {addresses_.data(), addresses_.data() + job.inputs.size(), at(job.workspace, 0)}}();
    }
  }

  shared<loop_body> body_;
  executor& device_;
  int64_t steps_;
  vector<port> inputs_;
  vector<port> outputs_;  ///< those that are needed
  vector<schedule::store> stores_;
  vector<lease> leases_;  ///< for each store, and then the spares
  vector<schedule::job> jobs_;
  size_t first_varying_ = 0;
  vector<std::byte*> memory_;  ///< of each store, in this step
  vector<void*> addresses_;
};

[[TENON_COLD]] TENON_RUNTIME launcher_ptr prepare_loop(const shared<loop_body>& body, const problem& task) {
  return new loop_launcher(body, task);
}

}  // namespace tenon::detail
