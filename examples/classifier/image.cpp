#include "image.hpp"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STBI_FAILURE_USERMSG
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
// stb asserts that its weights sum to within a tenth of 1 before it normalises them. A triangle's can reach 1.125.
#define STBIR_ASSERT(condition) static_cast<void>(0)
#include <stb_image.h>
#include <stb_image_resize.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

namespace {

/// One axis is scaled, and then `kept` pixels are taken from `first` on.
struct axis {
  int extent;
  int kept;
  float scale;
  float first;
};

std::vector<stbi_uc> resampled(const stbi_uc* pixels, axis x, axis y, stbir_filter filter) {
  std::vector<stbi_uc> result(std::size_t{3} * static_cast<std::size_t>(x.kept) * static_cast<std::size_t>(y.kept));
  if (stbir_resize_subpixel(pixels, x.extent, y.extent, 0, result.data(), x.kept, y.kept, 0, STBIR_TYPE_UINT8, 3,
                            STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP, filter, filter,
                            STBIR_COLORSPACE_LINEAR, nullptr, x.scale, y.scale, x.first, y.first) == 0) {
    throw std::bad_alloc();
  }
  return result;
}

}  // namespace

void read_image(const std::filesystem::path& path, const image_recipe& model, float* planes) {
  constexpr std::int64_t most_pixels = 200'000'000;
  constexpr int longest_side = 65'535;
  const auto refusal = [&](const std::string& cause) {
    return std::runtime_error("can't read " + path.string() + ": " + cause);
  };
  std::error_code failure;
  if (std::filesystem::file_size(path, failure) == 0) throw refusal("it is empty");
  if (failure) throw refusal(failure.message());
  int width = 0;
  int height = 0;
  if (stbi_info(path.c_str(), &width, &height, nullptr) == 0) throw refusal("it is no JPEG or PNG that can be opened");
  if (std::int64_t{width} * height > most_pixels || std::max(width, height) > longest_side) {
    throw refusal("it is over the limit of 200 million pixels, or of 65,535 along a side");
  }
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(stbi_load(path.c_str(), &width, &height, nullptr, 3),
                                                         &stbi_image_free);
  if (!pixels) throw refusal(stbi_failure_reason());

  // As torchvision rounds: the scaled extents down, and the crop's corner to the nearest even number in a tie.
  const int side = model.side;
  const double shorter = std::floor(side / model.crop_share);
  const auto scaled = [&](int extent) {
    return model.stretched ? shorter : std::floor(shorter * extent / std::min(width, height));
  };
  const auto scale = [&](int extent) { return static_cast<float>(scaled(extent) / extent); };
  const auto corner = [&](int extent) { return static_cast<float>(std::nearbyint((scaled(extent) - side) / 2)); };
  const stbir_filter filter = model.bilinear ? STBIR_FILTER_TRIANGLE : STBIR_FILTER_CATMULLROM;
  // As Pillow scales: along the rows, and then along the columns, rounding to bytes after each.
  const std::vector<stbi_uc> narrow =
      resampled(pixels.get(), {width, side, scale(width), corner(width)}, {height, height, 1, 0}, filter);
  const std::vector<stbi_uc> crop =
      resampled(narrow.data(), {side, side, 1, 0}, {height, side, scale(height), corner(height)}, filter);
  const std::size_t area = crop.size() / 3;
  for (std::size_t place = 0; place < crop.size(); ++place) {
    const std::size_t colour = place % 3;
    planes[colour * area + place / 3] =
        (static_cast<float>(crop[place]) / 255 - model.mean[colour]) / model.deviation[colour];
  }
}
