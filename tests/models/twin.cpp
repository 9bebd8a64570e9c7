// twin NAME FOLDER: loads weights.safetensors into the example model of that name, compares each layer with
// activations.safetensors, prints the model's totals, and saves it as saved.safetensors.

#include <dsl/io.hpp>
#include <iostream>

#include "../../examples/models/alexnet.hpp"
#include "../../examples/models/mobilenet.hpp"
#include "../../examples/models/resnet.hpp"
#include "../../examples/models/vgg.hpp"

namespace {

using namespace tenon;

template <class Model>
void check(const std::filesystem::path& folder) {
  Model model;
  load(model, folder / "weights.safetensors");
  const auto path = folder / "activations.safetensors";
  const auto x = to(backend::best, load_tensor<float, shape<dynamic, 3, dynamic, dynamic>>(path, "(input)"));
  std::cout << compare_activations(model, path, x);
  // The comparison keeps every layer's output, so nothing in it is merged.
  save_npy(inference(backend::best, [&](auto images) { return model(images); })(x), folder / "logits.npy");
  const model_summary totals = summary(model, x);
  std::cout << totals.parameters << " parameters, " << totals.flops << " FLOPs\n";
  save(model, folder / "saved.safetensors");
}

}  // namespace

int main(int count, char** arguments) try {
  using namespace models;
  const std::map<std::string, void (*)(const std::filesystem::path&)> known{{"resnet18", &check<resnet18>},
                                                                            {"resnet34", &check<resnet34>},
                                                                            {"resnet50", &check<resnet50>},
                                                                            {"resnet101", &check<resnet101>},
                                                                            {"resnet152", &check<resnet152>},
                                                                            {"mobilenet_v2", &check<mobilenet_v2<>>},
                                                                            {"alexnet", &check<alexnet<1000, false>>},
                                                                            {"alexnet_lrn", &check<alexnet<>>},
                                                                            {"vgg11", &check<vgg11>},
                                                                            {"vgg13", &check<vgg13>},
                                                                            {"vgg16", &check<vgg16>},
                                                                            {"vgg19", &check<vgg19>},
                                                                            {"vgg16_bn", &check<vgg16_bn>}};
  if (count != 3) throw std::runtime_error("usage: twin NAME FOLDER");
  known.at(arguments[1])(arguments[2]);
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
