#pragma once

#include "blocks.hpp"
#include "rounded_rows.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {
inline namespace TENON_DETAIL_DOT {

/// Each group's sum is exact in integers, and is then scaled. The weights are unpacked in registers.
template <int Bits>
class grouped_product final : public compact_product {
  static constexpr int tile_rows = has_32_registers ? 6 : 4;
  static constexpr int tile_vectors = has_32_registers ? 2 : 1;
  static constexpr int64_t tile_columns = tile_vectors * word_lanes;
  /// Those that are finished together.
  static constexpr int64_t span_columns = greater(tile_columns, block);

 public:
  [[TENON_COLD]] grouped_product(const compact_layout& layout, const problem& task)
      : compact_product(layout, task, tile_rows, span_columns) {
    note = text({Bits, " bits, ", is_tiled_ ? text({"tiles of ", tile_rows, " x ", tile_columns}) : "one row"});
  }

 private:
  void multiply(const buffers& data, interval rows, interval columns, int /*member*/) const override {
    is_tiled_ ? by_tiles<tile_rows, tile_vectors, span_columns>(data, rows, columns)
              : by_tiles<1, block / word_lanes, block>(data, rows, columns);
  }

  template <int Rows, int Vectors, int64_t Columns>
  void by_tiles(const buffers& data, interval rows, interval columns) const {
    const auto* const all = data.input<std::uint32_t>(1);
    const int64_t groups = layout_.groups();
    // Tiles ask for the next columns' weights, a little with each word.
    const int64_t steps = divide_up(rows.end - rows.first, Rows) * Columns / (Vectors * word_lanes) * groups * Bits;
    const int64_t step = lesser(divide_up(4 * Columns * layout_.row_words(), steps), cache_line);
    for (int64_t column = columns.first; column < columns.end; column += Columns) {
      const std::uint32_t* const first = all + column * layout_.row_words();
      fetcher ahead{reinterpret_cast<const char*>(first + Columns * layout_.row_words()), step};
      // One row asks for what lies ahead of each word that it reads, and that would leave gaps ahead of the scales.
      for (int64_t word = 0; Rows == 1 && word < layout_.scale_words(); ++word)
        __builtin_prefetch(first + lead + word * block);
      for (int64_t row = rows.first; row < rows.end; row += Rows) {
        // The last row and the first block stand in for those that aren't there.
        const rounded_group* x[Rows];
        unrolled<Rows>(
            [&](int own) { x[own] = data.input<rounded_group>(0) + lesser(row + own, rows.end - 1) * groups; });
        float sums[Rows][Columns];
        for (int64_t lane = 0; lane < Columns; lane += Vectors * word_lanes) {
          const std::uint32_t* weights[Vectors];
          unrolled<Vectors>([&](int vector) {
            const int64_t own = lane + vector * word_lanes;
            weights[vector] =
                first + own % block + (own >= block && column + block < layout_.rows ? block * layout_.row_words() : 0);
          });
          tile<Rows, Vectors>(x, weights, &sums[0][lane], Columns, ahead);
        }
        for (int own = 0; own < lesser(Rows, rows.end - row); ++own)
          finish(data, sums[own], row + own, column, Columns);
      }
    }
  }

  template <int Rows, int Vectors>
  [[gnu::flatten, gnu::noinline]] void tile(const rounded_group* const* x, const std::uint32_t* const* weights,
                                            float* to, int64_t pitch, fetcher& ahead) const {
    floats totals[Rows * Vectors]{};
    const char* wanted = ahead.at;
    const int64_t fetch_step = ahead.step;
    for (int64_t group = 0, groups = layout_.groups(), next = layout_.scale_words() * block; group < groups; ++group) {
      words sums[Rows * Vectors];
      unrolled<Rows * Vectors>([&](int cell) { sums[cell] = x[cell / Vectors][group].start + words{}; });
      const auto add = [&](int64_t place, const auto& unpack) {
        words own[Vectors];
        unrolled<Vectors>([&](int vector) { own[vector] = unpack(load_lanes<words>(weights[vector] + next)); });
        unrolled<Rows>([&](int row) {
          std::int32_t four = 0;
          std::memcpy(&four, x[row][group].bytes + 4 * place, sizeof four);
          unrolled<Vectors>([&](int vector) {
            sums[row * Vectors + vector] =
                byte_products::add(sums[row * Vectors + vector], own[vector], four + words{});
          });
        });
      };
      const auto add_word = [&](int64_t word) {
        Rows == 1 ? __builtin_prefetch(weights[0] + next + lead) : __builtin_prefetch(wanted += fetch_step, 0, 2);
        if constexpr (Bits == 8) {
          add(word, [](words all) { return byte_products::of_bytes(all); });
        } else {
          add(2 * word, [](words all) { return byte_products::of_nibbles(all); });
          add(2 * word + 1, [](words all) { return byte_products::of_nibbles(all >> 4); });
        }
        next += block;
      };
      if constexpr (Rows == 1) {
        unrolled<Bits>(add_word);
      } else {
#ifndef __CUDACC__
#pragma GCC unroll 1
#endif
        for (int64_t word = 0; word < Bits; ++word) add_word(word);
      }
      unrolled<Vectors>([&](int vector) {
        const auto both = load_lanes<wrapping_words>(weights[vector] + group / 2 * block);
        const auto scale = (floats)(group % 2 == 0 ? both << 16U : both & 0xffff0000U);
        unrolled<Rows>([&](int row) {
          const int cell = row * Vectors + vector;
          totals[cell] += __builtin_convertvector(sums[cell], floats) * (scale * x[row][group].scale);
        });
      });
    }
    ahead.at = wanted;
    unrolled<Rows * Vectors>(
        [&](int cell) { store_lanes(totals[cell], to + cell / Vectors * pitch + cell % Vectors * word_lanes); });
  }
};

}  // namespace TENON_DETAIL_DOT
}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
