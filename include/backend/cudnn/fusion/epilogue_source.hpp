#pragma once

#include "instruction_writer.hpp"

namespace tenon::detail::gpu {

/// Writes `struct region`, by which a convolution or a product ends in a fused region rather than in a store.
///
/// The kernel sets `column[k]`, a packet's place in its dense result, and `inside[k]`. It may call `fetch(memory)` long
/// before `finish(memory, results, sums)`. That adds each of the region's `SUMS` over rows to `sums[which][lane]`.
class epilogue_source : public instruction_writer {
 public:
  /// For a step that is prepared from `own`, with or without a region after it. Packets have at most so many `lanes`.
  [[TENON_COLD]] epilogue_source(const problem& own, int64_t lanes)
      : instruction_writer(flattened(own)), result_(own.step().in.size()) {
    for (lanes_ = lanes; region_.loops[0] % lanes_ != 0;) lanes_ /= 2;
    for (const instruction& next : region_.code) {
      sum_count += next.kind == instruction::accumulate ? 1 : 0;
      // What many rows share is in the cache, and not worth registers.
      const bool is_shared =
          region_.loops.product() >= 1 << 20 && geometry{region_.loops, next.at.strides}.reach() <= 1 << 14;
      const bool is_early = next.kind == instruction::load && next.address != result_ && is_whole_packet(next) &&
                            !is_shared && fetched_bytes + next.element.size <= most_fetched_bytes;
      fetched_bytes += is_early_.push_back(is_early ? 1 : 0) != 0 ? next.element.size : 0;
    }
  }

  [[TENON_COLD]] std::string source(int64_t packets) {
    packets_ = packets;
    std::string members;
    std::string fetches;
    int64_t sum = 0;
    code.clear();
    for (size_t number = 0; number < region_.code.size(); ++number) {
      const instruction& next = region_.code[number];
      const char* const type = name_of(next.element);
      const std::string cells = text({type, " v", number, "[PACKETS * LANES]; "});
      if (is_early_[number] != 0) {
        members += text({"fetched<", type, ", LANES> f", number, "[PACKETS];\n"});
        fetches += text({"EACH(k, PACKETS) f", number, "[k].start<Hint>(", address(next), ");\n"});
        code += text({cells, "EACH(k, PACKETS) f", number, "[k].finish(v", number, " + k * LANES);\n"});
      } else if (next.kind == instruction::load && next.address == result_) {
        code += text({cells, "EACH(i, PACKETS * LANES) v", number, "[i] = results[i];\n"});
      } else if (next.kind == instruction::accumulate) {
        code += text({"EACH(i, PACKETS * LANES) if (inside[i / LANES]) sums[", sum++,
                      "][i % LANES] += ", cell(next.operands[0]), ";\n"});
      } else {
        write(next, number);
      }
    }
    return text({constants("PACKETS LANES SUMS", {packets, lanes_, sum_count}), place_type(),
                 "struct region {\nplace column[PACKETS]; bool inside[PACKETS];\n", members,
                 "template <bool Hint = false> __device__ void fetch(const addresses& memory) {\n", fetches,
                 "}\ntemplate <class T> __device__ void finish(const addresses& memory, const T* results, float "
                 "(*sums)[LANES]) const {\n"
                 "constexpr bool live = true;\n",
                 code, "}\n};\n"});
  }

  /// The kernel `add_sums`, if there are any. The workspace at `address` has them as [sums, parts, columns].
  [[nodiscard, TENON_COLD]] std::string summing(size_t address, int64_t parts, int64_t columns, int64_t& blocks) const {
    std::string lines;
    int64_t place = 0;
    for_each(instruction::accumulate, [&](const instruction& sum, size_t /*number*/) {
      lines +=
          adding(sum, text({"(float*)memory.at[", address, "] + ", place++ * parts * columns}), parts, columns, blocks);
    });
    return summing_kernel(lines);
  }

  [[nodiscard]] int64_t lanes() const { return lanes_; }

  int64_t sum_count = 0;
  int64_t fetched_bytes = 0;  ///< for each cell

 private:
  static constexpr int64_t most_fetched_bytes = 8;

  /// Without rows, and with the store of the result itself if that is wanted.
  [[TENON_COLD]] static fused_region flattened(const problem& own) {
    fused_region region = own.after != nullptr ? own.after->regions[0] : fused_region{axes_of(own.out[0].size())};
    region.reduces = false;
    if (own.after != nullptr && !own.after->keeps_first) return region;
    instruction moving{instruction::load, own.elements[own.in.size()]};
    moving.address = own.step().in.size();
    moving.at = dense_over(region.loops, 0, region.loops.rank);
    region.code.push_back(moving);
    moving.kind = instruction::store;
    moving.operands.push_back(region.code.size() - 1);
    region.code.push_back(moving);
    return region;
  }

  size_t result_;  ///< its place among the addresses
  vector<size_t> is_early_;
};

}  // namespace tenon::detail::gpu
