#pragma once

#include <array>
#include <map>
#include <optional>

#include "../descriptors/data_type.hpp"
#include "../tuning/candidate.hpp"
#include "graph_api.hpp"

namespace tenon::detail::gpu::graph {

/// Of the tensors in memory, whose ids count from 1. Null for one that the graph doesn't have.
using operand_addresses = std::array<void*, 15>;

/// What running a graph of operations takes, besides the graph.
struct graph_use {
  std::string subject;  ///< all that it computes
  const char* prefix;   ///< of its engines' names
  cudnn::data_type input_type;
  std::function<operand_addresses(const buffers&)> find;
  /// Engines that are compiled at run time take up to seconds to plan. They are offered only if there is this place for
  /// equal steps to share them.
  std::map<std::string, std::weak_ptr<void>>* compiled = nullptr;
  size_t scratch_bytes = 0;  ///< at the start of the workspace, for `find` to hand out
  std::span<const int64_t> faulty_engines{};
};

/// A finalized plan. Its addresses are bound on the first run, and again only if they change.
template <class Traits>
class planned_graph final : public launcher {
 public:
  planned_graph(cudnnHandle_t library, graph_use use, std::shared_ptr<object<Traits>> plan)
      : library_(library), use_(std::move(use)), plan_(std::move(plan)) {
    workspace_bytes = use_.scratch_bytes +
                      static_cast<size_t>(plan_->template get<int64_t>(attribute::plan_workspace, type::int64).at(0));
  }

  void run(const buffers& data) override {
    const operand_addresses addresses = use_.find(data);
    if (!pack_ || addresses != bound_ || data.workspace != bound_workspace_) {
      std::vector<int64_t> ids;
      std::vector<void*> present;
      for (size_t place = 0; place < addresses.size(); ++place) {
        if (addresses[place] == nullptr) continue;
        present.push_back(addresses[place]);
        ids.push_back(static_cast<int64_t>(place) + 1);
      }
      void* const rest = static_cast<std::byte*>(data.workspace) + use_.scratch_bytes;
      pack_ = object<Traits>(kind::variant_pack, use_.subject)
                  .template set_all<int64_t>(attribute::pack_ids, type::int64, ids)
                  .template set_all<void*>(attribute::pack_pointers, type::pointer, present)
                  .set(attribute::pack_workspace, type::pointer, rest)
                  .finalize();
      bound_ = addresses;
      bound_workspace_ = data.workspace;
    }
    plan_->execute(library_, *pack_);
  }

 private:
  cudnnHandle_t library_;
  graph_use use_;
  std::shared_ptr<object<Traits>> plan_;
  std::optional<object<Traits>> pack_;
  operand_addresses bound_{};
  void* bound_workspace_ = nullptr;
};

/// Whether an engine computes what the options promise. The note STRICT_NAN_PROP is not asked for: only the slowest
/// engine has it, while the others' ReLU passes NaN on too, as the pointwise descriptor tells it to.
inline bool is_faithful(const std::vector<numerical_note>& notes, cudnn::data_type input_type,
                        const program_options& options) {
  const auto noted = [&](numerical_note note) { return std::find(notes.begin(), notes.end(), note) != notes.end(); };
  const bool rounds = input_type == cudnn::data_type::float32 && noted(numerical_note::tensor_core);
  const bool inexact =
      noted(numerical_note::down_converts_inputs) || noted(numerical_note::reduced_precision_reduction);
  const bool mixes_windows = noted(numerical_note::fft) || noted(numerical_note::winograd) ||
                             noted(numerical_note::winograd_tile_4) || noted(numerical_note::winograd_tile_6) ||
                             noted(numerical_note::winograd_tile_13);
  return !inexact && !mixes_windows && (options.tf32 || !rounds) &&
         !(options.deterministic && noted(numerical_note::nondeterministic));
}

template <class Traits>
int64_t number_of(const object<Traits>& engine) {
  return engine.template get<int64_t>(attribute::engine_index, type::int64).at(0);
}

template <class Traits>
std::string name_of(const object<Traits>& config, const object<Traits>& engine) {
  constexpr size_t most_knobs = 64;
  std::vector<std::pair<int, int64_t>> knobs;
  for (const object<Traits>& knob : config.get(attribute::config_knobs, kind::knob_choice, most_knobs)) {
    knobs.emplace_back(knob.template get<int>(attribute::knob_type, type::knob_type).at(0),
                       knob.template get<int64_t>(attribute::knob_value, type::int64).at(0));
  }
  std::sort(knobs.begin(), knobs.end());
  std::string name = text({"engine ", number_of(engine)});
  for (const auto& [knob, setting] : knobs) name += text({" k", knob, "=", setting});
  return name;
}

/// The engines that cuDNN suggests.
template <class Traits>
candidates engines_for(cudnnHandle_t library, const std::optional<object<Traits>>& operations, const graph_use& use,
                       const program_options& options, heuristics_mode mode) {
  constexpr size_t most_notes = 32;
  if (!operations) return {};
  object<Traits> heuristics(kind::heuristics, use.subject);
  if (!heuristics.set(attribute::heuristics_graph, *operations)
           .set(attribute::heuristics_mode, type::heuristics_mode, mode)
           .try_finalize()) {
    return {};
  }

  candidates result;
  const size_t count = heuristics.count(attribute::heuristics_results);
  if (count == 0) return result;
  for (const object<Traits>& config : heuristics.get(attribute::heuristics_results, kind::engine_config, count)) {
    const object<Traits> engine = config.get(attribute::config_engine, kind::engine, 1).at(0);
    if (std::ranges::count(use.faulty_engines, number_of(engine)) > 0) continue;
    const auto habits =
        engine.template get<behaviour_note>(attribute::engine_behaviour_notes, type::behaviour_note, most_notes);
    if (use.compiled == nullptr &&
        std::find(habits.begin(), habits.end(), behaviour_note::runtime_compilation) != habits.end())
      continue;
    if (!is_faithful(
            engine.template get<numerical_note>(attribute::engine_numerical_notes, type::numerical_note, most_notes),
            use.input_type, options)) {
      continue;
    }
    const std::string name = text({use.prefix, name_of(config, engine)});
    result.push_back(
        {name, [=]() -> launcher_ptr {
           std::weak_ptr<void> unshared;
           std::weak_ptr<void>& known = use.compiled != nullptr ? (*use.compiled)[text({use.subject, name})] : unshared;
           auto plan = std::static_pointer_cast<object<Traits>>(known.lock());
           if (!plan) {
             plan = std::make_shared<object<Traits>>(kind::plan, use.subject);
             plan->set(attribute::plan_handle, type::handle, library).set(attribute::plan_config, config);
             // An engine may refuse with any status; the next one is then tried.
             if (plan->finalize_quietly() != CUDNN_STATUS_SUCCESS) return nullptr;
             known = plan;
           }
           return new planned_graph<Traits>(library, use, plan);
         }});
  }
  return result;
}

}  // namespace tenon::detail::gpu::graph
