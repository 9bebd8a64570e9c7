#pragma once

#if !__has_include(<mpi.h>)
#error "<tenon_distributed.hpp> needs MPI: install libopenmpi-dev, and compile with mpicxx"
#endif
#include <mpi.h>

#include <vector>

#include "../../dsl/distributed/link.hpp"

// MPI's calls. Their errors are fatal, as MPI has it by default.
namespace tenon::detail::mpi {

inline MPI_Datatype type_of(errand::number element) {
  const MPI_Datatype types[] = {MPI_UINT8_T, MPI_INT8_T, MPI_INT32_T, MPI_INT64_T, MPI_FLOAT, MPI_DOUBLE};
  return types[static_cast<int>(element)];
}

/// The blocking calls: in place, Open MPI's others send all data to one rank and back.
inline void carry_out(const errand& job, MPI_Comm ranks) {
  constexpr int64_t most = 1 << 28;  // MPI counts in an int
  const MPI_Op combinations[] = {MPI_SUM, MPI_SUM, MPI_MIN, MPI_MAX};
  MPI_Datatype type = type_of(job.element);
  for (const errand::piece& piece : job.pieces) {
    if (job.action == errand::kind::gather) {
      MPI_Allgather(MPI_IN_PLACE, 0, type, piece.data, static_cast<int>(piece.count), type, ranks);
      continue;
    }
    for (int64_t first = 0; first < piece.count; first += most) {
      void* const data = static_cast<std::byte*>(piece.data) + static_cast<size_t>(first) * job.element_size();
      const int count = static_cast<int>(lesser(piece.count - first, most));
      if (job.action == errand::kind::broadcast) {
        MPI_Bcast(data, count, type, job.root, ranks);
      } else {
        MPI_Allreduce(MPI_IN_PLACE, data, count, type, combinations[static_cast<int>(job.combine)], ranks);
      }
    }
  }
}

inline int rank_in(MPI_Comm ranks) {
  int rank = 0;
  MPI_Comm_rank(ranks, &rank);
  return rank;
}

inline int size_of(MPI_Comm ranks) {
  int size = 0;
  MPI_Comm_size(ranks, &size);
  return size;
}

/// The start of each rank's words.
[[TENON_COLD]] inline std::vector<std::string> words_of_all(std::string own, MPI_Comm ranks) {
  constexpr int room = 200;
  own.resize(room - 1);
  std::string all(static_cast<size_t>(size_of(ranks)) * room, '\0');
  MPI_Allgather(own.c_str(), room, MPI_CHAR, all.data(), room, MPI_CHAR, ranks);
  std::vector<std::string> each;
  for (size_t start = 0; start < all.size(); start += room) each.emplace_back(&all[start]);
  return each;
}

}  // namespace tenon::detail::mpi
