#pragma once

#include <bit>
#include <dsl/io.hpp>
#include <span>
#include <vector>

#include "../models/llama.hpp"

/// A language model and the one program that runs it. Any number of threads may use it, each with a `conversation`.
template <class Sizes, class T = float>
class speaker {
 public:
  using model = models::llama<Sizes>;

  /// All that has been said, as the model remembers it.
  struct conversation {
    typename model::template cache<T> past = model::template empty_cache<T>(1, 0);
    std::int64_t length = 0;
  };

  /// The weights must outlive it.
  speaker(const model& weights, const tenon::sample_options& how)
      : next_(tenon::inference(tenon::backend::best, [&weights, how](auto tokens, auto counts, const auto& past) {
          return sample(weights.next_logits(tokens, counts, past), how);
        })) {}

  /// Adds at least one token to a conversation, and gives the model's next.
  std::int32_t follow(std::span<const std::int32_t> tokens, conversation& so_far) {
    const std::int64_t total = so_far.length + std::ssize(tokens);
    if (total > Sizes::context) {
      throw std::runtime_error("the conversation would have " + std::to_string(total) +
                               " tokens, but the model's context is " + std::to_string(Sizes::context));
    }
    std::array<std::int64_t, 1> next{};
    for (std::array<std::int32_t, longest_piece> padded{}; !tokens.empty();) {
      const std::size_t size = piece_for(tokens.size());
      const std::array count{static_cast<std::int64_t>(std::min(size, tokens.size()))};
      std::copy_n(tokens.begin(), count[0], padded.begin());
      make_room(so_far, so_far.length + static_cast<std::int64_t>(size));
      next_.into(next, tenon::view<rows>(padded.data(), tenon::extents{1, size}), count, so_far.past);
      so_far.length += count[0];
      tokens = tokens.subspan(static_cast<std::size_t>(count[0]));
    }
    return static_cast<std::int32_t>(next[0]);
  }

 private:
  using rows = tenon::shape<tenon::dynamic, tenon::dynamic>;
  using numbers = tenon::tensor<std::int64_t, tenon::shape<tenon::dynamic>>;
  static constexpr std::size_t longest_piece = 512;

  /// Each length has a plan, so a prompt goes in pieces of a few lengths, the last of which is padded.
  static std::size_t piece_for(std::size_t left) {
    if (left == 1) return 1;
    const std::size_t whole = std::clamp<std::size_t>(std::bit_ceil(left), 16, longest_piece);
    return whole > 32 && 4 * left <= 3 * whole ? whole / 2 : whole;
  }

  /// The cache doubles, so that a short conversation takes little memory.
  static void make_room(conversation& so_far, std::int64_t length) {
    const auto doubled = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)));
    for (auto& layer : so_far.past)
      layer.reserve(std::clamp<std::int64_t>(doubled, 256, Sizes::context + longest_piece));
  }

  tenon::program<numbers(tenon::tensor<std::int32_t, rows>, numbers, typename model::template cache<T>&)> next_;
};

/// Rounds the weights to 8 or 4 bits while it reads them. With 16 they stay as the file has them.
void load_in_bits(auto& model, const std::filesystem::path& folder, int bits) {
  using tenon::grouped, tenon::load;
  bits == 8 ? load<grouped<8>>(model, folder) : bits == 4 ? load<grouped<4>>(model, folder) : load(model, folder);
}
