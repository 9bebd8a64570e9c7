#pragma once

#include <cmath>
#include <cstring>

#include "../core/error.hpp"
#include "../core/short_float.hpp"
#include "stored_name.hpp"

namespace tenon::detail {

/// An element type of safetensors. Conversions pass through `double` or `int64`, which hold every value exactly.
struct stored_type {
  const char* name;

  int size;
  bool floating;
  /// Widens one element, which need not be aligned.
  void (*widen)(const std::byte* from, double& real, int64_t& whole);
  /// Returns false if the element can't hold the value.
  bool (*narrow)(double real, int64_t whole, std::byte* to);
};

template <class T, class Bytes = T>
constexpr stored_type stored_as(const char* name) {
  return {name, sizeof(T), !std::is_integral_v<T>,
          [](const std::byte* from, double& real, int64_t& whole) {
            Bytes item{};
            std::memcpy(&item, from, sizeof item);
            if constexpr (std::is_integral_v<T>) {
              whole = item;  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
            } else {
              real = static_cast<std::conditional_t<std::is_same_v<T, double>, double, float>>(item);
            }
          },
          [](double real, int64_t whole, std::byte* to) {
            const T item = std::is_integral_v<T> ? static_cast<T>(whole) : static_cast<T>(real);
            std::memcpy(to, &item, sizeof item);
            if constexpr (std::is_integral_v<T>) {
              return static_cast<int64_t>(item) == whole;
            } else {
              return std::isfinite(static_cast<double>(item)) || !std::isfinite(real);
            }
          }};
}

inline constexpr stored_type stored_types[] = {stored_as<float>("F32"),        stored_as<double>("F64"),
                                               stored_as<float16>("F16"),      stored_as<bfloat16>("BF16"),
                                               stored_as<std::int8_t>("I8"),   stored_as<std::uint8_t>("U8"),
                                               stored_as<std::int16_t>("I16"), stored_as<std::int32_t>("I32"),
                                               stored_as<std::int64_t>("I64"), stored_as<bool, std::uint8_t>("BOOL")};

/// Null if Tenon doesn't know it.
inline const stored_type* stored_type_named(std::string_view name) {
  for (const stored_type& known : stored_types) {
    if (name == known.name) return &known;
  }
  return nullptr;
}

inline const stored_type& stored_type_of(const std::type_info& element) {
  return *stored_type_named(stored_name(element));
}

}  // namespace tenon::detail
