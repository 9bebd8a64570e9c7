#pragma once

#include "threads.hpp"

// The kernels that keep a call with bad data from changing anything.
namespace tenon::detail::gpu {

/// Makes this call skip its effects. The first thread to do so leaves the record, unless an earlier call's is still
/// there.
__device__ inline void report_index(const fault_site& site, const index_check& check, int64_t index, int64_t position) {
  if (atomicExch(site.in_this_call, 1) != 0) return;
  volatile fault_record& record = *site.record;
  if (record.filled != 0) return;
  record.wording = check.wording;
  record.index = index;
  record.position = position;
  record.bound = check.bound;
  __threadfence_system();
  record.filled = 1;
}

template <class Byte>
__global__ void restore_bytes(Byte* target, const Byte* source, int64_t count, const int* fault) {
  await_inputs();
  if (*fault == 0) return;
  for (int64_t place = grid_position(); place < count; place += grid_size()) target[place] = source[place];
}

/// Copies, in a call that has met bad data.
class restorer final : public launcher {
 public:
  restorer(device_context& device, int64_t bytes)
      : device_(device), bytes_(bytes), fault_(device.faults().in_this_call) {
    chore = chore::of(chore::restore, bytes);
  }

  void run(const buffers& data) override {
    launch(restore_bytes<std::byte>, {blocks_for(lesser(bytes_, most_threads))}, device_.stream(),
           data.output<std::byte>(), data.input<std::byte>(0), bytes_, fault_);
  }

 private:
  /// Few, since they nearly always have nothing to do.
  static constexpr int64_t most_threads = 16384;

  device_context& device_;
  int64_t bytes_;
  const int* fault_;
};

struct chore_list {
  struct item {
    const void* from;
    void* to;
    int count;
    index_check check;
  };

  chore::kinds kind;
  fault_site faults;
  item items[chore::most_joined];
};

/// A warp for each. Of the checks that fail, the first is reported.
template <class Byte>
__global__ void __launch_bounds__(chore::most_joined* warp_threads) do_chores(const __grid_constant__ chore_list all) {
  const chore_list::item& own = all.items[own_warp()];
  await_inputs();
  if (all.kind != chore::check) {
    if (all.kind != chore::copy && (*all.faults.in_this_call != 0) != (all.kind == chore::restore)) return;
    for (int place = own_lane(); place < own.count; place += warp_threads)
      static_cast<Byte*>(own.to)[place] = static_cast<const Byte*>(own.from)[place];
    return;
  }
  const auto* const indices = static_cast<const int64_t*>(own.from);
  int bad = -1;
  for (int place = own_lane(); place < own.count; place += warp_threads) {
    const bool holds = own.check.holds(indices[place]);
    static_cast<int64_t*>(own.to)[place] = holds ? indices[place] : -1;
    if (!holds && bad < 0) bad = place;
  }
  for (int turn = 0; __syncthreads_or(bad >= 0 && own_warp() >= turn) != 0; ++turn) {
    if (bad >= 0 && own_warp() == turn) report_index(all.faults, own.check, indices[bad], bad);
  }
}

/// Chore i reads input i, and writes output i.
class joined_chores final : public launcher {
 public:
  [[TENON_COLD]] joined_chores(span<const detail::chore> chores, device_context& device)
      : device_(device), count_(chores.size()) {
    all_.kind = chores[0].kind;
    if (all_.kind != chore::copy) all_.faults = device.faults();
    for (size_t place = 0; place < count_; ++place) {
      const detail::chore& own = chores[place];
      all_.items[place] = {nullptr, nullptr, static_cast<int>(own.count), {own.wording, own.bound, own.least}};
    }
    note = text({count_, " at once"});
  }

  void run(const buffers& data) override {
    for (size_t place = 0; place < count_; ++place) {
      all_.items[place].from = data.in[place];
      all_.items[place].to = data.out[place];
    }
    launch(do_chores<std::byte>, {1, static_cast<int>(count_) * warp_threads}, device_.stream(), all_);
  }

 private:
  device_context& device_;
  size_t count_;
  chore_list all_{};
};

}  // namespace tenon::detail::gpu
