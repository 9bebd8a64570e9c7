#include "model_folder.hpp"

#include "json_file.hpp"

namespace {

void write(const std::filesystem::path& path, const nlohmann::json& contents) {
  std::ofstream file(path);
  file << contents.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
  if (!file.flush()) throw std::runtime_error("can't write " + path.string());
}

}  // namespace

model_folder::model_folder(std::filesystem::path folder) : path(std::move(folder)) {
  read_json(path / "config.json", "fetch-classifier", [&](const nlohmann::json& config) {
    const nlohmann::json& input = config.at("pretrained_cfg");
    config.at("architecture").get_to(architecture);
    input.at("input_size").at(1).get_to(side);
    input.at("crop_pct").get_to(crop_share);
    input.at("mean").get_to(mean);
    input.at("std").get_to(deviation);
    if (side < 1 || side > 4096 || crop_share < 0.1 || crop_share > 1) {
      throw std::runtime_error("input_size must be from 1 to 4096, and crop_pct from 0.1 to 1");
    }
  });
  read_json(path / "labels.json", "fetch-classifier", [&](const nlohmann::json& config) {
    const nlohmann::json& names = config.at("id2label");
    if (names.empty() || names.size() > most_classes) throw std::runtime_error("it must have from 1 to 1000 labels");
    while (labels.size() < names.size()) labels.push_back(names.at(std::to_string(labels.size())));
  });
}

void model_folder::describe_in(const std::filesystem::path& other) const {
  nlohmann::json names;
  for (const std::string& label : labels) names.emplace(std::to_string(names.size()), label);
  write(other / "labels.json", {{"id2label", names}});
  write(other / "config.json",
        {{"architecture", architecture},
         {"pretrained_cfg",
          {{"input_size", {3, side, side}}, {"crop_pct", crop_share}, {"mean", mean}, {"std", deviation}}}});
}
