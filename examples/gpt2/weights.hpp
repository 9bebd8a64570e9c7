#pragma once

#include <dsl/io.hpp>
#include <tenon.hpp>

#include "../models/gpt2.hpp"
#include "gpt2_folder.hpp"

/// The transformers library keeps GPT-2's linear layers, whose names all start with c_, as [in, out].
inline bool is_stored_transposed(const std::string& name) {
  return name.find(".c_") != std::string::npos && name.ends_with(".weight");
}

/// Some files have a prefix, and some also hold the causal masks, or the embedding again as the head.
inline std::string name_in_model(const std::string& key) {
  constexpr std::string_view prefix = "transformer.";
  if (key.ends_with(".attn.bias") || key.ends_with(".attn.masked_bias") || key == "lm_head.weight") return "";
  return key.starts_with(prefix) ? key.substr(prefix.size()) : key;
}

template <class Model>
void load_and_use(const gpt2_folder& folder, const auto& use) {
  Model model;
  tenon::load(model, folder.path, {.rename = name_in_model, .transpose = is_stored_transposed});
  use(model);
}

/// Calls `use` with the folder's model, whose type depends on its depth.
void with_model(const gpt2_folder& folder, const auto& use) {
  folder.layers == 6 ? load_and_use<models::gpt2<6>>(folder, use) : load_and_use<models::gpt2<12>>(folder, use);
}

/// The transformers library wants to be told whose layout the file has.
void save_weights(const auto& model, const std::filesystem::path& folder) {
  tenon::save(model, folder / "model.safetensors",
              {.metadata = {{"format", "pt"}},
               .rename = [](const std::string& name) { return "transformer." + name; },
               .transpose = is_stored_transposed});
}
