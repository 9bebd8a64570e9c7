#pragma once

#include <cmath>
#include <numbers>

#include "../../dsl/ops/algebra/fourier.hpp"
#include "grid.hpp"

// Stockham's fast Fourier transform, for lengths whose prime factors are at most 7. Any other length n goes by
// Bluestein's method: with w[j] = exp(-pi i j^2 / n), the transform is w times the convolution of w * x with the
// conjugate of w, and a longer transform does that convolution.
namespace tenon::detail {

template <class T, int Lanes>
struct lanes_of {
  using type [[gnu::vector_size(Lanes * sizeof(T))]] = T;
};
template <class T>
struct lanes_of<T, 1> {
  using type = T;
};

/// One for each of `Lanes` lines, which the host goes through side by side in its vectors.
template <class T, int Lanes = 1>
struct alignas(Lanes > 1 ? Lanes * sizeof(T) : (std::min)(2 * sizeof(T), alignof(std::max_align_t))) complex_number {
  /// exp(-2 pi i part / whole)
  static complex_number turned(int64_t part, int64_t whole) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole);
    return {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))};
  }

  TENON_HOST_DEVICE complex_number operator+(const complex_number& z) const { return {re + z.re, im + z.im}; }
  TENON_HOST_DEVICE complex_number operator-(const complex_number& z) const { return {re - z.re, im - z.im}; }
  TENON_HOST_DEVICE complex_number operator*(complex_number<T> z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }
  [[nodiscard]] TENON_HOST_DEVICE complex_number conjugate() const { return {re, -im}; }

  typename lanes_of<T, Lanes>::type re;
  typename lanes_of<T, Lanes>::type im;
};

/// How many lines go through a transform side by side, and how they get there and back.
struct one_line {
  static constexpr int count = 1;

  template <class T>
  TENON_HOST_DEVICE static void transpose(const T* from, int64_t from_pitch, int64_t rows, int64_t columns, T* to,
                                          int64_t to_pitch) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        to[column * to_pitch + row] = from[row * from_pitch + column];
    }
  }
};

/// One pass over a line of complex numbers.
template <class T, class Lines = one_line>
struct fourier_pass {
  using number = complex_number<T, Lines::count>;
  enum kind_type { load, butterflies, filter, store };

  [[TENON_COLD]] static fourier_pass first_of(bool to_signal, const problem& task) {
    const axes& signal = (to_signal ? task.out : task.in)[0].extents;
    const axes& spectrum = (to_signal ? task.in : task.out)[0].extents;
    return {signal[signal.rank - 1], signal[signal.rank - 1], spectrum[spectrum.rank - 2], to_signal, nullptr};
  }

  [[nodiscard]] TENON_HOST_DEVICE int64_t items() const {
    return kind == butterflies ? padded / radix : kind != store ? padded : to_signal ? length : frequencies;
  }

  /// Does some of the items. `outside` is the first line of the op's input or output, and the others are `pitch` apart.
  TENON_HOST_DEVICE void run(T* outside, int64_t pitch, const number* from, number* to, int64_t first,
                             int64_t end) const {
    const complex_number<T>* const chirp = padded == length ? nullptr : tables + 2 * padded;
    if (kind == butterflies) {
      radix == 4   ? combine<4>(from, to, first, end)
      : radix == 2 ? combine<2>(from, to, first, end)
      : radix == 3 ? combine<3>(from, to, first, end)
      : radix == 5 ? combine<5>(from, to, first, end)
                   : combine<7>(from, to, first, end);
    }
    // Conjugating its input and its output makes a transform go the other way.
    for (; kind == filter && first < end; ++first) to[first] = (from[first] * tables[padded + first]).conjugate();
    if (kind == load) take_in(outside, pitch, chirp, to, first, end);
    if (kind == store) give_out(from, chirp, outside, pitch, first, end);
  }

  TENON_HOST_DEVICE void take_in(const T* outside, int64_t pitch, const complex_number<T>* chirp, number* to,
                                 int64_t first, int64_t end) const {
    const int64_t parts = to_signal ? 2 : 1;
    const int64_t present = lesser(end, to_signal ? lesser(frequencies, length) : length);
    if (first < present) {
      Lines::transpose(outside + parts * first, pitch, Lines::count, parts * (present - first),
                       reinterpret_cast<T*>(to + first), 2 / parts * Lines::count);
    }
    for (; first < end; ++first) {
      const number own = first >= present ? number{} : to_signal ? to[first].conjugate() : number{to[first].re, {}};
      to[first] = chirp != nullptr && first < present ? own * chirp[first] : own;
    }
  }

  TENON_HOST_DEVICE void give_out(const number* from, const complex_number<T>* chirp, T* outside, int64_t pitch,
                                  int64_t first, int64_t end) const {
    const int64_t parts = to_signal ? 1 : 2;
    for (number some[Lines::count]; first < end; first += Lines::count) {
      const int64_t count = lesser(Lines::count, end - first);
      for (int64_t place = first; place < first + count; ++place) {
        number& own = some[place - first];
        own = place >= length ? number{} : chirp == nullptr ? from[place] : from[place].conjugate() * chirp[place];
        if (place == 0 || 2 * place == length) own.im = number{}.im;
      }
      Lines::transpose(reinterpret_cast<const T*>(some), 2 / parts * Lines::count, parts * count, Lines::count,
                       outside + parts * first, pitch);
    }
  }

  /// Makes transforms of `Radix` * `done` numbers from those of `done`.
  template <int Radix>
  TENON_HOST_DEVICE void combine(const number* from, number* to, int64_t first, int64_t end) const {
    const int64_t count = padded / Radix;
    const int64_t pace = count / done;
    complex_number<T> roots[Radix];
    for (int power = 0; power < Radix; ++power) roots[power] = tables[power * count];
    for (int64_t phase = first % done; first < end; ++first, phase = phase + 1 < done ? phase + 1 : 0) {
      number in[Radix];
      in[0] = from[first];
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
          for (int part = 1, power = place; part < Radix; ++part, power += place - (power + place < Radix ? 0 : Radix))
            total = total + in[part] * roots[power];
          out[place * done] = total;
        }
      }
    }
  }

  int64_t length;
  int64_t padded;  ///< the length of the transforms
  int64_t frequencies;
  bool to_signal;
  const complex_number<T>*
      tables;  ///< the roots of unity, and for Bluestein's method the spectrum of its filter and then w
  kind_type kind = load;
  int radix = 1;
  int64_t done = 1;
};

/// Appends the passes of one transform.
template <class Pass>
[[TENON_COLD]] void list_butterflies(Pass pass, vector<Pass>& passes) {
  pass.kind = Pass::butterflies;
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
  list_butterflies<fourier_pass<double>>({padded, padded, 0, false, tables.data()}, passes);
  number* to = from + padded;
  for (const fourier_pass<double>& pass : passes) {
    pass.run(nullptr, 0, from, to, 0, pass.items());
    std::swap(from, to);
  }
  std::memcpy(tables.data() + padded, from, size * sizeof(number));
  return tables;
}

/// On a device each pass goes over all lines. On the host a line goes through all passes, while it is in the cache.
template <class T, class Tag, class Lines = one_line>
class fourier_launcher final : public launcher {
  using number = complex_number<T, Lines::count>;
  using pass = fourier_pass<T, Lines>;

 public:
  struct on_lines {
    TENON_HOST_DEVICE void operator()(int64_t line, int64_t first, int64_t end) const {
      own.run(outside + line * pitch, pitch, from + line * own.padded, to + line * own.padded, first, end);
    }

    pass own;
    T* outside;
    int64_t pitch;
    number* from;
    number* to;
  };

  [[TENON_COLD]] fourier_launcher(bool to_signal, const problem& task) {
    pass first = pass::first_of(to_signal, task);
    if (!has_small_factors(first.length)) first.padded = 2 * first.length - 1;
    while (!has_small_factors(first.padded)) ++first.padded;
    vector<complex_number<T>> tables;
    for (const auto& each : fourier_tables(first.length, first.padded))
      tables.push_back({static_cast<T>(each.re), static_cast<T>(each.im)});
    tables_ = new block(tables.size() * sizeof(tables[0]), task.device.where);
    copy_bytes(tables_->data, task.device.where, tables.data(), host, tables_->bytes);
    first.tables = static_cast<const complex_number<T>*>(tables_->data);

    list_butterflies(passes_.push_back(first), passes_);
    if (first.padded != first.length) {
      passes_.push_back(first).kind = pass::filter;
      list_butterflies(first, passes_);
    }
    passes_.push_back(first).kind = pass::store;
    lines_ = (to_signal ? task.out : task.in)[0].size() / first.length;
    slots_ = grid<Tag>::is_device ? lines_ : lesser(lines_ / Lines::count, 32);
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
        // A slot's last lanes overlap those before them.
        const int64_t end = (slot + 1) * lines_ / slots_;
        for (int64_t line = slot * lines_ / slots_; line < end; line += Lines::count) {
          for (size_t step = 0; step < passes_.size(); ++step)
            bound(data, step, lesser(line, end - Lines::count), slot)(0, 0, passes_[step].items());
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
