#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

/// Calls `use` with the JSON in a file of a model folder, and names the file in any complaint.
template <class Use>
void read_json(const std::filesystem::path& path, const std::string& fetching_script, Use use) {
  std::ifstream file(path);
  if (!file) {
    throw std::runtime_error("can't read " + path.string() + "; scripts/" + fetching_script + " fills a model folder");
  }
  try {
    use(nlohmann::json::parse(file));
  } catch (const std::exception& failure) {
    throw std::runtime_error("can't use " + path.string() + ": " + failure.what());
  }
}

/// For a setting that is fixed when the program is compiled. An absent one passes, since the transformers library may
/// leave out those that have their default.
inline void expect_setting(const nlohmann::json& config, const std::string& key, const nlohmann::json& compiled) {
  if (config.contains(key) && config[key] != compiled) {
    throw std::runtime_error("its " + key + " is " + config[key].dump() + ", but this program is built for " +
                             compiled.dump());
  }
}
