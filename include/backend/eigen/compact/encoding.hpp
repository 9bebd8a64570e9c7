#pragma once

#include "../../../dsl/ops/quantized/compact_weights.hpp"
#include "../simd/strided.hpp"
#include "../simd/transposing.hpp"
#include "../threads/thread_pool.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Rounds one group of a vector of rows.
class group_rounding {
  using V = lanes<float>;

 public:
  /// Finds the scale. With 8 bits the largest weight becomes 127. With 4 it becomes about -128, the end that has one
  /// level more: a few such scales are fitted by least squares, in which large weights count more, and the best is
  /// taken.
  [[gnu::flatten]] group_rounding(const V* weights, int64_t bits) : weights_(weights), bits_(bits) {
    V extreme(0);
    V odd(0);
    for (int64_t place = 0; place < compact_layout::group; ++place) {
      extreme = (extreme.size() < weights[place].size()).select(weights[place], extreme);
      odd = odd.either(weights[place].not_finite());
    }
    fits = !odd.either(V(1e38) < extreme.size()).any();
    scale_ = (bits == 8 ? extreme.size() / V(127) : extreme * fitted_share(inverse_of(extreme))).rounded<bfloat16>();
  }

  /// In the lower half of each word.
  [[nodiscard]] unsigned_words scale_bits() const { return same_bits<unsigned_words>(scale_.bits) >> 16U; }

  /// A group has as many words as a weight has bits.
  [[gnu::flatten]] void write(std::uint32_t* to) const {
    const V inverse = inverse_of(scale_);
    const V* next = weights_;
    const auto bits = static_cast<unsigned>(bits_);
    for (unsigned word = 0; word < bits; ++word, to += compact_layout::matrix_block) {
      unsigned_words all{};
      for (unsigned shift = 0; shift < 32; shift += bits)
        all |= (same_bits<unsigned_words>(biased(*next++ * inverse).bits) & ((1U << bits) - 1)) << shift;
      std::memcpy(to, &all, sizeof all);
    }
  }

  bool fits;

 private:
  /// What is too small to have one counts as zero.
  static V inverse_of(V x) { return (V(1) / x).unless(x.size() < V(0x1p-120)); }

  /// The whole number that stands for the nearest level is in the lowest bits. With 4 bits, levels q and q + 1 meet at
  /// (q + 4.5)^2 - 15.75.
  [[nodiscard]] V biased(V x) const {
    if (bits_ == 8) return x.clamped(V(-127), V(127)) + V(0x1.8p23);
    const V size = ((x.size() + V(15.75)).sqrt() - V(4)).at_least(V(0));
    return (x < V(0)).select(-size, size).clamped(V(-8), V(7)) + V(0x1.8p23);
  }

  [[nodiscard]] V fitted_share(V inverse) const {
    V best(0);
    V share(0);
    for (const float end : {-128.F, -118.F, -138.F}) {
      V products(0);
      V squares(0);
      for (int64_t place = 0; place < compact_layout::group; ++place) {
        const V x = weights_[place] * inverse;
        const V whole = biased(x * V(end)).unfused() - V(0x1.8p23);
        const V level = whole * (whole.size() + V(8));
        products = (x * x * level).times_plus(x, products);
        squares = (x * x * level).times_plus(level, squares);
      }
      const V fitted = products / squares.at_least(V(1));
      share = (best < fitted * products).select(fitted, share);
      best = best.at_least(fitted * products);
    }
    return share;
  }

  const V* weights_;
  int64_t bits_;
  V scale_;
};

/// Reads rows a few blocks at a time, and puts them into words while they are in the cache.
class encoding {
 public:
  [[TENON_COLD]] static encoding_outcome run(const compact_layout& layout, const row_source& source,
                                             std::uint32_t* all_words) {
    if (!layout.is_matrix()) {
      all_words[layout.words() - 1] = 0;
      return source.read(0, 1, false, all_words) ? encoding_outcome::done : encoding_outcome::unreadable;
    }
    const encoding all(layout, source, all_words);
    const team threads({}, layout.rows * layout.depth / 4);
    const pieces parts(layout.rows, (1 << 17) / all.pitch_, block);
    const int64_t room = parts.length * all.pitch_;
    const vector<char> scratch(static_cast<size_t>(threads.size() * room));
    std::atomic<encoding_outcome> outcome = encoding_outcome::done;
    threads.share(parts.count, [&](int64_t part, int member) {
      auto* const rows = reinterpret_cast<std::byte*>(scratch.data()) + member * room;
      const encoding_outcome own = all.encode(parts.first(part), parts.size(part), rows);
      if (own != encoding_outcome::done) outcome = own;
    });
    return outcome;
  }

 private:
  using V = lanes<float>;
  static constexpr int64_t block = compact_layout::matrix_block;

  encoding(const compact_layout& layout, const row_source& source, std::uint32_t* all_words)
      : layout_(layout),
        source_(source),
        words_(all_words),
        pitch_(round_up(layout.depth, compact_layout::group) * (source.format == weight_format::plain ? 4 : 2)) {}

  encoding_outcome encode(int64_t first, int64_t count, std::byte* rows) const {
    using enum encoding_outcome;
    std::uint32_t* const to = words_ + layout_.start_of(first);
    if (source_.format == layout_.format) {
      const bool has_scales = layout_.groups() == 0 || interleave(first, count, true, rows, to);
      return has_scales && interleave(first, count, false, rows, to + layout_.scale_words() * block) ? done
                                                                                                     : unreadable;
    }
    if (!source_.read(first, count, false, rows)) return unreadable;
    bool fits = true;
    for (int64_t row = 0; row < round_up(count, block); row += V::width)
      fits &= round(rows, row, count - row, words_ + layout_.start_of(first + row));
    return fits ? done : not_finite;
  }

  bool interleave(int64_t first, int64_t count, bool scales, std::byte* rows, std::uint32_t* to) const {
    if (!source_.read(first, count, scales, rows)) return false;
    const int64_t bytes = scales ? 2 * layout_.groups() : layout_.element_bytes();
    const int64_t pitch = 4 * (scales ? layout_.scale_words() : layout_.row_words() - layout_.scale_words());
    for (int64_t row = count; pitch != bytes && row-- > 0;) {
      std::memmove(rows + row * pitch, rows + row * bytes, static_cast<size_t>(bytes));
      std::memset(rows + row * pitch + bytes, 0, static_cast<size_t>(pitch - bytes));
    }
    std::memset(rows + count * pitch, 0, static_cast<size_t>((round_up(count, block) - count) * pitch));
    for (int64_t row = 0; row < count; row += block) {
      transpose_words<four_words>(reinterpret_cast<std::byte*>(to + row * layout_.row_words()), 4 * block,
                                  rows + row * pitch, pitch, pitch / 4, block);
    }
    return true;
  }

  /// A vector of rows from `row` on, of which only the first `present` are there.
  bool round(const std::byte* rows, int64_t row, int64_t present, std::uint32_t* to) const {
    bool fits = true;
    unsigned_words scales{};
    for (int64_t group = 0; group < layout_.groups(); ++group) {
      V weights[compact_layout::group];
      std::fill_n(weights, compact_layout::group, V(0));
      const int64_t start = group * compact_layout::group;
      transposing<float>(
          lesser(present, V::width), lesser(compact_layout::group, layout_.depth - start),
          [&](auto part, int64_t own, int64_t column) {
            const int64_t place = (row + own) * layout_.depth + start + column;
            if (source_.format == weight_format::plain) return part.load(reinterpret_cast<const float*>(rows) + place);
            return source_.format == weight_format::f16 ? part.load(reinterpret_cast<const float16*>(rows) + place)
                                                        : part.load(reinterpret_cast<const bfloat16*>(rows) + place);
          },
          [&](auto /*part*/, int64_t column, int64_t /*own*/, V all) { weights[column] = all; });
      const group_rounding rounded(weights, bits_of(layout_.format));
      fits &= rounded.fits;
      scales = group % 2 == 0 ? rounded.scale_bits() : scales | rounded.scale_bits() << 16U;
      std::memcpy(to + group / 2 * block, &scales, sizeof scales);
      rounded.write(to + (layout_.scale_words() + group * bits_of(layout_.format)) * block);
    }
    return fits;
  }

  const compact_layout& layout_;
  const row_source& source_;
  std::uint32_t* words_;
  int64_t pitch_;  ///< enough for a row of the source, in bytes
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
