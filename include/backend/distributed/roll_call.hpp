#pragma once

#include <unistd.h>

#include <chrono>
#include <thread>

#include "mpi.hpp"

namespace tenon::detail::mpi {

/// Finds out which ranks the others are waiting for. Each says how far it has come, even while its own code is stuck.
class roll_call {
 public:
  [[TENON_COLD]] roll_call() {
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks_);
    char name[256] = {};
    gethostname(name, sizeof name - 1);
    hosts = words_of_all(name, ranks_);
    answers_.resize(hosts.size());
  }

  /// To all who have asked.
  void answer(int64_t progress) const {
    for (int asked = 1; asked != 0;) {
      MPI_Message question = MPI_MESSAGE_NULL;
      MPI_Status from{};
      MPI_Improbe(MPI_ANY_SOURCE, question_tag, ranks_, &asked, &question, &from);
      if (asked == 0) continue;
      MPI_Mrecv(nullptr, 0, MPI_BYTE, &question, MPI_STATUS_IGNORE);
      MPI_Send(&progress, 1, MPI_INT64_T, from.MPI_SOURCE, answer_tag, ranks_);
    }
  }

  /// What it learns in `patience`, of the first few ranks that are silent or not as far as this one. Ask only once.
  [[TENON_COLD]] std::string ask(int64_t progress) {
    constexpr int64_t silent = -1;
    for (size_t rank = 0; rank < answers_.size(); ++rank) {
      MPI_Request request = MPI_REQUEST_NULL;
      answers_[rank] = silent;
      MPI_Isend(nullptr, 0, MPI_BYTE, static_cast<int>(rank), question_tag, ranks_, &request);
      MPI_Request_free(&request);
    }
    // It goes on answering to the end, since other ranks may be asking too.
    for (const auto start = std::chrono::steady_clock::now(); std::chrono::steady_clock::now() - start < patience;) {
      answer(progress);
      int found = 0;
      MPI_Status from{};
      MPI_Iprobe(MPI_ANY_SOURCE, answer_tag, ranks_, &found, &from);
      if (found == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (found == 0) continue;
      MPI_Recv(&answers_[static_cast<size_t>(from.MPI_SOURCE)], 1, MPI_INT64_T, from.MPI_SOURCE, answer_tag, ranks_,
               MPI_STATUS_IGNORE);
    }
    std::string findings;
    int count = 0;
    for (size_t rank = 0; rank < answers_.size(); ++rank) {
      if (answers_[rank] >= progress || ++count > most_named) continue;
      findings += text({"; rank ", rank, " on ", hosts[rank],
                        answers_[rank] == silent ? " doesn't answer" : " is alive, but has not come to it"});
    }
    if (count > most_named) findings += text({"; and ", count - most_named, " more"});
    return count > 0 ? findings : "; all ranks have come to it, so the transfer is stuck";
  }

  std::vector<std::string> hosts;

 private:
  static constexpr std::chrono::seconds patience{1};
  static constexpr int most_named = 8;
  static constexpr int question_tag = 0;
  static constexpr int answer_tag = 1;

  MPI_Comm ranks_ = MPI_COMM_NULL;
  std::vector<int64_t> answers_;
};

}  // namespace tenon::detail::mpi
