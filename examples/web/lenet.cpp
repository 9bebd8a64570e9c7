// The demo's network, for a web page to call.

#include <dsl/io.hpp>

#include "../lenet.hpp"

using namespace tenon;

namespace {

struct page_network {
  using image = tensor<float, shape<1, 1, 28, 28>>;
  using odds = tensor<float, shape<1, 10>>;

  lenet model;
  program<odds(image)> run = inference(backend::eigen, [this](auto x) { return softmax<1>(model(x)); });
  image pixels;
  odds found;
  std::string complaint;
};

page_network& page() {
  static page_network only;
  return only;
}

}  // namespace

// Emscripten exports what is marked as used.
extern "C" {

/// Gives an empty text, or what is wrong with the file.
[[gnu::used]] const char* load_weights(const char* path) try {
  load(page().model, path);
  return "";
} catch (const error& failure) {
  return (page().complaint = failure.what()).c_str();
}

/// 28 x 28 numbers from 0 to 1, for the page to fill.
[[gnu::used]] float* image_pixels() { return page().pixels.data(); }

/// The ten classes' probabilities for that image.
[[gnu::used]] const float* classify_image() {
  page().run.into(page().found, page().pixels);
  return page().found.data();
}
}
