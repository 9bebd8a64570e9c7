#pragma once

#include <cstdlib>

#include "../../../dsl/core/compiler.hpp"
#include "../../../dsl/core/error.hpp"
#include "../device/loaded_library.hpp"
#include "../versions/cuda_traits.hpp"

namespace tenon::detail::gpu {

/// The capability that has warpgroup products. They are not in later ones, so only code for "sm_90a" may use them.
inline constexpr int hopper = 90;

/// NVIDIA's run-time compiler. It is loaded when a program first has something to fuse.
class nvrtc : loaded_library {
 public:
  /// $TENON_NVRTC names another file.
  [[TENON_COLD]] TENON_DETAIL_ONE_PER_PROCESS static const nvrtc& installed() {
    const char* const chosen =
        std::getenv("TENON_NVRTC");  // NOLINT(concurrency-mt-unsafe): Tenon never changes the environment
    static const nvrtc* const only =
        new nvrtc(chosen != nullptr ? chosen : text({"libnvrtc.so.", cuda_header_traits::major}).c_str());
    return *only;
  }

  [[TENON_COLD]] explicit nvrtc(const char* file) : loaded_library(file) {
    int major = 0;
    int minor = 0;
    int count = 0;
    if (call("nvrtcVersion", &major, &minor) != 0 || call("nvrtcGetNumSupportedArchs", &count) != 0 ||
        count > most_architectures || call("nvrtcGetSupportedArchs", &architectures_[0]) != 0) {
      absence_ = text({"NVRTC can't be loaded from ", file});
    }
    version = text({"NVRTC ", major, ".", minor});
  }

  /// Empty if it can compile for a GPU of this capability, as in 90.
  [[nodiscard]] std::string obstacle(int capability) const {
    for (const int each : architectures_) {
      if (each == capability) return "";
    }
    return absence_.empty() ? text({version, " doesn't know sm_", capability}) : absence_;
  }

  /// Gives the machine code. Each operation is rounded as written.
  [[nodiscard, TENON_COLD]] std::string compile(const std::string& source, int capability) const {
    const std::string architecture = text({"-arch=sm_", capability, capability == hopper ? "a" : ""});
    const char* const options[] = {architecture.c_str(), "-fmad=false", "-std=c++17", "-w"};
    void* program = nullptr;
    call("nvrtcCreateProgram", &program, source.c_str(), "fused.cu", 0, static_cast<void*>(nullptr),
         static_cast<void*>(nullptr));
    const bool worked = call("nvrtcCompileProgram", program, 4, &options[0]) == 0;
    size_t size = 0;
    call(worked ? "nvrtcGetCUBINSize" : "nvrtcGetProgramLogSize", program, &size);
    std::string bytes(size, 0);
    call(worked ? "nvrtcGetCUBIN" : "nvrtcGetProgramLog", program, bytes.data());
    call("nvrtcDestroyProgram", &program);
    if (!worked)
      fail<device_error>({version, " failed on a fused kernel; .merge = false does without it: ", bytes.c_str()});
    return bytes;
  }

  std::string version;

 private:
  static constexpr int most_architectures = 64;

  std::string absence_;
  int architectures_[most_architectures]{};
};

}  // namespace tenon::detail::gpu
