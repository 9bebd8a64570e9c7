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
            if constexpr (std::is_integral_v<T>) {
              number.whole = static_cast<int64_t>(item);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
            }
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

enum class byte_float {
  ieee,           ///< the highest exponent is for infinity and NaN
  finite,         ///< all ones is NaN, and there is no infinity
  unsigned_zero,  ///< what would be -0 is NaN, there is no infinity, and the bias is one more
};

/// A sign, an exponent, and `Digits` bits of mantissa in one byte.
template <int Digits, byte_float Kind>
stored_number widen_byte(const std::byte* from) {
  constexpr int one = 1 << Digits;
  constexpr int bias = 64 / one - (Kind == byte_float::unsigned_zero ? 0 : 1);
  const int bits = static_cast<int>(*from) & 0x7f;
  const bool negative = bits != static_cast<int>(*from);
  double size =
      bits < one ? std::ldexp(bits, 1 - bias - Digits) : std::ldexp(one + bits % one, bits / one - bias - Digits);
  if (Kind == byte_float::ieee && bits >= 0x80 - one) size = bits == 0x80 - one ? HUGE_VAL : NAN;
  if (Kind == byte_float::finite ? bits == 0x7f : Kind == byte_float::unsigned_zero && negative && bits == 0) {
    size = NAN;
  }
  return {negative ? -size : size};
}

inline constexpr stored_type stored_types[] = {stored_as<float>("F32"),
                                               stored_as<double>("F64"),
                                               stored_as<float16>("F16"),
                                               stored_as<bfloat16>("BF16"),
                                               {"F8_E5M2", 1, true, &widen_byte<2, byte_float::ieee>},
                                               {"F8_E4M3", 1, true, &widen_byte<3, byte_float::finite>},
                                               {"F8_E5M2FNUZ", 1, true, &widen_byte<2, byte_float::unsigned_zero>},
                                               {"F8_E4M3FNUZ", 1, true, &widen_byte<3, byte_float::unsigned_zero>},
                                               stored_as<std::int8_t>("I8"),
                                               stored_as<std::int16_t>("I16"),
                                               stored_as<std::int32_t>("I32"),
                                               stored_as<std::int64_t>("I64"),
                                               stored_as<std::uint8_t>("U8"),
                                               stored_as<std::uint16_t>("U16"),
                                               stored_as<std::uint32_t>("U32"),
                                               stored_as<std::uint64_t>("U64"),
                                               stored_as<bool, std::uint8_t>("BOOL")};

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
