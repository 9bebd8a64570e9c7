#pragma once

#include <cmath>

#include "../ops/quantized/compact_weights.hpp"
#include "module.hpp"

// From weights to compact ones.
namespace tenon::detail {

/// What a variable is stored as, if `format` is asked for.
inline weight_format format_for(const named_variable& key, weight_format format) {
  const variable& subject = *key.subject;
  const bool can = subject.kind == variable::role::parameter && *key.element == typeid(float) &&
                   subject.layout.size() > 0 && (!is_grouped(format) || subject.layout.rank() == 2);
  return can ? format : weight_format::plain;
}

/// A parameter with compact weights. It is null unless the `outcome` is good.
[[TENON_COLD]] inline variable_ptr encoded(const axes& extents, weight_format format, const row_source& rows,
                                           const compact_kernels& kernels, encoding_outcome& outcome) {
  const shared<compact_weights> made = new compact_weights(compact_layout::of(format, extents), kernels);
  outcome = kernels.encode()(made->layout, rows, made->words());
  if (outcome != encoding_outcome::done) return nullptr;
  return new variable(variable::role::parameter, extents, sizeof(float), made.get());
}

/// Likewise from row-major `float` elements. It is null if one doesn't fit.
[[TENON_COLD]] inline variable_ptr encoded(weight_format format, region elements, const compact_kernels& kernels) {
  struct in_memory final : row_source {
    bool read(int64_t first, int64_t count, bool /*scales*/, void* to) const override {
      return std::memcpy(to, data + first * pitch, static_cast<size_t>(count * pitch)) != nullptr;
    }
    const std::byte* data = nullptr;
    int64_t pitch = 0;
  } rows;
  if (!is_grouped(format)) {
    const region wide = std::exchange(elements, allocate_region(elements.layout, 2, host));
    bool fits = true;
    const auto narrow = [&]<class Short>(Short* to) {
      const auto* const from = static_cast<const float*>(wide.data);
      for (int64_t place = 0, count = wide.layout.size(); place < count; ++place)
        fits &= std::isfinite(static_cast<float>(to[place] = from[place])) || !std::isfinite(from[place]);
    };
    format == weight_format::f16 ? narrow(static_cast<float16*>(elements.data))
                                 : narrow(static_cast<bfloat16*>(elements.data));
    if (!fits) return nullptr;
    rows.format = format;
  }
  rows.data = static_cast<const std::byte*>(elements.data);
  rows.pitch = compact_layout::of(format, elements.layout.extents).depth * elements.element_size;
  encoding_outcome outcome{};
  return encoded(elements.layout.extents, format, rows, kernels, outcome);
}

inline const char* misfit_in(weight_format format) {
  return is_grouped(format)             ? "is NaN, infinite or too large, and a group can't hold it"
         : format == weight_format::f16 ? "doesn't fit in F16"
                                        : "doesn't fit in BF16";
}

}  // namespace tenon::detail
