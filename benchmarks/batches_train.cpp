// Training steps in bfloat16 on the GPU.

#include "../examples/models/mobilenet.hpp"
#include "../examples/models/resnet.hpp"
#include "../examples/models/unet.hpp"
#include "batches.hpp"

namespace {

using namespace tenon;

template <class Model, std::int64_t Count>
timing::workload classifying() {
  manual_seed(0);
  return timing::learning<Model>(timing::images<bfloat16, 3, 224>(Count),
                                 to(backend::best, randint<std::int32_t, shape<dynamic>>(0, 1000, extents{Count})));
}

timing::workload restoring() {
  manual_seed(0);
  return timing::learning<models::unet<1, 16>>(timing::images<bfloat16, 1, 256>(32), timing::images<float, 1, 256>(32));
}

const bool added[] = {timing::add("mobilenet_train", classifying<models::mobilenet_v2<>, 128>),
                      timing::add("resnet50_train", classifying<models::resnet50, 256>),
                      timing::add("unet_train", restoring)};

}  // namespace
