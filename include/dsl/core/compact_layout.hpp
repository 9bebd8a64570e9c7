#pragma once

#include <cstring>

#include "axes.hpp"
#include "element.hpp"

namespace tenon {

/// Weights as whole numbers of 8 or 4 bits, with a scale for each 32 along a row; see `store_as`.
template <int Bits>
requires(Bits == 8 || Bits == 4) struct grouped {
};

namespace detail {

enum class weight_format : int64_t { plain, f16, bf16, grouped8, grouped4 };

template <class T>
concept Storage = Floating<T> || std::same_as<T, grouped<8>> || std::same_as<T, grouped<4>>;

template <Storage T>
inline constexpr weight_format format_of = std::is_same_v<T, float16>      ? weight_format::f16
                                           : std::is_same_v<T, bfloat16>   ? weight_format::bf16
                                           : std::is_same_v<T, grouped<8>> ? weight_format::grouped8
                                           : std::is_same_v<T, grouped<4>> ? weight_format::grouped4
                                                                           : weight_format::plain;

constexpr bool is_grouped(weight_format format) { return format >= weight_format::grouped8; }

constexpr int64_t bits_of(weight_format format) {
  return format == weight_format::grouped4 ? 4 : format == weight_format::grouped8 ? 8 : 16;
}

/// What the 4-bit number q, from -8 to 7, stands for. The steps are finer near zero, where most weights are.
constexpr int level_of(int q) { return q * (8 + (q < 0 ? -q : q)); }

/// Where weights of fewer bits than a `float` lie in memory.
///
/// A row is words of 32 bits: its `bfloat16` scales, if it has any, and then its elements, the first in the lowest
/// bits. Zeros fill the last word or group. The rows of a matrix are interleaved word by word, 16 at a time, so a
/// vector has a lane for each row, and the one copy serves every kernel and instruction set. Any other array is one
/// long row.
struct compact_layout {
  static constexpr int64_t group = 32;
  static constexpr int64_t matrix_block = 16;

  static constexpr compact_layout of(weight_format format, const axes& extents) {
    // A few rows of 16 bits would take more room in a block than as `float`.
    const bool is_matrix = extents.rank == 2 && (is_grouped(format) || 2 * extents[0] >= matrix_block);
    return {format, is_matrix ? extents[0] : 1, is_matrix ? extents[1] : extents.product(),
            is_matrix ? matrix_block : 1};
  }

  friend constexpr bool operator==(const compact_layout&, const compact_layout&) = default;

  [[nodiscard]] constexpr bool is_matrix() const { return block == matrix_block; }

  // Of one row.
  [[nodiscard]] constexpr int64_t groups() const { return is_grouped(format) ? divide_up(depth, group) : 0; }
  [[nodiscard]] constexpr int64_t scale_words() const { return divide_up(groups(), 2); }
  [[nodiscard]] constexpr int64_t element_bytes() const { return divide_up(depth * bits_of(format), 8); }
  [[nodiscard]] constexpr int64_t row_words() const {
    return is_grouped(format) ? scale_words() + groups() * bits_of(format) : divide_up(depth, 2);
  }

  [[nodiscard]] constexpr int64_t words() const { return round_up(rows, block) * row_words(); }

  /// The place of a row's first word. Each of its others is `block` further on.
  [[nodiscard]] constexpr int64_t start_of(int64_t row) const {
    return row / block * block * row_words() + row % block;
  }

  /// Copies so many bytes of a row, from its word `first` on.
  void read_bytes(const std::uint32_t* all, int64_t row, int64_t first, int64_t bytes, std::byte* to) const {
    const std::uint32_t* const own = all + start_of(row) + first * block;
    for (int64_t word = 0; word < bytes / 4; ++word) std::memcpy(to + 4 * word, own + word * block, 4);
    if (bytes % 4 > 0) std::memcpy(to + bytes / 4 * 4, own + bytes / 4 * block, static_cast<size_t>(bytes % 4));
  }

  /// A whole number times a scale is exact in `float`.
  void widen(const std::uint32_t* all, int64_t row, float* to) const {
    const std::uint32_t* const scales = all + start_of(row);
    const std::uint32_t* const elements = scales + scale_words() * block;
    const auto half = [step = block](const std::uint32_t* words, int64_t place) {
      return static_cast<std::uint16_t>(words[place / 2 * step] >> place % 2 * 16);
    };
    const auto scaled = [&]<int64_t Bits>(std::integral_constant<int64_t, Bits> /*bits*/) {
      for (int64_t place = 0; place < depth; ++place) {
        const std::uint32_t word = elements[place * Bits / 32 * block] << (32 - Bits - place * Bits % 32);
        const int whole = static_cast<std::int32_t>(word) >> (32 - Bits);
        to[place] =
            static_cast<float>(Bits == 4 ? level_of(whole) : whole) * same_bits<bfloat16>(half(scales, place / group));
      }
    };
    if (format == weight_format::grouped8) return scaled(std::integral_constant<int64_t, 8>{});
    if (format == weight_format::grouped4) return scaled(std::integral_constant<int64_t, 4>{});
    for (int64_t place = 0; format == weight_format::f16 && place < depth; ++place)
      to[place] = same_bits<float16>(half(elements, place));
    for (int64_t place = 0; format == weight_format::bf16 && place < depth; ++place)
      to[place] = same_bits<bfloat16>(half(elements, place));
  }

  weight_format format;
  int64_t rows;
  int64_t depth;
  int64_t block;
};

}  // namespace detail
}  // namespace tenon
