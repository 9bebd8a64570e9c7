#pragma once

#include "../../../dsl/graph/op.hpp"
#include "../fusion/generated.hpp"

// Rounds a matrix to 8-bit floats, after scaling it by a power of four that brings its largest element near their top.
// That element is known only after a pass. So the first pass takes the scale of the call before, and a second one runs
// only if that was the wrong one. The result depends on this call's data alone.
namespace tenon::detail::gpu {

inline constexpr const char* narrowing_source = R"(
constexpr int ACROSS = (COLUMNS + 63) / 64, SQUARES = (ROWS + 63) / 64 * ACROSS;

__device__ inline unsigned bytes_of(float a, float b, float c, float d) {
  unsigned all;
  asm("{ .reg .b16 low, high; cvt.rn.satfinite." FORMAT "x2.f32 low, %2, %1; cvt.rn.satfinite." FORMAT "x2.f32 high, %4, %3; mov.b32 %0, {low, high}; }"
      : "=r"(all) : "f"(a), "f"(b), "f"(c), "f"(d));
  return all;
}

// A warp takes [64, 64], and a thread [16, 8]. It gives the bits of the largest magnitude, twice over.
__device__ inline unsigned narrow(const addresses& memory, float scale) {
  unsigned peak = 0;
  for (int square = blockIdx.x * 8 + threadIdx.x / 32; square < SQUARES; square += gridDim.x * 8) {
    const i64 top = square / ACROSS * 64 + threadIdx.x % 32 / 8 * 16, left = square % ACROSS * 64 + threadIdx.x % 8 * 8;
    if (top >= ROWS || left >= COLUMNS) continue;
    fetched<element, 8> rows[16];
    EACH(row, 16) rows[row].start((const element*)memory.at[0] + (top + row) * PITCH + left);
    unsigned turned[8][4];
    EACH(four, 4) {
      float own[4][8];
      EACH(row, 4) {
        const uint4 words = rows[4 * four + row].words[0];
        const unsigned pairs[] = {words.x, words.y, words.z, words.w};
        element items[8];
        rows[4 * four + row].finish(items);
        EACH(j, 4) peak = __vmaxu2(peak, pairs[j] & 0x7fff7fffu);
        EACH(j, 8) own[row][j] = items[j] * scale;
        const float* const x = own[row];
        if (PLAIN) *(uint2*)(memory.at[2] + (top + 4 * four + row) * COLUMNS + left) = {bytes_of(x[0], x[1], x[2], x[3]), bytes_of(x[4], x[5], x[6], x[7])};
      }
      EACH(j, 8) turned[j][four] = bytes_of(own[0][j], own[1][j], own[2][j], own[3][j]);
    }
    if (TURNED) EACH(j, 8) store<4>((unsigned*)(memory.at[3] + (left + j) * ROWS + top), turned[j]);
  }
  return peak;
}

// The workspace gets the exponent that the first pass took, and each block's peak. `guess` lasts from call to call.
KERNEL(256, 2) narrow_by_guess(const __grid_constant__ addresses memory, int* guess) {
  await_inputs();
  const unsigned both = narrow(memory, exp2f(*guess)), peak = together<256, largest>(max(both & 0xffff, both >> 16));
  if (threadIdx.x == 0) ((unsigned*)memory.at[4])[1 + blockIdx.x] = peak;
  if (threadIdx.x == 0 && blockIdx.x == 0) *(int*)memory.at[4] = *guess;
}

// NaN or infinity anywhere makes the scale NaN.
KERNEL(256, 2) narrow_again(const __grid_constant__ addresses memory, int* guess) {
  await_inputs();
  unsigned bits = 0;
  for (int block = threadIdx.x; block < gridDim.x; block += 256) bits = max(bits, ((const unsigned*)memory.at[4])[1 + block]);
  const float peak = from_bits<element>(together<256, largest>(bits));
  const int exponent = peak > 0 && isfinite(peak) ? min(ilogbf(TOP / fmaxf(peak, 1e-30f)), 62) & ~1 : 0;
  if (threadIdx.x == 0 && blockIdx.x == 0) *guess = exponent, *(float*)memory.at[1] = isfinite(peak) ? exp2f(-exponent) : peak - peak;
  if (exponent != *(const int*)memory.at[4]) narrow(memory, exp2f(exponent));
}
)";

/// From a 16-bit matrix whose extents are multiples of 16: the scale that undoes the scaling, the matrix in 8 bits, and
/// its transpose.
struct narrowing {
  static constexpr op_traits traits{.name = "to_fp8"};

  static void infer(span<const geometry> /*in*/, span<geometry> /*out*/) {}
  [[nodiscard]] launcher_ptr prepare(const problem& task) const;

  int64_t rows;
  int64_t columns;
  int64_t pitch;
  int64_t exponent_bits;  ///< 4, or 5 for a gradient, which needs the range
};

class narrower final : public launcher {
 public:
  [[TENON_COLD]] narrower(const narrowing& how, const problem& task)
      : narrower(source_for(how, task), device_context::of(task)) {}

  void warm() override { by_guess_.warm(); }

  void run(const buffers& data) override {
    void* addresses[] = {data.in[0], data.out[0], data.out[1], data.out[2], data.workspace};
    void* guess = guess_.data;
    void* arguments[] = {addresses, &guess};
    by_guess_(arguments);
    again_(arguments);
  }

 private:
  [[TENON_COLD]] narrower(const generated_source& source, device_context& device)
      : guess_(sizeof(int), device.where),
        by_guess_(source.code, "narrow_by_guess", source.shape, device),
        again_(source.code, "narrow_again", source.shape, device) {
    device.clear(guess_.data, sizeof(int));
    workspace_bytes = static_cast<size_t>(source.shape.blocks + 1) * sizeof(int);
  }

  [[TENON_COLD]] static generated_source source_for(const narrowing& how, const problem& task) {
    generated_source made(task);
    const auto is_read = [&](size_t output) { return std::ranges::count(task.unread, output) == 0; };
    made.code += text({"typedef ", name_of(task.elements[0]), " element;\n#define FORMAT ",
                       how.exponent_bits == 4 ? "\"e4m3\"\n" : "\"e5m2\"\n"});
    made.code += constants("ROWS COLUMNS PITCH PLAIN TURNED TOP", {how.rows, how.columns, how.pitch, is_read(1),
                                                                   is_read(2), how.exponent_bits == 4 ? 448 : 57344});
    made.code += narrowing_source;
    made.shape.blocks = lesser(divide_up(divide_up(how.rows, 64) * divide_up(how.columns, 64), 8),
                               4 * device_context::of(task).multiprocessors());
    return made;
  }

  block guess_;
  generated_kernel by_guess_;
  generated_kernel again_;
};

inline launcher_ptr narrowing::prepare(const problem& task) const { return new narrower(*this, task); }

}  // namespace tenon::detail::gpu
