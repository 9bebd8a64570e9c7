#pragma once

#include "generated.hpp"
#include "reduction_source.hpp"

namespace tenon::detail::gpu {

/// A function of a block's number, specialised on a region's extents and strides. A group of `width` threads holds a
/// row in its registers. Where nothing is reduced, a row is any stretch of the points.
class region_source : public instruction_writer {
 public:
  /// One that `has_company` shares its kernel with others, so all have as many threads.
  [[TENON_COLD]] region_source(const fused_region& region, size_t address_count, int64_t multiprocessors,
                               bool has_company)
      : instruction_writer(region), workspace_(address_count) {
    choose_shape(multiprocessors, has_company);
    code = text({place_type(), "__device__ inline void run(const addresses& memory, unsigned block) {\n"});
    code += text({"const place lane = threadIdx.x % ", width_, ", slot = place(block) * ", threads / width_,
                  " + threadIdx.x / ", width_, ";\n"});
    code += text({"place column[", packets_, "]; bool inside[", packets_, "];\n"});
    if (region.reduces) place_packets("", columns_);
    for_each(instruction::accumulate, [&](const instruction& sum, size_t number) {
      code += text({computed_name(sum.element), " v", number, "[", sum.is_total ? 1 : packets_ * lanes_, "] = {};\n"});
    });
    code += text({"for (place first = place(block) * ", threads / width_, "; first < ", rows_,
                  "; first += ", blocks * (threads / width_), ") {\n", "const bool live = first + threadIdx.x / ",
                  width_, " < ", rows_, "; const place row = live ? first + threadIdx.x / ", width_, " : 0;\n"});
    if (!region.reduces) place_packets(text({"row * ", columns_, " + "}), region.loops.product());
    // The first loads go ahead of everything, so that they are all in flight before a thread waits for any.
    const vector<size_t> is_early(region.code.size());
    size_t early = 0;
    for_each(instruction::load, [&](const instruction& next, size_t number) {
      if (!next.varies || !next.operands.empty() || (!moves_with_row(next) && packets_ * lanes_ > 8) || ++early > 8)
        return;
      is_early[number] = 1;
      write(next, number);
    });
    for (size_t number = 0; number < region.code.size(); ++number) {
      if (is_early[number] == 0) write(region_.code[number], number);
    }
    code += "}\n";
    write_sums();
  }

  int64_t blocks = 0;
  int threads = 256;
  int resident_blocks = 0;  ///< the fewest on a multiprocessor, or 0 if the compiler may choose
  int64_t summing_blocks = 0;
  std::string summing;  ///< the kernel `add_sums`, if it needs one
  size_t workspace_bytes = 0;

 private:
  /// A packet past the `end` repeats the first.
  [[TENON_COLD]] void place_packets(const std::string& start, int64_t end) {
    code += text(
        {"EACH(k, ", packets_, ") { column[k] = ", start, "(k * ", width_, " + lane) * ", lanes_, "; inside[k] = "});
    code += text({end % (packets_ * width_ * lanes_) == 0 ? "true" : text({"column[k] < ", end}),
                  "; if (!inside[k]) column[k] = 0; }\n"});
  }

  [[TENON_COLD]] void choose_shape(int64_t multiprocessors, bool has_company) {
    bool sums = false;
    bool stores_rows = false;
    for (const instruction& next : region_.code) {
      sums |= next.kind == instruction::accumulate;
      stores_rows |= next.kind == instruction::store && next.varies;
    }
    choose_lanes();
    if (!region_.reduces) {
      // Narrow packets come several to a thread, so that enough bytes are under way.
      const int64_t runs = region_.loops.product() / lanes_;
      packets_ = runs < 2048 * multiprocessors || lanes_ >= 4 ? 1 : (region_.code.size() <= 32 ? 8 : 4) / lanes_;
      width_ = threads = runs < 256 * multiprocessors && !has_company ? 128 : 256;
      columns_ = width_ * packets_ * lanes_;
      rows_ = divide_up(region_.loops.product(), columns_);
      blocks = lesser(rows_, 1 << 22);
      return;
    }
    columns_ = region_.columns();
    rows_ = region_.loops.product() / columns_;
    // Few rows are spread over more threads, and so are those whose sums take registers too.
    const int64_t cells = rows_ < 8 * multiprocessors ? lanes_ : sums ? 8 : 16;
    // Short rows go to few threads, unless their stores would then be scattered.
    const int64_t spread = columns_ <= 16 && !stores_rows && !sums ? 1 : 8;
    while (width_ < 512 && width_ * (width_ < spread ? lanes_ : cells) < columns_) width_ *= 2;
    packets_ = divide_up(columns_, width_ * lanes_);
    threads = static_cast<int>(greater(width_, rows_ * width_ < 256 * multiprocessors ? 128 : 256));
    // Blocks that keep sums all run at once, with as many registers as that leaves them.
    if (sums) resident_blocks = 768 / threads;
    blocks = lesser(divide_up(rows_, threads / width_), sums ? multiprocessors * greater(resident_blocks, 2) : 1 << 22);
  }

  [[nodiscard]] bool moves_with_row(const instruction& next) const {
    bool moves = !region_.reduces;
    for (int loop = region_.inner; loop < region_.loops.rank; ++loop) moves |= next.at.strides[loop] != 0;
    return moves;
  }

  /// Each group of threads leaves its part of a sum over rows in the workspace, and a second kernel adds those up.
  [[TENON_COLD]] void write_sums() {
    const int64_t parts = blocks * (threads / width_);
    for_each(instruction::accumulate, [&](const instruction& sum, size_t number) {
      const char* const wide = computed_name(sum.element);
      const std::string partial = text({"((", wide, "*)(memory.at[", workspace_, "] + ", workspace_bytes, "))"});
      const int64_t columns = sum.is_total ? 1 : columns_;
      code += sum.is_total ? text({"{ const ", wide, " own = together<", width_, ", sum>(v", number,
                                   "[0]); if (lane == 0) ", partial, "[slot] = own; }\n"})
                           : text({"EACH(k, ", packets_, ") if (inside[k]) store<", lanes_, ">(", partial, " + slot * ",
                                   columns, " + column[k], v", number, " + k * ", lanes_, ");\n"});
      summing += adding(sum, partial, parts, columns, summing_blocks);
      workspace_bytes += static_cast<size_t>(round_up(parts * columns * greater(sum.element.size, 4), 256));
    });
    code += "}\n";
    summing = summing_kernel(summing);
  }

  size_t workspace_;  ///< its place among the addresses
  int64_t columns_ = 1;
  int64_t rows_ = 1;
};

/// One kernel for all regions of a node. Several are the pieces of one value, and each has some of the blocks.
[[TENON_COLD]] inline generated_source source_of(span<const fused_region> regions, const problem& task) {
  if (reduction_source::suits(regions[0])) return reduction_source(regions[0], task).whole;
  generated_source all(task);
  std::string calls;
  std::string summing;
  std::string bounds;
  for (const fused_region& region : regions) {
    const region_source own(region, task.in.size() + task.out.size(), device_context::of(task).multiprocessors(),
                            regions.size() > 1);
    const int64_t first = all.shape.blocks;
    all.code += text({"namespace from_", first, " {\n", own.code, "}\n"});
    all.shape = {first + own.blocks, own.threads};
    calls += text(
        {"if (blockIdx.x < ", all.shape.blocks, ") return from_", first, "::run(memory, blockIdx.x - ", first, ");\n"});
    all.summing_blocks = own.summing_blocks;
    all.workspace_bytes = own.workspace_bytes;
    summing = own.summing;
    bounds = text({own.threads, own.resident_blocks > 0 ? text({", ", own.resident_blocks}) : ""});
  }
  all.code += text({"KERNEL(", bounds, ") fused(const __grid_constant__ addresses memory) {\nawait_inputs();\n", calls,
                    "}\n", summing});
  return all;
}

}  // namespace tenon::detail::gpu
