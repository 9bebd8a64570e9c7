// Against stand-ins for NCCL and for one GPU a rank: rank 1's connection breaks while all wait for their GPUs.

#include <backend/distributed/nccl.hpp>
#include <backend/distributed/open.hpp>

namespace {

std::atomic<bool> is_broken = false;

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) { return *count = 2, cudaSuccess; }
cudaError_t cudaSetDevice(int /*device*/) { return cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return properties->uuid.bytes[0] = static_cast<char>(device), cudaSuccess;
}
cudaError_t cudaHostAlloc(void** memory, size_t /*bytes*/, unsigned /*flags*/) {
  static std::int64_t mapped[8]{};
  return *memory = mapped, cudaSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* /*name*/) { return ncclSuccess; }
ncclResult_t ncclCommInitRank(ncclComm_t* /*ranks*/, int /*size*/, ncclUniqueId /*name*/, int /*rank*/) {
  return ncclSuccess;
}
ncclResult_t ncclCommGetAsyncError(ncclComm_t /*ranks*/, ncclResult_t* found) {
  return *found = is_broken ? ncclRemoteError : ncclSuccess, ncclSuccess;
}

int main() {
  tenon::detail::mpi::start_library();
  auto* const peers = new tenon::detail::gpu::gpu_courier(3600, true);
  peers->local_rank = peers->rank;
  peers->start();
  peers->take_device(tenon::distributed::transport::nccl);
  is_broken = peers->rank == 1;
  std::this_thread::sleep_for(std::chrono::seconds(60));
}
