#pragma once

#include "../../../dsl/core/rule.hpp"

namespace tenon::cudnn {

struct version {
  int major = 0;
  int minor = 0;
  int patch = 0;

  /// From cudnnGetVersion, which counts a major version as 1,000 up to 8 and as 10,000 from 9, as cuBLASLt does.
  static constexpr version from_number(std::size_t number) {
    const std::size_t unit = number >= 90000 ? 10000 : 1000;
    return {static_cast<int>(number / unit), static_cast<int>(number % unit / 100), static_cast<int>(number % 100)};
  }

  friend constexpr bool operator==(const version&, const version&) = default;
  friend constexpr bool operator<(const version& a, const version& b) {
    return a.major != b.major ? a.major < b.major : a.minor != b.minor ? a.minor < b.minor : a.patch < b.patch;
  }
};

inline std::string to_string(const version& release) {
  return detail::text({release.major, ".", release.minor, ".", release.patch});
}

}  // namespace tenon::cudnn
