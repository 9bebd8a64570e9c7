#pragma once

#include <dsl/io.hpp>
#include <tenon.hpp>

#include "contact_sheet.hpp"
#include "fashion_mnist.hpp"
#include "lenet.hpp"

/// Writes the weights and a picture of some predictions, and prints the accuracy.
inline void save_and_test(const lenet& model, const fashion_mnist& test, const std::filesystem::path& folder) {
  using namespace tenon;
  save(model, folder / "lenet.safetensors");

  auto predict = inference(backend::best, [&](auto pixels) { return argmax<1>(model(pixels / 255)); });
  contact_sheet sheet;
  double correct = 0;
  for (const auto& [pixels, labels] : batches({.size = 500}, test.images, test.labels)) {
    const auto classes = predict(pixels);
    for (std::int64_t sample = 0; sample < labels.size(); ++sample) {
      correct += classes(sample) == labels(sample) ? 1 : 0;
      sheet.add(&pixels(sample, 0, 0, 0), classes(sample), labels(sample));
    }
  }
  sheet.save(folder / "predictions.png");

  std::printf("saved lenet.safetensors and predictions.png in %s\n", folder.c_str());
  std::printf("test accuracy: %.2f%%\n", 100 * correct / static_cast<double>(test.labels.size()));
}
