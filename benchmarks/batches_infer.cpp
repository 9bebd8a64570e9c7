// Inference in float16 on the GPU.

#include "../examples/models/mobilenet.hpp"
#include "../examples/models/resnet.hpp"
#include "../examples/models/unet.hpp"
#include "batches.hpp"

namespace {

using namespace tenon;

template <class Model, std::int64_t Count, std::int64_t Channels = 3, std::int64_t Side = 224>
timing::workload in_half() {
  manual_seed(0);
  return timing::inferring_batch<Model>(timing::images<float16, Channels, Side>(Count), 2e-2, [](const auto& forward) {
    return inference(backend::best, forward, timing::options);
  });
}

timing::workload quantized() {
  manual_seed(0);
  const auto x = timing::images<float16, 3, 224>(128);
  return timing::inferring_batch<models::resnet50>(x, 1e-1, [&](const auto& forward) {
    auto watch = calibration(backend::best, forward);
    watch(timing::images<float16, 3, 224>(4));
    return int8_inference(backend::best, forward, watch.scales(), timing::options);
  });
}

const bool added[] = {timing::add("mobilenet_infer_128", in_half<models::mobilenet_v2<>, 128>),
                      timing::add("resnet50_infer_1", in_half<models::resnet50, 1>),
                      timing::add("resnet50_infer_128", in_half<models::resnet50, 128>),
                      timing::add("resnet50_int8_128", quantized),
                      timing::add("unet_infer_32", in_half<models::unet<1, 16>, 32, 1, 256>)};

}  // namespace
