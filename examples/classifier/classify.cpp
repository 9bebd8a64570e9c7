// Prints the five likeliest labels of each JPEG or PNG.
//
//     classify MODEL_FOLDER IMAGE...

#include "network.hpp"
#include "report.hpp"

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("usage: classify MODEL_FOLDER IMAGE...");
  const model_folder folder(arguments[1]);
  network predict = load_network(folder);
  tenon::tensor<float, image_shape> image{tenon::extents{1, folder.side, folder.side}};
  std::vector<float> logits(model_folder::most_classes);
  return report_each(
      {arguments + 2, arguments + count}, folder.labels,
      [&](const char* path) { read_image(path, folder, image.data()); },
      [&] {
        predict.into(logits, image);
        return logits;
      });
} catch (const std::exception& failure) {
  return complain(failure);
}
