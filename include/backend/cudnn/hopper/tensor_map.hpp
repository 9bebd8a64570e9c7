#pragma once

#include <cuda.h>

#include "../../../dsl/ops/windows/sliding.hpp"
#include "../device/device_scope.hpp"

namespace tenon::detail::gpu {

/// What Hopper's copies know of a tensor. Axes are listed innermost first, and a box's rows are 32, 64 or 128 bytes.
class tensor_map {
 public:
  /// Whether it can describe this layout.
  [[TENON_COLD]] static bool takes(const geometry& layout, element_kind element) {
    bool fits = layout.size() > 0 && (layout.strides[0] == 1 || layout.extents[0] == 1);
    for (int axis = 0; axis < layout.rank(); ++axis) {
      const int64_t bytes = layout.strides[axis] * element.size;
      fits &= layout.extents[axis] < 1 << 30 &&
              (axis == 0 || layout.extents[axis] == 1 || (bytes > 0 && bytes % 16 == 0 && bytes < int64_t{1} << 40));
    }
    return fits;
  }

  tensor_map() = default;

  /// With a `window`, the layout is [channels, spatial..., images], and a box is [channels, positions of the window].
  [[TENON_COLD]] tensor_map(const geometry& layout, element_kind element, const axes& box, const sliding& window = {})
      : type_(element.size == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
              : element.size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                  : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32),  // which rounds on the way
        swizzle_(box[0] * element.size == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                 : box[0] * element.size == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                               : CU_TENSOR_MAP_SWIZZLE_32B),
        slides_(window.rank > 0),
        rank_(static_cast<unsigned>(slides_ ? layout.rank() : 4)) {
    for (int axis = 0; axis < most_axes; ++axis) {
      extents_[axis] = static_cast<cuuint64_t>(axis < layout.rank() ? layout.extents[axis] : 1);
      pitches_[axis] = static_cast<cuuint64_t>(extents_[axis] > 1 ? layout.strides[axis] * element.size : 16);
      box_[axis] = static_cast<cuuint32_t>(axis < box.rank ? box[axis] : 1);
      steps_[axis] = 1;
    }
    for (int axis = 0; axis < window.rank; ++axis) {
      const slide& along = window.along[window.rank - 1 - axis];
      lowest_[axis] = static_cast<int>(-along.before);
      highest_[axis] = static_cast<int>(along.after - (along.reach() - 1));
      steps_[axis + 1] = static_cast<cuuint32_t>(along.stride);
    }
  }

  [[nodiscard]] CUtensorMap at(const void* data) const {
    static const auto tiled = entry<decltype(&cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
    static const auto unfolded = entry<decltype(&cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
    void* const start = const_cast<void*>(data);  // NOLINT(cppcoreguidelines-pro-type-const-cast): it only notes it
    CUtensorMap made{};
    const CUresult status =
        slides_ ? unfolded(&made, type_, rank_, start, extents_, pitches_ + 1, lowest_, highest_, box_[0], box_[1],
                           steps_, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                           CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
                : tiled(&made, type_, rank_, start, extents_, pitches_ + 1, box_, steps_, CU_TENSOR_MAP_INTERLEAVE_NONE,
                        swizzle_, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (status != CUDA_SUCCESS) fail<device_error>({"cuTensorMapEncode failed with status ", static_cast<int>(status)});
    return made;
  }

 private:
  static constexpr int most_axes = 5;

  /// The driver's, so that no link line names it.
  template <class Function>
  static Function entry(const char* name) {
    void* found = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault, nullptr), name);
    return reinterpret_cast<Function>(found);
  }

  CUtensorMapDataType type_{};
  CUtensorMapSwizzle swizzle_{};
  bool slides_ = false;
  unsigned rank_ = 0;
  cuuint64_t extents_[most_axes]{};
  cuuint64_t pitches_[most_axes]{};
  cuuint32_t box_[most_axes]{};
  cuuint32_t steps_[most_axes]{};
  int lowest_[max_spatial_rank]{};
  int highest_[max_spatial_rank]{};
};

}  // namespace tenon::detail::gpu
