#pragma once

#include "../../portable/row_norm_terms.hpp"
#include "../device/packets.hpp"

// A warp takes a row, whose later passes come from the cache. A row is whole packets of `Lanes`.
namespace tenon::detail {
namespace gpu {

inline constexpr int row_warps = block_threads / warp_threads;

/// Calls `function(packet's place in the row, its place in the tensor)` for this thread's packets of a row.
template <int Lanes, class Function>
__device__ void along_row(int64_t row, int64_t columns, Function function) {
  const int64_t count = columns / Lanes;
  for (int64_t place = threadIdx.x % warp_threads; place < count; place += warp_threads) {
    function(place, row * count + place);
  }
}

template <class Number>
__device__ Number row_mean(Number own, int64_t columns) {
  return lane_sum(own, warp_threads) / static_cast<Number>(columns);
}

template <class T, int Lanes>
__global__ void __launch_bounds__(block_threads) normalise_rows(const __grid_constant__ row_norm_terms<T> terms) {
  using number = computed<T>;
  await_inputs();
  const auto input = [&](int64_t place) {
    packet<T, Lanes> own = load<Lanes>(terms.x, place);
    if (terms.term == nullptr) return own;
    const packet<T, Lanes> other = load<Lanes>(terms.term, place);
    for_lanes<Lanes>([&](int lane) { own.items[lane] = T(number(own.items[lane]) + number(other.items[lane])); });
    return own;
  };
  for (int64_t row = grid_position() / warp_threads; row < terms.rows; row += grid_size() / warp_threads) {
    number origin = 0;
    number mean = 0;
    if (terms.centres) {
      origin = input(row * (terms.columns / Lanes)).items[0];
      along_row<Lanes>(row, terms.columns, [&](int64_t /*column*/, int64_t place) {
        for (const number item : input(place).items) mean += item - origin;
      });
      mean = row_mean(mean, terms.columns);
    }
    number spread = 0;
    along_row<Lanes>(row, terms.columns, [&](int64_t /*column*/, int64_t place) {
      for (const number item : input(place).items) spread += (item - origin - mean) * (item - origin - mean);
    });
    const number inverse = 1 / std::sqrt(row_mean(spread, terms.columns) + terms.eps);
    if (terms.statistics != nullptr && threadIdx.x % warp_threads == 0) {
      terms.statistics[2 * row] = mean;
      terms.statistics[2 * row + 1] = inverse;
    }
    along_row<Lanes>(row, terms.columns, [&](int64_t column, int64_t place) {
      packet<T, Lanes> own = input(place);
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
__device__ void differentiate_row(const row_norm_terms<T>& terms, int64_t row) {
  using number = computed<T>;
  const auto slopes = [&](int64_t column, int64_t place) {
    auto own = converted<number>(load<Lanes>(terms.dy, place));
    const auto weight = load<Lanes>(terms.weight, column);
    for_lanes<Lanes>([&](int lane) { own.items[lane] *= weight.items[lane]; });
    return own;
  };
  number shift = 0;
  number scale = 0;
  along_row<Lanes>(row, terms.columns, [&](int64_t column, int64_t place) {
    const auto slope = slopes(column, place);
    const auto x = normalised<Lanes>(terms, row, place);
    for_lanes<Lanes>([&](int lane) { shift += slope.items[lane], scale += slope.items[lane] * x.items[lane]; });
  });
  shift = terms.centres ? row_mean(shift, terms.columns) : 0;
  scale = row_mean(scale, terms.columns);
  const number inverse = terms.statistics[2 * row + 1];
  along_row<Lanes>(row, terms.columns, [&](int64_t column, int64_t place) {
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
__global__ void __launch_bounds__(block_threads)
    differentiate_rows(const __grid_constant__ row_norm_terms<T> terms, int64_t each) {
  using number = computed<T>;
  await_inputs();
  const int64_t first = blockIdx.x * each;
  const int64_t end = lesser(first + each, terms.rows);
  for (int64_t row = first + threadIdx.x / warp_threads; row < end; row += row_warps) {
    differentiate_row<Lanes>(terms, row);
  }
  const int64_t count = terms.columns / Lanes;
  for (int64_t column = threadIdx.x; terms.partial != nullptr && column < count; column += block_threads) {
    packet<number, Lanes> products{};
    packet<number, Lanes> sums{};
    for (int64_t row = first; row < end; ++row) {
      const auto dy = converted<number>(load<Lanes>(terms.dy, row * count + column));
      const auto x = normalised<Lanes>(terms, row, row * count + column);
      for_lanes<Lanes>([&](int lane) {
        products.items[lane] += dy.items[lane] * x.items[lane];
        sums.items[lane] += dy.items[lane];
      });
    }
    store(terms.partial, 2 * count * blockIdx.x + column, products);
    store(terms.partial, 2 * count * blockIdx.x + count + column, sums);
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
        each_(greater(2 * row_warps, divide_up(terms.rows, most_parts))),
        parts_(blocks_for(terms.rows, each_)) {
    if (Backward) workspace_bytes = static_cast<size_t>(2 * parts_ * terms.columns) * sizeof(computed<T>);
  }

  void run(const buffers& data) override {
    if (terms_.columns == 0) return;
    const bool wide = terms_.columns % widest_packet<T> == 0;
    if constexpr (Backward) {
      terms_.bind_backward(data);
      launch(wide ? differentiate_rows<T, widest_packet<T>> : differentiate_rows<T, 1>, {parts_}, device_.stream(),
             terms_, each_);
      if (terms_.partial == nullptr) return;
      launch(add_row_parts<T>, {blocks_for(2 * terms_.columns, warp_threads), warp_threads * warp_threads},
             device_.stream(), terms_, parts_);
    } else {
      terms_.bind_forward(data);
      launch(wide ? normalise_rows<T, widest_packet<T>> : normalise_rows<T, 1>, {blocks_for(terms_.rows, row_warps)},
             device_.stream(), terms_);
    }
  }

 private:
  static constexpr int64_t most_parts = 1024;

  row_norm_terms<T> terms_;
  device_context& device_;
  int64_t each_;
  int64_t parts_;
};

}  // namespace gpu

template <bool Centres>
struct kernel<op::row_norm<Centres>, backend::cudnn_t> : row_norm_kernel<gpu::row_norm, op::row_norm<Centres>> {};

template <>
struct kernel<op::row_norm_gradient, backend::cudnn_t> : row_norm_kernel<gpu::row_norm, op::row_norm_gradient> {};

}  // namespace tenon::detail
