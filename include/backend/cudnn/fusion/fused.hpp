#pragma once

#include "../../eigen/threads/thread_pool.hpp"
#include "../../portable/grid.hpp"
#include "../device/launch.hpp"
#include "kernel_cache.hpp"
#include "nvrtc.hpp"
#include "source.hpp"

namespace tenon::detail {
namespace gpu {

/// The kernels of one source. All that use an equal source share them.
class generated_module {
 public:
  /// It is compiled later, beside the others that this thread has asked for.
  [[TENON_COLD]] static std::shared_ptr<generated_module> of(const std::string& source, int capability) {
    registry& all = everyone();
    const std::string key = text({nvrtc::installed().version, ", sm_", capability, source});
    const std::lock_guard lock(all.mutex);
    std::erase_if(all.known, [](const auto& each) { return each.second.expired(); });
    std::shared_ptr<generated_module> found = all.known[key].lock();
    if (!found)
      all.known[key] = found = std::make_shared<generated_module>(key, key.size() - source.size(), capability);
    return found;
  }

  generated_module(std::string key, size_t start, int capability)
      : key_(std::move(key)), start_(start), capability_(capability) {}

  [[TENON_COLD]] void* function(const char* name, device_context& device) {
    registry& all = everyone();
    const std::lock_guard lock(all.mutex);
    if (code_.empty()) compile_all(all, device);
    if (!library_) {
      cudaLibrary_t loaded = nullptr;
      check(cudaLibraryLoadData(&loaded, code_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            "cudaLibraryLoadData");
      library_.reset(loaded);
    }
    cudaKernel_t found = nullptr;
    check(cudaLibraryGetKernel(&found, library_.get(), name), "cudaLibraryGetKernel");
    return found;
  }

 private:
  struct registry {
    std::mutex mutex;
    std::map<std::string, std::weak_ptr<generated_module>> known;
  };

  /// It is never destroyed, so that a program may still run while statics are.
  TENON_DETAIL_ONE_PER_PROCESS static registry& everyone() {
    static auto* const only = new registry;
    return *only;
  }

  /// Reads or compiles all that have no code yet, on all cores.
  [[TENON_COLD]] void compile_all(registry& all, device_context& device) {
    kernel_cache cache(kernel_cache::default_folder());
    if (!cache.is_open())
      device.remark(
          "fused kernels are compiled anew in each process: the kernel cache is not a folder of this user's alone");
    std::vector<std::shared_ptr<generated_module>> missing;
    for (const auto& [key, held] : all.known) {
      const std::shared_ptr<generated_module> each = held.lock();
      if (each && each->code_.empty() && (each->code_ = cache.find(key)).empty()) missing.push_back(each);
    }
    std::exception_ptr failure;
    const auto count = static_cast<int64_t>(missing.size());
    cpu::team({}, count * cpu::team::least_work).share(count, [&](int64_t place, int /*member*/) {
      generated_module& own = *missing[static_cast<size_t>(place)];
      try {
        cache.keep(own.key_, own.code_ = nvrtc::installed().compile(own.key_.substr(own.start_), own.capability_));
      } catch (...) {
        if (&own == this) failure = std::current_exception();
      }
    });
    if (count > 0) cache.trim();
    if (failure) std::rethrow_exception(failure);
  }

  std::string key_;
  size_t start_;  ///< of the source, in the key
  int capability_;
  std::string code_;
  owned<cudaLibrary_t, &cudaLibraryUnload> library_;
};

class region_launcher final : public launcher {
 public:
  [[TENON_COLD]] region_launcher(const region_source& source, size_t address_count, device_context& device)
      : module_(generated_module::of(source.code, capability_of(device.where.device))),
        shapes_{{source.blocks, source.threads}, {source.summing_blocks, 1024}},
        addresses_(address_count + 1),
        device_(device) {
    workspace_bytes = source.workspace_bytes;
    note = "generated";
  }

  /// Its code must stay until it has run.
  ~region_launcher() override {
    if (module_.use_count() == 1)
      static_cast<void>(cudaEventSynchronize(static_cast<stream_fence&>(*device_.queued).event()));
  }

  void run(const buffers& data) override {
    std::copy_n(data.in, addresses_.size() - 1, addresses_.data());
    addresses_.back() = data.workspace;
    void* arguments[] = {addresses_.data()};
    for (const int pass : {0, 1}) {
      if (shapes_[pass].blocks == 0) continue;
      if (functions_[pass] == nullptr) functions_[pass] = module_->function(pass == 0 ? "fused" : "add_sums", device_);
      launch_erased(functions_[pass], shapes_[pass], device_.stream(), arguments);
    }
  }

  void warm() override {
    if (functions_[0] == nullptr) functions_[0] = module_->function("fused", device_);
  }

 private:
  std::shared_ptr<generated_module> module_;
  launch_shape shapes_[2];
  void* functions_[2]{};
  vector<void*> addresses_;
  device_context& device_;
};

}  // namespace gpu

template <>
struct kernel<op::fused, backend::cudnn_t> {
  [[TENON_COLD]] static launcher_ptr prepare(const op::fused& op, const problem& task) {
    gpu::device_context& device = gpu::device_context::of(task);
    const size_t count = task.in.size() + task.out.size();
    launcher_ptr all;
    for (const fused_region& region : op.regions) {
      const launcher_ptr next = new gpu::region_launcher({region, count, device.multiprocessors()}, count, device);
      all = all ? launcher_ptr(new in_turn(all, next)) : next;
    }
    all->signature = op.signature();
    return all;
  }
};

}  // namespace tenon::detail
