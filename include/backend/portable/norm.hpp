#pragma once

#include "../../dsl/ops/norm.hpp"
#include "moments.hpp"

namespace tenon::detail {

/// Turns the lines' sums into their factors. An item is one statistic, of a group of lines.
///
/// The mean is rounded to give the centre, and what that loses goes into the shift.
template <class T>
struct norm_factors {
  using number = computed<T>;

  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    for (; first < end; ++first) {
      if (terms.dy == nullptr) {
        forward(first);
        continue;
      }
      if (first * terms.group < terms.size.outer * terms.size.inner) backward(first);
      if (first < terms.size.inner && has_weight_gradients()) weight_gradients(first);
    }
  }

  [[nodiscard]] TENON_HOST_DEVICE bool has_weight_gradients() const { return dweight != nullptr || dbias != nullptr; }
  [[nodiscard]] TENON_HOST_DEVICE double count() const { return static_cast<double>(terms.size.length * terms.group); }

  [[nodiscard]] TENON_HOST_DEVICE double weight_of(int64_t line) const {
    return weight != nullptr ? weight[line % terms.size.inner] : 1;
  }

  [[nodiscard]] TENON_HOST_DEVICE double mean_of(int64_t line) const {
    return terms.origin(line / terms.size.inner, line % terms.size.inner) +
           sums[line].first / static_cast<double>(terms.size.length);
  }

  /// The sum of dy * (x - mean).
  [[nodiscard]] TENON_HOST_DEVICE double product_of(int64_t line) const {
    const double centre = terms.mean[line / terms.group];
    return sums[line].second - (centre - static_cast<number>(centre)) * sums[line].first;
  }

  TENON_HOST_DEVICE void forward(int64_t item) const {
    const int64_t first = item * terms.group;
    const int64_t end = first + terms.group;
    double centre = 0;
    double spread = 0;
    if (how.kind == norm_kind::given_statistics) {
      centre = given_mean[item];
      spread = given_variance[item];
    } else if (terms.size.length > 0) {
      for (int64_t line = first; line < end; ++line) centre += mean_of(line);
      centre = how.kind == norm_kind::rms ? 0 : centre / static_cast<double>(terms.group);
      for (int64_t line = first; line < end; ++line) {
        const double offset = mean_of(line) - centre;
        spread += (terms.squares(sums[line]) + static_cast<double>(terms.size.length) * offset * offset) / count();
      }
    }
    if (mean != nullptr) mean[item] = centre;
    if (variance != nullptr) variance[item] = spread;
    const double deviation = std::sqrt(spread + how.eps);
    for (int64_t line = first; line < end; ++line) {
      set(line, centre, weight_of(line) / deviation, bias != nullptr ? bias[line % terms.size.inner] : 0);
    }
  }

  TENON_HOST_DEVICE void backward(int64_t item) const {
    const int64_t first = item * terms.group;
    const double inverse = 1 / std::sqrt(variance[item] + how.eps);
    double shift = 0;
    double scale = 0;
    for (int64_t line = first; how.kind != norm_kind::given_statistics && line < first + terms.group; ++line) {
      if (how.kind != norm_kind::rms) shift -= weight_of(line) * sums[line].first * inverse / count();
      scale -= weight_of(line) * product_of(line) * inverse * inverse * inverse / count();
    }
    for (int64_t line = first; line < first + terms.group; ++line) {
      set(line, terms.mean[item], scale, shift);
      factors.gain[line] = static_cast<number>(weight_of(line) * inverse);
    }
  }

  TENON_HOST_DEVICE void weight_gradients(int64_t column) const {
    two_sums total{0, 0};
    for (int64_t line = column; terms.size.length > 0 && line < terms.size.outer * terms.size.inner;
         line += terms.size.inner) {
      total.first += sums[line].first;
      total.second += product_of(line) / std::sqrt(variance[line / terms.group] + how.eps);
    }
    if (dbias != nullptr) dbias[column] = static_cast<number>(total.first);
    if (dweight != nullptr) dweight[column] = static_cast<number>(total.second);
  }

  TENON_HOST_DEVICE void set(int64_t line, double centre, double scale, double shift) const {
    factors.centre[line] = static_cast<number>(centre);
    factors.scale[line] = static_cast<number>(scale);
    factors.shift[line] = static_cast<number>(shift - (centre - static_cast<number>(centre)) * scale);
  }

  /// Of the workspace: each line's sums and factors.
  static size_t bytes_for(const reduction_extents& size) {
    return bytes_for_sums(size) + 4 * static_cast<size_t>(round_up(size.outer * size.inner, 16)) * sizeof(number);
  }

  /// Returns the rest of the workspace.
  void* bind(const buffers& data, bool is_backward) {
    const int64_t pitch = round_up(terms.size.outer * terms.size.inner, 16);
    sums = static_cast<two_sums*>(data.workspace);
    auto* const first = reinterpret_cast<number*>(sums + pitch);
    number* const own = gives_factors ? data.output<number>() : first;
    factors = {own, own + pitch, own + 2 * pitch, first + 3 * pitch};
    terms.x = data.input<T>(0);
    if (how.affine) weight = data.input<number>(is_backward ? 4 : 1);
    if (is_backward) {
      terms.dy = data.input<T>(1);
      terms.mean = data.input<double>(2);
      variance = static_cast<double*>(data.in[3]);
      dweight = how.affine ? data.output<number>(1) : nullptr;
      dbias = how.affine ? data.output<number>(2) : nullptr;
    } else {
      bias = how.affine ? data.input<number>(2) : nullptr;
      mean = data.output<double>(1);
      variance = data.output<double>(2);
    }
    if (!is_backward && how.kind == norm_kind::given_statistics) {
      given_mean = data.input<number>(how.affine ? 3 : 1);
      given_variance = data.input<number>(how.affine ? 4 : 2);
    }
    return first + 4 * pitch;
  }

  [[nodiscard]] bool needs_sums() const { return how.kind != norm_kind::given_statistics || has_weight_gradients(); }

  /// Through given statistics the gradient doesn't depend on x, even an infinite one.
  void end_of_sums() {
    if (terms.dy != nullptr && how.kind == norm_kind::given_statistics) terms.x = nullptr;
  }

  normalisation how;
  line_terms<T> terms;
  bool gives_factors = false;  ///< the output is the centres, scales and shifts, for a fused region to apply
  two_sums* sums = nullptr;
  line_factors<number> factors{};
  const number* weight = nullptr;
  const number* bias = nullptr;
  const number* given_mean = nullptr;
  const number* given_variance = nullptr;
  double* mean = nullptr;
  double* variance = nullptr;
  number* dweight = nullptr;
  number* dbias = nullptr;
};

/// Either direction is two passes over the data, with the factors worked out between them.
template <class T, class Tag, class Passes = line_passes<T, Tag>>
class norm_launcher final : public launcher {
 public:
  [[TENON_COLD]] norm_launcher(const normalisation& how, bool backward, const problem& task, int64_t plane = 0)
      : job_{how, {how.extents_of(task.in[0].extents), how.group_of(task.in[0].extents)}},
        backward_(backward),
        epilogue_(task.epilogue),
        lines_(job_.terms.size.outer * job_.terms.size.inner),
        passes_(task, job_.terms.size),
        statistics_(task, {1, greater(lines_ / job_.terms.group, backward ? job_.terms.size.inner : 0), 32}) {
    job_.terms.plane = plane;
    job_.gives_factors = task.fuses("factors");
    workspace_bytes = norm_factors<T>::bytes_for(job_.terms.size) + passes_.scratch_bytes();
  }

  void run(const buffers& data) override {
    void* const scratch = job_.bind(data, backward_);
    const bool has_data = lines_ > 0 && job_.terms.size.length > 0;
    if (has_data && job_.needs_sums()) passes_.sum(job_.terms, job_.sums, scratch);
    statistics_(job_);
    job_.end_of_sums();
    if (has_data && !job_.gives_factors) passes_.apply(job_.terms, job_.factors, epilogue_, data.output<T>());
  }

 private:
  norm_factors<T> job_;
  bool backward_;
  epilogue epilogue_;
  int64_t lines_;
  Passes passes_;
  grid<Tag> statistics_;
};

template <norm_span Span, bool Backward, class Tag>
struct kernel<op::any_norm<Span, Backward>, Tag>
    : arranged<std::conditional_t<Span == norm_span::last_axes, row_major, channels_last>> {
  template <class X>
  static launcher_ptr prepare(const op::any_norm<Span, Backward>& op, const problem& task) {
    return new norm_launcher<element_t<X>, Tag>(op.how, Backward, task);
  }
};

}  // namespace tenon::detail
