#pragma once

#include <cstring>

#include "../../interface/loop_nest.hpp"

namespace tenon::detail::cpu {

template <size_t Size>
void copy_run_of(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t count) {
  for (; count > 0; --count, to += to_step * int64_t{Size}, from += from_step * int64_t{Size}) {
    std::memcpy(to, from, Size);
  }
}

/// Copies `count` elements of `size` bytes. The steps are in elements.
[[gnu::noinline]] inline void copy_run(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step,
                                       int64_t count, int size) {
  if (to_step == 1 && from_step == 1) {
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

template <class Word>
void repeat_words(std::byte* to, const std::byte* from, int64_t count, int64_t times) {
  for (; count > 0; --count, from += sizeof(Word)) {
    Word line[64 / sizeof(Word)];
    std::memcpy(line, from, sizeof(Word));
    for (Word& word : line) word = line[0];
    std::byte* const end = to + times * int64_t{sizeof(Word)};
    for (; end - to >= 64; to += 64) std::memcpy(to, line, 64);
    for (; to < end; to += sizeof(Word)) std::memcpy(to, line, sizeof(Word));
  }
}

/// Writes each of `count` elements so many times in a row.
[[gnu::noinline]] inline void repeat(std::byte* to, const std::byte* from, int64_t count, int64_t times, int size) {
  (size == 4   ? &repeat_words<std::uint32_t>
   : size == 8 ? &repeat_words<std::uint64_t>
   : size == 2 ? &repeat_words<std::uint16_t>
               : &repeat_words<std::uint8_t>)(to, from, count, times);
}

/// to[row][column] = from[column][row], for elements of four bytes. The pitches are in bytes.
[[gnu::noinline]] inline void transpose_words(std::byte* to, int64_t to_pitch, const std::byte* from,
                                              int64_t from_pitch, int64_t rows, int64_t columns) {
  // Sixteen lines are read at a time, each from end to end.
  constexpr int64_t strip = 16;
  for (int64_t first = 0; first < columns; first += strip) {
    const int64_t count = lesser(strip, columns - first);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = first; column < first + count; ++column) {
        std::memcpy(to + row * to_pitch + 4 * column, from + column * from_pitch + 4 * row, 4);
      }
    }
  }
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
