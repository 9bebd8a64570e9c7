#pragma once

// GCC then doesn't trace this macro in an error, which saves a quarter of its length.
#pragma GCC system_header

// When a broken rule is instantiated. Last, GCC gives one error and still shows the user's line. Clang and nvcc show
// that line only if it is instantiated at once.
#if defined(__CUDACC__)
#define TENON_DETAIL_COMPLAINT auto
#elif defined(__clang__)
#define TENON_DETAIL_COMPLAINT constexpr void
#else
#define TENON_DETAIL_COMPLAINT void
#endif

/// A comparison of two integers and the sentence that explains it, for the compiler and the planner alike. It is a
/// macro because static_assert takes only a literal. Use it in namespace tenon::detail.
#define TENON_DETAIL_RULE(name, is, words) \
  template <int64_t A, int64_t B> \
  TENON_DETAIL_COMPLAINT broken(rule<hash_of(words)>) { \
    static_assert(A is B, words); \
  } \
  struct name { \
    static constexpr rule_wording wording{words, #is, hash_of(words), 0 is 1, 0 is 0, 1 is 0}; \
  }
