#pragma once

#include "moves.hpp"

namespace tenon::detail::gpu {

/// Side 0 is the axis along which the target runs, and side 1 the source's.
struct transposition {
  static constexpr int each = 16;  ///< cells for a thread
  static constexpr int most_cells = each * block_threads;

  int extents[2];
  int pitches[2];  ///< of the source along side 0, and of the target along side 1
  divisor tile[2];
  divisor tiles[2];
  word_loops<2> planes;
};

/// A block takes a tile through shared memory, so that both its loads and its stores are neighbours.
template <class Word>
__global__ void __launch_bounds__(block_threads)
    transpose_tiles(const __grid_constant__ transposition how, const Word* from, Word* to, const int* skip) {
  __shared__ Word cells[transposition::most_cells * 5 / 4];
  int plane[] = {static_cast<int>(blockIdx.x)};
  int corner[2];
  int offsets[2][1]{};
  for_lanes<2>([&](int side) { corner[side] = how.tiles[side].peel(plane[0]) * how.tile[side].value; });
  how.planes.find(plane, offsets);
  to += offsets[0][0] + corner[0] + corner[1] * how.pitches[1];
  from += offsets[1][0] + corner[1] + corner[0] * how.pitches[0];
  const int present[] = {::min(how.tile[0].value, how.extents[0] - corner[0]),
                         ::min(how.tile[1].value, how.extents[1] - corner[1])};
  const int pitch = how.tile[0].value < 4 ? how.tile[0].value : how.tile[0].value | 1;
  const auto along = [&](int side, auto function) {
    for_lanes<transposition::each>([&](int round) {
      int other = round * block_threads + static_cast<int>(threadIdx.x);
      const int own = how.tile[side].peel(other);
      if (own < present[side] && other < present[1 - side]) function(round, own, other);
    });
  };
  await_inputs();
  if (skip != nullptr && *skip != 0) return;
  Word held[transposition::each];
  along(1, [&](int round, int own, int other) { held[round] = from[other * how.pitches[0] + own]; });
  along(1, [&](int round, int own, int other) { cells[own * pitch + other] = held[round]; });
  __syncthreads();
  along(0, [&](int /*round*/, int own, int other) { to[other * how.pitches[1] + own] = cells[other * pitch + own]; });
}

template <class Word>
class transposer final : public launcher {
 public:
  [[TENON_COLD]] transposer(strided_move<2> move, device_context& device, const int* skip)
      : device_(device), skip_(skip) {
    constexpr int64_t square = 64;
    const int loops[] = {0, move.transposed_loop()};
    const int shorter = move.loops[0] <= move.loops[loops[1]] ? 0 : 1;
    int64_t room = square;
    for (const int side : {shorter, 1 - shorter}) {
      const int64_t extent = std::exchange(move.loops[loops[side]], 1);
      const int64_t tile = lesser(extent, room);
      how_.extents[side] = static_cast<int>(extent);
      how_.pitches[side] = static_cast<int>(move.steps[1 - side][loops[side]]);
      how_.tile[side] = divisor(tile);
      how_.tiles[side] = divisor(divide_up(extent, tile));
      room = transposition::most_cells / tile / warp_threads * warp_threads;
    }
    how_.planes = move.in_words(sizeof(Word));
  }

  void run(const buffers& data) override {
    launch(transpose_tiles<Word>, {int64_t{how_.planes.size} * how_.tiles[0].value * how_.tiles[1].value},
           device_.stream(), how_, data.input<Word>(0), data.output<Word>(), skip_);
  }

  /// Planes that would leave most of a block idle are better copied cell by cell, above all if they are narrow.
  static bool suits(const strided_move<2>& move) {
    const int64_t sides[] = {move.loops[0], move.loops[move.transposed_loop()]};
    const int64_t least = lesser(sides[0], sides[1]) <= 12 ? transposition::most_cells : 2 * block_threads;
    return move.transposed_loop() > 0 && sides[0] * sides[1] >= least;
  }

 private:
  transposition how_{};
  device_context& device_;
  const int* skip_;
};

}  // namespace tenon::detail::gpu
