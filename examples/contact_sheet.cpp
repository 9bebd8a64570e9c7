#include "contact_sheet.hpp"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_easy_font.h>
#include <stb_image_write.h>

#include <array>
#include <stdexcept>

namespace {

constexpr std::array class_names{"T-shirt", "Trouser", "Pullover", "Dress", "Coat",
                                 "Sandal",  "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};

constexpr int side = 28;
constexpr int zoom = 4;
constexpr int text_zoom = 2;
constexpr int line_height = 11 * text_zoom;
constexpr int margin = 12;
constexpr int cell_width = side * zoom + 3 * margin;
constexpr int cell_height = side * zoom + 2 * line_height + margin + 4;
constexpr int columns = 8;
constexpr int rows = 5;
constexpr int width = columns * cell_width + margin;
constexpr int height = rows * cell_height + margin;

}  // namespace

contact_sheet::contact_sheet() : pixels_(std::size_t{width} * height, {255, 255, 255}) {}

void contact_sheet::add(const std::uint8_t* image, int predicted, int label) {
  if (count_ == columns * rows) return;
  const int left = count_ % columns * cell_width + margin;
  const int top = count_++ / columns * cell_height + margin;
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x, ++image) {
      fill(left + x * zoom, top + y * zoom, left + (x + 1) * zoom, top + (y + 1) * zoom, {*image, *image, *image});
    }
  }
  const int below = top + side * zoom + 4;
  write(left, below, class_names.at(static_cast<std::size_t>(predicted)),
        predicted == label ? colour{0, 120, 40} : colour{200, 0, 0});
  if (predicted != label) {
    write(left, below + line_height, std::string("is ") + class_names.at(static_cast<std::size_t>(label)),
          {90, 90, 90});
  }
}

void contact_sheet::save(const std::filesystem::path& path) const {
  if (stbi_write_png(path.c_str(), width, height, 3, pixels_.data(), 0) == 0) {
    throw std::runtime_error("can't write " + path.string());
  }
}

void contact_sheet::fill(int left, int top, int right, int bottom, colour ink) {
  for (int y = top; y < std::min(bottom, height); ++y) {
    for (int x = left; x < std::min(right, width); ++x) {
      pixels_[static_cast<std::size_t>(y) * width + static_cast<std::size_t>(x)] = ink;
    }
  }
}

/// stb's font is a list of upright rectangles, each as four corners.
void contact_sheet::write(int left, int top, std::string words, colour ink) {
  struct corner {
    float x, y, z, tint;
  };
  std::vector<std::array<corner, 4>> strokes(32 * words.size());
  const int bytes = static_cast<int>(strokes.size() * sizeof strokes[0]);
  strokes.resize(static_cast<std::size_t>(stb_easy_font_print(0, 0, words.data(), nullptr, strokes.data(), bytes)));
  const auto scaled = [](float position) { return static_cast<int>(position) * text_zoom; };
  for (const auto& stroke : strokes) {
    fill(left + scaled(stroke[0].x), top + scaled(stroke[0].y), left + scaled(stroke[2].x), top + scaled(stroke[2].y),
         ink);
  }
}
