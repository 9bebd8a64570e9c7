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

/// Whether a program's plans repay compiling, and can be compiled.
[[TENON_COLD]] inline bool can_generate(const executor& device) {
  return !device.is_for_one_call && nvrtc::installed().obstacle(capability_of(device.where.device)).empty();
}

/// One kernel of a source.
class generated_kernel {
 public:
  [[TENON_COLD]] generated_kernel(const std::string& code, const char* name, launch_shape shape, device_context& device)
      : module_(generated_module::of(code, capability_of(device.where.device))),
        name_(name),
        shape_(shape),
        device_(device) {}
  generated_kernel(const generated_kernel&) = delete;
  generated_kernel& operator=(const generated_kernel&) = delete;

  /// Its code must stay until it has run.
  ~generated_kernel() {
    if (module_.use_count() == 1)
      static_cast<void>(cudaEventSynchronize(static_cast<stream_fence&>(*device_.queued).event()));
  }

  [[TENON_COLD]] void warm() {
    if (function_ != nullptr || shape_.blocks == 0) return;
    function_ = module_->function(name_, device_);
    if (shape_.shared_bytes == 0) return;
    // Launchers that share the code ask for as much.
    check(cudaKernelSetAttributeForDevice(static_cast<cudaKernel_t>(function_),
                                          cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          static_cast<int>(shape_.shared_bytes), device_.where.device),
          "cudaKernelSetAttributeForDevice");
  }

  /// Without blocks it does nothing.
  void operator()(void** arguments) {
    if (shape_.blocks == 0) return;
    if (function_ == nullptr) warm();
    launch_erased(function_, shape_, device_.stream(), arguments);
  }

 private:
  std::shared_ptr<generated_module> module_;
  const char* name_;
  launch_shape shape_;
  void* function_ = nullptr;
  device_context& device_;
};

/// Code that has a kernel `fused`, and perhaps `add_sums`, whose blocks have 1024 threads. The first argument of both
/// is the addresses of the step's inputs, its outputs and its workspace.
struct generated_source {
  [[TENON_COLD]] explicit generated_source(const problem& task)
      : code(text({source_prelude, "struct addresses { char* at[", task.in.size() + task.out.size() + 1, "]; };\n"})) {}

  std::string code;
  launch_shape shape{0};
  int64_t summing_blocks = 0;
  size_t workspace_bytes = 0;
};

class generated_launcher : public launcher {
 public:
  [[TENON_COLD]] generated_launcher(const generated_source& source, const problem& task)
      : fused_(source.code, "fused", source.shape, device_context::of(task)),
        add_sums_(source.code, "add_sums", {source.summing_blocks, 1024}, device_context::of(task)),
        inputs_(task.in.size()),
        addresses_(task.in.size() + task.out.size() + 1) {
    workspace_bytes = source.workspace_bytes;
    note = "generated";
  }

  void run(const buffers& data) override { run_with(data, nullptr); }
  void warm() override { fused_.warm(); }

 protected:
  /// `more` is the second argument of `fused`.
  void run_with(const buffers& data, void* more) {
    std::copy_n(data.in, inputs_, addresses_.data());
    std::copy_n(data.out, addresses_.size() - 1 - inputs_, addresses_.data() + inputs_);
    addresses_.back() = data.workspace;
    void* arguments[] = {addresses_.data(), more};
    fused_(arguments);
    add_sums_(arguments);
  }

 private:
  generated_kernel fused_;
  generated_kernel add_sums_;
  size_t inputs_;
  vector<void*> addresses_;
};

}  // namespace tenon::detail::gpu
