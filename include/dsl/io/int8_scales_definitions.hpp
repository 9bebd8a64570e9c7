#pragma once

#include "int8_scales.hpp"
#include "load.hpp"
#include "save.hpp"

namespace tenon {
namespace detail {

inline constexpr const char* int8_scales_key = "tenon.int8_scales";
inline constexpr const char* int8_scales_version = "1";
/// Optional: a JSON list of [name, norm, sums] for the weights that were calibrated.
inline constexpr const char* int8_weights_key = "tenon.int8_weights";

[[TENON_COLD]] inline std::string sketches_as_text(const std::vector<weight_sketch>& weights) {
  nlohmann::json all = nlohmann::json::array();
  for (const weight_sketch& each : weights) all.push_back(nlohmann::json::array({each.name, each.norm, each.sums}));
  return all.dump();
}

[[TENON_COLD]] inline std::vector<weight_sketch> sketches_in(const weight_files& file) try {
  std::vector<weight_sketch> weights;
  const auto words = file.metadata.find(int8_weights_key);
  if (words == file.metadata.end()) return weights;
  for (const nlohmann::json& each : nlohmann::json::parse(words->second)) {
    weights.push_back(
        {each.at(0).get<std::string>(), each.at(1).get<double>(), each.at(2).get<decltype(weight_sketch::sums)>()});
  }
  return weights;
} catch (const nlohmann::json::exception&) {
  file.refuse({"its ", int8_weights_key, " is damaged"});
}

template <class T>
named_variable named_scalar(const std::string& layer, const char* field, T number) {
  return {text({layer, field}), new variable(variable::role::constant, copy_region({&number, {}, sizeof(T)}, host)),
          &typeid(T)};
}

template <class T>
T read_scalar(const weight_files& file, const std::string& layer, const char* field) {
  const region number = read_entry(file, text({layer, field}), stored_type_of(typeid(T)), {});
  return *static_cast<const T*>(number.data);
}

}  // namespace detail

TENON_RUNTIME void save(const int8_scales& scales, const std::filesystem::path& path) {
  detail::vector<detail::named_variable> keys;
  for (const int8_scales::layer& layer : scales.layers) {
    keys.push_back(detail::named_scalar(layer.name, ".input_scale", layer.input_scale));
    keys.push_back(detail::named_scalar(layer.name, ".output_scale", layer.output_scale));
    keys.push_back(detail::named_scalar(layer.name, ".in_float", layer.in_float));
  }
  detail::write_safetensors(
      path, detail::arrays_for(keys, typeid(void), {}),
      detail::json_members({{detail::int8_scales_key, detail::int8_scales_version},
                            {detail::int8_weights_key, detail::sketches_as_text(scales.weights)}}));
}

TENON_RUNTIME void load(int8_scales& scales, const std::filesystem::path& path) {
  scales = detail::while_loading(path, [&] {
    const detail::weight_files file(path);
    const auto version = file.metadata.find(detail::int8_scales_key);
    if (version == file.metadata.end()) file.refuse({"it holds no int8 scales"});
    if (version->second != detail::int8_scales_version) {
      file.refuse({"its int8 scales are of version ", version->second, ", and this release of Tenon reads version ",
                   detail::int8_scales_version});
    }
    std::set<std::string> names;
    for (const auto* item : file.entries) names.insert(item->name.substr(0, item->name.rfind('.')));
    int8_scales found;
    found.weights = detail::sketches_in(file);
    for (const std::string& name : names) {
      found.layers.push_back({name, detail::read_scalar<float>(file, name, ".input_scale"),
                              detail::read_scalar<float>(file, name, ".output_scale"),
                              detail::read_scalar<bool>(file, name, ".in_float")});
    }
    return found;
  });
}

}  // namespace tenon
