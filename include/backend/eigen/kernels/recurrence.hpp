#pragma once

#include "../../../dsl/ops/sequences/recurrence.hpp"
#include "../gemm/matmul.hpp"
#include "../threads/lockstep.hpp"

namespace tenon::detail {
namespace cpu {
inline namespace TENON_DETAIL_SIMD {

/// What both passes know of a sequence.
struct sequence_walk {
  /// The time of a pass's step number `step`.
  [[nodiscard]] int64_t time(int64_t step) const { return backwards ? steps - 1 - step : step; }
  [[nodiscard]] bool reaches(int64_t sample, int64_t at) const { return lengths == nullptr || at < lengths[sample]; }

  int64_t batch;
  int64_t steps;
  bool backwards;
  const int64_t* lengths = nullptr;
};

/// Copies `count` elements, or writes zeros if `from` is null. It does nothing if `to` is.
template <class T>
void copy_or_clear(const T* from, T* to, int64_t count) {
  if (to == nullptr) return;
  const size_t bytes = static_cast<size_t>(count) * sizeof(T);
  from != nullptr ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
}

template <class T>
T* row_of(T* rows, int64_t row, int64_t width) {
  return rows != nullptr ? rows + row * width : nullptr;
}

/// Row-major [rows, depth] times a matrix [depth, columns] with these strides.
template <class T, int64_t Columns>
launcher_ptr step_product(int64_t rows, int64_t depth, int64_t columns, const axes& strides, epilogue how,
                          const problem& task) {
  return matmul<T>::template make<like_columns<T>(Columns)>(
      {laid_out<row_major>(axes_of(rows, depth)), {axes_of(depth, columns), strides}}, false,
      {task.in, task.out, how, task.options, task.device}, false);
}

inline void run_product(launcher& product, void* rows, void* packed, void* out) {
  void* const in[] = {rows, packed};
  product.run({in, &out, nullptr});
}

/// At each step, a piece of work is a few samples by a panel of units: the tiles of all its gates, and then the cell,
/// while those are still in L1.
template <class T, class Op>
class recurrence final : public launcher {
  using rule = cell_rule<Op::cell>;

 public:
  [[TENON_COLD]] recurrence(const Op& op, const problem& task)
      : op_(op),
        walk_{task.in[0].extents[0], task.in[0].extents[1], op.reverse},
        panels_(tile_for<T, Op::static_hidden>(op.hidden), op.hidden),
        one_row_(row_kernel_for<T, Op::static_hidden>(op.hidden)),
        // With few samples the time goes into reading the weights.
        threads_(task.options, rule::gates * op_.hidden * op_.size * (walk_.batch + 7) / products_per_work),
        row_blocks_(walk_.batch, panels_.rows),
        shares_(panels_.count * row_blocks_.count, divide_up(panels_.count * row_blocks_.count, threads_.size())),
        rounds_(threads_, shares_.count),
        gate_bytes_(static_cast<size_t>(panels_.count * rule::gates * panels_.width * op_.size) * sizeof(T)) {
    if (op_.projects) {
      projection_ =
          step_product<T, Op::static_size>(walk_.batch, op_.hidden, op_.size, axes_of(1, op_.hidden), epilogue{}, task);
    }
    packed_input = Op::weight_hh;
    packs_next_too = op_.projects;
    packed_bytes = gate_bytes_ + (op_.projects ? projection_->packed_bytes : 0);
    workspace_bytes = static_cast<size_t>(2 * walk_.batch * (op_.size + op_.hidden)) * sizeof(T);
    note = text({panels_.note(), ", ", threads_.size(), " threads"});
    signature = text({"gates, ", panels_.note(), op_.projects ? projection_->signature : ""});
  }

  void pack(const buffers& data) override {
    threads_.share(panels_.count * rule::gates, [&](int64_t item, int /*member*/) {
      panels_.pack(item / rule::gates, data.input<T>(0) + item % rule::gates * op_.hidden * op_.size, op_.size, 1,
                   op_.size, data.output<T>() + item * panels_.width * op_.size);
    });
    void* const rest = data.output<std::byte>() + gate_bytes_;
    if (op_.projects) projection_->pack({data.in + 1, &rest, nullptr});
  }

  void run(const buffers& data) override {
    walk_.lengths = data.input<int64_t>(Op::lengths);
    states_ = static_cast<T*>(data.workspace);
    c_ = states_ + 2 * walk_.batch * op_.size;
    unprojected_ = c_ + walk_.batch * op_.hidden;
    copy_or_clear(data.input<T>(Op::h0), h_before(0), walk_.batch * op_.size);
    copy_or_clear(data.input<T>(Op::c0), c_, walk_.batch * op_.hidden);
    const int rounds = op_.projects ? 2 : 1;
    rounds_.run(rounds * walk_.steps, [&](int64_t round, int64_t share) {
      const int64_t step = round / rounds;
      if (round % rounds == 1) return share == 0 ? project(data, step) : void();
      // To and fro, so that the weights last used are the first wanted.
      for (int64_t done = 0; done < shares_.size(share); ++done) {
        const int64_t piece = step % 2 == 0 ? shares_.first(share) + done : shares_.end(share) - 1 - done;
        advance(data, step, piece / row_blocks_.count, piece % row_blocks_.count);
      }
    });
    copy_or_clear(h_before(walk_.steps), data.output<T>(Op::h), walk_.batch * op_.size);
    copy_or_clear(c_, data.output<T>(Op::c), walk_.batch * op_.hidden);
  }

 private:
  [[nodiscard]] T* h_before(int64_t step) const { return states_ + step % 2 * walk_.batch * op_.size; }

  void advance(const buffers& data, int64_t step, int64_t panel, int64_t row_block) const {
    const int64_t time = walk_.time(step);
    const T* const old = h_before(step);
    T* const outputs = op_.projects ? unprojected_ : h_before(step + 1);
    const int64_t first = row_blocks_.first(row_block);
    const int64_t width = panels_.width;
    T sums[most_tile_rows * rule::gates * panels<T>::widest];  // [rows, gates, width]
    const T* const weights = data.input<T>(Op::weight_hh) + panel * rule::gates * width * op_.size;
    if (row_blocks_.size(row_block) == 1) {
      one_row_({old + first * op_.size, 1, op_.size, weights, rule::gates, sums});
    } else {
      for (int gate = 0; gate < rule::gates; ++gate) {
        panels_.multiply({old + first * op_.size, rows_.data(), row_blocks_.size(row_block), one_segment, op_.size, 1,
                          weights + gate * width * op_.size, width, sums + gate * width, places_.data()});
      }
    }
    for (int64_t sample = first; sample < row_blocks_.end(row_block); ++sample) {
      if (!walk_.reaches(sample, time)) continue;
      const T* const gates = data.input<T>(Op::gates) + (sample * walk_.steps + time) * rule::gates * op_.hidden;
      const T* const bias = data.input<T>(Op::bias_hh);
      T* const saved = row_of(data.output<T>(Op::saved), sample * walk_.steps + time, rule::saved * op_.hidden);
      sweep<T>(panels_.columns_in(panel), [&]<class V>(V zero, int64_t column) {
        const int64_t unit = panel * panels_.width + column;
        V in[rule::gates];
        V own[rule::gates];
        V kept[rule::saved];
        for (int gate = 0; gate < rule::gates; ++gate) {
          in[gate] = load<V>(gates + gate * op_.hidden + unit);
          own[gate] = load<V>(sums + ((sample - first) * rule::gates + gate) * width + column);
          if (bias != nullptr) own[gate] = own[gate] + load<V>(bias + gate * op_.hidden + unit);
        }
        const int64_t cell = sample * op_.hidden + unit;
        V h = Op::cell == cell_kind::gru ? load<V>(old + cell) : zero;
        V c = load<V>(c_ + cell);
        rule::forward(in, own, h, c, kept);
        store(h, outputs + cell);
        store(c, c_ + cell);
        for (int place = 0; saved != nullptr && place < rule::saved; ++place) {
          store(kept[place], saved + place * op_.hidden + unit);
        }
      });
    }
    for (int64_t sample = first; !op_.projects && sample < row_blocks_.end(row_block); ++sample) {
      publish(data, step, sample, panel * panels_.width, panels_.columns_in(panel));
    }
  }

  void project(const buffers& data, int64_t step) const {
    run_product(*projection_, unprojected_, static_cast<std::byte*>(data.in[Op::weight_hh]) + gate_bytes_,
                h_before(step + 1));
    for (int64_t sample = 0; sample < walk_.batch; ++sample) {
      publish(data, step, sample, 0, op_.size);
      const int64_t time = walk_.time(step);
      copy_or_clear(walk_.reaches(sample, time) ? unprojected_ + sample * op_.hidden : nullptr,
                    row_of(data.output<T>(Op::unprojected), sample * walk_.steps + time, op_.hidden), op_.hidden);
    }
  }

  /// Writes `count` numbers of a sample's h to the outputs. Past its length those are zero, and h stands still.
  void publish(const buffers& data, int64_t step, int64_t sample, int64_t first, int64_t count) const {
    const bool moves = walk_.reaches(sample, walk_.time(step));
    const T* const old = h_before(step) + sample * op_.size + first;
    T* const next = h_before(step + 1) + sample * op_.size + first;
    const int64_t place = (sample * walk_.steps + walk_.time(step)) * op_.size + first;
    copy_or_clear<T>(moves ? next : nullptr, data.output<T>(Op::y) + place, count);
    copy_or_clear(moves ? old : nullptr, row_of(data.output<T>(Op::previous), place, 1), count);
    if (!moves) copy_or_clear(old, next, count);
  }

  Op op_;
  sequence_walk walk_;
  panels<T> panels_;
  row_kernel<T> one_row_;
  vector<int64_t> rows_ = multiples(most_tile_rows, op_.size);
  vector<int64_t> places_ = multiples(most_tile_rows, rule::gates* panels_.width);
  team threads_;
  pieces row_blocks_;
  pieces shares_;
  lockstep rounds_;
  size_t gate_bytes_;
  launcher_ptr projection_;
  T* states_ = nullptr;  ///< h before and after a step, in turns
  T* c_ = nullptr;
  T* unprojected_ = nullptr;
};

/// At each step, from the last: the cells' derivatives, and then a product that carries them back to h.
template <class T, class Op>
class recurrence_gradient final : public launcher {
  using rule = cell_rule<Op::cell>;

 public:
  [[TENON_COLD]] recurrence_gradient(const Op& op, const problem& task)
      : op_(op),
        walk_{task.in[0].extents[0], task.in[0].extents[1], !op.reverse},
        threads_(task.options, 4 * walk_.batch * gate_rows()),
        back_(step_product<T, Op::static_size>(walk_.batch, gate_rows(), op_.size, axes_of(op_.size, 1), {.adds = true},
                                               task)) {
    if (op_.projects) {
      unproject_ = step_product<T, Op::static_hidden>(walk_.batch, op_.size, op_.hidden, axes_of(op_.hidden, 1),
                                                      epilogue{}, task);
    }
    packed_input = Op::weight_hh;
    packs_next_too = op_.projects;
    packed_bytes = back_->packed_bytes + (op_.projects ? unproject_->packed_bytes : 0);
    workspace_bytes = static_cast<size_t>(walk_.batch * (op_.size + 2 * op_.hidden + gate_rows())) * sizeof(T);
  }

  void pack(const buffers& data) override {
    void* const rest = data.output<std::byte>() + back_->packed_bytes;
    back_->pack(data);
    if (op_.projects) unproject_->pack({data.in + 1, &rest, nullptr});
  }

  void run(const buffers& data) override {
    walk_.lengths = data.input<int64_t>(Op::lengths);
    dh_ = static_cast<T*>(data.workspace);
    dc_ = dh_ + walk_.batch * op_.size;
    d_own_ = dc_ + walk_.batch * op_.hidden;
    T* const d_unprojected = d_own_ + walk_.batch * gate_rows();
    copy_or_clear(data.input<T>(Op::dh), dh_, walk_.batch * op_.size);
    copy_or_clear(data.input<T>(Op::dc), dc_, walk_.batch * op_.hidden);
    for (int64_t step = 0; step < walk_.steps; ++step) {
      const int64_t time = walk_.time(step);
      for (int64_t sample = 0; sample < walk_.batch; ++sample) gather(data, sample, time);
      if (op_.projects) {
        run_product(*unproject_, dh_, static_cast<std::byte*>(data.in[Op::weight_hh]) + back_->packed_bytes,
                    d_unprojected);
      }
      threads_.share(walk_.batch, [&](int64_t sample, int /*member*/) {
        derive(data, sample, time, op_.projects ? d_unprojected : dh_);
      });
      run_product(*back_, d_own_, data.in[Op::weight_hh], dh_);
    }
    copy_or_clear(dh_, data.output<T>(Op::dh0), walk_.batch * op_.size);
    copy_or_clear(dc_, data.output<T>(Op::dc0), walk_.batch * op_.hidden);
  }

 private:
  [[nodiscard]] int64_t gate_rows() const { return rule::gates * op_.hidden; }

  /// Adds the gradient of y to that of h.
  void gather(const buffers& data, int64_t sample, int64_t time) const {
    const bool moves = walk_.reaches(sample, time);
    T* const dh = dh_ + sample * op_.size;
    if (const T* dy = row_of(data.input<T>(Op::dy), sample * walk_.steps + time, op_.size); moves && dy != nullptr) {
      sweep<T>(op_.size,
               [&]<class V>(V /*zero*/, int64_t unit) { store(load<V>(dh + unit) + load<V>(dy + unit), dh + unit); });
    }
    copy_or_clear(moves ? dh : nullptr, row_of(data.output<T>(Op::d_projected), sample * walk_.steps + time, op_.size),
                  op_.size);
  }

  void derive(const buffers& data, int64_t sample, int64_t time, T* d_outputs) const {
    const int64_t row = sample * walk_.steps + time;
    T* const d_in = data.output<T>(Op::d_in) + row * gate_rows();
    T* const d_own = d_own_ + sample * gate_rows();
    if (walk_.reaches(sample, time)) {
      const T* const saved = data.input<T>(Op::saved) + row * rule::saved * op_.hidden;
      sweep<T>(op_.hidden, [&]<class V>(V /*zero*/, int64_t unit) {
        V kept[rule::saved];
        V in[rule::gates];
        V own[rule::gates];
        for (int place = 0; place < rule::saved; ++place) kept[place] = load<V>(saved + place * op_.hidden + unit);
        const int64_t cell = sample * op_.hidden + unit;
        V dh = load<V>(d_outputs + cell);
        V dc = load<V>(dc_ + cell);
        rule::backward(kept, dh, dc, in, own);
        store(dh, d_outputs + cell);
        store(dc, dc_ + cell);
        for (int gate = 0; gate < rule::gates; ++gate) {
          store(in[gate], d_in + gate * op_.hidden + unit);
          store(own[gate], d_own + gate * op_.hidden + unit);
        }
      });
      if (op_.projects) copy_or_clear<T>(nullptr, dh_ + sample * op_.size, op_.size);
    } else {
      for (T* cleared : {d_in, d_own}) copy_or_clear<T>(nullptr, cleared, gate_rows());
    }
    copy_or_clear(d_own, row_of(data.output<T>(Op::d_own), row, gate_rows()), gate_rows());
  }

  Op op_;
  sequence_walk walk_;
  team threads_;
  launcher_ptr back_;
  launcher_ptr unproject_;
  T* dh_ = nullptr;
  T* dc_ = nullptr;
  T* d_own_ = nullptr;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace cpu

template <cell_kind Cell, int64_t Hidden, int64_t Projected>
struct kernel<op::recurrence<Cell, Hidden, Projected>, backend::eigen_t> {
  template <class T, class Op>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    return new cpu::recurrence<T, Op>(op, task);
  }
};

template <cell_kind Cell, int64_t Hidden, int64_t Projected>
struct kernel<op::recurrence_gradient<Cell, Hidden, Projected>, backend::eigen_t> {
  template <class T, class Op>
  static launcher_ptr prepare(const Op& op, const problem& task) {
    return new cpu::recurrence_gradient<T, Op>(op, task);
  }
};

template <template <cell_kind, int64_t, int64_t> class Pass, cell_kind Cell>
struct kernel<op::any_recurrence<Pass, Cell>, backend::eigen_t> : kernel<Pass<Cell, dynamic, 0>, backend::eigen_t> {};

}  // namespace tenon::detail
