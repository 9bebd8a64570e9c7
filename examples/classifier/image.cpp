#include "image.hpp"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STBI_FAILURE_USERMSG
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include <stb_image.h>
#include <stb_image_resize.h>

#include <algorithm>
#include <cmath>
#include <memory>

void read_image(const std::filesystem::path& path, const model_folder& model, float* planes) {
  constexpr std::int64_t most_pixels = 200'000'000;
  const auto refusal = [&](const std::string& cause) {
    return std::runtime_error("can't read " + path.string() + ": " + cause);
  };
  std::error_code failure;
  if (std::filesystem::file_size(path, failure) == 0) throw refusal("it is empty");
  if (failure) throw refusal(failure.message());
  int width = 0;
  int height = 0;
  if (stbi_info(path.c_str(), &width, &height, nullptr) == 0) throw refusal("it is no JPEG or PNG that can be opened");
  if (std::int64_t{width} * height > most_pixels) throw refusal("it is over the limit of 200 million pixels");
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(stbi_load(path.c_str(), &width, &height, nullptr, 3),
                                                         &stbi_image_free);
  if (!pixels) throw refusal(stbi_failure_reason());

  // As torchvision rounds: the scaled extents down, and the crop's corner to the nearest even number in a tie.
  const int side = model.side;
  const double shorter = std::floor(side / model.crop_share);
  const auto scaled = [&](int extent) { return std::floor(shorter * extent / std::min(width, height)); };
  const auto scale = [&](int extent) { return static_cast<float>(scaled(extent) / extent); };
  const auto corner = [&](int extent) { return static_cast<float>(std::nearbyint((scaled(extent) - side) / 2)); };
  const auto area = static_cast<std::size_t>(side) * static_cast<std::size_t>(side);
  std::vector<stbi_uc> crop(area * 3);
  if (stbir_resize_subpixel(pixels.get(), width, height, 0, crop.data(), side, side, 0, STBIR_TYPE_UINT8, 3,
                            STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP, STBIR_FILTER_CATMULLROM,
                            STBIR_FILTER_CATMULLROM, STBIR_COLORSPACE_LINEAR, nullptr, scale(width), scale(height),
                            corner(width), corner(height)) == 0) {
    throw refusal("there is no memory to scale it");
  }
  for (std::size_t place = 0; place < crop.size(); ++place) {
    const std::size_t colour = place % 3;
    planes[colour * area + place / 3] =
        (static_cast<float>(crop[place]) / 255 - model.mean[colour]) / model.deviation[colour];
  }
}
