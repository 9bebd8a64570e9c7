#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

/// A grid of images, each above its predicted class: green if that is right, and else red with the true one below.
class contact_sheet {
 public:
  contact_sheet();

  /// Takes 28 x 28 pixels. Once the sheet is full, it does nothing.
  void add(const std::uint8_t* image, int predicted, int label);
  void save(const std::filesystem::path& path) const;

 private:
  struct colour {
    std::uint8_t red, green, blue;
  };

  void fill(int left, int top, int right, int bottom, colour ink);
  void write(int left, int top, std::string words, colour ink);

  std::vector<colour> pixels_;
  int count_ = 0;
};
