#pragma once

#include <string_view>

// How grouped weights lie in safetensors; docs/files.md describes the format.
namespace tenon::detail {

/// In the metadata. With a dot and the key of an array after it, it gives the columns of 4-bit weights if they are odd.
inline constexpr std::string_view grouped_key = "tenon_grouped";
inline constexpr std::string_view grouped_version = "1";
inline constexpr std::string_view scales_suffix = ".scales";

}  // namespace tenon::detail
