#pragma once

#include "../fusion/generated.hpp"

// Hopper's own instructions, for generated kernels: copies of boxes that end at a barrier (TMA), and products by a
// warpgroup, which is four warps, straight from shared memory (wgmma). Shared memory is named by its offsets.
namespace tenon::detail::gpu {

/// Whether a program's steps may be kernels that are generated for Hopper. A choice among cuDNN's paths rules them out.
[[TENON_COLD]] inline bool generates_for_hopper(const executor& device, const program_options& options) {
  return static_cast<const device_context&>(device).installed.capability == hopper && options.merge &&
         options.conv.path == cudnn::conv_path::automatic && can_generate(device);
}

inline constexpr int64_t hopper_shared_bytes = 227 << 10;  ///< of a multiprocessor, less what one block costs
inline constexpr int warpgroup_threads = 128;

/// Source for `name(sums, a, b, adds)`, which starts the product of [64, depth] and [depth, width] over 32 bytes of
/// depth. `b` is a `matrix`, and `a` is one too unless it is `held` as four words. A `turned` one has its depth across
/// its rows. In each eight columns of the sums, a thread has columns 2q and 2q + 1 of rows g and g + 8 of its warp's
/// 16, where g = lane / 4 and q = lane % 4.
struct warpgroup_product {
  [[nodiscard, TENON_COLD]] std::string source(const char* name) const {
    const int64_t count = width / 2;
    const char* const type = element.size == 4 ? "tf32" : element.size == 1 ? "s8" : name_of(element);
    std::string places;
    std::string sums;
    for (int64_t place = 0; place < count; ++place) {
      places += text({place == 0 ? "%" : ", %", place});
      sums += text({place == 0 ? "" : ", ", element.floating() ? "\"+f\"" : "\"+r\"", "(sums[", place, "])"});
    }
    const std::string a = is_a_held ? text({"{%", count + 2, ", %", count + 3, ", %", count + 4, ", %", count + 5, "}"})
                                    : text({"%", count + 2});
    return text({"__device__ inline void ", name, "(", element.floating() ? "f32" : "i32", "* sums, ",
                 is_a_held ? "const unsigned*" : "i64", " a, i64 b, int adds) {\n"}) +
           text({"asm volatile(\"{ .reg .pred adds; setp.ne.b32 adds, %", count + 1,
                 ", 0; wgmma.mma_async.sync.aligned.m64n", width, "k", 32 / element.size,
                 element.floating() ? ".f32." : ".s32.", type, ".", type}) +
           text({" {", places, "}, ", a, ", %", count, ", adds", element.floating() ? ", 1, 1" : "",
                 element.size != 2 || is_a_held ? "" : text({", ", is_a_turned}),
                 element.size != 2 ? "" : text({", ", is_b_turned}), "; }\" : ", sums, " : \"l\"(b), \"r\"(adds), ",
                 is_a_held ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))", ");\n}\n"});
  }

  element_kind element;
  int64_t width;
  bool is_b_turned = false;
  bool is_a_turned = false;
  bool is_a_held = false;
};

inline constexpr const char* hopper_prelude = R"(
struct __align__(64) tensor_map { char bytes[128]; };
extern __shared__ __align__(1024) char shared_memory[];
__device__ inline unsigned shared_at(int offset) { return unsigned(__cvta_generic_to_shared(shared_memory)) + offset; }

// A barrier's phase ends when so many have arrived, and the bytes that it expects have come.
__device__ inline void make_barrier(int barrier, int count) { asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared_at(barrier)), "r"(count) : "memory"); }
__device__ inline void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
__device__ inline void arrive(int barrier) { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_at(barrier)) : "memory"); }
__device__ inline void expect(int barrier, int bytes) { asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(shared_at(barrier)), "r"(bytes) : "memory"); }
__device__ inline void await_phase(int barrier, int phase) {
  asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" :: "r"(shared_at(barrier)), "r"(phase & 1) : "memory");
}

// True for one thread of the warp. The compiler then knows that what follows is for one.
__device__ inline bool is_elected() { int found; asm volatile("{ .reg .pred own; elect.sync _|own, ~0; selp.b32 %0, 1, 0, own; }" : "=r"(found)); return found; }
__device__ inline void prefetch_map(const tensor_map& map) { asm volatile("prefetch.tensormap [%0];" :: "l"(&map)); }
// What lies outside the tensor is read as zeros, and is not written.
__device__ inline void fetch_box(int to, const tensor_map& map, int barrier, int a, int b, int c, int d) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6}], [%2];"
               :: "r"(shared_at(to)), "l"(&map), "r"(shared_at(barrier)), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
}
__device__ inline void store_box(int from, const tensor_map& map, int a, int b, int c, int d) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], [%0];" :: "r"(shared_at(from)), "l"(&map), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
}
__device__ inline void await_stores() { asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory"); }
// Lets copies and products see what this thread has written to shared memory.
__device__ inline void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Rows of Pitch bytes, swizzled as a copy leaves them. A turned one goes on in panels that lie `panel_bytes` apart.
template <int Pitch> __device__ inline i64 matrix(int offset, int panel_bytes = 16) {
  return i64(Pitch == 128 ? 1 : Pitch == 64 ? 2 : 3) << 62 | i64(8 * Pitch >> 4) << 32 | ((panel_bytes >> 4) << 16 | (shared_at(offset) & 0x3ffff) >> 4);
}
// By so many times 16 bytes. The swizzle goes by the address, so a matrix may start at any row.
__device__ inline i64 moved(i64 matrix, int units) { return matrix >> 32 << 32 | unsigned(matrix) + units; }
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Left> __device__ inline void await_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Left) : "memory"); }
// Keeps the compiler from moving a use of these registers past this place.
template <int N> __device__ inline void pin(f32 (&sums)[N]) { EACH(i, N) asm volatile("" : "+f"(sums[i]) :: "memory"); }
template <int N> __device__ inline void pin(i32 (&sums)[N]) { EACH(i, N) asm volatile("" : "+r"(sums[i]) :: "memory"); }
template <int N> __device__ inline void pin(unsigned (&words)[N]) { EACH(i, N) asm volatile("" : "+r"(words[i]) :: "memory"); }

__device__ inline unsigned pair_of(bf16, float low, float high) { unsigned both; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low)); return both; }
__device__ inline unsigned pair_of(f16, float low, float high) { unsigned both; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low)); return both; }
// A warp stores [16, 16] from eight sums of each thread. Lane l gives the place of row l % 16, from column l / 16 * 8 on.
template <class T> __device__ inline void store_square(int to, const float* sums) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" :: "r"(shared_at(to)), "r"(pair_of(T(), sums[0], sums[1])),
               "r"(pair_of(T(), sums[2], sums[3])), "r"(pair_of(T(), sums[4], sums[5])), "r"(pair_of(T(), sums[6], sums[7])) : "memory");
}
)";

}  // namespace tenon::detail::gpu
