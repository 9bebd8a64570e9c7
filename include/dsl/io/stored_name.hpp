#pragma once

#include <bit>
#include <cstdint>
#include <typeinfo>

#include "../core/short_float.hpp"

namespace tenon::detail {

static_assert(std::endian::native == std::endian::little,
              "safetensors files are little-endian, and are copied as they are");

/// What safetensors calls the element type of a tensor.
inline const char* stored_name(const std::type_info& element) {
  const struct {
    const std::type_info& type;
    const char* name;
  } known[] = {{typeid(float), "F32"},        {typeid(double), "F64"},      {typeid(float16), "F16"},
               {typeid(bfloat16), "BF16"},    {typeid(std::int8_t), "I8"},  {typeid(std::uint8_t), "U8"},
               {typeid(std::int32_t), "I32"}, {typeid(std::int64_t), "I64"}};
  for (const auto& [type, name] : known) {
    if (type == element) return name;
  }
  return "BOOL";
}

}  // namespace tenon::detail
