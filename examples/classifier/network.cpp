// The one file of the classifier that sees a model's templates, and that nvcc compiles for the GPU.

#include "network.hpp"

#include <dsl/io.hpp>

#include "../models/resnet.hpp"

namespace {

template <class Model>
network loaded(const model_folder& folder) {
  const auto model = std::make_shared<Model>();
  tenon::load(*model, folder.path);
  return tenon::inference(tenon::backend::best, [model](auto images) { return (*model)(images); }, {.max_plans = 4});
}

}  // namespace

network load_network(const model_folder& folder) {
  if (folder.architecture == "resnet18") return loaded<models::resnet18>(folder);
  if (folder.architecture == "resnet50") return loaded<models::resnet50>(folder);
  throw std::runtime_error(folder.path.string() + " holds a " + folder.architecture + ", not a resnet18 or resnet50");
}
