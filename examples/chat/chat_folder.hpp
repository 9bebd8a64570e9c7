#pragma once

#include <filesystem>

#include "../language/tokenizer.hpp"

/// Checks that a folder's config.json describes SmolLM2-135M, and reads its tokenizer.
tokenizer open_chat_folder(const std::filesystem::path& folder);
