#pragma once

#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <stdexcept>
#include <string>

/// The command line of the training examples.
struct flags {
  flags(int count, char** arguments, int usual_epochs) : epochs(usual_epochs) {
    for (int place = 1; place < count; ++place) {
      const std::string name = arguments[place];
      if (name != "--epochs" && name != "--out" && name != "--data") {
        throw std::runtime_error("unknown argument " + name + "; use [--epochs N] [--out DIR] [--data DIR]");
      }
      if (++place == count) throw std::runtime_error(name + " needs a value");
      const std::string text = arguments[place];
      if (name == "--epochs") {
        const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), epochs);
        if (failure != std::errc() || *end != '\0' || epochs < 1) {
          throw std::runtime_error("--epochs needs a whole number of at least 1, not " + text);
        }
      } else {
        (name == "--out" ? out : data) = text;
      }
    }
  }

  /// Finds out before the training, not after it, that its results can't be saved.
  void prepare_output() const {
    std::error_code failure;
    std::filesystem::create_directories(out, failure);
    if (!failure && access(out.c_str(), W_OK) != 0) failure.assign(errno, std::generic_category());
    if (failure) throw std::runtime_error("can't write to " + out.string() + ": " + failure.message());
  }

  int epochs;
  std::filesystem::path out = "demo-output";
  std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
};
