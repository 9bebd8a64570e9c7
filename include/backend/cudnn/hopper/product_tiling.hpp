#pragma once

#include <bit>
#include <vector>

#include "instructions.hpp"
#include "product_problem.hpp"

namespace tenon::detail::gpu {

/// How a product is cut up. With one team, each block has one tile, and leaves room for the next kernel's. With more, a
/// block stays on its multiprocessor and takes many tiles.
struct product_tiling {
  /// Shared memory has the ring of stages, a room for each warp, the sums from the other blocks of a cluster, and then
  /// the barriers.
  struct shared_layout {
    static constexpr int64_t barrier_bytes = 512;

    int64_t x_bytes;  ///< of a stage, whose weights follow
    int64_t stage_bytes;
    int64_t stages;
    int64_t staged_pitch;
    int64_t room_bytes;
    int64_t rooms_bytes;
    int64_t partial_bytes;
  };

  [[nodiscard]] int64_t height() const { return 64 * slabs; }
  [[nodiscard]] int64_t halo(const product_problem& what) const { return (along - 1) * what.wide().dilation; }
  [[nodiscard]] int64_t steps(const product_problem& what) const { return what.steps() / along; }
  [[nodiscard]] int64_t resident_blocks() const { return teams == 1 ? 2 : 1; }
  /// With those in the padding.
  [[nodiscard]] int64_t rows(const product_problem& what) const {
    return what.rows + what.rows / what.positions[2] * halo(what);
  }
  [[nodiscard]] int64_t tiles(const product_problem& what) const {
    return divide_up(rows(what), height()) * what.phases.count() * divide_up(what.columns, width);
  }

  /// Results are staged in 16 bits if the operands have that many, and else in `float`.
  [[nodiscard, TENON_COLD]] shared_layout layout(const product_problem& what) const {
    constexpr int64_t most_stages = 16;
    shared_layout made{};
    made.x_bytes = round_up((height() + halo(what)) * what.pitch(), 1024);
    made.stage_bytes = made.x_bytes + round_up(along * round_up(width, what.is_turned ? 64 : 1) * what.pitch(), 1024);
    made.staged_pitch =
        (width + 8) * (what.element.is_short() ? 2 : 4);  // so that neighbouring rows start in other banks
    made.room_bytes = 16 * made.staged_pitch + (what.shift < 0 ? 0 : 8 * width);
    made.rooms_bytes = 4 * teams * made.room_bytes;
    made.partial_bytes = split > 1 ? greater(4, split) * width * 64 : 0;
    const int64_t space =
        hopper_shared_bytes / resident_blocks() - 1024 - made.rooms_bytes - made.partial_bytes - made.barrier_bytes;
    made.stages =
        lesser(lesser(space / made.stage_bytes, most_stages), teams > 1 ? most_stages : divide_up(steps(what), split));
    return made;
  }

  /// Whether the ring is long enough to hide the loads.
  [[nodiscard, TENON_COLD]] bool fits(const product_problem& what) const {
    return split <= (what.phases.count() > 1 ? what.chunks() : steps(what)) && halo(what) <= 64 &&
           layout(what).stages >= (teams > 1 ? 3 : lesser(divide_up(steps(what), split), 3));
  }

  [[nodiscard, TENON_COLD]] std::string name() const {
    return text({"warpgroup tiles of ", height(), " x ", width, along > 1 ? text({", ", along, " cells a step"}) : "",
                 split > 1   ? text({", in ", split, " parts"})
                 : teams > 1 ? text({", ", teams, " at a time"})
                             : ""});
  }

  /// A model that is fitted to an H100's times, less what all tilings share. Loads or products bind a step.
  [[nodiscard, TENON_COLD]] int64_t nanoseconds(const product_problem& what, int64_t multiprocessors) const {
    const int64_t blocks = tiles(what) * split;
    const int64_t turns = divide_up(blocks, multiprocessors);
    const int64_t lines = height() + along * width * what.pitch() / 128;
    const int64_t products = along * slabs * (width + 24) * what.pitch() / 128;
    if (teams == 1) {
      const int64_t step =
          25 + greater(turns * greater(products, lines * 3 / 4), blocks * lines * 3 / 2 / multiprocessors);
      return divide_up(steps(what), split) * step + (5 * width + 300) * turns - 300 +
             (split > 1 ? 150 + 2 * width * split : 0);
    }
    const int64_t multiplying = steps(what) * greater(products, lines * 4 / 3);
    const int64_t ending = (9 * width + 100) * slabs;
    // Three teams hide the epilogue better than two, and keep the memory busier.
    const int64_t working = turns * (greater(multiplying, ending) + lesser(multiplying, ending) * 3 / (teams + 1));
    const int64_t moved = what.x.size() + what.rows * what.phases.count() * what.columns * (what.term < 0 ? 1 : 2);
    return greater(working, moved * what.element.size / (teams == 2 ? 2550 : 2800) + working / 64);
  }

  int64_t width;
  int64_t slabs = 1;  ///< of 64 rows
  int64_t teams = 1;
  int64_t split = 1;  ///< the blocks that share a tile's depth
  int64_t along = 1;  ///< the cells of the window that share a step's x
};

/// The best by the model first. Sums over rows need a width that is a power of two, and at most `summing_width`, which
/// is 0 if there are none.
[[TENON_COLD]] inline std::vector<product_tiling> tilings_for(const product_problem& what, int64_t summing_width,
                                                              int64_t multiprocessors) {
  const int64_t widest = what.wide().stride == 1 && what.phases.count() == 1 ? what.wide().size : 1;
  std::vector<product_tiling> all;
  const auto offer = [&](const product_tiling& next) {
    if (!next.fits(what)) return;
    if (next.teams == 1 && next.tiles(what) * next.split > 2 * multiprocessors) return;
    if (next.teams > 1 && next.tiles(what) * next.slabs * 2 <= multiprocessors) return;
    auto place = all.begin();
    while (place != all.end() && place->nanoseconds(what, multiprocessors) <= next.nanoseconds(what, multiprocessors))
      ++place;
    all.insert(place, next);
  };
  for (int64_t width = 16; width <= (summing_width > 0 ? summing_width : 128);
       width += summing_width > 0 ? width : 16) {
    for (int64_t along = 1; along <= widest; along += greater(widest - 1, 1)) {
      for (int64_t split = 1; split <= (summing_width > 0 || width > 64 ? 1 : 8); split *= 2)
        offer({width, 1, 1, split, along});
      // A team's sums must fit its registers.
      for (int64_t slabs = 1; slabs <= 4 && slabs * width <= 256; slabs *= 2)
        offer({width, slabs, slabs * width <= 128 ? 3 : 2, 1, along});
    }
  }
  return all;
}

}  // namespace tenon::detail::gpu
