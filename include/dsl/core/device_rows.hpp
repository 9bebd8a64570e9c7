#pragma once

#include "compact_layout.hpp"

namespace tenon::detail {

/// Where a compact matrix lies on a GPU: row by row, as its libraries want 16-bit ones.
///
/// A grouped row has its elements and then its scales, and fills whole sectors of 32 bytes. Its whole numbers are
/// raised by half their range. Of the eight in a word of 4-bit ones the even come first, so that one mask takes two
/// neighbours into the halves of a word.
struct device_rows {
  static constexpr device_rows of(const compact_layout& layout) {
    const int64_t elements = layout.groups() * bits_of(layout.format) * 4;
    return {layout.format, layout.depth, elements,
            is_grouped(layout.format) ? round_up(elements + 2 * layout.groups(), 32) : 2 * layout.depth};
  }

  /// Writes one row.
  void fill(const compact_layout& layout, const std::uint32_t* words, int64_t row, std::byte* to) const {
    if (!is_grouped(format)) return layout.read_bytes(words, row, 0, pitch, to);
    std::memset(to + scales, 0, static_cast<size_t>(pitch - scales));
    layout.read_bytes(words, row, 0, 2 * layout.groups(), to + scales);
    const std::uint32_t* from = words + layout.start_of(row) + layout.scale_words() * layout.block;
    for (int64_t place = 0; place < scales; place += 4, from += layout.block) {
      const std::uint32_t word =
          format == weight_format::grouped8 ? *from ^ 0x80808080U : unzipped(*from ^ 0x88888888U);
      std::memcpy(to + place, &word, 4);
    }
  }

  weight_format format;
  int64_t depth;
  int64_t scales;  ///< the bytes before them
  int64_t pitch;   ///< in bytes

 private:
  static constexpr std::uint32_t unzipped(std::uint32_t word) {
    const std::uint32_t nibbles = (word ^ word >> 4U) & 0x00f000f0U;
    word ^= nibbles | nibbles << 4U;
    const std::uint32_t bytes = (word ^ word >> 8U) & 0x0000ff00U;
    return word ^ (bytes | bytes << 8U);
  }
};

}  // namespace tenon::detail
