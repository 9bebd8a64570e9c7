#pragma once

#include "../classifier/image.hpp"
#include "../classifier/json_file.hpp"

/// What config.json and preprocessor_config.json say in a folder with a ViT-B/16.
struct vit_folder {
  static constexpr int side = 224;
  static constexpr int classes = 1000;

  explicit vit_folder(const std::filesystem::path& path) {
    read_json(path / "config.json", "fetch-transformer", [&](const nlohmann::json& config) {
      if (config.value("model_type", "") != "vit") throw std::runtime_error("its model_type is not \"vit\"");
      expect_setting(config, "hidden_size", 768);
      expect_setting(config, "num_hidden_layers", 12);
      expect_setting(config, "num_attention_heads", 12);
      expect_setting(config, "patch_size", 16);
      expect_setting(config, "image_size", side);
      expect_setting(config, "hidden_act", "gelu");
      expect_setting(config, "layer_norm_eps", 1e-12);
      const nlohmann::json& names = config.at("id2label");
      if (names.size() != classes) {
        throw std::runtime_error("it has " + std::to_string(names.size()) + " labels, not 1000");
      }
      while (labels.size() < names.size()) labels.push_back(names.at(std::to_string(labels.size())));
    });
    read_json(path / "preprocessor_config.json", "fetch-transformer", [&](const nlohmann::json& config) {
      for (const char* step : {"do_resize", "do_rescale", "do_normalize"}) expect_setting(config, step, true);
      expect_setting(config, "rescale_factor", 1.0 / 255);
      expect_setting(config, "resample", 2);  // Pillow's number for bilinear
      const nlohmann::json square{{"height", side}, {"width", side}};
      expect_setting(config, "size", config.at("size").is_object() ? square : nlohmann::json(side));
      config.at("image_mean").get_to(recipe.mean);
      config.at("image_std").get_to(recipe.deviation);
    });
  }

  image_recipe recipe{.side = side, .stretched = true, .bilinear = true};
  std::vector<std::string> labels;
};
