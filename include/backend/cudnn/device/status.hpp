#pragma once

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "../descriptors/descriptor_text.hpp"
#include "../versions/version.hpp"

namespace tenon::detail::gpu {

/// cuDNN's own account of this thread's last failure, which reading clears.
template <class Traits = cudnn::header_traits>
std::string last_message() {
  char message[1024]{};
  if constexpr (Traits::has_last_error_message) cudnnGetLastErrorString(late<Traits>(&message[0]), sizeof message);
  std::string line = message;
  std::replace(line.begin(), line.end(), '\n', ' ');
  return line;
}

inline bool is_unsupported(cudnnStatus_t status) {
  return cudnn::header_traits::status_category(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

/// `subject` has the descriptors of the call.
inline void check(cudnnStatus_t status, const char* call, std::string_view subject = {}) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string message = last_message();
  fail<device_error>({call, " failed with ", cudnnGetErrorString(status), subject.empty() ? "" : " for ", subject,
                      message.empty() ? "" : "; cuDNN says: ", message});
}

/// cuDNN loads parts of itself on first use, so they may be gone when a global program is destroyed. From then on its
/// objects are left to the operating system.
class exit_watch {
 public:
  /// Statics go in the reverse order of their making, so this must be called after each program's. The list of handlers
  /// only grows, hence the limit.
  static void start() {
    static std::atomic<int> registered = 0;
    if (registered < 1000 && ++registered <= 1000) static_cast<void>(std::atexit([] { exiting_ = true; }));
  }
  static bool exiting() { return exiting_; }

 private:
  static inline std::atomic<bool> exiting_ = false;
};

}  // namespace tenon::detail::gpu
