#pragma once

#include "../../backend/interface/executor.hpp"

namespace tenon {

/// Ranks that differ, are out of step, or have waited too long for one another.
struct distributed_error : error {
  using error::error;
};

namespace distributed {

/// What carries the sums of GPU programs. `automatic` is NCCL unless two ranks share a GPU, which NCCL refuses.
enum class transport { automatic, nccl, mpi };

struct world_options {
  /// The seconds that a rank waits for the others before it ends the job.
  double timeout = 600;
  transport gpu_transport = transport::automatic;
};

enum class reduce_op { sum, mean, min, max };

}  // namespace distributed

namespace detail {

/// One thing that all ranks do together, in place. It outlives its run.
struct errand {
  enum class kind { meet, reduce, broadcast, gather };
  enum class number { byte, int8, int32, int64, float32, float64 };

  /// For a gather, `count` is that of each rank, and their parts lie side by side.
  struct piece {
    void* data;
    int64_t count;
  };

  template <class T>
  static constexpr number number_of = std::is_same_v<T, double>         ? number::float64
                                      : std::is_same_v<T, float>        ? number::float32
                                      : std::is_same_v<T, int64_t>      ? number::int64
                                      : std::is_same_v<T, std::int32_t> ? number::int32
                                      : std::is_same_v<T, std::int8_t>  ? number::int8
                                                                        : number::byte;

  [[nodiscard]] size_t element_size() const {
    constexpr size_t sizes[] = {1, 1, 4, 8, 4, 8};
    return sizes[static_cast<int>(element)];
  }

  kind action = kind::meet;
  /// Says all that the ranks must agree on. They compare it first.
  std::string what;
  number element = number::byte;
  vector<piece> pieces{};
  distributed::reduce_op combine = distributed::reduce_op::sum;  ///< not the mean
  int root = 0;
  errand* next = nullptr;
  bool is_posted = false;
};

/// Runs errands on a GPU's memory, in the order of a stream.
class device_link : public counted {
 public:
  /// A sum or a gather.
  virtual void queue(const errand& job, const location& where) = 0;
  /// In host memory. Kernels raise it before and after each errand, so it is odd during one.
  [[nodiscard]] virtual int64_t* pulse() const = 0;
};

/// This process's way to the other ranks. Errands on host memory run in the order in which they were posted, while the
/// caller goes on.
class link : public counted {
 public:
  virtual void post(errand& job) = 0;
  /// Until all that was posted is done.
  virtual void wait() = 0;
  /// Lets go of an errand whose memory is about to be freed. If it isn't done, no later one can be.
  virtual void withdraw(errand& job) noexcept = 0;
  /// Leaves the job. Unless it does so `in_order`, the launcher ends the other ranks when this process has ended.
  virtual void close(bool in_order) noexcept = 0;
  /// The flag by which a call on a GPU skips its effects; null elsewhere.
  [[nodiscard]] virtual int* fault_flag(executor& device) const = 0;

  void run(errand job) {
    post(job);
    wait();
  }

  /// Of one piece.
  template <class T>
  void run(errand::kind action, std::string what, T* data, int64_t count,
           distributed::reduce_op combine = distributed::reduce_op::sum, int root = 0) {
    const errand::piece whole{data, count};
    run({action, std::move(what), errand::number_of<T>, {&whole, 1}, combine, root});
  }

  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int gpu = -1;
  /// Null if GPU memory goes through the host.
  shared<device_link> on_device;
};

/// Defined in backend/distributed.
inline shared<link> open_link(const distributed::world_options& options);

}  // namespace detail
}  // namespace tenon
