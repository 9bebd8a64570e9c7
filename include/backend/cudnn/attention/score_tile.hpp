#pragma once

#include "staged_rows.hpp"

// What masks and dropout do to a warp's tile of scores.
namespace tenon::detail::gpu {

/// exp(x), flushed to zero where that is subnormal.
__device__ inline float quick_exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * std::numbers::log2e_v<float>));
  return x;
}

/// What the scores of one query share. One past the end sees no key.
struct alignas(16) query_facts {
  template <class T>
  __device__ static query_facts of(const attention_terms<T>& terms, const query_place& query) {
    if (query.row >= terms.queries) return {};
    const int64_t number = terms.number_of(query);
    return {terms.mask_place(query, 0),
            number * terms.keys,
            static_cast<int>(terms.keys_seen(query.sample, query.row)),
            terms.backward ? terms.statistics[number] : 0,
            terms.backward ? terms.statistics[terms.query_count() + number] : 0,
            0};
  }

  int64_t mask;   ///< where its row of the mask starts
  int64_t first;  ///< the number of its first score
  int seen;
  float logarithm;
  float remainder;
  float mean;  ///< y dy
};

/// A thread's two runs of scores. Those of a query run along the keys from `key` on, and `facts` has one for each half.
/// `ByKey`, each half is a key, `key` that of the first, and `facts` has one for each place.
template <class T, int Count, bool ByKey>
class score_tile {
  using scores = warp_sums<Count>;
  static constexpr int run = scores::run;
  static constexpr unsigned whole = (1U << run) - 1;

 public:
  /// The whole warp makes it.
  __device__ score_tile(const attention_terms<T>& terms, const query_facts* facts, int key)
      : terms_(terms), facts_(facts), key_(key) {
    for_lanes<2>([&](int half) {
      seen_[half] = ByKey ? 0 : whole >> (run - ::min(::max(facts[half].seen - key, 0), run));
      if (ByKey)
        for_lanes<run>([&](int place) { seen_[half] |= unsigned{key_of(half, 0) < facts[place].seen} << place; });
      if (terms.is_selected) seen_[half] &= selected(half);
    });
  }

  [[nodiscard]] __device__ const query_facts& query_of(int half, int place) const {
    return facts_[ByKey ? place : half];
  }
  [[nodiscard]] __device__ int key_of(int half, int place) const { return key_ + (ByKey ? 8 * half : place); }

  /// Whether no score of the warp counts.
  [[nodiscard]] __device__ bool is_hidden() const { return !__any_sync(~0U, (seen_[0] | seen_[1]) != 0); }

  /// Scales and masks products.
  __device__ void mask(scores& products) const {
    products.for_each([&](int /*half*/, int /*place*/, float& own) { own = rounded_product(own, terms_.scale); });
    for_lanes<2>([&](int half) {
      if (!terms_.is_biased) return;
      const packet<float, run> bias = mask_run(terms_.bias, half);
      for_lanes<run>([&](int place) { products.at(half, place) += bias.items[place]; });
    });
    hide(products, -INFINITY);
  }

  /// Calls `function(half, place, gain)` with what dropout multiplies each weight by, if there is any.
  __device__ void thin(auto function) const {
    if (!terms_.how.drops) return;
    const std::uint64_t start = terms_.how.dropout.start(*terms_.random_key);
    for_lanes<2>([&](int half) {
      for_lanes<run>([&](int place) {
        const bool is_kept = terms_.how.dropout.keeps(start, query_of(half, place).first + key_of(half, place));
        function(half, place, is_kept ? terms_.gain : 0);
      });
    });
  }

  /// As `differentiate_pair`.
  __device__ void differentiate(scores& weights, scores& slopes) const {
    mask(weights);
    unsigned dropped = 0;
    thin([&](int half, int place, float gain) {
      slopes.at(half, place) *= gain;
      dropped |= unsigned{gain == 0} << (half * run + place);
    });
    weights.for_each([&](int half, int place, float& weight) {
      const query_facts& query = query_of(half, place);
      weight = quick_exp(weight - query.logarithm - query.remainder);
      slopes.at(half, place) = weight * (slopes.at(half, place) - query.mean);
    });
    hide(weights, 0);
    hide(slopes, 0);
    if (!terms_.how.drops) return;
    weights.for_each([&](int half, int place, float& weight) {
      weight *= (dropped >> (half * run + place) & 1U) != 0 ? 0 : terms_.gain;
    });
  }

 private:
  __device__ void hide(scores& some, float instead) const {
    if ((seen_[0] & seen_[1]) == whole) return;
    some.for_each([&](int half, int place, float& own) { own = (seen_[half] >> place & 1U) != 0 ? own : instead; });
  }

  /// It is one load where it can be. Nothing is read for a score that is not seen.
  template <class Item>
  [[nodiscard]] __device__ packet<Item, run> mask_run(const Item* cells, int half) const {
    const Item* const first = cells + query_of(half, 0).mask + key_;
    if (!ByKey && terms_.mask[3] == 1 && seen_[half] == whole &&
        reinterpret_cast<std::uintptr_t>(first) % alignof(packet<Item, run>) == 0)
      return load<run>(first, 0);
    packet<Item, run> found{};
    for_lanes<run>([&](int place) {
      if ((seen_[half] >> place & 1U) != 0)
        found.items[place] = cells[query_of(half, place).mask + key_of(half, place) * terms_.mask[3]];
    });
    return found;
  }

  /// A multiplication gathers the lowest bits of four bytes.
  [[nodiscard]] __device__ unsigned selected(int half) const {
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(terms_.selection);
    const auto fours = same_bits<packet<unsigned, run / 4>>(mask_run(bytes, half));
    unsigned bits = 0;
    for_lanes<run / 4>([&](int word) { bits |= (fours.items[word] & 0x01010101U) * 0x10204080U >> 28 << 4 * word; });
    return bits;
  }

  const attention_terms<T>& terms_;
  const query_facts* facts_;
  int key_;
  unsigned seen_[2];  ///< a bit for each place
};

}  // namespace tenon::detail::gpu
