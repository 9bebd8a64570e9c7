#pragma once

// Looks into the parts of a tokenizer.json, and refuses those that the tokenizer lacks.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "tokenizer.hpp"

namespace tokenizer_json {

/// Null if it is absent.
inline const nlohmann::json& member(const nlohmann::json& part, const char* key) {
  static const nlohmann::json absent;
  return part.contains(key) ? part[key] : absent;
}

[[noreturn]] inline void refuse(const std::string& name, const nlohmann::json& part) {
  const nlohmann::json& shown = part.contains("type") ? part["type"] : part;
  throw std::runtime_error("its " + name + " is " + shown.dump() + ", which is not supported");
}

/// An absent setting passes. `owner` is empty, or like "model's ".
inline void expect(const nlohmann::json& part, const std::string& owner, const char* key,
                   const nlohmann::json& supported) {
  const nlohmann::json& setting = member(part, key);
  if (!setting.is_null() && setting != supported) refuse(owner + key, setting);
}

/// The part itself, or if it is a Sequence, all that are in it under `key`. Null has no steps.
inline std::vector<nlohmann::json> steps_of(const nlohmann::json& part, const char* key) {
  if (part.is_null()) return {};
  if (member(part, "type") != "Sequence") return std::vector<nlohmann::json>(1, part);
  std::vector<nlohmann::json> steps;
  for (const nlohmann::json& each : part.at(key)) std::ranges::move(steps_of(each, key), std::back_inserter(steps));
  return steps;
}

/// The limit keeps a damaged file from asking for gigabytes.
inline tokenizer::token token_from(const nlohmann::json& number) {
  constexpr std::uint64_t limit = 1U << 22U;
  if (!number.is_number_unsigned() || number.get<std::uint64_t>() >= limit) {
    throw std::runtime_error("it has a token with the number " + number.dump());
  }
  return number.get<tokenizer::token>();
}

}  // namespace tokenizer_json
