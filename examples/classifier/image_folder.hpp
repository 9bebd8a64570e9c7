#pragma once

#include <future>
#include <span>
#include <tenon.hpp>

#include "model_folder.hpp"

/// A folder with one subfolder of images for each class. Names that start with a dot are passed over.
class image_folder {
 public:
  struct sample {
    std::filesystem::path path;
    std::int32_t label;
    bool unreadable = false;
  };

  struct batch {
    tenon::tensor<float, tenon::shape<tenon::dynamic, 3, tenon::dynamic, tenon::dynamic>> images;
    std::vector<std::int32_t> labels;
  };

  image_folder(const std::filesystem::path& root, const model_folder& model) : model_(model) {
    for (const auto& folder : sorted_in(root)) {
      if (!is_directory(folder)) continue;
      if (gather(folder) == 0) throw std::runtime_error("the class folder " + folder.string() + " has no files");
      classes.push_back(folder.filename());
    }
    if (classes.size() < 2 || classes.size() > model_folder::most_classes) {
      throw std::runtime_error(root.string() + " must have from 2 to 1000 subfolders, one for each class, but has " +
                               std::to_string(classes.size()));
    }
  }

  /// Calls `use` with each batch of the samples that `order` lists, while another thread reads the next. An image that
  /// can't be read is named on stderr, once, and left out.
  template <class Use>
  void for_each_batch(std::span<const std::int64_t> order, std::size_t size, Use use) {
    const auto start_reading = [&](std::size_t first) {
      return std::async(std::launch::async, &image_folder::read, this,
                        order.subspan(first, std::min(size, order.size() - first)));
    };
    auto next = start_reading(0);
    for (std::size_t first = 0; first < order.size(); first += size) {
      const batch ready = next.get();
      if (first + size < order.size()) next = start_reading(first + size);
      if (!ready.labels.empty()) use(ready);
    }
  }

  std::vector<std::string> classes;
  std::vector<sample> samples;

 private:
  static std::vector<std::filesystem::path> sorted_in(const std::filesystem::path& folder) {
    std::error_code failure;
    std::vector<std::filesystem::path> found;
    for (const auto& entry : std::filesystem::directory_iterator(folder, failure)) {
      const std::string name = entry.path().filename();
      if (!name.starts_with('.') && name != "__MACOSX") found.push_back(entry.path());
    }
    if (failure) throw std::runtime_error("can't read " + folder.string() + ": " + failure.message());
    std::sort(found.begin(), found.end());
    return found;
  }

  /// Adds the files in a folder and below it to the next class, and counts them.
  std::size_t gather(const std::filesystem::path& folder) {
    const std::size_t before = samples.size();
    for (const auto& path : sorted_in(folder)) {
      if (is_directory(symlink_status(path))) {
        gather(path);
      } else {
        samples.push_back({path, static_cast<std::int32_t>(classes.size())});
      }
    }
    return samples.size() - before;
  }

  batch read(std::span<const std::int64_t> chosen) {
    const auto each = 3 * static_cast<std::size_t>(model_.side) * static_cast<std::size_t>(model_.side);
    batch result;
    std::vector<float> pixels(chosen.size() * each);
    for (const std::int64_t number : chosen) {
      sample& next = samples[static_cast<std::size_t>(number)];
      if (next.unreadable) continue;
      try {
        read_image(next.path, model_, &pixels[result.labels.size() * each]);
        result.labels.push_back(next.label);
      } catch (const std::runtime_error& failure) {
        static_cast<void>(std::fprintf(stderr, "skipped: %s\n", failure.what()));
        next.unreadable = true;
      }
    }
    result.images = tenon::view<decltype(result.images)::shape_type>(
        pixels.data(), tenon::extents{result.labels.size(), model_.side, model_.side});
    return result;
  }

  const model_folder& model_;
};
