// Training steps of convolutional networks.

#include "../examples/models/mobilenet.hpp"
#include "../examples/models/resnet.hpp"
#include "../examples/models/unet.hpp"
#include "networks.hpp"

namespace {

using namespace tenon;

template <class Model>
timing::workload classifying() {
  manual_seed(0);
  return timing::learning<Model>(randn<float, shape<16, 3, 224, 224>>(), randint<std::int32_t, shape<16>>(0, 1000));
}

timing::workload restoring() {
  using images = shape<8, 1, 128, 128>;
  manual_seed(0);
  return timing::learning<models::unet<1, 16>>(randn<float, images>(), randn<float, images>());
}

const bool added[] = {timing::add("mobilenet_train", classifying<models::mobilenet_v2<>>),
                      timing::add("resnet18_train", classifying<models::resnet18>),
                      timing::add("unet_train", restoring)};

}  // namespace
