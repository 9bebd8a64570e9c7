// Prints the five likeliest labels of each JPEG or PNG, by the Vision Transformer ViT-B/16.
//
//     vit MODEL_FOLDER [--logits FILE.npy] IMAGE...
//
// An IMAGE that ends in .npy is taken as already scaled and normalised, [3, 224, 224]. --logits writes a row for each
// image that could be read.

#include <dsl/io.hpp>
#include <tenon.hpp>

#include "../classifier/report.hpp"
#include "../models/vit.hpp"
#include "vit_folder.hpp"

using namespace tenon;

int main(int count, char** arguments) try {
  const bool keeps_logits = count > 2 && arguments[2] == std::string_view("--logits");
  const int first = keeps_logits ? 4 : 2;
  const auto is_flag = [](std::string_view word) { return word.starts_with("--"); };
  if (count <= first || std::any_of(arguments + first, arguments + count, is_flag)) {
    throw std::runtime_error("usage: vit MODEL_FOLDER [--logits FILE.npy] IMAGE...");
  }
  // A forgotten name must not cost an image.
  if (keeps_logits && !std::string_view(arguments[3]).ends_with(".npy")) {
    throw std::runtime_error("--logits needs a name that ends in .npy, not " + std::string(arguments[3]));
  }
  const vit_folder folder(arguments[1]);
  models::vit_classifier<vit_folder::classes> model;
  load(model, arguments[1]);
  auto predict = inference(backend::best, [&](auto images) { return model(images); });

  using planes = shape<3, vit_folder::side, vit_folder::side>;
  tensor<float, planes> image;
  std::vector<float> all_logits;
  const int status = report_each(
      {arguments + first, arguments + count}, folder.labels,
      [&](const std::filesystem::path& path) {
        if (path.extension() == ".npy") {
          image = load_npy<float, planes>(path);
        } else {
          read_image(path, folder.recipe, image.data());
        }
      },
      [&] {
        std::vector<float> logits(vit_folder::classes);
        predict.into(logits, view<shape<1, 3, vit_folder::side, vit_folder::side>>(image.data()));
        if (keeps_logits) all_logits.insert(all_logits.end(), logits.begin(), logits.end());
        return logits;
      });
  if (!all_logits.empty()) save_npy(view<shape<dynamic, vit_folder::classes>>(all_logits), arguments[3]);
  return status;
} catch (const std::exception& failure) {
  return complain(failure);
}
