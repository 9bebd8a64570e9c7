#pragma once

#if !__has_include(<nccl.h>)
#error "with TENON_CUDNN, <tenon_distributed.hpp> needs NCCL: install NVIDIA's libnccl-dev"
#endif
#include <nccl.h>

#include <algorithm>
#include <cstdlib>

#include "../cudnn/device/device_context.hpp"
#include "courier.hpp"

namespace tenon::detail::gpu {

/// Empty unless the status is a failure.
inline std::string failure_of(ncclResult_t status, const char* call) {
  if (status == ncclSuccess || status == ncclInProgress) return {};
  return text({call, " failed with ", ncclGetErrorString(status), ": ", ncclGetLastError(nullptr)});
}

inline void check(ncclResult_t status, const char* call) {
  if (const std::string failure = failure_of(status, call); !failure.empty()) fail<device_error>({failure});
}

/// Its communicator lasts as long as the process: destroying one waits for every CUDA graph that has used it.
class nccl_link final : public device_link {
 public:
  [[TENON_COLD]] explicit nccl_link(link& peers) : rank_(peers.rank) {
    // A rank captures a graph whenever its own batch has a new size. Registering memory then would need all ranks.
    // So would connecting them at the first sum, where no timeout watches.
    setenv("NCCL_GRAPH_REGISTER", "0", 1);
    setenv("NCCL_RUNTIME_CONNECT", "0", 1);
    ncclUniqueId name{};
    if (rank_ == 0) check(ncclGetUniqueId(&name), "ncclGetUniqueId");
    peers.run(errand::kind::broadcast, "starting NCCL", &name.internal[0], sizeof name);
    check(ncclCommInitRank(&ranks_, peers.size, name, rank_), "ncclCommInitRank");
  }

  void queue(const errand& job, const location& where) override {
    const ncclDataType_t type = job.element == errand::number::float64 ? ncclFloat64 : ncclFloat32;
    check(ncclGroupStart(), "ncclGroupStart");
    for (const errand::piece& piece : job.pieces) {
      const auto count = static_cast<size_t>(piece.count);
      if (job.action == errand::kind::gather) {
        const void* own = static_cast<std::byte*>(piece.data) + static_cast<size_t>(rank_) * count * job.element_size();
        check(ncclAllGather(own, piece.data, count, type, ranks_, where.stream), "ncclAllGather");
      } else {
        check(ncclAllReduce(piece.data, piece.data, count, type, ncclSum, ranks_, where.stream), "ncclAllReduce");
      }
    }
    check(ncclGroupEnd(), "ncclGroupEnd");
  }

  [[nodiscard]] int64_t* pulse() const override { return pulse_.get(); }

  /// A broken connection is noticed by NCCL's own threads, while its kernels wait for ever.
  [[nodiscard]] std::string asynchronous_failure() const {
    ncclResult_t found = ncclSuccess;
    const ncclResult_t status = ncclCommGetAsyncError(ranks_, &found);
    return failure_of(status != ncclSuccess ? status : found, "NCCL");
  }

 private:
  int rank_;
  ncclComm_t ranks_ = nullptr;
  mapped<int64_t> pulse_ = mapped_to_devices<int64_t>();
};

/// A courier for ranks that may have GPUs.
class gpu_courier final : public mpi::courier {
 public:
  using courier::courier;

  /// Takes this rank's GPU, if there is one, and starts NCCL if it is wanted.
  [[TENON_COLD]] void take_device(distributed::transport wanted) override {
    int count = 0;
    std::string own = "none";
    if (cudaGetDeviceCount(&count) == cudaSuccess && count > 0) {
      check(cudaSetDevice(gpu = local_rank % count), "cudaSetDevice");
      cudaDeviceProp properties{};
      check(cudaGetDeviceProperties(&properties, gpu), "cudaGetDeviceProperties");
      own.clear();
      for (const char byte : properties.uuid.bytes) own += text({byte, " "});
    }
    static_cast<void>(cudaGetLastError());
    std::vector<std::string> all = mpi::words_of_all(own, MPI_COMM_WORLD);
    std::sort(all.begin(), all.end());
    const char* const sharing = std::getenv("NCCL_MULTI_RANK_GPU_ENABLE");
    const bool may_share = sharing != nullptr && std::string_view(sharing) == "1";
    const bool each_has_one =
        all.back() != "none" && (may_share || std::adjacent_find(all.begin(), all.end()) == all.end());
    if (wanted == distributed::transport::nccl && !each_has_one) {
      fail<distributed_error>(
          {"NCCL needs a GPU for each rank, but ", all.back() == "none" ? "a rank has none" : "two ranks share one"});
    }
    if (wanted != distributed::transport::mpi && each_has_one) use(new nccl_link(*this));
  }

  [[nodiscard]] int* fault_flag(executor& device) const override {
    return device.where.on_host() ? nullptr : static_cast<device_context&>(device).faults().in_this_call;
  }

 private:
  [[nodiscard]] std::string device_failure() const override {
    return on_device ? static_cast<const nccl_link&>(*on_device).asynchronous_failure() : std::string();
  }

  void finish_device() noexcept override {
    if (on_device && cudaSetDevice(gpu) == cudaSuccess) static_cast<void>(cudaDeviceSynchronize());
  }
};

}  // namespace tenon::detail::gpu
