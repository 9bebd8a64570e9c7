// ResNet-50 on 128 images in float16 that are already on the device, and the same quantised.

#include "../examples/models/resnet.hpp"
#include "timing.hpp"

namespace {

using namespace tenon;

template <bool InInt8>
timing::workload make() {
  manual_seed(0);
  const auto model = std::make_shared<models::resnet50>();
  // As it is initialised, each block would double the size of its input.
  for (const auto& gain : parameters(*model, [](const auto& each) { return each.name().ends_with("bn3.weight"); })) {
    nn::init::constant(gain, 0.25);
  }
  const auto forward = [model](auto x) { return (*model)(x); };
  using images = tensor<float16, shape<dynamic, 3, 224, 224>, backend::eigen_t, channels_last>;
  const images all = cast<float16>(randn<float, images::shape_type>(extents{128}));
  const images few = slice<0, 0, 4>(all);
  const auto x = to(backend::best, all);
  auto planned = [&] {
    if constexpr (InInt8) {
      auto watch = calibration(backend::best, forward);
      watch(few);
      return int8_inference(backend::best, forward, watch.scales(), timing::options);
    } else {
      return inference(backend::best, forward, timing::options);
    }
  }();
  const auto run = std::make_shared<decltype(planned)>(std::move(planned));
  const auto y = std::make_shared<decltype((*run)(x))>((*run)(x));
  timing::check_agree("the output", tensor(cast<float>(slice<0, 0, 4>(to(backend::eigen, *y)))),
                      inference(backend::eigen, forward, timing::plainly)(cast<float>(few)), InInt8 ? 1e-1 : 1e-2);
  return {[=] { run->into(*y, x); }, [=] { benchmark::DoNotOptimize(to(backend::eigen, *y)); },
          [=] { return run->measure(x); }};
}

const bool added[] = {timing::add("resnet50_infer_128", make<false>), timing::add("resnet50_int8_128", make<true>)};

}  // namespace
