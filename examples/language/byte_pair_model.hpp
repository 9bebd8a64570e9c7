#pragma once

#include <queue>
#include <unordered_map>

#include "byte_spelling.hpp"
#include "tokenizer_json.hpp"

/// Byte-pair encoding. A word starts as its bytes, and neighbours are then merged in the order in which the merges were
/// learnt.
class byte_pair_model {
 public:
  using token = tokenizer::token;

  explicit byte_pair_model(const nlohmann::json& model) {
    using namespace tokenizer_json;
    expect(model, "model's ", "type", "BPE");
    expect(model, "model's ", "dropout", 0);
    expect(model, "model's ", "byte_fallback", false);
    expect(model, "model's ", "continuing_subword_prefix", "");
    expect(model, "model's ", "end_of_word_suffix", "");
    if (!member(model, "vocab").is_object() || !member(model, "merges").is_array()) {
      throw std::runtime_error("its model lacks the vocab or the merges of BPE");
    }
    read_merges(model["merges"], read_vocabulary(model["vocab"], member(model, "ignore_merges") == true));
    if (std::ranges::count(of_byte_, none) > 0) expect(model, "model's ", "unk_token", nullptr);
  }

  /// A byte that has no token is dropped before any merge, as in the tokenizers library.
  void append_word(std::string_view word, std::vector<token>& tokens) const {
    if (!whole_words_.empty()) {
      if (const auto found = whole_words_.find(std::string(word)); found != whole_words_.end()) {
        return tokens.push_back(found->second);
      }
    }
    std::vector<piece> pieces;
    pieces.reserve(word.size());
    for (const char byte : word) {
      const token number = of_byte_[static_cast<unsigned char>(byte)];
      const auto place = static_cast<std::uint32_t>(pieces.size());
      if (number != none) pieces.push_back({number, place - 1, place + 1});
    }
    merge_all(pieces);
    for (std::size_t place = 0; place < pieces.size(); place = pieces[place].after) {
      tokens.push_back(pieces[place].number);
    }
  }

 private:
  using numbers_by_spelling = std::unordered_map<std::string_view, token>;

  static constexpr token none = -1;

  struct merge {
    std::int32_t rank;
    token result;
  };

  struct piece {
    token number;          ///< `none` once its left neighbour has absorbed it
    std::uint32_t before;  ///< out of range at either end of the word
    std::uint32_t after;
  };

  static std::int64_t pair_key(std::int64_t left, std::int64_t right) { return (left << 32) + right; }

  /// Older files have "left right", and newer ones a pair.
  static std::pair<std::string_view, std::string_view> halves_of(const nlohmann::json& pair) {
    if (pair.is_array() && pair.size() == 2 && pair[0].is_string() && pair[1].is_string()) {
      return {pair[0].get_ref<const std::string&>(), pair[1].get_ref<const std::string&>()};
    }
    const std::string_view both = pair.is_string() ? pair.get_ref<const std::string&>() : std::string_view();
    const std::size_t space = both.find(' ');
    if (space == std::string_view::npos) throw std::runtime_error("its merge " + pair.dump() + " is not a pair");
    return {both.substr(0, space), both.substr(space + 1)};
  }

  numbers_by_spelling read_vocabulary(const nlohmann::json& vocabulary, bool ignore_merges) {
    numbers_by_spelling numbers(vocabulary.size());
    of_byte_.fill(none);
    for (const auto& [spelling, entry] : vocabulary.get_ref<const nlohmann::json::object_t&>()) {
      const token number = numbers[spelling] = tokenizer_json::token_from(entry);
      const auto bytes = byte_spelling::bytes_of(spelling);
      if (bytes && bytes->size() == 1) of_byte_[static_cast<unsigned char>(bytes->front())] = number;
      if (bytes && ignore_merges) whole_words_[*bytes] = number;
    }
    return numbers;
  }

  void read_merges(const nlohmann::json& merges, const numbers_by_spelling& numbers) {
    merges_.reserve(merges.size());
    std::int32_t rank = 0;
    for (const nlohmann::json& pair : merges) {
      const auto number_of = [&](std::string_view spelling) {
        if (const auto found = numbers.find(spelling); found != numbers.end()) return found->second;
        throw std::runtime_error("its merge " + pair.dump() + " needs " + std::string(spelling) +
                                 ", which is not in the vocab");
      };
      const auto [left, right] = halves_of(pair);
      const std::int64_t key = pair_key(number_of(left), number_of(right));
      merges_[key] = {rank++, number_of(std::string(left).append(right))};
    }
  }

  /// The pieces are a linked list, and a heap holds the possible merges: the lowest rank first, and of those the
  /// leftmost.
  void merge_all(std::vector<piece>& pieces) const {
    const std::size_t size = pieces.size();
    const auto merge_at = [&](std::uint32_t place) -> const merge* {
      if (place >= size || pieces[place].number == none || pieces[place].after >= size) return nullptr;
      const auto found = merges_.find(pair_key(pieces[place].number, pieces[pieces[place].after].number));
      return found == merges_.end() ? nullptr : &found->second;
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
      right.number = none;
      if (left.after < size) pieces[left.after].before = place;
      consider(left.before);
      consider(place);
    }
  }

  std::array<token, 256> of_byte_{};
  std::unordered_map<std::int64_t, merge> merges_;
  std::unordered_map<std::string, token> whole_words_;  ///< with ignore_merges, the vocabulary by its bytes
};
