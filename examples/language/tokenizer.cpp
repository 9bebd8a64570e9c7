#include "tokenizer.hpp"

#include <limits>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "../classifier/json_file.hpp"
#include "added_tokens.hpp"
#include "byte_pair_model.hpp"
#include "pre_tokenizer.hpp"
#include "text.hpp"

namespace {

const nlohmann::json& with_known_parts(const nlohmann::json& file) {
  using namespace tokenizer_json;
  if (!member(file, "model").is_object()) throw std::runtime_error("it has no model");
  for (const char* key : {"normalizer", "truncation", "padding"}) expect(file, "", key, nullptr);
  const nlohmann::json& decoder = member(file, "decoder");
  if (!decoder.is_null() && member(decoder, "type") != "ByteLevel") refuse("decoder", decoder);
  return file;
}

/// A ByteLevel post-processor changes only offsets. A template may put special tokens before the text.
std::vector<tokenizer::token> prefix_from(const nlohmann::json& post_processor) {
  using namespace tokenizer_json;
  std::vector<tokenizer::token> prefix;
  for (const nlohmann::json& step : steps_of(post_processor, "processors")) {
    if (member(step, "type") == "ByteLevel") continue;
    if (member(step, "type") != "TemplateProcessing" || !prefix.empty()) refuse("post_processor", step);
    const nlohmann::json& items = step.at("single");
    for (std::size_t place = 0; place < items.size(); ++place) {
      const bool last = place + 1 == items.size();
      if (!items[place].contains(last ? "Sequence" : "SpecialToken")) refuse("post_processor's template", items);
      if (last) break;
      const std::string name = items[place]["SpecialToken"].at("id");
      std::ranges::transform(step.at("special_tokens").at(name).at("ids"), std::back_inserter(prefix), token_from);
    }
  }
  return prefix;
}

/// An entry that is not spelt in bytes stands for itself, and a number that no token has for nothing.
std::vector<std::string> bytes_by_token(const nlohmann::json& vocabulary, const added_tokens& added) {
  std::vector<std::string> bytes;
  bytes.reserve(vocabulary.size() + added.entries().size());
  const auto unused = [&](tokenizer::token number) -> std::string& {
    const auto place = static_cast<std::size_t>(number);
    if (place >= bytes.size()) bytes.resize(place + 1);
    if (!bytes[place].empty()) throw std::runtime_error("two of its tokens have the number " + std::to_string(number));
    return bytes[place];
  };
  for (const auto& [spelling, number] : vocabulary.get_ref<const nlohmann::json::object_t&>()) {
    unused(tokenizer_json::token_from(number)) = byte_spelling::bytes_of(spelling).value_or(spelling);
  }
  for (const added_tokens::entry& each : added.entries()) {
    const bool listed = vocabulary.contains(each.spelling);
    (listed ? bytes[static_cast<std::size_t>(each.number)] : unused(each.number)) = each.spelling;
  }
  return bytes;
}

}  // namespace

struct tokenizer::parts {
  explicit parts(const nlohmann::json& file)
      : model(file["model"]),
        words(tokenizer_json::member(file, "pre_tokenizer")),
        added(tokenizer_json::member(file, "added_tokens"), file["model"]["vocab"]),
        prefix(prefix_from(tokenizer_json::member(file, "post_processor"))),
        bytes(bytes_by_token(file["model"]["vocab"], added)) {
    for (const token number : prefix) {
      if (number >= std::ssize(bytes)) tokenizer_json::refuse("post_processor's token", number);
    }
  }

  [[nodiscard]] std::vector<token> encode(std::string_view text, bool with_special) const {
    if (text.size() > std::numeric_limits<std::int32_t>::max()) throw std::runtime_error("the text has 2 GB or more");
    expect_utf8(text, "the text");
    std::vector<token> tokens;
    const auto append_word = [&](std::string_view word) { model.append_word(word, tokens); };
    added.split(
        text, with_special, [&](token number) { tokens.push_back(number); },
        [&](std::string_view between) { words.for_each_word(between, append_word); });
    return tokens;
  }

  byte_pair_model model;
  pre_tokenizer words;
  added_tokens added;
  std::vector<token> prefix;
  std::vector<std::string> bytes;
};

tokenizer::tokenizer(const std::filesystem::path& path) {
  read_json(path, "fetch-transformer",
            [&](const nlohmann::json& file) { parts_ = std::make_shared<const parts>(with_known_parts(file)); });
#ifdef __GLIBC__
  malloc_trim(0);  // the parsed file lay below the tables in the heap, where freeing doesn't return it to the system
#endif
}

tokenizer::token tokenizer::size() const { return static_cast<token>(parts_->bytes.size()); }

std::vector<tokenizer::token> tokenizer::encode(std::string_view text) const { return parts_->encode(text, true); }

std::vector<tokenizer::token> tokenizer::encode_plain(std::string_view text) const {
  return parts_->encode(text, false);
}

const std::vector<tokenizer::token>& tokenizer::prefix() const { return parts_->prefix; }

const std::string& tokenizer::bytes_of(token number) const {
  if (number < 0 || number >= size()) {
    throw std::out_of_range("there is no token " + std::to_string(number) + " among " + std::to_string(size()));
  }
  return parts_->bytes[static_cast<std::size_t>(number)];
}

tokenizer::token tokenizer::number_of(std::string_view spelling) const {
  const auto& entries = parts_->added.entries();
  const auto found = std::ranges::find(entries, spelling, &added_tokens::entry::spelling);
  if (found == entries.end()) throw std::runtime_error("the tokenizer has no added token " + std::string(spelling));
  return found->number;
}
