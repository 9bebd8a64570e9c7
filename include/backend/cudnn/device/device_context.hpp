#pragma once

#include <set>

#include <optional>

#include "../../interface/executor.hpp"
#include "../descriptors/descriptor_handle.hpp"
#include "../tuning/tuning_file.hpp"
#include "fence.hpp"
#include "libraries.hpp"

namespace tenon::detail::gpu {

/// What the kernels of one program share. Each part is made when a kernel first asks for it.
class device_context : public executor {
 public:
  device_context(const location& place, program_options settings)
      : options(std::move(settings)), stream_(place.stream) {
    const device_scope scope(place.device);
    where = place;
    multiprocessors_ = attribute_of(place.device, cudaDevAttrMultiProcessorCount);
    installed =
        pretended.value_or(installation{cudnn::library_version(), cublas_version(), capability_of(place.device)});
    fence_ = new stream_fence;
    alignment = 256;  // what cuDNN's and cuBLASLt's choices count on

    queued = fence_.get();
  }

  static device_context& of(const problem& task) { return static_cast<device_context&>(task.device); }

  [[nodiscard]] int64_t multiprocessors() const { return multiprocessors_; }

  [[nodiscard]] bool has_fault(fault wanted) const { return cudnn::header_traits::has_fault(wanted, installed); }

  /// Where kernels are launched: the program's stream, or another while a graph is being captured.
  [[nodiscard]] cudaStream_t stream() const { return stream_; }

  void use_stream(cudaStream_t next) noexcept {
    stream_ = next;
    if (cudnn_) static_cast<void>(cudnnSetStream(cudnn_->get(), next));  // it fails only for a null handle
  }

  cudnnHandle_t cudnn_handle() {
    if (!cudnn_) {
      cudnn_.emplace(where.device);
      exit_watch::start();
      use_stream(stream_);
    }
    return cudnn_->get();
  }

  cublasLtHandle_t cublas_handle() {
    if (!cublas_) cublas_.emplace(where.device);
    return cublas_->get();
  }

  fault_site faults() {
    if (!fault_flag_) fault_flag_.emplace(sizeof(int), where);
    return {static_cast<int*>(fault_flag_->data), fence_->record()};
  }

  /// The GPU and the libraries, for which alone a timing holds.
  const std::string& setting() {
    if (setting_.empty()) {
      cudaDeviceProp properties{};
      check(cudaGetDeviceProperties(&properties, where.device), "cudaGetDeviceProperties");
      setting_ = text({&properties.name[0], " with ", properties.multiProcessorCount, " SMs, cuDNN ",
                       to_string(installed.cudnn), ", cuBLASLt ", cublasLtGetVersion()});
    }
    return setting_;
  }

  /// Null if the user named no file.
  tuning_file* tuning() {
    if (!tuning_ && !options.autotune_file.empty()) tuning_.emplace(options.autotune_file, setting());
    return tuning_ ? &*tuning_ : nullptr;
  }

  /// Adds a line to describe(), unless it is there already.
  void remark(const std::string& line) {
    if (remarks_.find(line) == std::string::npos) remarks_ += line + '\n';
  }

  [[nodiscard]] std::string remarks() const override { return remarks_ + (tuning_ ? tuning_->remarks : ""); }

  /// A little memory, for the operands of calls that are captured but never run.
  std::byte* placeholder() {
    if (!placeholder_) placeholder_.emplace(placeholder_bytes, where);
    return static_cast<std::byte*>(placeholder_->data);
  }
  static constexpr size_t placeholder_bytes = 16 << 10;

  /// For tests: new programs take this for their installation, and so go the ways around another one's faults.
  static inline thread_local std::optional<installation> pretended;

  const program_options options;
  installation installed;
  handle_cache handles;
  /// What has been timed, so that equal layers and later plans aren't timed again.
  std::map<std::string, std::string> tuned;
  double seconds_timing = 0;  ///< that have gone into that
  bool has_trimmed = false;   ///< the kernel cache, after adding a choice to it
  /// Products go through their rows in opposite directions by turns, so that each starts on what is still in the cache.
  bool last_descended = false;
  /// The attention problems that cuDNN has been asked to compile.
  std::set<std::string> compiled_attention;
  /// What several steps must agree on, for as long as one of them holds it.
  std::map<std::string, std::weak_ptr<void>> shared_plans;

 protected:
  shared<stream_fence> fence_;
  std::optional<block> fault_flag_;

 private:
  cudaStream_t stream_;
  int multiprocessors_ = 0;
  std::optional<leased<cudnnHandle_t>> cudnn_;
  std::optional<leased<cublasLtHandle_t>> cublas_;
  std::optional<tuning_file> tuning_;
  std::optional<block> placeholder_;
  std::string setting_;
  std::string remarks_;
};

}  // namespace tenon::detail::gpu
