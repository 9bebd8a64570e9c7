#pragma once

#include <cmath>
#include <cstring>

#include "../core/error.hpp"
#include "../core/short_float.hpp"
#include "stored_name.hpp"

namespace tenon::detail {

/// Any element, exactly: as `real` if it is floating, and else as `whole` too.
struct stored_number {
  double real;
  int64_t whole = 0;
};

/// An element type of files, under its name in safetensors. Its elements need not be aligned.
struct stored_type {
  const char* name;
  int size;
  bool floating;
  stored_number (*widen)(const std::byte* from);
  /// Returns false if the element can't hold the number. Null if no tensor has this type.
  bool (*narrow)(stored_number number, std::byte* to) = nullptr;
};

template <class T, class Bytes = T>
constexpr stored_type stored_as(const char* name) {
  return {name, sizeof(T), !std::is_integral_v<T>,
          [](const std::byte* from) {
            Bytes item{};
            std::memcpy(&item, from, sizeof item);
            stored_number number{static_cast<double>(item)};
            if constexpr (std::is_integral_v<T>)
              number.whole = static_cast<int64_t>(item);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
            return number;
          },
          [](stored_number number, std::byte* to) {
            const T item = std::is_integral_v<T> ? static_cast<T>(number.whole) : static_cast<T>(number.real);
            std::memcpy(to, &item, sizeof item);
            if constexpr (std::is_integral_v<T>) {
              return static_cast<int64_t>(item) == number.whole && static_cast<double>(item) == number.real;
            } else {
              return std::isfinite(static_cast<double>(item)) || !std::isfinite(number.real);
            }
          }};
}

/// It is the upper byte of a float16.
inline stored_number widen_e5m2(const std::byte* from) {
  return {static_cast<double>(std::bit_cast<float16>(static_cast<std::uint16_t>(static_cast<unsigned>(*from) << 8)))};
}

/// A sign, four bits of exponent with a bias of 7, and three of mantissa. All ones is NaN, and there is no infinity.
inline stored_number widen_e4m3(const std::byte* from) {
  const int bits = static_cast<int>(*from) & 0x7f;
  const double size = bits == 0x7f ? std::nan("")
                      : bits < 8   ? std::ldexp(bits, -9)
                                   : std::ldexp(8 + bits % 8, bits / 8 - 10);
  return {bits == static_cast<int>(*from) ? size : -size};
}

inline constexpr stored_type stored_types[] = {
    stored_as<float>("F32"),         stored_as<double>("F64"),          stored_as<float16>("F16"),
    stored_as<bfloat16>("BF16"),     {"F8_E5M2", 1, true, &widen_e5m2}, {"F8_E4M3", 1, true, &widen_e4m3},
    stored_as<std::int8_t>("I8"),    stored_as<std::int16_t>("I16"),    stored_as<std::int32_t>("I32"),
    stored_as<std::int64_t>("I64"),  stored_as<std::uint8_t>("U8"),     stored_as<std::uint16_t>("U16"),
    stored_as<std::uint32_t>("U32"), stored_as<std::uint64_t>("U64"),   stored_as<bool, std::uint8_t>("BOOL")};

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
