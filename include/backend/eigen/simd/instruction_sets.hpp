#pragma once

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <cstdlib>

#include "../../../dsl/core/error.hpp"

namespace tenon::detail::cpu {

/// Those that the compiled runtime has kernels for; cmake/compiled.cmake has their flags. Only int8 gains from VNNI.
enum class instruction_set { baseline, avx2, avx2_vnni, avx512, avx512_vnni };

inline constexpr const char* instruction_set_names[] = {"baseline", "avx2", "avx2_vnni", "avx512", "avx512_vnni"};

/// Whether the processor has it, and the system saves its registers.
inline bool can_run(instruction_set set) {
#ifdef __x86_64__
  __builtin_cpu_init();
  // Clang 14 has no names for F16C and AVX-VNNI.
  constexpr unsigned avx_vnni = 1U << 4;
  unsigned basic = 0;
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (basic & bit_F16C) != 0;
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool all[] = {true, avx2, avx2 && (features & avx_vnni) != 0, avx512,
                      avx512 && __builtin_cpu_supports("avx512vnni")};
  return all[static_cast<int>(set)];
#else
  return set == instruction_set::baseline;
#endif
}

/// Whether the processor has Intel's matrix unit for `bfloat16`, and the system lets this process use it.
inline bool has_amx() {
#if defined(__x86_64__) && defined(__linux__)
  static const bool found = [] {
    constexpr unsigned amx_bfloat16 = 1U << 22;
    unsigned features = 0;
    unsigned unused = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    if ((features & amx_bfloat16) == 0) return false;
    // arch_prctl(ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA). <unistd.h> would put many short names in the user's way.
    int64_t status = 158;
    asm volatile("syscall" : "+a"(status) : "D"(0x1023L), "S"(18L) : "rcx", "r11", "memory");
    return status == 0;
  }();
  return found;
#else
  return false;
#endif
}

/// Whether pairs of `bfloat16` are multiplied more quickly than `float`. Intel's vector instruction for them is not.
inline bool multiplies_pairs_quickly() {
#ifdef __x86_64__
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx512bf16") && (__builtin_cpu_is("amd") || has_amx());
#else
  return false;
#endif
}

/// The best that can run here, of those up to the one that `limit` names. That may be null or empty.
[[TENON_COLD]] inline instruction_set best_instruction_set(const char* limit) {
  int best = static_cast<int>(instruction_set::avx512_vnni);
  while (limit != nullptr && *limit != 0 && std::strcmp(limit, instruction_set_names[best]) != 0) {
    if (--best >= 0) continue;
    fail<error>({"TENON_INSTRUCTIONS is ", limit, ", but must be baseline, avx2, avx2_vnni, avx512 or avx512_vnni"});
  }
  while (!can_run(static_cast<instruction_set>(best))) --best;
  return static_cast<instruction_set>(best);
}

/// It is chosen once for a process.
TENON_DETAIL_ONE_PER_PROCESS inline instruction_set chosen_instruction_set() {
  static const instruction_set chosen = best_instruction_set(std::getenv("TENON_INSTRUCTIONS"));
  return chosen;
}

}  // namespace tenon::detail::cpu
