#pragma once

#include "networks.hpp"

// Whole networks on the GPU in 16 bits, with random weights and channels-last images that are already on the device.
namespace timing {

template <class T, std::int64_t Channels, std::int64_t Side>
auto images(std::int64_t count) {
  using namespace tenon;
  using batch = shape<dynamic, Channels, Side, Side>;
  return to(backend::best,
            tensor<T, batch, backend::eigen_t, channels_last>(cast<T>(randn<float, batch>(extents{count}))));
}

/// With weights that keep its values near 1 without statistics of a batch. Zeros would draw less power.
template <class Model>
Model steady() {
  using namespace tenon;
  Model model;
  for (const auto& each : parameters(model)) {
    if (each.rank() == 4) nn::init::kaiming_normal(each);
    if (each.name().ends_with("bn3.weight")) nn::init::constant(each, 0.25);
  }
  return model;
}

/// `make(function)` gives the program that is timed.
template <class Model>
workload inferring_batch(const auto& x, double tolerance, const auto& make) {
  using namespace tenon;
  const auto model = std::make_shared<Model>(steady<Model>());
  const auto forward = [model](auto in) { return (*model)(in); };
  auto planned = make(forward);
  const auto run = std::make_shared<decltype(planned)>(std::move(planned));
  const auto y = std::make_shared<decltype((*run)(x))>((*run)(x));
  if (checks) {
    check_agree("the output", to(backend::eigen, *y), to(backend::eigen, inference(backend::best, forward, plainly)(x)),
                tolerance);
  }
  return {[=] { run->into(*y, x); }, [=] { detail::access::contents(*y).settle(); }, [=] { return run->measure(x); }};
}

}  // namespace timing
