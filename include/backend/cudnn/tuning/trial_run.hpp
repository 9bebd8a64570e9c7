#pragma once

#include <mutex>
#include <set>

#include "../device/capture.hpp"
#include "scratch_operands.hpp"

namespace tenon::detail::gpu {

/// A library may accept a plan and then refuse to launch it. This finds that out while another can still be chosen.
class trial_run {
 public:
  /// Throws the library's `device_error`. `name` says all about the launcher; one that has passed isn't tried again.
  static void require(launcher& subject, const problem& task, const std::string& name) {
    const size_t key = std::hash<std::string>{}(text({task.device.where.device, " ", name}));
    if (const std::lock_guard lock(passed().mutex); passed().keys.contains(key)) return;
    if (!(task.options.cuda_graph && launches_in_capture(subject, task)) && !launches_on_scratch(subject, task)) return;
    const std::lock_guard lock(passed().mutex);
    if (passed().keys.size() >= most_remembered) passed().keys.clear();
    passed().keys.insert(key);
  }

 private:
  static constexpr size_t most_remembered = 1 << 14;

  struct record {
    std::mutex mutex;
    std::set<size_t> keys;
  };

  /// It is never destroyed, since a global's destructor may still plan.
  static record& passed() {
    static auto* const all = new record;
    return *all;
  }

  /// Nothing runs, so the operands need only distinct, aligned addresses. False if no capture held.
  static bool launches_in_capture(launcher& subject, const problem& task) {
    device_context& device = device_context::of(task);
    std::vector<void*> addresses(task.in.size() + task.out.size() + 1);
    for (size_t place = 0; place < addresses.size(); ++place) {
      addresses[place] = device.placeholder() + place * device.alignment % device_context::placeholder_bytes;
    }
    const buffers data{addresses.data(), addresses.data() + task.in.size(), addresses.back()};
    return captured(device, [&](const capture& /*recording*/) { subject.run(data); }) != nullptr;
  }

  /// False if there was no memory for it.
  static bool launches_on_scratch(launcher& subject, const problem& task) {
    try {
      scratch_operands operands(task);
      subject.run(operands.ready_for(subject));
      return true;
    } catch (const memory_error&) {
      return false;
    }
  }
};

}  // namespace tenon::detail::gpu
