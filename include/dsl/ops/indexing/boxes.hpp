#pragma once

#include "../elementwise/activation.hpp"
#include "../reductions/statistics.hpp"
#include "../sequences/scan.hpp"
#include "../shapes/narrow.hpp"
#include "../shapes/pad.hpp"
#include "sort.hpp"

// What detectors do with boxes, as in torchvision. A box is (left, top, right, bottom).
namespace tenon {

struct roi_align_options {
  /// From the boxes' coordinates to the input's.
  double spatial_scale = 1;
  /// Samples along each side of a cell of the result. Unless it is positive, one for each pixel.
  std::int64_t sampling_ratio = -1;
  /// Whether the centre of a pixel is at 0.5 rather than at 0.
  bool aligned = false;
};

namespace detail {

TENON_DETAIL_RULE(roi_shape, ==, "roi_align: the input is [N, C, H, W], and the boxes [K, 5]");
TENON_DETAIL_RULE(nms_shape, ==, "nms: the boxes are [N, 4], and the scores [N]");

inline constexpr index_wording roi_image_wording{"roi_align", "image", "images"};
inline constexpr index_wording roi_box_wording{"roi_align", "the box", "must be finite", index_wording::condition};

namespace op {

struct any_roi_align {
  roi_align_options options;
  bool backward;
};

/// From (x, the boxes, their images, which have been checked, and what has the result's extents). Backward, x is dy.
template <bool Backward>
struct roi_align : op_defaults {
  static constexpr op_traits traits{
      .name = Backward ? "roi_align_gradient" : "roi_align", .shape_only = 0b1000, .no_gradient = 0b10};
  static constexpr bool ignores_shapes = true;
  template <class T, class...>
  static constexpr bool accepts = Floating<T>;

  static constexpr axes shape(verdict& /*check*/, const axes& /*x*/, const axes& /*boxes*/, const axes& /*images*/,
                              const axes& like) {
    return like;
  }

  template <size_t>
  [[nodiscard]] auto derivative(const auto& dy, const auto& /*y*/, const auto& x, const auto& boxes, const auto& images,
                                const auto& /*like*/) const {
    return detail::apply(roi_align<!Backward>{{}, options}, dy, boxes, images, x);
  }

  [[nodiscard]] auto general() const { return any_roi_align{options, Backward}; }

  roi_align_options options;
};

struct regions_of : reshaping {
  static constexpr axes shape(verdict& check, const axes& boxes, const axes& x) {
    if (!check.numbers<roi_shape>(x.rank, 4) || !check.numbers<roi_shape>(boxes.rank, 2)) return all_dynamic(2);
    check.sizes<roi_shape>(boxes[1], 5);
    return axes_of(boxes[0], 5);
  }
};

struct scored_boxes : reshaping {
  static constexpr axes shape(verdict& check, const axes& boxes, const axes& scores) {
    if (!check.numbers<nms_shape>(boxes.rank, 2) || !check.numbers<nms_shape>(scores.rank, 1)) return all_dynamic(2);
    check.sizes<nms_shape>(boxes[0], scores[0]);
    check.sizes<nms_shape>(boxes[1], 4);
    return axes_of(boxes[0], 4);
  }
};

}  // namespace op

/// Of sides [..., 2].
auto area_of(const auto& sides) { return tenon::select<-1>(sides, known<0>) * tenon::select<-1>(sides, known<1>); }

}  // namespace detail

/// Averages bilinear samples of x [N, C, H, W] over a grid of cells in each box -> [K, C, Height, Width]. The boxes [K,
/// 5] start with the number of their image, and get no gradient.
template <std::int64_t Height, std::int64_t Width = Height, Expression X>
auto roi_align(const X& x, const Expression auto& boxes, const roi_align_options& options = {}) {
  using namespace detail;
  if (!std::isfinite(options.spatial_scale)) fail<data_error>({"roi_align: spatial_scale must be finite"});
  const auto checked = detail::apply(op::regions_of{}, detach(boxes), x);
  const auto given = cast<computed<element_t<X>>>(checked);
  const auto finite = provided(roi_box_wording, all<1, keep_dims>(isfinite(given)), given);
  const auto images = checked_along<0>(roi_image_wording, cast<int64_t>(clamp(slice<1, 0, 1>(finite), -1e18, 1e18)), x);
  if constexpr (decltype(checked)::valid) {
    return detail::apply(op::roi_align<false>{{}, options}, x, finite, images,
                         with_extents(false, extent_of<0>(boxes), extent_of<1>(x), known<Height>, known<Width>));
  } else {
    return unknown_like<4>(x);
  }
}

/// Non-maximum suppression. It takes boxes [N, 4] by falling score, and skips each whose intersection over union with
/// one that it has taken is above the threshold. It gives a pair: `Capacity` int64 indices, of which the spare ones are
/// -1, and the count of the others.
template <std::int64_t Capacity, Expression Boxes>
auto nms(const Boxes& boxes, const Expression auto& scores, double threshold) {
  using namespace detail;
  const auto checked = detail::apply(op::scored_boxes{}, detach(boxes), scores);
  if constexpr (decltype(checked)::valid) {
    // A last box that is never alive spares the search an empty list.
    const auto order = pad<0, 1>(argsort<0>(scores, {.descending = true}), -1);
    const auto sorted = take<0>(as_type<computed<floating<element_t<Boxes>>>>(checked), order);
    const auto starts = slice<1, 0, 2>(sorted);
    const auto ends = slice<1, 2, 4>(sorted);
    const auto areas = area_of(ends - starts);
    const auto take_next = [&](const auto& alive, const auto& /*round*/) {
      const auto best = cast<int64_t>(argmax(alive));
      const auto common = area_of(relu(minimum(ends, take<0>(ends, best)) - maximum(starts, take<0>(starts, best))));
      const auto overlaps = common / (areas + take<0>(areas, best) - common) > threshold;
      return std::pair(alive & !overlaps & (places_along<0>(order) != best),
                       where(take<0>(alive, best), take<0>(order, best), -1));
    };
    const auto kept = scan(take_next, order >= 0, arange(known<Capacity>)).second;
    return pair_of(kept, sum(kept >= 0));
  } else {
    return std::pair(cast<int64_t>(unknown_like<1>(boxes)), cast<int64_t>(unknown_like<1>(boxes)));
  }
}

}  // namespace tenon
