#include "image.hpp"

#define STB_IMAGE_RESIZE_IMPLEMENTATION
// stb asserts that its weights sum to within a tenth of 1 before it normalises them. A triangle's can reach 1.125.
#define STBIR_ASSERT(condition) static_cast<void>(0)
#include <gdk-pixbuf/gdk-pixbuf.h>
#include <stb_image_resize.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

namespace {

using picture = std::unique_ptr<GdkPixbuf, void (*)(gpointer)>;

/// gdk-pixbuf gives null when memory runs out.
picture owned(GdkPixbuf* made) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, &g_object_unref};
}

/// Null unless every row is there. gdk_pixbuf_new_from_file would fill the rest of a JPEG that is cut short with grey.
GdkPixbuf* whole_jpeg(const std::filesystem::path& path, GError** failure) {
  g_autofree char* bytes = nullptr;
  gsize count = 0;
  if (g_file_get_contents(path.c_str(), &bytes, &count, failure) == FALSE) return nullptr;
  int rows = 0;
  const auto count_rows = +[](GdkPixbufLoader* /*loader*/, int /*left*/, int top, int /*width*/, int height,
                              int* done) { *done = top + height; };
  g_autoptr(GdkPixbufLoader) loader = gdk_pixbuf_loader_new_with_type("jpeg", failure);
  if (loader == nullptr) return nullptr;
  g_signal_connect(loader, "area-updated", G_CALLBACK(count_rows), &rows);
  if (gdk_pixbuf_loader_write(loader, reinterpret_cast<const guchar*>(bytes), count, failure) == FALSE) return nullptr;
  GdkPixbuf* pixels = gdk_pixbuf_loader_get_pixbuf(loader);
  const bool whole = pixels != nullptr && rows == gdk_pixbuf_get_height(pixels);  // closing makes up the rest
  return gdk_pixbuf_loader_close(loader, failure) == TRUE && whole ? g_object_ref(pixels) : nullptr;
}

picture decoded(const std::filesystem::path& path) {
  constexpr std::int64_t most_pixels = 200'000'000;
  constexpr int longest_side = 65'535;
  const auto refusal = [&](const std::string& cause) {
    return std::runtime_error("can't read " + path.string() + ": " + cause);
  };
  std::error_code unknown;
  if (std::filesystem::file_size(path, unknown) == 0) throw refusal("it is empty");
  if (unknown) throw refusal(unknown.message());
  int width = 0;
  int height = 0;
  GdkPixbufFormat* format = gdk_pixbuf_get_file_info(path.c_str(), &width, &height);
  const g_autofree char* kind = format != nullptr ? gdk_pixbuf_format_get_name(format) : nullptr;
  const bool is_jpeg = g_strcmp0(kind, "jpeg") == 0;
  if (!is_jpeg && g_strcmp0(kind, "png") != 0) throw refusal("it is no JPEG or PNG that can be opened");
  if (std::int64_t{width} * height > most_pixels || std::max(width, height) > longest_side) {
    throw refusal("it is over the limit of 200 million pixels, or of 65,535 along a side");
  }
  g_autoptr(GError) failure = nullptr;
  GdkPixbuf* pixels = is_jpeg ? whole_jpeg(path, &failure) : gdk_pixbuf_new_from_file(path.c_str(), &failure);
  if (pixels == nullptr) {
    throw refusal("it is damaged or cut short" + (failure != nullptr ? ": " + std::string(failure->message) : ""));
  }
  return owned(pixels);
}

/// Upright, and in RGB on white.
picture as_shown(picture image) {
  image = owned(gdk_pixbuf_apply_embedded_orientation(image.get()));
  if (gdk_pixbuf_get_has_alpha(image.get()) == FALSE) return image;
  const int width = gdk_pixbuf_get_width(image.get());
  const int height = gdk_pixbuf_get_height(image.get());
  picture page = owned(gdk_pixbuf_new(GDK_COLORSPACE_RGB, FALSE, 8, width, height));
  gdk_pixbuf_fill(page.get(), 0xFFFFFFFF);
  gdk_pixbuf_composite(image.get(), page.get(), 0, 0, width, height, 0, 0, 1, 1, GDK_INTERP_NEAREST, 255);
  return page;
}

/// One axis is scaled, and then `kept` pixels are taken from `first` on.
struct axis {
  int extent;
  int kept;
  float scale;
  float first;
};

std::vector<std::uint8_t> resampled(const std::uint8_t* pixels, int row_bytes, axis x, axis y, stbir_filter filter) {
  std::vector<std::uint8_t> result(std::size_t{3} * static_cast<std::size_t>(x.kept) *
                                   static_cast<std::size_t>(y.kept));
  if (stbir_resize_subpixel(pixels, x.extent, y.extent, row_bytes, result.data(), x.kept, y.kept, 0, STBIR_TYPE_UINT8,
                            3, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP, filter, filter,
                            STBIR_COLORSPACE_LINEAR, nullptr, x.scale, y.scale, x.first, y.first) == 0) {
    throw std::bad_alloc();
  }
  return result;
}

}  // namespace

void read_image(const std::filesystem::path& path, const image_recipe& model, float* planes) {
  const picture image = as_shown(decoded(path));
  const int width = gdk_pixbuf_get_width(image.get());
  const int height = gdk_pixbuf_get_height(image.get());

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
  const std::vector<std::uint8_t> narrow =
      resampled(gdk_pixbuf_read_pixels(image.get()), gdk_pixbuf_get_rowstride(image.get()),
                {width, side, scale(width), corner(width)}, {height, height, 1, 0}, filter);
  const std::vector<std::uint8_t> crop =
      resampled(narrow.data(), 3 * side, {side, side, 1, 0}, {height, side, scale(height), corner(height)}, filter);
  const std::size_t area = crop.size() / 3;
  for (std::size_t place = 0; place < crop.size(); ++place) {
    const std::size_t colour = place % 3;
    planes[colour * area + place / 3] =
        (static_cast<float>(crop[place]) / 255 - model.mean[colour]) / model.deviation[colour];
  }
}
