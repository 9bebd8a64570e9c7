#pragma once

#include "../../portable/classification_terms.hpp"
#include "exponentials.hpp"
#include "indices.hpp"

namespace tenon::detail {
namespace gpu {

struct loss_totals {
  double loss = 0;
  double present = 0;
  unsigned long long first_bad = ~0ULL;  ///< the first sample whose label is out of range
};

/// Of all threads of the block, for its first.
__device__ inline loss_totals block_totals(const loss_totals& own) {
  __shared__ unsigned long long first_bad;
  if (threadIdx.x == 0) first_bad = ~0ULL;
  __syncthreads();
  if (own.first_bad != ~0ULL) atomicMin(&first_bad, own.first_bad);
  __syncthreads();
  const double loss = block_sum(own.loss);
  return {loss, block_sum(own.present), first_bad};
}

/// Of this block's share of the samples.
template <class T, class Label>
__device__ loss_totals add_losses(const classification_terms<T, Label>& terms) {
  __syncthreads();  // the block may just have written the losses
  loss_totals own;
  for (int64_t sample = grid_position(); sample < terms.samples; sample += grid_size()) {
    const int64_t label = terms.labels[sample];
    if (label == terms.how.ignored) continue;
    if (!terms.counts(label) && own.first_bad == ~0ULL) own.first_bad = static_cast<unsigned long long>(sample);
    own.loss += terms.losses[sample];
    own.present += terms.weights != nullptr && terms.counts(label) ? terms.weights[label] : 1;
  }
  return block_totals(own);
}

template <class T, class Label>
__device__ void conclude(const classification_terms<T, Label>& terms, const loss_totals& all,
                         const fault_site& faults) {
  if (threadIdx.x > 0) return;
  terms.conclude(all.loss, all.present);
  if (all.first_bad != ~0ULL)
    report_index(faults, terms.how.labels, terms.labels[all.first_bad], static_cast<int64_t>(all.first_bad));
}

/// One block concludes. Several leave their `parts` to another launch, which is given their count.
template <class T, class Label>
__global__ void __launch_bounds__(most_threads)
    finish_cross_entropy(classification_terms<T, Label> terms, loss_totals* parts, int64_t count, fault_site faults) {
  await_inputs();
  const loss_totals all =
      count == 0 ? add_losses(terms) : block_totals(threadIdx.x < count ? parts[threadIdx.x] : loss_totals{});
  if (gridDim.x == 1) return conclude(terms, all, faults);
  if (threadIdx.x == 0) parts[blockIdx.x] = all;
}

/// So many lanes take each sample. If there is only one block, it goes on to add up.
template <class T, class Label>
__global__ void __launch_bounds__(most_threads)
    start_cross_entropy(classification_terms<T, Label> terms, int lanes, fault_site faults) {
  using number = computed<T>;
  await_inputs();
  const int lane = static_cast<int>(threadIdx.x) % lanes;
  const int64_t per_block = blockDim.x / lanes;
  const line_team team{lanes};
  // Whole blocks stay in the loop, as their barriers require.
  for (int64_t first = blockIdx.x * per_block; first < terms.samples; first += gridDim.x * per_block) {
    const int64_t sample = first + threadIdx.x / lanes;
    const int64_t classes = sample < terms.samples ? terms.how.labels.bound : 0;
    const int64_t label = classes > 0 ? terms.labels[sample] : 0;
    running_exponentials<number> found{0, 1};
    if (terms.how.from_logits) {
      found = {};
      along_stretch(terms.x, sample * classes, (sample + 1) * classes, lane, lanes,
                    [&](int64_t /*place*/, const auto& own) { found.add(own); });
      found.rise_to(team.combined(found.peak, [](number a, number b) { return fmax(a, b); }));
      found.total = team.sum(found.total);
    }
    const bool counts = classes > 0 && terms.counts(label);
    const number shift = math::log(found.total);
    number loss = 0;
    number mass = 0;
    for (int64_t index = counts ? terms.first_target(label) + lane : 0; counts && index < terms.end_target(label);
         index += lanes) {
      mass += terms.target(index, label);
      loss += terms.target(index, label) * (shift - (number(terms.x[sample * classes + index]) - found.peak));
    }
    if (terms.how.spread_share > 0) mass = team.sum(mass), loss = team.sum(loss);
    if (lane > 0 || classes == 0) continue;
    terms.losses[sample] = counts || label == terms.how.ignored ? loss : static_cast<number>(NAN);
    terms.note(sample, found.peak, mass / found.total);
  }
  if (gridDim.x == 1) conclude(terms, add_losses(terms), faults);
}

template <class T, class Label>
__global__ void __launch_bounds__(block_threads)
    differentiate_cross_entropy(classification_terms<T, Label> terms, int lanes) {
  using number = computed<T>;
  await_inputs();
  const int64_t classes = terms.how.labels.bound;
  const number spread = terms.weights == nullptr ? terms.target(0, -1) : 0;
  for (int64_t sample = grid_position() / lanes; sample < terms.samples; sample += grid_size() / lanes) {
    const int64_t label = terms.labels[sample];
    const bool counts = terms.counts(label);
    const number peak = terms.saved[2 * sample];
    const number factor = terms.saved[2 * sample + 1];
    const number gain = terms.gain(sample);
    const auto turn = [&](int64_t place, auto own) {
      constexpr int count = sizeof own.items / sizeof(T);
      const int64_t first = place * count - sample * classes;
      const bool is_plain = terms.weights == nullptr && (label < first || label >= first + count);
      for_lanes<count>([&](int lane) {
        const number share = terms.how.from_logits ? factor * math::exp(number(own.items[lane]) - peak) : 0;
        own.items[lane] = T((counts ? share - (is_plain ? spread : terms.target(first + lane, label)) : 0) * gain);
      });
      store(terms.x, place, own);
    };
    along_stretch(terms.x, sample * classes, (sample + 1) * classes, static_cast<int>(grid_position()) & (lanes - 1),
                  lanes, turn);
  }
}

template <class T, class Label>
class cross_entropy final : public launcher {
 public:
  cross_entropy(const classification& how, bool backward, const problem& task)
      : device_(device_context::of(task)),
        terms_(how, backward, task),
        lanes_(lanes_for(terms_.samples, how.labels.bound)),
        parts_(terms_.samples < 1 << 14 ? 1 : lesser(terms_.samples / most_threads / 2, 256)),
        parts_start_(static_cast<size_t>(round_up(terms_.samples, 2)) * sizeof(computed<T>)),
        faults_(device_.faults()) {
    if (!backward) workspace_bytes = parts_start_ + static_cast<size_t>(parts_) * sizeof(loss_totals);
  }

  void run(const buffers& data) override {
    terms_.bind(data);
    cudaStream_t stream = device_.stream();
    if (terms_.backward) {
      return launch(differentiate_cross_entropy<T, Label>, {blocks_for(terms_.samples * lanes_)}, stream, terms_,
                    lanes_);
    }
    const int64_t blocks = blocks_for(terms_.samples * lanes_, most_threads);
    launch(start_cross_entropy<T, Label>, {blocks, most_threads}, stream, terms_, lanes_, faults_);
    if (blocks == 1) return;
    auto* const parts = reinterpret_cast<loss_totals*>(static_cast<std::byte*>(data.workspace) + parts_start_);
    launch(finish_cross_entropy<T, Label>, {parts_, most_threads}, stream, terms_, parts, int64_t{0}, faults_);
    if (parts_ > 1) launch(finish_cross_entropy<T, Label>, {1, most_threads}, stream, terms_, parts, parts_, faults_);
  }

 private:
  /// More than a warp only where the samples are too few to fill the device.
  static int lanes_for(int64_t samples, int64_t classes) {
    const int many = power_covering(lesser(classes / 32, (1 << 18) / greater(samples, 1)), most_threads);
    return std::max(many, power_covering(samples < 1 << 14 ? classes : classes / 8, warp_threads));
  }

  device_context& device_;
  classification_terms<T, Label> terms_;
  int lanes_;  ///< that share a sample
  int64_t parts_;
  size_t parts_start_;  ///< in the workspace, after the losses
  fault_site faults_;
};

}  // namespace gpu

template <Classifying Op>
struct kernel<Op, backend::cudnn_t> : classification_kernel<gpu::cross_entropy, Op> {};

}  // namespace tenon::detail
