#pragma once

#include "../../eigen/threads/thread_pool.hpp"
#include "../device/launch.hpp"
#include "kernel_cache.hpp"
#include "nvrtc.hpp"
#include "prelude.hpp"

namespace tenon::detail::gpu {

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

/// Runs the kernel `fused` of a source, and then its `add_sums` if that has blocks. Their one argument is the addresses
/// of the step's inputs, its outputs and its workspace.
class generated_launcher final : public launcher {
 public:
  /// A Source has `code`, `blocks`, `threads`, `summing_blocks` and `workspace_bytes`.
  template <class Source>
  [[TENON_COLD]] generated_launcher(const Source& source, const problem& task)
      : module_(generated_module::of(source.code, capability_of(task.device.where.device))),
        shapes_{{source.blocks, source.threads}, {source.summing_blocks, 1024}},
        inputs_(task.in.size()),
        addresses_(task.in.size() + task.out.size() + 1),
        device_(device_context::of(task)) {
    workspace_bytes = source.workspace_bytes;
    note = "generated";
  }

  /// Its code must stay until it has run.
  ~generated_launcher() override {
    if (module_.use_count() == 1)
      static_cast<void>(cudaEventSynchronize(static_cast<stream_fence&>(*device_.queued).event()));
  }

  void run(const buffers& data) override {
    std::copy_n(data.in, inputs_, addresses_.data());
    std::copy_n(data.out, addresses_.size() - 1 - inputs_, addresses_.data() + inputs_);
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
  size_t inputs_;
  vector<void*> addresses_;
  device_context& device_;
};

}  // namespace tenon::detail::gpu
