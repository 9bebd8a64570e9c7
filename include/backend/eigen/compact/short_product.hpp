#pragma once

#include "blocks.hpp"

namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

/// Over weights of 16 bits. One or two rows take them straight from memory. For more, a slab of a panel is widened into
/// the cache, and the usual tiles go over it.
template <ShortFloat Short>
class short_product final : public compact_product {
  using V = lanes<float>;
  static constexpr tile_kind<float> kind = tile_of < float, has_32_registers ? 4 : 2 > ;

 public:
  [[TENON_COLD]] short_product(const compact_layout& layout, const problem& task)
      : compact_product(layout, task, kind.rows, greater(kind.width, block)),
        panels_(kind, layout.rows),
        slabs_(layout.depth, rows_of(task) <= 32 ? 96 : 768, 2),
        starts_(multiples(row_blocks_.length, layout.depth)),
        places_(multiples(row_blocks_.length, layout.rows)) {
    if (is_tiled_) workspace_bytes = static_cast<size_t>(members * slabs_.length * kind.width) * sizeof(float);
    note = text({"16 bits, ", is_tiled_ ? panels_.note() : "one row"});
  }

 private:
  /// One half of each word.
  [[gnu::always_inline]] static V half_at(const std::uint32_t* from, int half) {
    unsigned_words all;
    std::memcpy(&all, from, sizeof all);
    if constexpr (std::is_same_v<Short, float16>) return {of_lower_halves(half == 0 ? all : all >> 16U), std::in_place};
    return {same_bits<packet_of<float>>(half == 0 ? all << 16U : all & 0xffff0000U), std::in_place};
  }

  void multiply(const buffers& data, interval rows, interval columns, int member) const override {
    if (is_tiled_)
      return by_tiles(data, rows, columns, static_cast<float*>(data.workspace) + member * slabs_.length * kind.width);
    for (int64_t column = columns.first; column < columns.end; column += block) {
      for (int64_t row = rows.first; row < rows.end; ++row) {
        float sums[block];
        one_row(data.input<std::uint32_t>(1) + column * layout_.row_words(), data.input<float>(0) + row * layout_.depth,
                sums);
        finish(data, sums, row, column, block);
      }
    }
  }

  /// It reads a block from end to end.
  [[gnu::flatten]] void one_row(const std::uint32_t* next, const float* x, float* y) const {
    constexpr int vectors = block / V::width;
    // Each vector has so many sums, so that none waits for its last multiply-add.
    constexpr int parts = vectors < 4 ? 8 / vectors : 2;
    V sums[vectors][parts];
    unrolled<vectors * parts>([&](int cell) { sums[cell / parts][cell % parts] = V(0); });
    const auto add = [&](int part, int half) {
      unrolled<vectors>([&](int vector) {
        sums[vector][part] = half_at(next + vector * V::width, half).times_plus(V(x[half]), sums[vector][part]);
      });
    };
    const auto add_word = [&](int word) {
      __builtin_prefetch(next + lead);
      add(2 * word, 0), add(2 * word + 1, 1);
      next += block, x += 2;
    };
    int64_t left = layout_.depth;
    for (; left >= parts; left -= parts) unrolled<parts / 2>(add_word);
    for (; left >= 2; left -= 2) add_word(0);
    if (left > 0) add(0, 0);
    unrolled<vectors>([&](int vector) {
      unrolled<parts - 1>([&](int part) { sums[vector][0] = sums[vector][0] + sums[vector][part + 1]; });
      sums[vector][0].store(y + vector * V::width);
    });
  }

  /// The first column stands in for those that aren't there.
  [[gnu::flatten]] void widen(const std::uint32_t* all, int64_t column, int64_t slab, float* panel) const {
    for (int64_t lane = 0; lane < kind.width; lane += V::width) {
      const std::uint32_t* next =
          all + layout_.start_of(column + (column + lane < layout_.rows ? lane : 0)) + slabs_.first(slab) / 2 * block;
      float* to = panel + lane;
      for (int64_t left = slabs_.size(slab); left > 0; left -= 2, next += block, to += 2 * kind.width)
        half_at(next, 0).store(to), half_at(next, 1).store(to + kind.width);
    }
  }

  void by_tiles(const buffers& data, interval rows, interval columns, float* panel) const {
    const auto* const all = data.input<std::uint32_t>(1);
    // Each slab asks for its share of the next panel's words.
    const int64_t share = kind.width * layout_.row_words() / slabs_.count;
    for (int64_t column = columns.first; column < columns.end; column += kind.width) {
      for (int64_t slab = 0; slab < slabs_.count; ++slab) {
        widen(all, column, slab, panel);
        const epilogue how{false, slab > 0 || epilogue_.adds,
                           slab + 1 == slabs_.count ? epilogue_.clamp : activation::none};
        const int64_t wanted = lesser(layout_.start_of(column + kind.width) + slab * share, layout_.words());
        panels_.multiply({data.input<float>(0) + rows.first * layout_.depth + slabs_.first(slab),
                          starts_.data(),
                          rows.end - rows.first,
                          one_segment,
                          slabs_.size(slab),
                          1,
                          panel,
                          kind.width,
                          data.output<float>() + rows.first * layout_.rows + column,
                          places_.data(),
                          tile_epilogue<float>::of(data, has_bias_ && slab == 0, how, layout_.rows).from(column),
                          {reinterpret_cast<const float*>(all + wanted),
                           static_cast<size_t>(lesser(share, layout_.words() - wanted))}},
                         column / kind.width);
      }
    }
  }

  panels<float> panels_;
  pieces slabs_;
  vector<int64_t> starts_;
  vector<int64_t> places_;
};

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
