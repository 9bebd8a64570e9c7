// ResNet-18 as a program to ship, whose size build_time.py measures: resnet_classifier WEIGHTS IMAGE.npy

#include <cstdio>
#include <dsl/io.hpp>

#include "../examples/models/resnet.hpp"

using namespace tenon;

int main(int count, char** arguments) try {
  if (count != 3) throw error("usage: resnet_classifier WEIGHTS IMAGE.npy");
  models::resnet18 model;
  load(model, arguments[1]);
  auto predict = inference(backend::eigen, [&](auto images) { return argmax<1>(model(images)); });
  std::printf("%d\n", predict(load_npy<float, shape<1, 3, 224, 224>>(arguments[2])).item());
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
