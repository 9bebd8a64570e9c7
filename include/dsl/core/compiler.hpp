#pragma once

// What Tenon needs of the compiler's flags.

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__)
#error "Tenon needs IEEE arithmetic, with NaN and infinity: remove -ffast-math and its parts, and use -O3 for -Ofast"
#endif

// With AVX-512, GCC 12 before 12.3 copies a constant such as {1, 1, 0, 0} as {1, 1, 1, 1}, unless it moves at most 128
// bits at a time. Tenon's code is inlined into the user's, so this holds for the rest of the file. It also narrows the
// loops that GCC vectorises by itself, which -mmove-max=128 -mstore-max=128 -DTENON_NARROW_MOVES doesn't.
#if __GNUC__ == 12 && __GNUC_MINOR__ < 3 && defined(__AVX512F__) && !defined(TENON_NARROW_MOVES)
#pragma GCC target("prefer-vector-width=128")
#endif

/// Keeps products and sums apart in a function and all that is inlined into it, such as a user's functor. Other
/// compilers settle that where the functor is written.
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#define TENON_DETAIL_NO_CONTRACTION __attribute__((optimize("fp-contract=off", "vect-cost-model=dynamic")))
#else
#define TENON_DETAIL_NO_CONTRACTION
#endif

/// The attribute of a function that records or plans. Every file that makes a program compiles those, so GCC spares
/// them its slowest passes. That also keeps it from being inlined, so a thin template has plain `gnu::cold`.
#if defined(__GNUC__) && !defined(__clang__)
#define TENON_COLD \
  gnu::cold, \
      gnu::optimize("no-gcse", "no-dse", "no-forward-propagate", "no-rerun-cse-after-loop", "no-schedule-insns2", \
                    "no-expensive-optimizations", "no-ipa-sra", "no-thread-jumps", "no-tree-dominator-opts", \
                    "no-tree-fre", "no-tree-loop-optimize", "no-tree-pre", "no-tree-pta", "no-tree-vrp")
#else
#define TENON_COLD gnu::cold
#endif

/// Stands before the definition of a function that the compiled runtime holds. Under TENON_COMPILED, only that
/// library's sources include a file that has one.
#ifdef TENON_COMPILED
#define TENON_RUNTIME
#else
#define TENON_RUNTIME inline
#endif

/// Stands for `inline` on a function that is never inlined and is no template, in a header that every program sees.
/// Under TENON_COMPILED, GCC leaves it to the compiled runtime, whose src/linked.cpp emits them all. There `gnu_inline`
/// excludes `noinline`, so another level of optimisation takes its place.
#if defined(TENON_DETAIL_EMITS_LINKED)
#define TENON_LINKED inline __attribute__((noinline, used))
#elif defined(TENON_COMPILED) && defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#define TENON_LINKED inline __attribute__((gnu_inline, optimize("O0")))
#else
#define TENON_LINKED inline __attribute__((noinline))
#endif

/// Marks a variable, or a function with a static one, of which a process has only one, even if its shared libraries are
/// built with -fvisibility=hidden.
#define TENON_DETAIL_ONE_PER_PROCESS __attribute__((visibility("default")))

namespace tenon::detail {
#ifdef TENON_COMPILED
constexpr bool is_compiled = true;
#else
constexpr bool is_compiled = false;
#endif
}  // namespace tenon::detail
