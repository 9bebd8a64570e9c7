#pragma once

#include "../../portable/row_norm_terms.hpp"
#include "../device/line_team.hpp"
#include "columns.hpp"

// A team of threads takes a row, whose later passes come from its registers or the cache. A row is whole packets of
// `Lanes`.
namespace tenon::detail {
namespace gpu {

/// A thread's part in a row. Whole blocks go through their rows together, so one past the `end` is there but empty.
template <int Lanes>
struct row_share {
  __device__ row_share(const line_team& threads, int64_t first, int64_t end, int64_t columns)
      : team(threads), row(first + threadIdx.x / team.lanes), is_present(row < end), packets(columns / Lanes) {}

  /// Calls `function(packet's place in the row, its place in the tensor)` for this thread's packets.
  __device__ void along(auto function) const {
    for (int64_t place = lane(); is_present && place < packets; place += team.lanes)
      function(place, row * packets + place);
  }

  template <class Number>
  __device__ Number mean(Number own) const {
    return team.sum(own) / static_cast<Number>(packets * Lanes);
  }

  [[nodiscard]] __device__ int lane() const { return static_cast<int>(threadIdx.x) & (team.lanes - 1); }

  line_team team;
  int64_t row;
  bool is_present;
  int64_t packets;
};

/// The most packets of a row that a thread keeps in its registers.
inline constexpr int held_packets = 4;

template <class T, int Lanes, bool Holds = false>
__global__ void __launch_bounds__(most_threads)
    normalise_rows(const __grid_constant__ row_norm_terms<T> terms, line_team team) {
  using number = computed<T>;
  await_inputs();
  const auto sum_of = [](packet<T, Lanes> own, const packet<T, Lanes>& other) {
    for_lanes<Lanes>([&](int lane) { own.items[lane] = T(number(own.items[lane]) + number(other.items[lane])); });
    return own;
  };
  const auto input = [&](int64_t place) {
    const packet<T, Lanes> own = load<Lanes>(terms.x, place);
    return terms.term != nullptr ? sum_of(own, load<Lanes>(terms.term, place)) : own;
  };
  const int64_t together = blockDim.x / team.lanes;
  for (int64_t first = blockIdx.x * together; first < terms.rows; first += gridDim.x * together) {
    const row_share<Lanes> share(team, first, terms.rows, terms.columns);
    const int64_t row = share.row;
    words<T, Lanes> held[held_packets]{};
    const auto held_columns = [&](auto function) {
      for_lanes<held_packets>([&](int round) {
        const int column = share.lane() + round * team.lanes;
        if (share.is_present && column < share.packets) function(round, column);
      });
    };
    const auto along = [&](auto function) {
      if constexpr (Holds) {
        held_columns([&](int round, int column) { function(items_of<T>(held[round]), column); });
      } else {
        share.along([&](int64_t column, int64_t place) { function(input(place), column); });
      }
    };
    words<T, Lanes> others[held_packets]{};
    if constexpr (Holds) {
      held_columns([&](int round, int column) {
        held[round] = load_words<Lanes>(terms.x, row * share.packets + column);
        if (terms.term != nullptr) others[round] = load_words<Lanes>(terms.term, row * share.packets + column);
      });
    }
    const number origin = terms.centres && share.is_present ? number(input(row * share.packets).items[0]) : 0;
    if (Holds && terms.term != nullptr) {
      held_columns([&](int round, int /*column*/) {
        held[round] = same_bits<words<T, Lanes>>(sum_of(items_of<T>(held[round]), items_of<T>(others[round])));
      });
    }
    number mean = 0;
    if (terms.centres) {
      along([&](const packet<T, Lanes>& own, int64_t /*column*/) {
        for (const number item : own.items) mean += item - origin;
      });
      mean = share.mean(mean);
    }
    number spread = 0;
    along([&](const packet<T, Lanes>& own, int64_t /*column*/) {
      for (const number item : own.items) spread += (item - origin - mean) * (item - origin - mean);
    });
    const number inverse = 1 / std::sqrt(share.mean(spread) + terms.eps);
    if (terms.statistics != nullptr && share.is_present && share.lane() == 0) {
      terms.statistics[2 * row] = mean;
      terms.statistics[2 * row + 1] = inverse;
    }
    along([&](packet<T, Lanes> own, int64_t column) {
      const int64_t place = row * share.packets + column;
      if (terms.sum != nullptr) store(terms.sum, place, own);
      const auto weight = load<Lanes>(terms.weight, column);
      const auto bias = terms.bias != nullptr ? load<Lanes>(terms.bias, column) : repeated<Lanes>(number{0});
      for_lanes<Lanes>([&](int lane) {
        own.items[lane] =
            T((number(own.items[lane]) - origin - mean) * inverse * weight.items[lane] + bias.items[lane]);
      });
      store(terms.out, place, own);
    });
  }
}

/// A packet of x, less its row's mean and over its deviation.
template <int Lanes, class T>
__device__ packet<computed<T>, Lanes> normalised(const row_norm_terms<T>& terms, int64_t row, int64_t place) {
  using number = computed<T>;
  const number origin = terms.centres ? number(terms.x[row * terms.columns]) : 0;
  auto own = converted<number>(load<Lanes>(terms.x, place));
  for (number& item : own.items) item = (item - origin - terms.statistics[2 * row]) * terms.statistics[2 * row + 1];
  return own;
}

template <int Lanes, class T>
__device__ void differentiate_row(const row_norm_terms<T>& terms, const row_share<Lanes>& share) {
  using number = computed<T>;
  const int64_t row = share.row;
  const auto slopes = [&](int64_t column, int64_t place) {
    auto own = converted<number>(load<Lanes>(terms.dy, place));
    const auto weight = load<Lanes>(terms.weight, column);
    for_lanes<Lanes>([&](int lane) { own.items[lane] *= weight.items[lane]; });
    return own;
  };
  number shift = 0;
  number scale = 0;
  share.along([&](int64_t column, int64_t place) {
    const auto slope = slopes(column, place);
    const auto x = normalised<Lanes>(terms, row, place);
    for_lanes<Lanes>([&](int lane) { shift += slope.items[lane], scale += slope.items[lane] * x.items[lane]; });
  });
  shift = terms.centres ? share.mean(shift) : 0;
  scale = share.mean(scale);
  const number inverse = share.is_present ? terms.statistics[2 * row + 1] : 0;
  share.along([&](int64_t column, int64_t place) {
    const auto slope = slopes(column, place);
    const auto x = normalised<Lanes>(terms, row, place);
    packet<T, Lanes> dx = terms.term != nullptr ? load<Lanes>(terms.term, place) : packet<T, Lanes>{};
    for_lanes<Lanes>([&](int lane) {
      dx.items[lane] = T((slope.items[lane] - shift - x.items[lane] * scale) * inverse + number(dx.items[lane]));
    });
    store(terms.out, place, dx);
  });
}

/// A block takes `each` rows, and then goes down their columns for its share of the weights' gradients.
template <class T, int Lanes>
__global__ void __launch_bounds__(block_threads) differentiate_rows(const __grid_constant__ row_norm_terms<T> terms,
                                                                    line_team team, column_tiles tiles, int64_t each) {
  using number = computed<T>;
  await_inputs();
  const int64_t first = blockIdx.x * each;
  const int64_t end = lesser(first + each, terms.rows);
  for (int64_t row = first; row < end; row += block_threads / team.lanes) {
    differentiate_row(terms, row_share<Lanes>(team, row, end, terms.columns));
  }
  const int64_t count = terms.columns / Lanes;
  for (int64_t start = 0; terms.partial != nullptr && start < count; start += tiles.across) {
    const int64_t column = start + tiles.column();
    number sums[2 * Lanes]{};
#pragma unroll 2
    for (int64_t row = first + tiles.row(); tiles.has_work() && column < count && row < end; row += tiles.along) {
      const auto dy = converted<number>(load<Lanes>(terms.dy, row * count + column));
      const auto x = normalised<Lanes>(terms, row, row * count + column);
      for_lanes<Lanes>(
          [&](int lane) { sums[lane] += dy.items[lane] * x.items[lane], sums[Lanes + lane] += dy.items[lane]; });
    }
    __syncthreads();
    tiles.add_down(sums, [&](int own, int which, number total) {
      if (start + own < count)
        terms.partial[((2 * blockIdx.x + which / Lanes) * count + start + own) * Lanes + which % Lanes] = total;
    });
  }
}

/// A block adds up a warp's width of columns, and its warps share the parts.
template <class T>
__global__ void __launch_bounds__(warp_threads* warp_threads)
    add_row_parts(const __grid_constant__ row_norm_terms<T> terms, int64_t parts) {
  __shared__ double totals[warp_threads][warp_threads + 1];
  await_inputs();
  const int lane = own_lane();
  const int warp = own_warp();
  const int64_t pitch = 2 * terms.columns;
  for (int64_t first = int64_t{blockIdx.x} * warp_threads; first < pitch; first += int64_t{gridDim.x} * warp_threads) {
    double total = 0;
    for (int64_t part = warp; first + lane < pitch && part < parts; part += warp_threads) {
      total += terms.partial[part * pitch + first + lane];
    }
    __syncthreads();
    totals[lane][warp] = total;
    __syncthreads();
    total = lane_sum(totals[warp][lane], warp_threads);
    if (lane == 0 && first + warp < pitch) terms.write_gradient(first + warp, total);
  }
}

template <class T, bool Backward>
class row_norm final : public launcher {
 public:
  row_norm(const row_norm_terms<T>& terms, const problem& task)
      : terms_(terms),
        device_(device_context::of(task)),
        packets_(terms.columns / (terms.columns % widest_packet<T> == 0 ? widest_packet<T> : 1)),
        team_{lanes_for(terms.rows, packets_)},
        each_(round_up(greater(divide_up(terms.rows, most_parts), lesser(terms.rows / 256, 16) + 1),
                       divide_up(block_threads, team_.lanes))),
        parts_(blocks_for(terms.rows, each_)) {
    if (Backward) workspace_bytes = static_cast<size_t>(2 * parts_ * terms.columns) * sizeof(computed<T>);
  }

  void run(const buffers& data) override {
    if (terms_.columns == 0) return;
    const bool wide = terms_.columns % widest_packet<T> == 0;
    if constexpr (Backward) {
      terms_.bind_backward(data);
      launch(wide ? differentiate_rows<T, widest_packet<T>> : differentiate_rows<T, 1>, {parts_}, device_.stream(),
             terms_, team_, column_tiles(lesser(packets_, block_threads), block_threads), each_);
      if (terms_.partial == nullptr) return;
      launch(add_row_parts<T>, {blocks_for(2 * terms_.columns, warp_threads), warp_threads * warp_threads},
             device_.stream(), terms_, parts_);
    } else {
      terms_.bind_forward(data);
      const int threads = std::max(team_.lanes, block_threads);
      launch(!wide                                    ? normalise_rows<T, 1>
             : packets_ <= held_packets * team_.lanes ? normalise_rows<T, widest_packet<T>, true>
                                                      : normalise_rows<T, widest_packet<T>>,
             {blocks_for(terms_.rows * team_.lanes, threads), threads}, device_.stream(), terms_, team_);
    }
  }

 private:
  static constexpr int64_t most_parts = 1024;

  /// A few packets for each, but fewer where the rows alone wouldn't fill the device. Only long rows repay a barrier.
  static int lanes_for(int64_t rows, int64_t packets) {
    const int most = Backward ? block_threads : most_threads;
    if (rows * packets <= 1 << 16) return power_covering(packets, most);
    if (Backward || packets > held_packets * warp_threads)
      return power_covering(greater(lesser(divide_up(packets, 2), warp_threads), packets / 8), most);
    return power_covering(greater(divide_up(packets, held_packets), lesser(packets, 2)), most);
  }

  row_norm_terms<T> terms_;
  device_context& device_;
  int64_t packets_;  ///< in a row
  line_team team_;
  int64_t each_;
  int64_t parts_;
};

}  // namespace gpu

template <bool Centres>
struct kernel<op::row_norm<Centres>, backend::cudnn_t> : row_norm_kernel<gpu::row_norm, op::row_norm<Centres>> {};

template <>
struct kernel<op::row_norm_gradient, backend::cudnn_t> : row_norm_kernel<gpu::row_norm, op::row_norm_gradient> {};

}  // namespace tenon::detail
