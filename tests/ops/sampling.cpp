#include "../support/op_check.hpp"

namespace test {

TEST_CASE("upsample: fractions, sizes, cubics and antialiasing give PyTorch's numbers") {
  check_op<any4>("nearest_fraction", [](auto x) { return upsample_nearest<scale_factor<1.5, 0.7>>(x); });
  check_chain<any4>("linear_fraction", [](auto x) { return upsample_linear<scale_factor<1.5>>(x); });
  check_chain<any4>("linear_sizes", [](auto x) { return upsample_linear(x, extent_of<3>(x) + 1, 4); });
  check_chain<any4>("linear_antialias", [](auto x) { return upsample_linear<output_size<3, 8>, antialias>(x); });
  check_op<any4>("bicubic", [](auto x) { return upsample_bicubic<scale_factor<2, 1.3>>(x); });
  check_chain<any4>("bicubic_corners", [](auto x) { return upsample_bicubic<align_corners>(x, 9, 4); });
  check_chain<any4>("bicubic_antialias", [](auto x) { return upsample_bicubic<scale_factor<0.6, 1.7>, antialias>(x); });
}

TEST_CASE("grid_sample: PyTorch's numbers") {
  check_op<any4, any4>("grid_sample", [](auto x, auto grid) { return grid_sample(x, grid); });
  check_chain<any4, any4>("grid_border",
                          [](auto x, auto grid) { return grid_sample<border_padding, align_corners>(x, grid); });
  check_chain<any4, any4>("grid_reflection",
                          [](auto x, auto grid) { return grid_sample<reflection_padding>(x, grid); });
  check_chain<any4, any4>("grid_nearest", [](auto x, auto grid) {
    return grid_sample<nearest_cell, reflection_padding, align_corners>(x, grid);
  });
  check_op<any3>("affine_grid", [](auto theta) { return affine_grid(theta, 3, known<5>); });
  check_chain<any3>("affine_corners", [](auto theta) { return affine_grid<align_corners>(theta, 3, 5); });
}

TEST_CASE("grid_sample: a point on a pixel has the slope to its right, and a wild one reads nothing") {
  const auto x = make<shape<1, 1, 1, 3>>(1, 2, 5);
  const auto sampled = [](auto image, auto grid) { return grid_sample<align_corners>(image, grid); };
  CHECK_ITEMS(std::get<2>(with_gradients(sampled, x, make<shape<1, 1, 1, 2>>(0, 0))), 3, 0);
  CHECK_ITEMS(grid_sample(x, make<shape<1, 1, 2, 2>>(1e30, 0, nan, 0)), 0, nan);
}

TEST_CASE("roi_align: torchvision's numbers") {
  check_op<any4, any2>("roi_align",
                       [](auto x, auto boxes) { return roi_align<2, 3>(x, boxes, {.spatial_scale = 0.5}); });
  check_chain<any4, any2>("roi_aligned", [](auto x, auto boxes) { return roi_align<3>(x, boxes, {0.5, 2, true}); });
  const auto x = make<shape<1, 1, 1, 1>>(1);
  CHECK(roi_align<1>(x, make<shape<1, 5>>(0, -1e9, -1e9, 1e9, 1e9)).item() < 1e-17);
  CHECK_FAILS(data_error, "image 1 at position 0 is out of range for 1 images",
              roi_align<1>(x, make<shape<1, 5>>(1, 0, 0, 1, 1)).item());
  CHECK_FAILS(data_error, "the box at position 0 must be finite",
              roi_align<1>(x, make<shape<1, 5>>(0, 0, nan, 1, 1)).item());
}

TEST_CASE("nms: torchvision's boxes, up to the capacity") {
  const auto boxes = to(tag{}, tensor_of<float, any2>(reference("nms/boxes")));
  const auto scores = to(tag{}, tensor_of<float, any1>(reference("nms/scores")));
  std::vector<double> expected = reference("nms/kept").items;
  const auto [kept, count] = inference(
      tag{}, [](auto b, auto s) { return nms<200>(b, s, 0.2); }, options())(boxes, scores);
  CHECK(count.item() == std::ssize(expected));
  expected.resize(200, -1);
  CHECK(array_of(kept).items == expected);
  CHECK_ITEMS(nms<2>(boxes, scores, 0.2).first, expected[0], expected[1]);
  CHECK_ITEMS(nms<2>(slice<0, 0, 0>(boxes), slice<0, 0, 0>(scores), 0.2).second, 0);
}

}  // namespace test
