#pragma once

#include "../../dsl/distributed/link.hpp"
#include "../portable/grid.hpp"

namespace tenon::detail {

struct raise_pulse {
  TENON_HOST_DEVICE void operator()(int64_t /*outer*/, int64_t /*first*/, int64_t /*end*/) const {
    *pulse = *pulse + 1;
  }

  volatile int64_t* pulse;
};

/// An errand of a step, on the memory of its plan: by MPI on the host, and on a GPU by NCCL or through the host.
template <class Tag>
class exchange {
 public:
  /// The errand's pieces have their counts. It tells `user` what the planner must know.
  [[TENON_COLD]] exchange(shared<link> peers, errand job, const problem& task, launcher& user)
      : peers_(std::move(peers)), job_(std::move(job)), device_(task.device), one_(task, {}) {
    user.is_many_calls = true;
    user.waits = !device_.where.on_host() && !peers_->on_device;
    user.note = device_.where.on_host() ? "MPI" : user.waits ? "MPI, through the host" : "NCCL";
    if (!device_.where.on_host() && device_.where.device != peers_->gpu) {
      fail<device_error>({"rank ", peers_->rank, " has GPU ", peers_->gpu, ", but its program is on GPU ",
                          device_.where.device, "; use backend::cudnn.device(world.gpu())"});
    }
    for (size_t place = 0; user.waits && place < job_.pieces.size(); ++place) {
      staged_.push_back({new block(bytes_of(job_.pieces[place]), host)});
    }
  }
  exchange(const exchange&) = delete;
  exchange& operator=(const exchange&) = delete;
  ~exchange() { peers_->withdraw(job_); }

  /// With the address of each piece. On the host it may still be under way on return.
  void start(void* const* addresses) {
    for (size_t place = 0; place < job_.pieces.size(); ++place) {
      job_.pieces[place].data = staged_.empty() ? addresses[place] : staged_[place]->data;
    }
    if (device_.where.on_host()) return peers_->post(job_);
    const location where = device_.current();
    if (peers_->on_device) {
      one_(raise_pulse{peers_->on_device->pulse()});
      peers_->on_device->queue(job_, where);
      return one_(raise_pulse{peers_->on_device->pulse()});
    }
    for (size_t place = 0; place < staged_.size(); ++place) {
      copy_bytes(staged_[place]->data, host, addresses[place], where, staged_[place]->bytes);
    }
    peers_->post(job_);
    peers_->wait();
    for (size_t place = 0; place < staged_.size(); ++place) {
      copy_bytes(addresses[place], where, staged_[place]->data, host, staged_[place]->bytes);
    }
  }

  /// Whatever is run or queued after it finds the result.
  void run(void* const* addresses) {
    start(addresses);
    if (device_.where.on_host()) peers_->wait();
  }

 private:
  [[nodiscard]] size_t bytes_of(const errand::piece& piece) const {
    return static_cast<size_t>(piece.count * (job_.action == errand::kind::gather ? peers_->size : 1)) *
           job_.element_size();
  }

  shared<link> peers_;
  errand job_;
  executor& device_;
  grid<Tag> one_;
  vector<shared<block>> staged_;
};

/// Of one piece.
template <class T>
errand errand_for(errand::kind action, std::string what, int64_t count) {
  const errand::piece whole{nullptr, count};
  return {action, std::move(what), errand::number_of<T>, {&whole, 1}};
}

}  // namespace tenon::detail
