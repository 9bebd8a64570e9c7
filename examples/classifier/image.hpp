#pragma once

#include <array>
#include <filesystem>

/// How a model's images were prepared when it was evaluated.
struct image_recipe {
  int side = 0;            ///< of the square that the model takes
  double crop_share = 1;   ///< of an image's shorter side that this square spans
  bool stretched = false;  ///< to a square before the crop, whatever its proportions
  bool bilinear = false;   ///< rather than bicubic
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{};
};

/// Takes a JPEG or PNG as a viewer shows it on white, scales it, crops its middle and normalises it. `planes` gets
/// [3, side, side]. It throws std::runtime_error, with the file's name and the cause.
void read_image(const std::filesystem::path& path, const image_recipe& model, float* planes);
