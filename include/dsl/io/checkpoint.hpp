#pragma once

#include "../data/batches.hpp"
#include "../ops/quantized/compact_weights.hpp"
#include "../optim/schedule.hpp"
#include "loading.hpp"
#include "stored_keys.hpp"

namespace tenon {
namespace detail {

/// One part of a run, with its type erased. At most one of the three pointers is set.
struct checkpoint_part {
  template <class Part>
  static checkpoint_part of(const Part& part);

  const char* kind = "";
  vector<named_variable> keys{};
  optimizer_ledger* ledger = nullptr;
  const char* rule_name = "";
  batch_position* batches = nullptr;
  rate_schedule* schedule = nullptr;
};

template <class Part>
checkpoint_part checkpoint_part::of(const Part& part) {
  checkpoint_part made;
  if constexpr (Holds<Part, batch_position>) {
    made.batches = const_cast<batch_position*>(&access::contents(part));
  } else if constexpr (Holds<Part, optimizer_ledger>) {
    made = {"optimizer", {}, const_cast<optimizer_ledger*>(&access::contents(part)), Part::rule_name};
    made.keys.push_back({"grad_norm", access::contents(part.grad_norm), &typeid(float)});
    made.keys.push_back({"loss_scale", access::contents(part.loss_scale), &typeid(float)});
  } else if constexpr (std::derived_from<Part, rate_schedule>) {
    made.schedule = const_cast<Part*>(&part);
  } else if constexpr (Holds<Part, variable_ptr>) {
    made.kind = "value";
    made.keys.push_back({"", variables_of(part)[0].subject, &typeid(element_t<Part>)});
  } else {
    static_assert(Reflected<Part> || Chain<Part> || ListsItself<Part> || Sequence<Part>,
                  "checkpoint: a part is a module, an optimiser, a schedule, batches, a state or a parameter; keep a "
                  "number in a state");
    made = {"model", keys_of(part)};
  }
  return made;
}

void write_checkpoint(const std::filesystem::path& path, std::initializer_list<checkpoint_part> parts);
void read_checkpoint(const std::filesystem::path& path, std::initializer_list<checkpoint_part> parts,
                     const compact_kernels& kernels);

}  // namespace detail

/// Saves the random state and these parts of a run: modules, optimisers, schedules, `batches`, states and parameters.
/// A file that was there stays whole until the new one is.
template <class... Parts>
void save_checkpoint(const std::filesystem::path& path, const Parts&... parts) {
  detail::write_checkpoint(path, {detail::checkpoint_part::of(parts)...});
}

/// Restores them, so that the run goes on as the saved one did. Parts of one kind come in the order in which they were
/// saved. If anything is wrong, it throws file_error and changes nothing.
template <class... Parts>
void load_checkpoint(const std::filesystem::path& path, Parts&... parts) {
  static_assert(!(std::is_const_v<Parts> || ...), "load_checkpoint: a part is const");
  detail::while_loading(path, [&] {
    detail::read_checkpoint(path, {detail::checkpoint_part::of(parts)...},
                            detail::compact_kernels_for<detail::type_list<Parts...>>);
  });
}

}  // namespace tenon
