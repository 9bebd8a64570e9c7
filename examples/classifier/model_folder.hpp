#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "image.hpp"

/// A folder that scripts/fetch-classifier or fine_tune has filled: model.safetensors, timm's config.json, and
/// labels.json, whose `id2label` names the classes.
struct model_folder : image_recipe {
  static constexpr int most_classes = 1000;

  explicit model_folder(std::filesystem::path folder);

  /// Writes the two JSON files to another folder.
  void describe_in(const std::filesystem::path& other) const;

  std::filesystem::path path;
  std::string architecture;
  std::vector<std::string> labels;
};
