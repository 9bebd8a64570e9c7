#pragma once

#include <cstdint>
#include <filesystem>

#include "../language/tokenizer.hpp"

/// A folder that scripts/fetch-transformer, `gpt2 train` or the transformers library has filled with GPT-2 or
/// DistilGPT2: model.safetensors, config.json and tokenizer.json.
struct gpt2_folder {
  static constexpr std::int64_t context = 1024;
  static constexpr tokenizer::token vocabulary = 50257;
  static constexpr tokenizer::token end_of_text = vocabulary - 1;

  explicit gpt2_folder(std::filesystem::path folder);

  [[nodiscard]] tokenizer read_tokenizer() const;

  /// Makes the folder `out`. It finds out before the training, not after it, that so many bytes can't be saved there,
  /// or that saving would change this folder.
  void prepare_output(const std::filesystem::path& out, std::uintmax_t bytes) const;

  /// Copies the two JSON files.
  void describe_in(const std::filesystem::path& out) const;

  std::filesystem::path path;
  int layers = 0;  ///< 6 or 12
};
