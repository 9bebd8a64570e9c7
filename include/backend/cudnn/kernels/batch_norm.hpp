#pragma once

#include "../../portable/norm.hpp"
#include "../conv/epilogue.hpp"
#include "../device/grid.hpp"
#include "columns.hpp"

// Batch norm over channels-last data. Either direction reads the data twice, and the second pass takes in the steps
// around it: forward a sum and a ReLU, and backward that ReLU's gradient. The first pass goes from the last pixel to
// the first, so that each starts on what the kernel before it left in the cache.
//
// The legacy path takes these kernels too: cuDNN's lose accuracy where the mean dwarfs the spread, or may overflow.
namespace tenon::detail {
namespace gpu {

template <class T>
struct batch_norm_job {
  norm_factors<T> statistics;
  column_tiles tiles;
  bounds range;
  int rounds = 1;               ///< of the second pass, for each block
  int parts = 0;                ///< of the first
  two_sums* partial = nullptr;  ///< [channels, parts]
  /// In their place, from the kernel that wrote x or dy: the number of parts, and then the sums, which forward are
  /// about 0.
  const two_sums* given = nullptr;
  const T* term = nullptr;
  std::uint8_t* gates = nullptr;  ///< a byte for each packet
  T* out = nullptr;
  T* gated = nullptr;  ///< dy after the gates, if another step wants that
};

template <int Count, class T>
__device__ packet<T, Count> through_gates(packet<T, Count> dy, unsigned open) {
#pragma unroll
  for (int lane = 0; lane < Count; ++lane) dy.items[lane] = (open >> lane & 1U) != 0 ? dy.items[lane] : T{};
  return dy;
}

/// The sums of `line_terms`, for one part of the pixels.
template <class T, int Count, bool Backward>
__global__ void __launch_bounds__(block_threads, 2) sum_channels(const __grid_constant__ batch_norm_job<T> job) {
  await_inputs();
  using number = computed<T>;
  using element = packet<T, Count>;
  constexpr int few = Backward ? 4 : 8;
  const line_terms<T>& terms = job.statistics.terms;
  const column_tiles& tiles = job.tiles;
  two_sums totals[Count]{};
  if (tiles.has_work()) {
    number origin[Count];
#pragma unroll
    for (int lane = 0; lane < Count; ++lane) {
      const int channel = tiles.column() * Count + lane;
      origin[lane] = Backward ? static_cast<number>(terms.mean[channel]) : static_cast<number>(terms.x[channel]);
    }
    const int64_t jump = int64_t{tiles.parts()} * few * tiles.along;
    for (int64_t row = terms.size.length - 1 - tiles.part() * few * tiles.along - tiles.row(); row >= 0; row -= jump) {
      // All loads go first, so that they are under way together. Those past the start repeat the first.
      element values[few];
      element slopes[few];
      unsigned open[few];
      int count = 0;
#pragma unroll
      for (int term = 0; term < few; ++term) {
        const bool present = row >= term * tiles.along;
        const int64_t place = row * tiles.columns + tiles.column() - (present ? term * tiles.along * tiles.columns : 0);
        values[term] = load<Count>(terms.x, place);
        if (Backward) slopes[term] = load<Count>(terms.dy, place);
        if (Backward) open[term] = !present ? 0 : job.gates != nullptr ? job.gates[place] : ~0U;
        count += present ? 1 : 0;
      }
#pragma unroll
      for (int lane = 0; lane < Count; ++lane) {
        const number own = Backward ? origin[lane] : static_cast<number>(values[0].items[lane]);
        number sum = 0;
        number products = 0;
#pragma unroll
        for (int term = 0; term < few; ++term) {
          const number offset = values[term].items[lane] - own;
          number factor = offset;
          if (Backward) factor = (open[term] >> lane & 1U) != 0 ? static_cast<number>(slopes[term].items[lane]) : 0;
          sum += factor;
          products += factor * offset;
        }
        if (Backward) {
          totals[lane] = {totals[lane].first + sum, totals[lane].second + products};
        } else {
          line_terms<T>::add_block(totals[lane], sum, products, double{own} - origin[lane], count);
        }
      }
    }
  }
  double own[2 * Count];
#pragma unroll
  for (int lane = 0; lane < Count; ++lane) own[2 * lane] = totals[lane].first, own[2 * lane + 1] = totals[lane].second;
  tiles.add_down(own, [&](int column, int which, double total) {
    two_sums& sums = job.partial[(int64_t{column} * Count + which / 2) * job.parts + tiles.part()];
    (which % 2 == 0 ? sums.first : sums.second) = total;
  });
}

/// A warp adds the parts of a channel, and works out its factors.
template <class T>
__global__ void settle_channels(const __grid_constant__ batch_norm_job<T> job) {
  await_inputs();
  const int lane = static_cast<int>(threadIdx.x) % warp_threads;
  for (int64_t channel = grid_position() / warp_threads; channel < job.statistics.terms.size.inner;
       channel += grid_size() / warp_threads) {
    const line_terms<T>& terms = job.statistics.terms;
    const int parts = job.given != nullptr ? *reinterpret_cast<const int*>(job.given) : job.parts;
    const two_sums* const partial = job.given != nullptr ? job.given + 1 : job.partial;
    two_sums total{0, 0};
#pragma unroll 4
    for (int part = lane; part < parts; part += warp_threads) {
      const two_sums own = partial[channel * parts + part];
      total = {total.first + own.first, total.second + own.second};
    }
    total = {lane_sum(total.first, warp_threads), lane_sum(total.second, warp_threads)};
    if (lane != 0) continue;
    if (job.given != nullptr && terms.dy == nullptr) {
      const two_sums about_zero = total;
      total = {0, 0};
      terms.add_block(total, about_zero.first, about_zero.second, -double{terms.origin(0, channel)},
                      static_cast<double>(terms.size.length));
    }
    job.statistics.sums[channel] = total;
    job.statistics(0, channel, channel + 1);
  }
}

inline constexpr int rows_at_once = 4;

template <class T, int Count, bool Backward>
__global__ void __launch_bounds__(block_threads, 2) scale_channels(const __grid_constant__ batch_norm_job<T> job) {
  await_inputs();
  using number = computed<T>;
  using element = packet<T, Count>;
  const line_terms<T>& terms = job.statistics.terms;
  const line_factors<number>& factors = job.statistics.factors;
  const column_tiles& tiles = job.tiles;
  if (!tiles.has_work()) return;
  const auto centre = load<Count>(factors.centre, tiles.column());
  const auto scale = load<Count>(factors.scale, tiles.column());
  const auto shift = load<Count>(factors.shift, tiles.column());
  const auto gain = Backward ? load<Count>(factors.gain, tiles.column()) : scale;
  const T* const second = Backward ? terms.dy : job.term;

  int64_t row = int64_t{tiles.part()} * job.rounds * rows_at_once * tiles.along + tiles.row();
  for (int round = 0; round < job.rounds && row < terms.size.length; ++round, row += rows_at_once * tiles.along) {
    words<T, Count> values[rows_at_once]{};
    words<T, Count> others[rows_at_once]{};
    unsigned open[rows_at_once];
    const auto is_present = [&](int next) { return row + next * tiles.along < terms.size.length; };
    const auto place_of = [&](int next) {
      return row * tiles.columns + tiles.column() + next * tiles.along * tiles.columns;
    };
#pragma unroll
    for (int next = 0; next < rows_at_once; ++next) {
      const int64_t place = is_present(next) ? place_of(next) : 0;
      if (!Backward || terms.x != nullptr) values[next] = load_words<Count>(terms.x, place);
      if (second != nullptr) others[next] = load_words<Count>(second, place);
      open[next] = Backward && job.gates != nullptr ? job.gates[place] : ~0U;
    }
#pragma unroll
    for (int next = 0; next < rows_at_once; ++next) {
      if (!is_present(next)) break;
      const element x = items_of<T>(values[next]);
      const element other = through_gates(items_of<T>(others[next]), open[next]);
      packet<number, Count> y;
#pragma unroll
      for (int lane = 0; lane < Count; ++lane) {
        const number own = (x.items[lane] - centre.items[lane]) * scale.items[lane] + shift.items[lane];
        y.items[lane] =
            Backward ? own + other.items[lane] * gain.items[lane] : job.range.clamp(own + other.items[lane]);
      }
      const element result = converted<T>(y);
      store(job.out, place_of(next), result);
      if (Backward && job.gated != nullptr) store(job.gated, place_of(next), other);
      if (Backward || job.gates == nullptr) continue;
      unsigned bits = 0;
#pragma unroll
      for (int lane = 0; lane < Count; ++lane)
        bits |= job.range.has_slope_at(static_cast<number>(result.items[lane])) ? 1U << lane : 0;
      job.gates[place_of(next)] = static_cast<std::uint8_t>(bits);
    }
  }
}

template <class T, bool Backward>
class batch_norm final : public launcher {
  static constexpr int lanes = std::is_same_v<T, double> ? 1 : widest_packet<T>;

 public:
  [[TENON_COLD]] batch_norm(const normalisation& how, const problem& task)
      : device_(device_context::of(task)),
        adds_(task.epilogue.adds),
        gates_(task.fuses("gates")),
        has_sums_(task.fuses("given sums")),
        inputs_(task.in.size() - (has_sums_ ? 1 : 0)),
        outputs_(task.out.size()),
        size_(how.extents_of(task.in[0].extents)),
        wide_(size_.inner % lanes == 0),
        job_{{how, {size_}}, {greater(size_.inner / (wide_ ? lanes : 1), 1), warp_threads}, bounds::of(task.epilogue)} {
    if (size_.inner > most_channels)
      fail<shape_error>({"batch_norm: the GPU takes at most ", most_channels, " channels, but got ", size_.inner});
    job_.statistics.gives_factors = task.fuses("factors");
    const column_tiles& tiles = job_.tiles;
    const int64_t blocks = 2 * device_.multiprocessors();
    const int64_t batches = divide_up(size_.length, rows_at_once * tiles.along);
    most_parts_ = lesser(divide_up(batches, 2), greater(blocks / tiles.count, 1));
    job_.rounds = static_cast<int>(greater(lesser(tiles.blocks(batches) / (4 * blocks), 4), 1));
    scaling_parts_ = divide_up(batches, job_.rounds);
    workspace_bytes =
        norm_factors<T>::bytes_for(size_) + static_cast<size_t>(size_.inner * most_parts_) * sizeof(two_sums);
    if (Backward || !gates_) return;
    opaque_output = static_cast<int>(outputs_) - 1;
    opaque_bytes = static_cast<size_t>(size_.length * tiles.columns);
  }

  void run(const buffers& data) override {
    norm_factors<T>& statistics = job_.statistics;
    job_.partial = static_cast<two_sums*>(statistics.bind(data, Backward));
    job_.out = data.output<T>();
    if (adds_) job_.term = data.input<T>(inputs_ - 1);
    if (gates_) {
      job_.gates = static_cast<std::uint8_t*>(Backward ? data.in[inputs_ - 1] : data.out[outputs_ - 1]);
      job_.gated = Backward ? data.output<T>(outputs_ - 1) : nullptr;
    }
    const bool has_data = size_.length * size_.inner > 0;
    if (has_sums_) job_.given = data.input<two_sums>(inputs_);
    job_.parts = has_data && statistics.needs_sums() && !has_sums_ ? static_cast<int>(most_parts_) : 0;
    cudaStream_t stream = device_.stream();
    if (job_.parts > 0) {
      launch(wide_ ? sum_channels<T, lanes, Backward> : sum_channels<T, 1, Backward>, {job_.tiles.blocks(job_.parts)},
             stream, job_);
    }
    launch(settle_channels<T>, {blocks_for(size_.inner * warp_threads)}, stream, job_);
    statistics.end_of_sums();
    if (has_data && !statistics.gives_factors) {
      launch(wide_ ? scale_channels<T, lanes, Backward> : scale_channels<T, 1, Backward>,
             {job_.tiles.blocks(scaling_parts_)}, stream, job_);
    }
  }

 private:
  static constexpr int64_t most_channels = 1 << 24;

  device_context& device_;
  bool adds_;
  bool gates_;
  bool has_sums_;  ///< after its other inputs
  size_t inputs_;
  size_t outputs_;
  reduction_extents size_;
  bool wide_;
  batch_norm_job<T> job_;
  int64_t most_parts_ = 0;
  int64_t scaling_parts_ = 0;
};

}  // namespace gpu

template <bool Backward>
struct kernel<op::any_norm<norm_span::batch, Backward>, backend::cudnn_t> : arranged<channels_last> {
  template <class X>
  static launcher_ptr prepare(const op::any_norm<norm_span::batch, Backward>& op, const problem& task) {
    return new gpu::batch_norm<element_t<X>, Backward>(op.how, task);
  }
};

}  // namespace tenon::detail
