#pragma once

#include "../../../dsl/graph/op.hpp"
#include "../../interface/loop_nest.hpp"
#include "../device/packets.hpp"

// Strided copies whose offsets fit 31 bits. They move the widest words that their rows and addresses allow.
namespace tenon::detail::gpu {

/// Loops, innermost first, with the steps of so many operands. The first is the target, and the second the source.
template <int Count>
struct word_loops {
  /// Of each of some items, for each operand.
  template <int Items>
  __device__ void find(int (&items)[Items], int (&offsets)[Count][Items]) const {
#pragma unroll 1
    for (int loop = 0; loop < rank; ++loop) {
      const divisor extent = extents[loop];
      for_lanes<Items>([&](int item) {
        const int index = extent.peel(items[item]);
        for_lanes<Count>([&](int operand) { offsets[operand][item] += index * steps[loop][operand]; });
      });
    }
  }

  int size;
  int rank;
  divisor extents[max_rank];
  int steps[max_rank][Count];
};

/// The same in elements, on the host.
template <int Count>
class strided_move {
 public:
  strided_move(span<const geometry* const> layouts, int element_size) : size_(element_size) {
    loops = loop_nest::build(layouts, steps);
  }

  static bool fits(const geometry& layout) { return greater(layout.size(), layout.reach()) < 1 << 30; }

  /// The loop along which the source runs, if the target runs along another. Otherwise 0.
  [[nodiscard]] int transposed_loop() const {
    return steps[0][0] == 1 && steps[1][0] > 1 ? static_cast<int>(greater(find_step(1), 0)) : 0;
  }

  /// `bytes` has the bits of all addresses, and of any other distances.
  [[nodiscard]] int widest_word(std::uintptr_t bytes) const {
    if (steps[0][0] != 1 || steps[1][0] != 1 || (Count > 2 && steps[Count - 1][0] != 0)) return size_;
    bytes |= static_cast<std::uintptr_t>(loops[0] * size_) | 16U;
    for (int loop = 1; loop < loops.rank; ++loop)
      bytes |= static_cast<std::uintptr_t>((steps[0][loop] | steps[1][loop]) * size_);
    return 1 << std::countr_zero(bytes);
  }

  [[nodiscard]] word_loops<Count> in_words(int word) const {
    const int each = word / size_;
    word_loops<Count> made{static_cast<int>(loops.product() / each), loops.rank, {}, {}};
    for (int loop = 0; loop < loops.rank; ++loop) {
      made.extents[loop] = divisor(loops[loop] / (loop == 0 ? each : 1));
      for (int operand = 0; operand < Count; ++operand)
        made.steps[loop][operand] = static_cast<int>(steps[operand][loop] / (loop > 0 && operand < 2 ? each : 1));
    }
    return made;
  }

  axes loops;
  axes steps[Count];

 private:
  [[nodiscard]] int find_step(int64_t step) const {
    int loop = loops.rank - 1;
    while (loop >= 0 && steps[1][loop] != step) --loop;
    return loop;
  }

  int size_;
};

/// Calls `function` with a word of so many bytes.
void with_word(int bytes, auto function) {
  bytes == 16  ? function(uint4{})
  : bytes == 8 ? function(uint2{})
  : bytes == 4 ? function(std::uint32_t{})
  : bytes == 2 ? function(std::uint16_t{})
               : function(std::uint8_t{});
}

inline std::uintptr_t bits_of_address(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

/// So many loads of a thread are under way together.
template <class Word>
inline constexpr int words_each = sizeof(Word) < 8 ? 8 : 32 / sizeof(Word);

/// A block's share of a copy. `fetch(offsets, item)` gives a word.
template <class Word, int Count>
__device__ void move_block(const word_loops<Count>& loops, int block, Word* to, auto fetch) {
  constexpr int each = words_each<Word>;
  const int first = block * each * block_threads + static_cast<int>(threadIdx.x);
  int items[each];
  int offsets[Count][each]{};
  for_lanes<each>([&](int item) { items[item] = ::min(first + item * block_threads, loops.size - 1); });
  loops.find(items, offsets);
  Word held[each];
  for_lanes<each>([&](int item) { held[item] = fetch(offsets, item); });
  for_lanes<each>([&](int item) {
    if (first + item * block_threads < loops.size) to[offsets[0][item]] = held[item];
  });
}

struct word_copy {
  void* to;
  const void* from;
  int end_block;
  word_loops<2> loops;
};

/// As many as a kernel's arguments hold.
inline constexpr int most_copies = 20;

template <int Capacity>
struct word_copies {
  word_copy items[Capacity];
};

/// Does nothing if `skip` points to a flag that is set.
template <class Word, int Capacity>
__global__ void __launch_bounds__(block_threads)
    copy_words(const __grid_constant__ word_copies<Capacity> all, const int* skip) {
  int which = 0;
  while (Capacity > 1 && static_cast<int>(blockIdx.x) >= all.items[which].end_block) ++which;
  const word_copy& own = all.items[which];
  await_inputs();
  if (skip != nullptr && *skip != 0) return;
  move_block(own.loops, static_cast<int>(blockIdx.x) - (which > 0 ? all.items[which - 1].end_block : 0),
             static_cast<Word*>(own.to),
             [&](const auto& offsets, int item) { return static_cast<const Word*>(own.from)[offsets[1][item]]; });
}

/// Copies boxes that don't meet, in few launches.
class box_copier final : public launcher {
 public:
  [[TENON_COLD]] box_copier(span<const box_move> moves, int element_size, device_context& device, const int* skip)
      : device_(device), skip_(skip) {
    for (const box_move& next : moves) {
      const geometry* layouts[] = {&next.to.layout, &next.from.layout};
      if (next.to.layout.size() == 0) continue;
      parts_.push_back(
          {{layouts, element_size}, next.input, next.from.offset * element_size, next.to.offset * element_size});
    }
  }

  void run(const buffers& data) override {
    for (size_t first = 0; first < parts_.size(); first += most_copies) {
      const span<const part> some(&parts_[first], std::min<size_t>(parts_.size() - first, most_copies));
      some.size() == 1 ? start_copies<1>(some, data) : start_copies<most_copies>(some, data);
    }
  }

 private:
  struct part {
    strided_move<2> move;
    size_t input;
    int64_t from;
    int64_t to;
  };

  template <int Capacity>
  void start_copies(span<const part> some, const buffers& data) const {
    word_copies<Capacity> all{};
    int bytes = 16;
    for (size_t place = 0; place < some.size(); ++place) {
      word_copy& own = all.items[place];
      own.to = data.output<std::byte>() + some[place].to;
      own.from = data.input<std::byte>(some[place].input) + some[place].from;
      bytes = std::min(bytes, some[place].move.widest_word(bits_of_address(own.to) | bits_of_address(own.from)));
    }
    with_word(bytes, [&]<class Word>(Word /*type*/) {
      int blocks = 0;
      for (size_t place = 0; place < some.size(); ++place) {
        word_copy& own = all.items[place];
        own.loops = some[place].move.in_words(bytes);
        own.end_block = blocks += static_cast<int>(divide_up(own.loops.size, words_each<Word> * block_threads));
      }
      launch(copy_words<Word, Capacity>, {blocks}, device_.stream(), all, skip_);
    });
  }

  std::vector<part> parts_;
  device_context& device_;
  const int* skip_;
};

}  // namespace tenon::detail::gpu
