#pragma once

#include "../../dsl/distributed/batch_norm.hpp"
#include "../portable/norm.hpp"
#include "../portable/running_statistics.hpp"
#include "exchange.hpp"

namespace tenon::detail {

/// The work on each channel before and after the ranks' exchange. Forward, each rank tells the others its count, and
/// each channel's mean and squared distances from that, which can be joined without cancellation. Backward they add
/// their two sums.
template <class T>
struct joint_statistics {
  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t first, int64_t end) const {
    for (; first < end; ++first) {
      if (!is_backward) {
        is_exchanged ? join(first) : tell(first);
      } else if (is_exchanged) {
        norm_factors<T> whole = own;
        whole.terms.size.length = static_cast<int64_t>(*count);
        whole.backward(first);
      } else {
        if (own.terms.size.length == 0) own.sums[first] = {0, 0};
        own.weight_gradients(first);
      }
    }
  }

  [[nodiscard]] TENON_HOST_DEVICE int64_t pitch() const { return 1 + 2 * own.terms.size.inner; }

  TENON_HOST_DEVICE void tell(int64_t channel) const {
    double* const row = told + rank * pitch();
    const bool has_data = own.terms.size.length > 0;
    if (channel == 0) row[0] = static_cast<double>(own.terms.size.length);
    row[1 + 2 * channel] = has_data ? own.mean_of(0, channel, own.terms.share()) : 0;
    row[2 + 2 * channel] = has_data ? own.terms.squares(own.sums[channel], own.terms.share()) : 0;
  }

  TENON_HOST_DEVICE void join(int64_t channel) const {
    double total = 0;
    double centre = 0;
    double squares = 0;
    for (const double* row = told; row < told + ranks * pitch(); row += pitch()) {
      if (row[0] == 0) continue;
      const double offset = row[1 + 2 * channel] - centre;
      const double share = row[0] / (total + row[0]);
      centre += offset * share;
      squares += row[2 + 2 * channel] + offset * offset * total * share;
      total += row[0];
    }
    const double spread = total > 0 ? squares / total : 0;
    if (channel == 0 && count != nullptr) *count = total;
    if (own.mean != nullptr) own.mean[channel] = centre;
    if (own.variance != nullptr) own.variance[channel] = spread;
    own.set(channel, centre, own.weight_of(channel) / std::sqrt(spread + own.how.eps),
            own.bias != nullptr ? own.bias[channel] : 0);
  }

  norm_factors<T> own;
  bool is_backward;
  int rank;
  int ranks;
  bool is_exchanged = false;
  double* told = nullptr;  ///< [ranks, pitch]
  double* count = nullptr;
};

template <class T, class Tag>
class joint_norm_launcher final : public launcher {
 public:
  [[TENON_COLD]] joint_norm_launcher(const shared<link>& peers, const normalisation& how, bool backward,
                                     const problem& task)
      : job_{{how, {how.extents_of(task.in[0].extents)}}, backward, peers->rank, peers->size},
        size_(job_.own.terms.size),
        passes_(task, size_),
        channels_(task, {1, size_.inner, 32}),
        exchange_(
            peers,
            errand_for<double>(backward ? errand::kind::reduce : errand::kind::gather,
                               text({backward ? "the gradient of " : "", "a batch norm of ", size_.inner, " channels"}),
                               backward ? 2 * size_.inner : job_.pitch()),
            task, *this),
        told_bytes_(backward ? 0 : static_cast<size_t>(round_up(peers->size * job_.pitch(), 32)) * sizeof(double)) {
    workspace_bytes = norm_factors<T>::bytes_for(size_) + told_bytes_ + passes_.scratch_bytes();
  }

  void run(const buffers& data) override {
    norm_factors<T>& own = job_.own;
    auto* const rest = static_cast<std::byte*>(own.bind(data, job_.is_backward));
    job_.told = reinterpret_cast<double*>(rest);
    job_.count = static_cast<double*>(job_.is_backward ? data.in[own.how.affine ? 5 : 4] : data.out[3]);
    if (size_.length > 0) passes_.sum(own.terms, own.sums, rest + told_bytes_);
    job_.is_exchanged = false;
    channels_(job_);
    void* const sent = job_.is_backward ? static_cast<void*>(own.sums) : job_.told;
    exchange_.run(&sent);
    job_.is_exchanged = true;
    channels_(job_);
    if (size_.length > 0) passes_.apply(own.terms, own.factors, epilogue{}, data.output<T>());
  }

 private:
  joint_statistics<T> job_;
  reduction_extents size_;
  line_passes<T, Tag> passes_;
  grid<Tag> channels_;
  exchange<Tag> exchange_;
  size_t told_bytes_;
};

template <bool Backward, class Tag>
struct kernel<op::joint_batch_norm<Backward>, Tag> : arranged<channels_last> {
  template <class T>
  static launcher_ptr prepare(const op::joint_batch_norm<Backward>& op, const problem& task) {
    return new joint_norm_launcher<T, Tag>(op.peers, op.how, Backward, task);
  }
};

template <class Tag>
struct kernel<op::joint_running_statistics, Tag> {
  template <class...>
  static launcher_ptr prepare(const op::joint_running_statistics& op, const problem& task) {
    return make_portable<Tag>(task, blend_statistics{op.momentum, 0}, {1, task.in[0].size(), 8, true});
  }
};

}  // namespace tenon::detail
