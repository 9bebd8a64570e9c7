#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

/// A folder that scripts/fetch-classifier or fine_tune has filled: model.safetensors, timm's config.json, and
/// labels.json, whose `id2label` names the classes.
struct model_folder {
  static constexpr int most_classes = 1000;

  explicit model_folder(std::filesystem::path folder);

  /// Writes the two JSON files to another folder.
  void describe_in(const std::filesystem::path& other) const;

  std::filesystem::path path;
  std::string architecture;
  int side = 0;           ///< of the square that the model takes
  double crop_share = 0;  ///< of an image's shorter side that this square spans
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{};
  std::vector<std::string> labels;
};
