#pragma once

#include <algorithm>
#include <dsl/idx.hpp>
#include <tenon.hpp>

/// The training or test part of Fashion-MNIST, by Xiao, Rasul and Vollgraf of Zalando Research.
struct fashion_mnist {
  static constexpr int side = 28;
  static constexpr int classes = 10;

  using image_shape = tenon::shape<tenon::dynamic, 1, side, side>;
  using label_shape = tenon::shape<tenon::dynamic>;

  /// `part` is "train" or "t10k".
  fashion_mnist(const std::filesystem::path& folder, const std::string& part)
      : images(tenon::load_idx<std::uint8_t, image_shape>(find(folder, part + "-images", "idx3-ubyte"))),
        labels(tenon::load_idx<std::uint8_t, label_shape>(find(folder, part + "-labels", "idx1-ubyte"))) {
    const std::string set = "the " + part + " set in " + folder.string() + " has ";
    if (images.extent(0) != labels.size() || labels.size() == 0) {
      throw std::runtime_error(set + std::to_string(images.extent(0)) + " images and " + std::to_string(labels.size()) +
                               " labels");
    }
    const int highest = std::ranges::max(labels.span());
    if (highest >= classes) {
      throw std::runtime_error(set + "label " + std::to_string(highest) + ", which is out of range for 10 classes");
    }
  }

  tenon::tensor<std::uint8_t, image_shape> images;
  tenon::tensor<std::uint8_t, label_shape> labels;

 private:
  /// Some unpackers turn the last hyphen into a dot.
  static std::filesystem::path find(const std::filesystem::path& folder, const std::string& stem,
                                    const std::string& kind) {
    for (const std::string& ending : {"-" + kind + ".gz", "-" + kind, "." + kind + ".gz", "." + kind}) {
      if (is_regular_file(folder / (stem + ending))) return folder / (stem + ending);
    }
    throw std::runtime_error("there is no " + stem + "-" + kind + ", gzipped or not, in " + folder.string());
  }
};
