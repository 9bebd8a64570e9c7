#pragma once

#include "../../dsl/ops/norms/norm.hpp"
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

  [[nodiscard]] TENON_HOST_DEVICE double weight_of(int64_t column) const {
    return weight != nullptr ? weight[column] : 1;
  }

  /// `share` is 1 over the length.
  [[nodiscard]] TENON_HOST_DEVICE double mean_of(int64_t outer, int64_t column, double share) const {
    return terms.origin(outer, column) + sums[outer * terms.size.inner + column].first * share;
  }

  /// The sum of dy * (x - centre).
  [[nodiscard]] TENON_HOST_DEVICE double product_of(int64_t line, double centre) const {
    return sums[line].second - (centre - static_cast<number>(centre)) * sums[line].first;
  }

  /// Calls `function(line, outer, column)` for a member's share of the lines of a statistic.
  template <class Team, class Function>
  TENON_HOST_DEVICE void each_line(int64_t item, Team team, Function function) const {
    const int64_t first = item * terms.group;
    const int64_t outer = first / terms.size.inner;
    for (int64_t line = first + team.own; line < first + terms.group; line += team.size)
      function(line, outer, line - outer * terms.size.inner);
  }

  template <class Team = alone>
  TENON_HOST_DEVICE void forward(int64_t item, Team team = {}) const {
    double centre = 0;
    double spread = 0;
    if (how.kind == norm_kind::given_statistics) {
      centre = given_mean[item];
      spread = given_variance[item];
    } else if (terms.size.length > 0) {
      const auto length = static_cast<double>(terms.size.length);
      const double share = terms.share();
      each_line(item, team,
                [&](int64_t /*line*/, int64_t outer, int64_t column) { centre += mean_of(outer, column, share); });
      centre = how.kind == norm_kind::rms ? 0 : team.sum(centre) / static_cast<double>(terms.group);
      each_line(item, team, [&](int64_t line, int64_t outer, int64_t column) {
        const double offset = mean_of(outer, column, share) - centre;
        spread += terms.squares(sums[line], share) + length * offset * offset;
      });
      spread = team.sum(spread) / count();
    }
    if (mean != nullptr && team.own == 0) mean[item] = centre;
    if (variance != nullptr && team.own == 0) variance[item] = spread;
    const double inverse = 1 / std::sqrt(spread + how.eps);
    each_line(item, team, [&](int64_t line, int64_t /*outer*/, int64_t column) {
      set(line, centre, weight_of(column) * inverse, bias != nullptr ? bias[column] : 0);
    });
  }

  template <class Team = alone>
  TENON_HOST_DEVICE void backward(int64_t item, Team team = {}) const {
    const double inverse = 1 / std::sqrt(variance[item] + how.eps);
    const double centre = terms.mean[item];
    double shift = 0;
    double scale = 0;
    if (how.kind != norm_kind::given_statistics) {
      each_line(item, team, [&](int64_t line, int64_t /*outer*/, int64_t column) {
        if (how.kind != norm_kind::rms) shift -= weight_of(column) * sums[line].first;
        scale -= weight_of(column) * product_of(line, centre);
      });
      const double share = inverse / count();
      shift = team.sum(shift) * share;
      scale = team.sum(scale) * share * inverse * inverse;
    }
    each_line(item, team, [&](int64_t line, int64_t /*outer*/, int64_t column) {
      set(line, centre, scale, shift);
      factors.gain[line] = static_cast<number>(weight_of(column) * inverse);
    });
  }

  template <class Team = alone>
  TENON_HOST_DEVICE void weight_gradients(int64_t column, Team team = {}) const {
    two_sums total{0, 0};
    for (int64_t outer = team.own; terms.size.length > 0 && outer < terms.size.outer; outer += team.size) {
      const int64_t line = outer * terms.size.inner + column;
      const int64_t item = line / terms.group;
      total.first += sums[line].first;
      total.second += product_of(line, terms.mean[item]) / std::sqrt(variance[item] + how.eps);
    }
    total = {team.sum(total.first), team.sum(total.second)};
    if (dbias != nullptr && team.own == 0) dbias[column] = static_cast<number>(total.first);
    if (dweight != nullptr && team.own == 0) dweight[column] = static_cast<number>(total.second);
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

/// The same with a team for each statistic, and then for each column's weight gradients. Where a group is only a few
/// lines, each member takes a statistic of its own.
template <class T, class Team>
struct shared_norm_factors {
  static constexpr int64_t least_shared = 4;

  /// Nothing, if no loop is long enough to share.
  static grid_extents work_for(const line_terms<T>& terms, bool is_backward) {
    const int64_t longest = greater(terms.group, is_backward ? terms.size.outer : 0);
    if (longest < least_shared) return {0};
    const int64_t members = longest > 128 ? 256 : longest > 32 ? 64 : 32;
    return {teams_for(terms, members) + (is_backward ? terms.size.inner : 0), members, 1, false, true};
  }

  TENON_HOST_DEVICE static int64_t teams_for(const line_terms<T>& terms, int64_t members) {
    const int64_t count = terms.size.outer * terms.size.inner / terms.group;
    return terms.group < least_shared ? (count + members - 1) / members : count;
  }

  TENON_HOST_DEVICE void operator()(int64_t item, int64_t member, int64_t /*end*/) const {
    const line_terms<T>& terms = job.terms;
    const Team team{member, members};
    if (const int64_t column = item - teams_for(terms, members); column >= 0) {
      if (job.has_weight_gradients()) job.weight_gradients(column, team);
    } else if (terms.group >= least_shared) {
      terms.dy == nullptr ? job.forward(item, team) : job.backward(item, team);
    } else if (item = item * members + member; item * terms.group < terms.size.outer * terms.size.inner) {
      job.backward(item);
    }
  }

  norm_factors<T> job;
  int64_t members;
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
        teams_(grid<Tag>::is_device ? shared::work_for(job_.terms, backward) : grid_extents{0}),
        statistics_(
            task, teams_.outer > 0
                      ? teams_
                      : grid_extents{1, greater(lines_ / job_.terms.group, backward ? job_.terms.size.inner : 0), 32}) {
    job_.terms.plane = plane;
    job_.gives_factors = task.fuses("factors");
    workspace_bytes = norm_factors<T>::bytes_for(job_.terms.size) + passes_.scratch_bytes();
  }

  void run(const buffers& data) override {
    void* const scratch = job_.bind(data, backward_);
    const bool has_data = lines_ > 0 && job_.terms.size.length > 0;
    if (has_data && job_.needs_sums()) passes_.sum(job_.terms, job_.sums, scratch);
    if constexpr (grid<Tag>::is_device) {
      if (teams_.outer > 0) statistics_(shared{job_, teams_.inner});
    }
    if (teams_.outer == 0) statistics_(job_);
    job_.end_of_sums();
    if (has_data && !job_.gives_factors) passes_.apply(job_.terms, job_.factors, epilogue_, data.output<T>());
  }

 private:
  using shared = shared_norm_factors<T, typename grid<Tag>::team>;

  norm_factors<T> job_;
  bool backward_;
  epilogue epilogue_;
  int64_t lines_;
  Passes passes_;
  grid_extents teams_;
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
