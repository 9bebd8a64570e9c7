#pragma once

#include <algorithm>

#include "../eigen/threads/cores.hpp"
#include "courier.hpp"
#ifdef TENON_CUDNN
#include "nccl.hpp"
#endif

namespace tenon::detail {
namespace mpi {

/// Returns whether it had to.
[[TENON_COLD]] inline bool start_library() {
  int started = 0;
  int ended = 0;
  int level = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (ended != 0) fail<distributed_error>({"MPI can't start twice: keep one distributed::world for the whole program"});
  started != 0 ? MPI_Query_thread(&level) : MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  if (level < MPI_THREAD_MULTIPLE) fail<distributed_error>({"distributed::world needs MPI with MPI_THREAD_MULTIPLE"});
  return started == 0;
}

/// Returns this rank's place on its host. Ranks that may run on the same cores divide them.
[[TENON_COLD]] inline int share_host() {
  MPI_Comm neighbours = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours);
  const std::string own = text({allowed_cores().first});
  const std::vector<std::string> all = words_of_all(own, neighbours);
  cpu::core_sharers = static_cast<int>(std::count(all.begin(), all.end(), own));
  const int place = rank_in(neighbours);
  MPI_Comm_free(&neighbours);
  return place;
}

}  // namespace mpi

inline shared<link> open_link(const distributed::world_options& options) {
  if (!(options.timeout > 0)) fail<error>({"distributed::world: the timeout must be more than zero"});
#ifdef TENON_CUDNN
  using chosen = gpu::gpu_courier;
#else
  using chosen = mpi::courier;
#endif
  const shared<chosen> made = new chosen(options.timeout, mpi::start_library());
  made->local_rank = mpi::share_host();
  made->start();
  try {
    made->take_device(options.gpu_transport);
  } catch (...) {
    made->close(false);
    throw;
  }
  return made.get();
}

}  // namespace tenon::detail
