#include "tokenizer.hpp"

#include <limits>
#include <queue>

#include "../classifier/json_file.hpp"
#include "pattern.hpp"
#include "text.hpp"

namespace {

constexpr std::string_view end_of_text_mark = "<|endoftext|>";

/// A contraction; a run of letters, of digits or of other signs, with one space before it; or white space, which leaves
/// its last character to a word that follows. White space is spelt out because PCRE2's \s also takes U+180E.
constexpr std::string_view word_pattern = R"('(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^\t-\r\x85\p{Z}\p{L}\p{N}]+)"
                                          R"(|[\t-\r\x85\p{Z}]+(?![^\t-\r\x85\p{Z}])|[\t-\r\x85\p{Z}])";

/// The file writes a byte as its Latin-1 character if that is visible, and the others in turn as U+0100 and on.
std::unordered_map<std::string, char> bytes_by_spelling() {
  std::unordered_map<std::string, char> bytes;
  int spare = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = visible ? byte : spare++;
    const std::string utf8 =
        code < 0x80 ? std::string{static_cast<char>(code)}
                    : std::string{static_cast<char>(0xC0 + code / 64), static_cast<char>(0x80 + code % 64)};
    bytes[utf8] = static_cast<char>(byte);
  }
  return bytes;
}

/// Older files have "left right", and newer ones a pair.
std::pair<std::string, std::string> parts_of(const nlohmann::json& merge) {
  if (merge.is_array()) return merge;
  const std::string both = merge;
  const std::size_t space = both.find(' ');
  return {both.substr(0, space), both.substr(space + 1)};
}

std::int64_t pair_key(std::int64_t left, std::int64_t right) { return left * tokenizer::vocabulary + right; }

}  // namespace

tokenizer::tokenizer(const std::filesystem::path& path) : bytes_(vocabulary) {
  read_json(path, "fetch-transformer", [&](const nlohmann::json& file) {
    const auto& numbers = file.at("model").at("vocab");
    if (numbers.size() != vocabulary || numbers.value(end_of_text_mark, 0) != end_of_text) {
      throw std::runtime_error("it doesn't have GPT-2's 50257 tokens");
    }
    expect_setting(file, "normalizer", nullptr);
    expect_setting(file.at("pre_tokenizer"), "add_prefix_space", false);
    const auto alphabet = bytes_by_spelling();
    for (const auto& [letter, byte] : alphabet) of_byte_[static_cast<unsigned char>(byte)] = numbers.at(letter);
    for (const auto& [spelling, number] : numbers.get_ref<const nlohmann::json::object_t&>()) {
      if (number < 0 || number >= vocabulary)
        throw std::runtime_error("it has a token with the number " + number.dump());
      for (std::size_t place = 0; place < spelling.size();) {
        const std::size_t length = static_cast<unsigned char>(spelling[place]) < 0x80 ? 1 : 2;
        const auto found = alphabet.find(spelling.substr(place, length));
        if (found == alphabet.end()) throw std::runtime_error("token " + number.dump() + " is not spelt in bytes");
        bytes_[number.get<std::size_t>()] += found->second;
        place += length;
      }
    }
    std::int32_t rank = 0;
    for (const nlohmann::json& each : file.at("model").at("merges")) {
      const auto [left, right] = parts_of(each);
      merges_[pair_key(numbers.at(left), numbers.at(right))] = {rank++, numbers.at(left + right)};
    }
  });
}

std::vector<tokenizer::token> tokenizer::encode(std::string_view text) const {
  if (text.size() > std::numeric_limits<std::int32_t>::max()) throw std::runtime_error("the text has 2 GB or more");
  expect_utf8(text, "the text");
  pattern word(word_pattern);
  std::vector<token> tokens;
  for (;;) {
    const std::size_t mark = text.find(end_of_text_mark);
    for (std::string_view rest = text.substr(0, mark); !rest.empty();) {
      const std::size_t length = word.length_in(rest);
      append_word(rest.substr(0, length), tokens);
      rest.remove_prefix(length);
    }
    if (mark == std::string_view::npos) return tokens;
    tokens.push_back(end_of_text);
    text.remove_prefix(mark + end_of_text_mark.size());
  }
}

const tokenizer::merge* tokenizer::merge_of(token left, token right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

/// The pieces are a linked list, and a heap holds the possible merges: the lowest rank first, and of those the
/// leftmost.
void tokenizer::append_word(std::string_view word, std::vector<token>& tokens) const {
  constexpr token absorbed = -1;
  struct piece {
    token number;
    std::uint32_t before;  ///< `size` or more at either end of the word
    std::uint32_t after;
  };
  const auto size = static_cast<std::uint32_t>(word.size());
  std::vector<piece> pieces(size);
  for (std::uint32_t place = 0; place < size; ++place) {
    pieces[place] = {of_byte_[static_cast<unsigned char>(word[place])], place - 1, place + 1};
  }
  const auto merge_at = [&](std::uint32_t place) -> const merge* {
    if (place >= size || pieces[place].number == absorbed || pieces[place].after >= size) return nullptr;
    return merge_of(pieces[place].number, pieces[pieces[place].after].number);
  };

  using candidate = std::pair<std::int32_t, std::uint32_t>;
  std::priority_queue<candidate, std::vector<candidate>, std::greater<>> candidates;
  const auto consider = [&](std::uint32_t place) {
    if (const merge* possible = merge_at(place)) candidates.emplace(possible->rank, place);
  };
  for (std::uint32_t place = 0; place < size; ++place) consider(place);
  while (!candidates.empty()) {
    const auto [rank, place] = candidates.top();
    candidates.pop();
    const merge* chosen = merge_at(place);
    if (chosen == nullptr || chosen->rank != rank) continue;  // another merge has taken one of its two pieces
    piece& left = pieces[place];
    piece& right = pieces[left.after];
    left.number = chosen->result;
    left.after = right.after;
    right.number = absorbed;
    if (left.after < size) pieces[left.after].before = place;
    consider(left.before);
    consider(place);
  }
  for (std::uint32_t place = 0; place < size; place = pieces[place].after) tokens.push_back(pieces[place].number);
}
