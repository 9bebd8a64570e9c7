#pragma once

#include "model_folder.hpp"

/// Decodes a JPEG or PNG, scales it, crops its middle and normalises it, as the model was evaluated. `planes` gets
/// [3, side, side]. It throws std::runtime_error, with the file's name and the cause.
void read_image(const std::filesystem::path& path, const model_folder& model, float* planes);
