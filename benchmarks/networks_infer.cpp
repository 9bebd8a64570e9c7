// Convolutional networks on one sample.

#include "../examples/models/mobilenet.hpp"
#include "../examples/models/resnet.hpp"
#include "../examples/models/unet.hpp"
#include "networks.hpp"

namespace {

using namespace tenon;

template <std::int64_t Dilation>
struct dilated_block {
  TENON_MODULE(dilated_block, (nn::conv1d<64, 64, 3, padding<Dilation>, dilation<Dilation>>, wide),
               (nn::conv1d<64, 64, 1>, mix));

  auto operator()(auto x) const { return x + mix(relu(wide(x))); }
};

template <int... Level>
using dilated = nn::sequential<nn::conv1d<1, 64, 1>, dilated_block<1 << Level>..., nn::conv1d<64, 1, 1>>;

template <class Model, std::int64_t... Extents>
timing::workload on_one() {
  manual_seed(0);
  return timing::inferring<Model>(std::vector{randn<float, shape<1, Extents...>>()});
}

timing::workload on_three_sizes() {
  using image = shape<1, 3, dynamic, dynamic>;
  manual_seed(0);
  return timing::inferring<models::resnet18>(std::vector{randn<float, image>(extents{160, 192}),
                                                         randn<float, image>(extents{224, 224}),
                                                         randn<float, image>(extents{250, 333})});
}

timing::workload in_bfloat16() {
  manual_seed(0);
  return timing::inferring<models::resnet50>(std::vector{randn<bfloat16, shape<1, 3, 224, 224>>()}, 2e-2);
}

timing::workload quantized() {
  manual_seed(0);
  return timing::inferring_in_int8<models::resnet18>(randn<float, shape<1, 3, 224, 224>>());
}

const bool added[] = {timing::add("dilated_infer_1", on_one<dilated<0, 1, 2, 3, 4, 5, 6, 7, 8, 9>, 1, 16000>),
                      timing::add("mobilenet_infer_1", on_one<models::mobilenet_v2<>, 3, 224, 224>),
                      timing::add("resnet18_dynamic", on_three_sizes),
                      timing::add("resnet18_infer_1", on_one<models::resnet18, 3, 224, 224>),
                      timing::add("resnet18_int8_1", quantized),
                      timing::add("resnet50_bfloat16_1", in_bfloat16),
                      timing::add("resnet50_infer_1", on_one<models::resnet50, 3, 224, 224>),
                      timing::add("unet_infer_1", on_one<models::unet<1, 16>, 1, 256, 256>)};

}  // namespace
