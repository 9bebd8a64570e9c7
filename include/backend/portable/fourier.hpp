#pragma once

#include <cmath>
#include <numbers>

#include "../../dsl/ops/fourier.hpp"
#include "grid.hpp"

// Stockham's fast Fourier transform, for lengths whose prime factors are at most 7. Any other length n goes by
// Bluestein's method: with w[j] = exp(-pi i j^2 / n), the transform is w times the convolution of w * x with the
// conjugate of w, and a longer transform does that convolution.
namespace tenon::detail {

template <class T>
struct alignas(2 * sizeof(T)) complex_number {
  /// exp(-2 pi i part / whole)
  static complex_number turned(int64_t part, int64_t whole) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole);
    return {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))};
  }

  TENON_HOST_DEVICE complex_number operator+(complex_number other) const { return {re + other.re, im + other.im}; }
  TENON_HOST_DEVICE complex_number operator-(complex_number other) const { return {re - other.re, im - other.im}; }
  TENON_HOST_DEVICE complex_number operator*(complex_number other) const {
    return {re * other.re - im * other.im, re * other.im + im * other.re};
  }
  [[nodiscard]] TENON_HOST_DEVICE complex_number conjugate() const { return {re, -im}; }

  T re;
  T im;
};

/// One pass over a line of complex numbers.
template <class T>
struct fourier_pass {
  using number = complex_number<T>;
  enum kind_type { load, butterflies, filter, store };

  [[nodiscard]] TENON_HOST_DEVICE int64_t items() const {
    return kind == butterflies ? padded / radix : kind != store ? padded : to_signal ? length : frequencies;
  }

  /// Does some of the items. `outside` is the line of the op's input or output.
  TENON_HOST_DEVICE void run(T* outside, const number* from, number* to, int64_t first, int64_t end) const {
    const number* const chirp = padded == length ? nullptr : tables + 2 * padded;
    if (kind == butterflies) {
      radix == 4   ? combine<4>(from, to, first, end)
      : radix == 2 ? combine<2>(from, to, first, end)
      : radix == 3 ? combine<3>(from, to, first, end)
      : radix == 5 ? combine<5>(from, to, first, end)
                   : combine<7>(from, to, first, end);
    }
    // Conjugating its input and its output makes a transform go the other way.
    for (; kind == filter && first < end; ++first) to[first] = (from[first] * tables[padded + first]).conjugate();
    for (; kind == load && first < end; ++first) {
      number own{};
      if (first < (to_signal ? lesser(frequencies, length) : length)) {
        own = to_signal ? number{outside[2 * first], -outside[2 * first + 1]} : number{outside[first], 0};
        if (chirp != nullptr) own = own * chirp[first];
      }
      to[first] = own;
    }
    for (; kind == store && first < end; ++first) {
      const number own = first >= length    ? number{}
                         : chirp == nullptr ? from[first]
                                            : from[first].conjugate() * chirp[first];
      outside[to_signal ? first : 2 * first] = own.re;
      if (!to_signal) outside[2 * first + 1] = first == 0 || 2 * first == length ? 0 : own.im;
    }
  }

  /// Makes transforms of `Radix` * `done` numbers from those of `done`.
  template <int Radix>
  TENON_HOST_DEVICE void combine(const number* from, number* to, int64_t first, int64_t end) const {
    const int64_t count = padded / Radix;
    const int64_t pace = count / done;
    number roots[Radix];
    for (int power = 0; power < Radix; ++power) roots[power] = tables[power * count];
    for (int64_t phase = first % done; first < end; ++first, phase = phase + 1 < done ? phase + 1 : 0) {
      number in[Radix] = {from[first]};
      for (int part = 1; part < Radix; ++part) in[part] = from[first + part * count] * tables[part * phase * pace];
      number* const out = to + (first - phase) * Radix + phase;
      if constexpr (Radix == 2) {
        out[0] = in[0] + in[1], out[done] = in[0] - in[1];
      } else if constexpr (Radix == 4) {
        const number odd{in[1].im - in[3].im, in[3].re - in[1].re};
        out[0] = (in[0] + in[2]) + (in[1] + in[3]), out[2 * done] = (in[0] + in[2]) - (in[1] + in[3]);
        out[done] = (in[0] - in[2]) + odd, out[3 * done] = (in[0] - in[2]) - odd;
      } else {
        for (int place = 0; place < Radix; ++place) {
          number total = in[0];
          for (int part = 1; part < Radix; ++part) total = total + in[part] * roots[part * place % Radix];
          out[place * done] = total;
        }
      }
    }
  }

  int64_t length;
  int64_t padded;  ///< the length of the transforms
  int64_t frequencies;
  bool to_signal;
  const number* tables;  ///< the roots of unity, and for Bluestein's method the spectrum of its filter and then w
  kind_type kind = load;
  int radix = 1;
  int64_t done = 1;
};

/// Appends the passes of one transform.
template <class T>
[[TENON_COLD]] void list_butterflies(fourier_pass<T> pass, vector<fourier_pass<T>>& passes) {
  pass.kind = fourier_pass<T>::butterflies;
  for (const int radix : {4, 2, 3, 5, 7}) {
    for (pass.radix = radix; pass.padded / pass.done % radix == 0; pass.done *= radix) passes.push_back(pass);
  }
}

constexpr bool has_small_factors(int64_t length) {
  for (const int prime : {2, 3, 5, 7}) {
    while (length % prime == 0) length /= prime;
  }
  return length == 1;
}

[[TENON_COLD]] inline vector<complex_number<double>> fourier_tables(int64_t length, int64_t padded) {
  using number = complex_number<double>;
  const auto size = static_cast<size_t>(padded);
  vector<number> tables(length == padded ? size : 2 * size + static_cast<size_t>(length));
  for (int64_t place = 0; place < padded; ++place) tables.data()[place] = number::turned(place, padded);
  if (length == padded) return tables;
  const vector<number> lines(2 * size);
  number* from = lines.data();
  for (int64_t place = 0, square = 0; place < length; square = (square + 2 * place++ + 1) % (2 * length)) {
    const number chirp = tables.data()[2 * padded + place] = number::turned(square, 2 * length);
    from[place] = from[(padded - place) % padded] = chirp.conjugate() * number{1 / static_cast<double>(padded), 0};
  }
  vector<fourier_pass<double>> passes;
  list_butterflies<double>({padded, padded, 0, false, tables.data()}, passes);
  number* to = from + padded;
  for (const fourier_pass<double>& pass : passes) {
    pass.run(nullptr, from, to, 0, pass.items());
    std::swap(from, to);
  }
  std::memcpy(tables.data() + padded, from, size * sizeof(number));
  return tables;
}

/// On a device each pass goes over all lines. On the host a line goes through all passes, while it is in the cache.
template <class T, class Tag>
class fourier_launcher final : public launcher {
  using number = complex_number<T>;
  using pass = fourier_pass<T>;

 public:
  struct on_lines {
    TENON_HOST_DEVICE void operator()(int64_t line, int64_t first, int64_t end) const {
      own.run(outside + line * pitch, from + line * own.padded, to + line * own.padded, first, end);
    }

    pass own;
    T* outside;
    int64_t pitch;
    number* from;
    number* to;
  };

  [[TENON_COLD]] fourier_launcher(bool to_signal, const problem& task) {
    const axes& signal = (to_signal ? task.out : task.in)[0].extents;
    const axes& spectrum = (to_signal ? task.in : task.out)[0].extents;
    pass first{signal[signal.rank - 1], signal[signal.rank - 1], spectrum[spectrum.rank - 2], to_signal, nullptr};
    if (!has_small_factors(first.length)) first.padded = 2 * first.length - 1;
    while (!has_small_factors(first.padded)) ++first.padded;
    vector<number> tables;
    for (const auto& each : fourier_tables(first.length, first.padded))
      tables.push_back({static_cast<T>(each.re), static_cast<T>(each.im)});
    tables_ = new block(tables.size() * sizeof(number), task.device.where);
    copy_bytes(tables_->data, task.device.where, tables.data(), host, tables_->bytes);
    first.tables = static_cast<const number*>(tables_->data);

    list_butterflies(passes_.push_back(first), passes_);
    if (first.padded != first.length) {
      passes_.push_back(first).kind = pass::filter;
      list_butterflies(first, passes_);
    }
    passes_.push_back(first).kind = pass::store;
    lines_ = signal.product() / first.length;
    slots_ = grid<Tag>::is_device ? lines_ : lesser(lines_, 64);
    in_pitch_ = task.in[0].size() / lines_;
    out_pitch_ = task.out[0].size() / lines_;
    for (const pass& each : span<const pass>(passes_.data(), grid<Tag>::is_device ? passes_.size() : 0))
      grids_.push_back(grid<Tag>(task, {lines_, each.items()}));
    if (!grid<Tag>::is_device)
      grids_.push_back(grid<Tag>(task, {slots_, 1, 64 * first.padded * divide_up(lines_, slots_)}));
    workspace_bytes = static_cast<size_t>(2 * slots_ * first.padded) * sizeof(number);
  }

  void run(const buffers& data) override {
    if constexpr (grid<Tag>::is_device) {
      for (size_t step = 0; step < passes_.size(); ++step) grids_[step](bound(data, step, 0, 0));
    } else {
      grids_[0]([&](int64_t slot, int64_t /*first*/, int64_t /*end*/) {
        for (int64_t line = slot * lines_ / slots_; line < (slot + 1) * lines_ / slots_; ++line) {
          for (size_t step = 0; step < passes_.size(); ++step)
            bound(data, step, line, slot)(0, 0, passes_[step].items());
        }
      });
    }
  }

 private:
  /// A pass, from this line and this slot of the workspace on.
  [[nodiscard]] on_lines bound(const buffers& data, size_t step, int64_t line, int64_t slot) const {
    const int64_t padded = passes_[0].padded;
    number* const halves[] = {static_cast<number*>(data.workspace) + slot * padded,
                              static_cast<number*>(data.workspace) + (slots_ + slot) * padded};
    const int64_t pitch = step == 0 ? in_pitch_ : out_pitch_;
    return {passes_[step], static_cast<T*>(step == 0 ? data.in[0] : data.out[0]) + line * pitch, pitch,
            halves[step % 2], halves[1 - step % 2]};
  }

  shared<block> tables_;
  vector<pass> passes_;
  vector<grid<Tag>> grids_;
  int64_t lines_ = 0;
  int64_t slots_ = 0;
  int64_t in_pitch_ = 0;
  int64_t out_pitch_ = 0;
};

template <class Tag>
struct kernel<op::any_fourier, Tag> {
  template <class X>
  static launcher_ptr prepare(const op::any_fourier& op, const problem& task) {
    return new fourier_launcher<element_t<X>, Tag>(op.to_signal, task);
  }
};

}  // namespace tenon::detail
