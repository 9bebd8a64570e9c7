#pragma once

// For the tests of the GPU's own kernels, which hold them to the CPU's plain steps.

#include <backend/cudnn/device/device_context.hpp>

#include "op_check.hpp"

namespace test {

/// Numbers that both 16-bit types hold.
template <class Shape = any4>
tensor<float, Shape> coarse(const extents& sizes = extents{}) {
  tensor<float, Shape> x{sizes};
  for (float& item : x.span())
    item = static_cast<float>(static_cast<int>(detail::random_stream::split().bits() % 65) - 32) / 64;
  return x;
}

template <class T>
constexpr double rounding = std::is_same_v<T, float>
                                ? 1e-5
                                : 1.5 * static_cast<double>(1.0 / (1 << (std::numeric_limits<T>::digits - 1)));

inline const program_options plainly{.merge = false, .winograd = false};

/// Runs `f` on the GPU in T. Returns the plan.
template <class T, class Function, class... In>
std::string check_forward(const program_options& settings, Function f, const In&... in) {
  auto run = inference(
      tag{}, [&](auto... x) { return f(cast<T>(x)...); }, settings);
  const array found = array_of(run(in...));
  CHECK_MESSAGE(distance(found.items, array_of(inference(backend::eigen, f, plainly)(in...)).items) <= rounding<T>,
                run.describe());
  return run.describe();
}

inline constexpr auto block_end = [](auto x, auto w, auto each, auto other) {
  return relu6(batch_norm(conv<padding<1>>(x, w, each), each, exp(cast<float>(each)), each, each) + other);
};

/// The sizes of a `block_end`, and a part of the name of the kernel that it should get.
struct tiled_layer {
  /// Unless the image is one pixel high, x and the added term each have a NaN.
  [[nodiscard]] auto operands() const {
    auto x = coarse(extents{images, inputs, side, side + 2});
    const int left = side + 3 - window;
    auto other = coarse(extents{images, outputs, left, left + 2});
    if (side > 1) x(images - 1, 1, side / 2, 0) = other(0, 7, 0, 1) = nan;
    const auto w = coarse(extents{outputs, inputs, window, window});
    return std::tuple(x, w, coarse<any1>(extents{outputs}), other);
  }

  int images, inputs, side, outputs, window;
  const char* kernel;
};

/// While it lives, new programs take themselves to have these libraries and this GPU.
struct pretending {
  explicit pretending(const detail::installation& installed) { detail::gpu::device_context::pretended = installed; }
  /// Before Hopper, so that the general twins of its kernels run.
  pretending() : pretending({{9, 19, 0}, {13, 3, 0}, 80}) {}
  pretending(const pretending&) = delete;
  pretending& operator=(const pretending&) = delete;
  ~pretending() { detail::gpu::device_context::pretended.reset(); }
};

}  // namespace test
