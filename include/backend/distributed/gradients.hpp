#pragma once

#include "../../dsl/distributed/gradients.hpp"
#include "../../dsl/runtime/arena.hpp"
#include "../portable/clearing.hpp"
#include "exchange.hpp"

namespace tenon::detail {

/// Its one item goes before the sum of `totals`, and again after it. Those are the samples, and the ranks that have met
/// bad data on a GPU: if one skips its update, all must.
struct batch_share {
  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t /*first*/, int64_t /*end*/) const {
    if (!is_summed) {
      totals[0] = samples;
      totals[1] = fault != nullptr ? *fault : 0;
      return;
    }
    if (fault != nullptr && totals[1] > 0) *fault = 1;
    const double share = (!averages ? 1 : samples > 0 ? samples / totals[0] : 0) * (scale != nullptr ? *scale : 1);
    if (element.size == sizeof(double)) {
      *static_cast<double*>(seed) = share;
    } else if (element.size == sizeof(float)) {
      *static_cast<float*>(seed) = static_cast<float>(share);
    } else if (is_half) {
      *static_cast<float16*>(seed) = float16(share);
    } else {
      *static_cast<bfloat16*>(seed) = bfloat16(share);
    }
  }

  double samples;
  bool averages;
  element_kind element;
  bool is_half;
  int* fault;
  bool is_summed = false;
  double* totals = nullptr;
  const float* scale = nullptr;
  void* seed = nullptr;
};

template <class Tag>
struct kernel<op::share_of_batch, Tag> {
  static void arrange(span<geometry> /*in*/, span<geometry> /*out*/) {}

  class sharing final : public launcher {
   public:
    sharing(const op::share_of_batch& op, const problem& task)
        : body_{static_cast<double>(op::samples_in(task.in[1])), op.averages, task.elements[3],
                task.elements[3].exponent == kind_of<float16>.exponent, op.peers->fault_flag(task.device)},
          one_(task, {}),
          sum_(op.peers, errand_for<double>(errand::kind::reduce, "the start of a backward pass", 2), task, *this) {
      workspace_bytes = 2 * sizeof(double);
    }

    void run(const buffers& data) override {
      batch_share body = body_;
      body.totals = static_cast<double*>(data.workspace);
      body.scale = data.input<float>(2);
      body.seed = data.out[0];
      one_(body);
      sum_.run(&data.workspace);
      body.is_summed = true;
      one_(body);
    }

   private:
    batch_share body_;
    grid<Tag> one_;
    exchange<Tag> sum_;
  };

  template <class>
  static launcher_ptr prepare(const op::share_of_batch& op, const problem& task) {
    return new sharing(op, task);
  }
};

/// The gradients lie side by side, and the gaps that align them are treated alike.
template <class Tag>
class bucket_launcher : public launcher {
 public:
  explicit bucket_launcher(const problem& task)
      : clear_(
            plan_clearing<Tag>(task, op::samples_in(task.in[0]) == 0 ? count_of(task) * int64_t{sizeof(float)} : 0)) {
    is_many_calls = true;
  }

  static int64_t count_of(const problem& task) {
    int64_t count = 0;
    for (const geometry& each : task.out) count += round_up(each.size(), arena_alignment / sizeof(float));
    return count;
  }

  void run(const buffers& data) override { clear_->run(data); }

 private:
  launcher_ptr clear_;
};

/// All ranks must lay a gradient out alike, whatever their kernels. A GPU's give a filter's channels-last, and its
/// update takes it so.
template <class Tag>
struct bucket_arrangement {
  static void arrange(span<geometry> /*in*/, span<geometry> out) {
    for (geometry& each : out) {
      const bool turned = std::is_same_v<Tag, backend::cudnn_t> && each.rank() == 4;
      each = turned ? laid_out<channels_last>(each.extents) : laid_out<row_major>(each.extents);
    }
  }
};

template <class Tag>
struct kernel<op::own_gradients, Tag> : bucket_arrangement<Tag> {
  template <class>
  static launcher_ptr prepare(const op::own_gradients& /*op*/, const problem& task) {
    return new bucket_launcher<Tag>(task);
  }
};

template <class Tag>
struct kernel<op::sum_gradients<true>, Tag> : bucket_arrangement<Tag> {
  class starting final : public bucket_launcher<Tag> {
   public:
    starting(const shared<link>& peers, const errand& job, const problem& task)
        : bucket_launcher<Tag>(task), sum_(peers, job, task, *this), is_read_at_once_(task.options.check_finite) {}

    void run(const buffers& data) override {
      bucket_launcher<Tag>::run(data);
      is_read_at_once_ ? sum_.run(data.out) : sum_.start(data.out);
    }

   private:
    exchange<Tag> sum_;
    bool is_read_at_once_;
  };

  template <class>
  static launcher_ptr prepare(const op::sum_gradients<true>& op, const problem& task) {
    const int64_t count = bucket_launcher<Tag>::count_of(task);
    const std::string what = text({"the sum of bucket ", op.bucket, " (", task.out.size(), " gradients, ",
                                   count * int64_t{sizeof(float)}, " bytes)"});
    return new starting(op.peers, errand_for<float>(errand::kind::reduce, what, count), task);
  }
};

/// On a GPU the order of the stream or the graph does it.
template <class Tag>
struct kernel<op::sum_gradients<false>, Tag> : bucket_arrangement<Tag> {
  struct waiting final : launcher {
    void run(const buffers& /*data*/) override {
      if (peers) peers->wait();
    }

    shared<link> peers;
  };

  template <class>
  static launcher_ptr prepare(const op::sum_gradients<false>& op, const problem& task) {
    auto* const made = new waiting;
    made->is_many_calls = true;
    if (task.device.where.on_host()) made->peers = op.peers;
    return made;
  }
};

template <class Tag>
struct kernel<op::sum_accumulators, Tag> {
  struct summing final : launcher {
    summing(const shared<link>& peers, const errand& job, const problem& task) : sum(peers, job, task, *this) {}
    void run(const buffers& data) override { sum.run(data.out); }

    exchange<Tag> sum;
  };

  template <class...>
  static launcher_ptr prepare(const op::sum_accumulators& op, const problem& task) {
    errand job{errand::kind::reduce, {}, errand::number::float32};
    int64_t count = 0;
    for (const geometry& each : task.out) count += job.pieces.push_back({nullptr, each.size()}).count;
    job.what =
        text({"the sum of ", task.out.size(), " accumulated gradients (", count * int64_t{sizeof(float)}, " bytes)"});
    return new summing(op.peers, job, task);
  }
};

}  // namespace tenon::detail
