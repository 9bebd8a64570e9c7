#pragma once

#include <filesystem>

#include "../quant/scales.hpp"

namespace tenon {

/// Writes safetensors with the scalars NAME.input_scale, NAME.output_scale and NAME.in_float for each layer.
void save(const int8_scales& scales, const std::filesystem::path& path);

/// Replaces the scales with a file's, in the order of their names. If anything is wrong, it changes nothing.
void load(int8_scales& scales, const std::filesystem::path& path);

}  // namespace tenon
