#pragma once

// Stand-ins for cuDNN 4 to 6, which can no longer be had. Each version's cudnn.h declares only the calls that it had,
// with their signatures. A call computes nothing: it adds a line of its arguments to a log.

#include <cstddef>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

enum cudnnStatus_t { CUDNN_STATUS_SUCCESS = 0, CUDNN_STATUS_BAD_PARAM = 3, CUDNN_STATUS_NOT_SUPPORTED = 9 };

namespace stand_in {

inline std::vector<std::string> log;
inline int live_descriptors = 0;
inline std::size_t library_version = 0;  ///< 0 for the header's
inline int suggested_algorithm = 0;
inline int unsupported_algorithm = -1;
/// The next call whose name contains this returns CUDNN_STATUS_BAD_PARAM.
inline std::string failing_call;
/// Addresses of data are logged as offsets into this.
inline char memory[1 << 16];

/// A descriptor remembers what it was last set to, and is logged as that.
struct descriptor {
  std::string contents;
};

struct numbers {
  int count;
  const int* items;
};

/// Alpha or beta.
struct scalar {
  const void* address;
};
inline bool scalars_are_double = false;

template <class T>
void print(std::ostream& out, const T& argument) {
  if constexpr (std::is_same_v<T, numbers>) {
    for (int place = 0; place < argument.count; ++place) out << (place > 0 ? "," : "") << argument.items[place];
  } else if constexpr (std::is_same_v<T, scalar>) {
    out << (scalars_are_double ? *static_cast<const double*>(argument.address)
                               : *static_cast<const float*>(argument.address));
  } else if constexpr (std::is_convertible_v<T, const descriptor*>) {
    out << '<' << (argument != nullptr ? argument->contents : "none") << '>';
  } else if constexpr (std::is_pointer_v<T>) {
    out << '@' << static_cast<const char*>(argument) - memory;
  } else {
    out << argument;
  }
}

template <class... T>
cudnnStatus_t record(const std::string& call, const T&... arguments) {
  std::ostringstream line;
  line << call;
  ((line << ' ', print(line, arguments)), ...);
  log.push_back(line.str());
  if (failing_call.empty() || call.find(failing_call) == std::string::npos) return CUDNN_STATUS_SUCCESS;
  failing_call.clear();
  return CUDNN_STATUS_BAD_PARAM;
}

template <class... T>
cudnnStatus_t fill(const std::string& call, descriptor* target, const T&... arguments) {
  const cudnnStatus_t status = record(call, arguments...);
  target->contents = log.back().substr(call.size() + 1);
  return status;
}

template <class T>
cudnnStatus_t create(const char* call, T** made) {
  *made = new T;
  ++live_descriptors;
  return record(call);
}

template <class T>
cudnnStatus_t destroy(T* target) {
  delete target;
  --live_descriptors;
  return CUDNN_STATUS_SUCCESS;
}

template <class Algorithm, class Preference>
cudnnStatus_t suggest(const char* call, Preference preference, std::size_t limit, Algorithm* found) {
  *found = static_cast<Algorithm>(suggested_algorithm);
  return record(call, preference, limit);
}

/// An algorithm wants 100 bytes for each of its number.
inline cudnnStatus_t workspace(int algorithm, std::size_t* bytes) {
  *bytes = static_cast<std::size_t>(algorithm) * 100;
  return algorithm == unsupported_algorithm ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

}  // namespace stand_in
