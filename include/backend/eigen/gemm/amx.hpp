#pragma once

#include "../simd/instruction_sets.hpp"
#include "tile.hpp"

// A strip of `bfloat16` on Intel's matrix unit. It has eight registers of 16 rows of 64 bytes, and one instruction adds
// the product of two to a third. A packed panel already lies as it wants its right operand.
namespace tenon::detail::cpu {
inline namespace TENON_DETAIL_SIMD {

#if defined(EIGEN_VECTORIZE_AVX512) && !defined(__CUDA_ARCH__)
template <class T>
class amx_strip {
  using V = lanes<T>;
  static constexpr int64_t side = 16;

 public:
  /// A register's rows are evenly spaced, so they may take in places between the strip's own, whose sums are dropped.
  static bool suits(const strip<T, bfloat16>& job) {
    return has_amx() && job.length % side == 0 && job.step == 1 && job.row_count > 1 && job.rows[1] > job.rows[0] &&
           job.rows[job.row_count - 1] - job.rows[0] >= side * (job.rows[1] - job.rows[0]);
  }

  explicit amx_strip(const strip<T, bfloat16>& job)
      : job_(job),
        pitch_(job.rows[1] - job.rows[0]),
        wanted_(job.next.data()),
        wanted_end_(wanted_ + job.next.size()) {}

  void multiply() {
    struct alignas(64) {
      std::uint8_t palette[16]{1};
      std::uint16_t row_bytes[16]{64, 64, 64, 64, 64, 64, 64, 64};
      std::uint8_t rows[16]{side, side, side, side, side, side, side, side};
    } static constexpr shapes;
    asm volatile("ldtilecfg %0" ::"m"(shapes));
    const int64_t blocks = divide_up(job_.row_count, 2 * side) * divide_up(job_.end.columns, 2 * side);
    lines_each_ = lesser(divide_up(static_cast<int64_t>(job_.next.size()),
                                   greater(blocks * static_cast<int64_t>(job_.segments.size()) * job_.length, 1)),
                         16);
    for (int64_t row = 0; row < job_.row_count;) {
      const row_group upper = group_from(row);
      const row_group both[] = {upper, upper.end < job_.row_count ? group_from(upper.end) : upper};
      for (int64_t column = 0; column < job_.end.columns; column += 2 * side) {
        const bool is_wide = column + side < job_.end.columns;
        if (upper.end < job_.row_count) {
          is_wide ? multiply_block<2, 2>(both, column) : multiply_block<2, 1>(both, column);
        } else {
          is_wide ? multiply_block<1, 2>(both, column) : multiply_block<1, 1>(both, column);
        }
      }
      row = both[1].end;
    }
    asm volatile("tilerelease");
  }

 private:
  /// The rows of the strip that are among the sixteen from `start` on.
  struct row_group {
    int64_t start;
    int64_t first;
    int64_t end;
  };

  /// It reads nothing past the strip's last row.
  [[nodiscard]] row_group group_from(int64_t first) const {
    const int64_t* const rows = job_.rows;
    row_group made{rows[first] - pitch_ * greater(side - 1 - (rows[job_.row_count - 1] - rows[first]) / pitch_, 0),
                   first, first};
    for (int64_t at = made.start; made.end < job_.row_count && at < made.start + side * pitch_; at += pitch_)
      made.end += rows[made.end] == at ? 1 : 0;
    return made;
  }

  template <int Register>
  static void load(const T* from, int64_t pitch) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(pitch), "i"(Register) : "memory");
  }

  /// Registers 0 to 3 have the sums, 4 and 5 the input, and 6 and 7 the weights.
  template <int Groups, int Vectors>
  [[gnu::flatten]] void multiply_block(const row_group* groups, int64_t column) {
    asm volatile("tilezero %%tmm0; tilezero %%tmm1; tilezero %%tmm2; tilezero %%tmm3" ::);
    const T* panel = job_.panel + column;
    for (const int64_t segment : job_.segments) {
      const T* const in = job_.in + segment;
      for (int64_t done = 0; done < job_.length; done += side, panel += side * job_.panel_pitch) {
        load<4>(in + groups[0].start + done, pitch_);
        load<6>(panel, job_.panel_pitch);
        asm volatile("tdpbf16ps %%tmm6, %%tmm4, %%tmm0" ::);
        if constexpr (Vectors > 1) load<7>(panel + side, job_.panel_pitch);
        if constexpr (Vectors > 1) asm volatile("tdpbf16ps %%tmm7, %%tmm4, %%tmm1" ::);
        if constexpr (Groups > 1) load<5>(in + groups[1].start + done, pitch_);
        if constexpr (Groups > 1) asm volatile("tdpbf16ps %%tmm6, %%tmm5, %%tmm2" ::);
        if constexpr (Groups * Vectors > 2) asm volatile("tdpbf16ps %%tmm7, %%tmm5, %%tmm3" ::);
        for (int64_t line = 0; line < lines_each_ && wanted_ < wanted_end_; ++line, wanted_ += side)
          __builtin_prefetch(wanted_, 0, 2);
      }
    }
    alignas(64) T sums[2][side][2 * side];
    asm volatile(
        "tilestored %%tmm0, (%0,%2); tilestored %%tmm1, 64(%0,%2); tilestored %%tmm2, (%1,%2); tilestored %%tmm3, "
        "64(%1,%2)" ::"r"(sums[0]),
        "r"(sums[1]), "r"(int64_t{sizeof sums[0][0]})
        : "memory");
    const tile_epilogue<T> end = job_.end.from(column);
    for (int group = 0; group < Groups; ++group) {
      int64_t row = groups[group].first;
      for (int64_t place = 0; row < groups[group].end; ++place) {
        if (job_.rows[row] != groups[group].start + place * pitch_) continue;
        bfloat16* const first = job_.out + job_.places[row++] + column;
        V cells[] = {V::load(sums[group][place]), V::load(sums[group][place] + side)};
        bfloat16* const to[] = {first, first + side};
        end.template store<Vectors>(cells, to, std::make_integer_sequence<int, Vectors>{});
      }
    }
  }

  const strip<T, bfloat16>& job_;
  int64_t pitch_;    ///< between the rows of a register
  const T* wanted_;  ///< the memory that is wanted next
  const T* wanted_end_;
  int64_t lines_each_ = 0;  ///< of that, for each product
};
#endif

}  // namespace TENON_DETAIL_SIMD
}  // namespace tenon::detail::cpu
