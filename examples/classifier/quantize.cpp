// Calibrates a ResNet-18 on some images and saves the scales. It then prints what each layer loses in int8 on other
// images, and on how many of them the top class stays the same.
//
//     quantize MODEL_FOLDER SCALES_FILE IMAGE... --test IMAGE...

#include <dsl/io.hpp>
#include <iostream>
#include <tenon.hpp>

#include "../models/resnet.hpp"
#include "model_folder.hpp"

using namespace tenon;

int main(int count, char** arguments) try {
  char** const end = arguments + count;
  char** const divider = std::find(arguments, end, std::string_view("--test"));
  if (divider - arguments < 4 || end - divider < 2) {
    throw std::runtime_error("usage: quantize MODEL_FOLDER SCALES_FILE IMAGE... --test IMAGE...");
  }
  const std::filesystem::path scales_path = arguments[2];
  const model_folder folder(arguments[1]);
  if (folder.architecture != "resnet18") throw std::runtime_error("it takes a resnet18, not a " + folder.architecture);
  int8_scales scales;
  // A forgotten argument must not cost an image: this throws unless the file holds scales.
  if (exists(scales_path)) load(scales, scales_path);
  models::resnet18 model;
  load(model, folder.path);
  const auto top_class = [&](auto images) { return argmax<1>(model(images)); };
  const auto image_at = [&](const char* path) {
    tensor<float, shape<1, 3, dynamic, dynamic>> image{extents{folder.side, folder.side}};
    read_image(path, folder, image.data());
    return image;
  };

  auto watch = calibration(backend::best, top_class);
  for (char** path = arguments + 3; path != divider; ++path) watch(image_at(*path));
  scales = watch.scales();
  save(scales, scales_path);
  std::cout << int8_errors(backend::best, top_class, scales, image_at(divider[1]));

  auto exact = inference(backend::best, top_class);
  auto quantized = int8_inference(backend::best, top_class, scales);
  int kept = 0;
  for (char** path = divider + 1; path != end; ++path) {
    const auto image = image_at(*path);
    const auto before = static_cast<std::size_t>(exact(image).item());
    const auto after = static_cast<std::size_t>(quantized(image).item());
    kept += before == after ? 1 : 0;
    if (before != after)
      std::cout << *path << ": " << folder.labels.at(before) << " became " << folder.labels.at(after) << '\n';
  }
  std::cout << "the top class is kept on " << kept << " of " << end - divider - 1 << " images\n";
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
