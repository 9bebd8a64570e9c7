#pragma once

#include "../../../dsl/ops/sequences/recurrent_stack.hpp"
#include "../device/carver.hpp"
#include "../tuning/choice.hpp"
#include "rnn_calls.hpp"

namespace tenon::detail::gpu {

/// One of cuDNN's algorithms, made ready for a stack. The steps that pack its weights and run its two passes share it.
template <class Traits>
class rnn_plan {
 public:
  /// Some neighbouring rows of a weight, and their place in cuDNN's.
  struct piece {
    size_t weight;
    size_t from;
    size_t to;
    size_t bytes;
  };

  rnn_plan(const stack_settings& settings, const rnn_problem& given, device_context& device)
      : task(given),
        calls(device.cudnn_handle(), given),
        device_(device),
        wide_lengths_(static_cast<size_t>(given.batch)),
        lengths_(wide_lengths_.size(), static_cast<std::int32_t>(given.steps)),
        on_device_(lengths_.size() * sizeof(std::int32_t), device.where) {
    copy_bytes(on_device_.data, device.where, lengths_.data(), host, on_device_.bytes);
    for (size_t weight = 0; weight < settings.weight_count(); ++weight) find_pieces(weight, settings);
  }

  /// cuDNN wants the lengths on the host too, so this waits for the stream. A bad one has been reported already.
  const std::int32_t* lengths_from(const void* checked) {
    if (checked != nullptr) {
      device_.where.space->copy(wide_lengths_.data(), checked, wide_lengths_.size() * sizeof(int64_t),
                                device_.current());
      std::transform(wide_lengths_.begin(), wide_lengths_.end(), lengths_.begin(),
                     [](int64_t length) { return static_cast<std::int32_t>(greater(length, 1)); });
      device_.where.space->copy(on_device_.data, lengths_.data(), on_device_.bytes, device_.current());
      calls.set_lengths(lengths_.data());
    }
    return static_cast<const std::int32_t*>(on_device_.data);
  }

  [[nodiscard]] size_t bytes_for(int64_t features) const {
    return static_cast<size_t>(task.steps * task.batch * features * size_of(task.rnn.type));
  }
  [[nodiscard]] size_t x_bytes() const { return bytes_for(task.rnn.inputs); }
  [[nodiscard]] size_t y_bytes() const { return bytes_for(task.directions() * task.size()); }

  const rnn_problem task;
  rnn_calls<Traits> calls;
  std::vector<piece> pieces;
  std::string note;

 private:
  /// cuDNN numbers the input's gates, then the state's, and then the projection.
  void find_pieces(size_t weight, const stack_settings& settings) {
    const size_t kind = weight % weights_of_a_direction;
    const int count = kind == weight_hr ? 1 : gates_of(settings.cell);
    const int first = gates_of(settings.cell) * (kind == weight_hr ? 2 : kind == weight_hh || kind == bias_hh ? 1 : 0);
    const auto bytes = static_cast<size_t>(settings.extents_of(weight).product() / count * size_of(task.rnn.type));
    for (int gate = 0; gate < count && bytes > 0; ++gate) {
      // Only the distance from this address counts.
      const size_t to = calls.offset_of(static_cast<int>(weight / weights_of_a_direction), first + gate,
                                        kind == bias_ih || kind == bias_hh, on_device_.data);
      if (gate > 0 && pieces.back().to + pieces.back().bytes == to) {
        pieces.back().bytes += bytes;
      } else {
        pieces.push_back({weight, static_cast<size_t>(gate) * bytes, to, bytes});
      }
    }
  }

  device_context& device_;
  std::vector<int64_t> wide_lengths_;
  std::vector<std::int32_t> lengths_;
  block on_device_;
};

/// A plan's passes over scratch memory, to find out whether it runs, and how fast.
template <class Traits>
class rnn_trial final : public launcher {
 public:
  explicit rnn_trial(std::shared_ptr<rnn_plan<Traits>> tried) : plan(std::move(tried)) {
    carver space;
    lay_out(space);
    workspace_bytes = space.used;
  }

  void run(const buffers& data) override {
    carver space(data.workspace);
    const rnn_memory at = lay_out(space);
    plan->calls.forward(at);
    if (plan->task.training) plan->calls.backward(at);
  }

  const std::shared_ptr<rnn_plan<Traits>> plan;

 private:
  rnn_memory lay_out(carver& space) const {
    const rnn_calls<Traits>& calls = plan->calls;
    rnn_memory at{plan->lengths_from(nullptr), space.take(calls.weight_bytes), space.take(calls.work_bytes),
                  space.take(calls.reserve_bytes)};
    at.x = space.take(plan->x_bytes());
    at.y = space.take(plan->y_bytes());
    if (!plan->task.training) return at;
    at.dx = space.take(plan->x_bytes());
    at.dy = space.take(plan->y_bytes());
    at.d_weights = space.take(calls.weight_bytes);
    return at;
  }
};

/// Chooses the algorithm of a stack.
template <class Traits>
class rnn_planner {
  using algorithm = cudnn::rnn_algorithm;

 public:
  rnn_planner(const op::stack_call& call, cudnn::data_type type, cudnn::data_type compute_type, const problem& task)
      : settings_(call.settings),
        options_(task.options),
        device_(device_context::of(task)),
        problem_{
            {type, compute_type, static_cast<cudnn::rnn_cell>(settings_.cell), settings_.inputs, settings_.hidden,
             settings_.layers, settings_.directions == 2, settings_.projected, settings_.skips_input, call.has_lengths},
            task.in[0].extents[0],
            task.in[0].extents[1],
            call.uses->backward_passes > 0,
            options_.tf32} {}

  /// The same one for as long as any step of the program holds it.
  std::shared_ptr<rnn_plan<Traits>> plan() {
    std::erase_if(device_.shared_plans, [](const auto& known) { return known.second.expired(); });
    std::weak_ptr<void>& known =
        device_.shared_plans[text({to_string(problem_), settings_.has_bias ? "" : ", no bias"})];
    if (!known.expired()) return std::static_pointer_cast<rnn_plan<Traits>>(known.lock());
    const std::shared_ptr<rnn_plan<Traits>> made = options_.rnn == algorithm::automatic ? fastest() : pinned();
    known = made;
    return made;
  }

 private:
  /// cuDNN may turn an algorithm down only once it is asked to run it.
  launcher_ptr tried(algorithm chosen) const {
    rnn_problem task = problem_;
    task.rnn.algorithm = chosen;
    if (task.rnn.padded && chosen != algorithm::standard) {
      fail<device_error>({"only the standard algorithm takes samples with lengths of their own"});
    }
    const shared<rnn_trial<Traits>> trial =
        new rnn_trial<Traits>(std::make_shared<rnn_plan<Traits>>(settings_, task, device_));
    if (trial->plan->calls.work_bytes > options_.workspace_limit) {
      fail<device_error>({"workspace_limit is ", options_.workspace_limit, " bytes, but ",
                          trial->plan->calls.work_bytes, " are needed for ", to_string(task)});
    }
    if (chosen != algorithm::standard) {
      const block scratch(trial->workspace_bytes, device_.where);
      trial->run({nullptr, nullptr, scratch.data});
      check(cudaStreamSynchronize(device_.stream()), "cudaStreamSynchronize");
    }
    return trial.get();
  }

  static std::shared_ptr<rnn_plan<Traits>> plan_of(const launcher_ptr& trial, const std::string& note) {
    const std::shared_ptr<rnn_plan<Traits>>& plan = static_cast<rnn_trial<Traits>&>(*trial).plan;
    plan->note = note;
    return plan;
  }

  std::shared_ptr<rnn_plan<Traits>> pinned() const {
    try {
      return plan_of(tried(options_.rnn), text({to_string(problem_), "; ", name_of(options_.rnn)}));
    } catch (const device_error& refusal) {
      fail<device_error>({"the recurrent algorithm ", name_of(options_.rnn),
                          " is pinned, but can't run this layer: ", refusal.what()});
    }
  }

  /// They differ too much to go by a rule, so they are timed even without `autotune`. The dynamic one takes seconds to
  /// compile, and is tried only with it. In `float` the persistent ones are off by 1e-5, so they need `tf32`.
  std::shared_ptr<rnn_plan<Traits>> fastest() const {
    candidates offered;
    std::string refusal;
    const bool is_exact = problem_.rnn.type == cudnn::data_type::float32 && !options_.tf32;
    for (const algorithm each : {algorithm::standard, algorithm::persistent_static, algorithm::persistent_static_small,
                                 algorithm::persistent_dynamic}) {
      if ((each != algorithm::standard && (problem_.rnn.padded || is_exact)) ||
          (each == algorithm::persistent_dynamic && !options_.autotune)) {
        continue;
      }
      offered.push_back({name_of(each), [this, each, &refusal]() -> launcher_ptr {
                           try {
                             return tried(each);
                           } catch (const error& failure) {
                             if (each == algorithm::standard) refusal = failure.what();
                             return nullptr;
                           }
                         }});
    }
    program_options timing = options_;
    timing.autotune = offered.size() > 1;
    timing.workspace_limit = program_options{}.workspace_limit;  // a trial's workspace has its operands in it too
    // The ranking hardly depends on the number of steps, so a new one is not timed again.
    const std::string subject = text(
        {to_string(problem_.rnn), ", batch ", problem_.batch, problem_.training ? ", training" : "",
         timing.workspace_limit == options_.workspace_limit ? ""
                                                            : text({", within ", options_.workspace_limit, " bytes"})});
    try {
      const launcher_ptr best = choice({{}, {}, epilogue{}, timing, device_}, subject,
                                       {{.list = [&] { return offered; }, .needs_trial = false}})
                                    .make();
      return plan_of(best, best->note);
    } catch (const device_error&) {
      if (refusal.empty()) throw;
      fail<device_error>({refusal});
    }
  }

  stack_settings settings_;
  const program_options& options_;
  device_context& device_;
  rnn_problem problem_;
};

}  // namespace tenon::detail::gpu
