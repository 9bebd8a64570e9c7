#pragma once

#include <cstring>

#include "../../interface/loop_nest.hpp"

namespace tenon::detail::cpu {

template <class Word>
void repeat_words(std::byte* to, const std::byte* from, int64_t count, int64_t times) {
  for (const std::byte* const all_end = to + count * times * int64_t{sizeof(Word)}; count > 0;
       --count, from += sizeof(Word)) {
    using piece [[gnu::vector_size(16)]] = Word;
    Word word;
    std::memcpy(&word, from, sizeof word);
    const piece all = piece{} + word;
    std::byte* const end = to + times * int64_t{sizeof(Word)};
    for (; end - to >= 64; to += 64) {
      std::memcpy(to, &all, 16), std::memcpy(to + 16, &all, 16);
      std::memcpy(to + 32, &all, 16), std::memcpy(to + 48, &all, 16);
    }
    // A piece may reach into what later elements will write.
    for (; to < end && all_end - to >= 16; to += 16) std::memcpy(to, &all, 16);
    for (; to < end; to += sizeof word) std::memcpy(to, &word, sizeof word);
    to = end;
  }
}

/// Writes each of `count` elements so many times in a row.
[[gnu::noinline]] inline void repeat(std::byte* to, const std::byte* from, int64_t count, int64_t times, int size) {
  (size == 4   ? &repeat_words<std::uint32_t>
   : size == 8 ? &repeat_words<std::uint64_t>
   : size == 2 ? &repeat_words<std::uint16_t>
               : &repeat_words<std::uint8_t>)(to, from, count, times);
}

template <size_t Size>
void copy_run_of(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t count) {
  for (; count > 0; --count, to += to_step * int64_t{Size}, from += from_step * int64_t{Size}) {
    std::memcpy(to, from, Size);
  }
}

/// Copies `count` elements of `size` bytes. The steps are in elements.
[[gnu::noinline]] inline void copy_run(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step,
                                       int64_t count, int size) {
  if (to_step == 1 && from_step == 0 && count >= 8) {
    repeat(to, from, 1, count, size);
  } else if (to_step == 1 && from_step == 1) {
    std::memmove(to, from, static_cast<size_t>(count * size));
  } else if (size == 4) {
    copy_run_of<4>(to, to_step, from, from_step, count);
  } else if (size == 2) {
    copy_run_of<2>(to, to_step, from, from_step, count);
  } else if (size == 8) {
    copy_run_of<8>(to, to_step, from, from_step, count);
  } else {
    copy_run_of<1>(to, to_step, from, from_step, count);
  }
}

/// The distances are in elements.
struct strided_rows {
  std::byte* first;
  int64_t step;
  int64_t pitch;
};

/// Dense rows of `Piece` to twice as many bytes, each as two pieces that may overlap.
template <size_t Piece>
void copy_short_rows(std::byte* to, int64_t to_pitch, const std::byte* from, int64_t from_pitch, int64_t rows,
                     size_t bytes) {
  for (; rows > 0; --rows, to += to_pitch, from += from_pitch) {
    std::memcpy(to, from, Piece);
    std::memcpy(to + bytes - Piece, from + bytes - Piece, Piece);
  }
}

/// The two don't overlap.
[[gnu::noinline]] inline void copy_rows(strided_rows to, strided_rows from, int64_t rows, int64_t columns, int size) {
  const auto bytes = static_cast<size_t>(columns * size);
  if (to.step == 1 && from.step == 1 && bytes >= 4 && bytes <= 128) {
    return (bytes >= 64   ? &copy_short_rows<64>
            : bytes >= 32 ? &copy_short_rows<32>
            : bytes >= 16 ? &copy_short_rows<16>
            : bytes >= 8  ? &copy_short_rows<8>
                          : &copy_short_rows<4>)(to.first, to.pitch * size, from.first, from.pitch * size, rows, bytes);
  }
  // The longer side is the inner loop.
  if (columns < 8 && columns < rows)
    std::swap(rows, columns), std::swap(to.step, to.pitch), std::swap(from.step, from.pitch);
  for (int64_t row = 0; row < rows; ++row)
    copy_run(to.first + row * to.pitch * size, to.step, from.first + row * from.pitch * size, from.step, columns, size);
}

using four_words [[gnu::vector_size(16)]] = std::uint32_t;
using four_halves [[gnu::vector_size(8)]] = std::uint16_t;

/// As a lambda, nvcc would compile it for the device, and fail.
template <int First, class Four>
Four zipped(Four a, Four b) {
  return Four{a[First], b[First], a[First + 1], b[First + 1]};
}

/// A square of four lines, of which so many are read and written. Each access is to four elements.
template <class Four>
[[gnu::always_inline]] inline void transpose_four(std::byte* to, int64_t to_pitch, const std::byte* from,
                                                  int64_t from_pitch, int64_t written = 4, int64_t read = 4) {
  Four lines[4];
  std::memcpy(lines, from, sizeof(Four));
  std::memcpy(lines + 1, from + from_pitch, sizeof(Four));
  std::memcpy(lines + 2, from + lesser(2, read - 1) * from_pitch, sizeof(Four));
  std::memcpy(lines + 3, from + (read - 1) * from_pitch, sizeof(Four));
  const Four halves[] = {zipped<0>(lines[0], lines[2]), zipped<0>(lines[1], lines[3]), zipped<2>(lines[0], lines[2]),
                         zipped<2>(lines[1], lines[3])};
  const Four turned[] = {zipped<0>(halves[0], halves[1]), zipped<2>(halves[0], halves[1]),
                         zipped<0>(halves[2], halves[3]), zipped<2>(halves[2], halves[3])};
  std::memcpy(to, turned, sizeof(Four));
  std::memcpy(to + to_pitch, turned + 1, sizeof(Four));
  if (written > 2) std::memcpy(to + 2 * to_pitch, turned + 2, sizeof(Four));
  if (written > 3) std::memcpy(to + 3 * to_pitch, turned + 3, sizeof(Four));
}

/// to[row][column] = from[column][row]. The pitches are in bytes.
template <class Four>
[[gnu::noinline]] void transpose_words(std::byte* to, int64_t to_pitch, const std::byte* from, int64_t from_pitch,
                                       int64_t rows, int64_t columns) {
  constexpr int64_t size = sizeof(Four) / 4;
  // Dense lines of two or three, as an image's pixels are, go in accesses that reach into the next line.
  if (columns > 1 && columns < 4 && to_pitch == columns * size) {
    for (; rows > 4; rows -= 4, to += 4 * to_pitch, from += 4 * size)
      transpose_four<Four>(to, to_pitch, from, from_pitch, 4, columns);
  } else if (rows > 1 && rows < 4 && from_pitch == rows * size) {
    for (; columns > 4; columns -= 4, to += 4 * size, from += 4 * from_pitch)
      transpose_four<Four>(to, to_pitch, from, from_pitch, rows);
  }
  // Sixteen lines are read at a time, each from end to end.
  constexpr int64_t strip = 16;
  const int64_t whole_rows = rows & -4;
  const int64_t whole_columns = whole_rows > 0 ? columns & -4 : 0;
  for (int64_t first = 0; first < whole_columns; first += strip) {
    for (int64_t row = 0; row < whole_rows; row += 4) {
      for (int64_t column = first; column < lesser(first + strip, whole_columns); column += 4)
        transpose_four<Four>(to + row * to_pitch + size * column, to_pitch, from + column * from_pitch + size * row,
                             from_pitch);
    }
  }
  for (int64_t row = whole_rows; row < rows; ++row)
    copy_run_of<size>(to + row * to_pitch, 1, from + size * row, from_pitch / size, columns);
  for (int64_t column = whole_columns; column < columns && whole_rows > 0; ++column)
    copy_run_of<size>(to + size * column, to_pitch / size, from + column * from_pitch, 1, whole_rows);
}

/// Walks a loop nest in runs along its innermost loop.
class run_cursor {
 public:
  run_cursor(const axes& loops, int64_t first, int64_t end) : loops_(loops), left_(end - first) {
    for (int loop = 0; loop < loops.rank && first > 0; first /= loops[loop++]) place_[loop] = first % loops[loop];
  }

  /// The elements left in this run; 0 at the end.
  [[nodiscard]] int64_t length() const { return lesser(left_, loops_[0] - place_[0]); }

  [[nodiscard]] int64_t offset(const axes& strides) const {
    int64_t total = 0;
    for (int loop = 0; loop < loops_.rank; ++loop) total += place_[loop] * strides[loop];
    return total;
  }

  void advance(int64_t count) {
    left_ -= count;
    place_[0] += count;
    for (int loop = 0; loop + 1 < loops_.rank && place_[loop] == loops_[loop]; ++place_[++loop]) place_[loop] = 0;
  }

 private:
  const axes& loops_;
  axes place_;
  int64_t left_;
};

}  // namespace tenon::detail::cpu
