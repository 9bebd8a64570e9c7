#pragma once

// Each file of kernels/ is compiled by nvcc, and once for each TENON_INSTRUCTION_SET of the CPU. It calls `provide` for
// the entries that it holds, in a function that never runs.

#ifdef __CUDACC__
#include "gpu_entries.hpp"
#else
#include "cpu_entries.hpp"
#endif

namespace tenon::detail::compiled {

inline constexpr bool on_gpu = std::is_same_v<tag, backend::cudnn_t>;

using wide_floats = type_list<float, double>;
using short_float_types = type_list<float16, bfloat16>;
using floats = decltype(wide_floats{} + short_float_types{});
using bytes = type_list<std::int8_t, std::uint8_t>;
using index_types = type_list<std::uint8_t, std::int32_t, std::int64_t>;
using whole_types = decltype(index_types{} + type_list<std::int8_t, bool>{});
using all_types = decltype(floats{} + whole_types{});

/// Those that the kernel of Op meets.
template <class Op>
using floats_for = std::conditional_t<takes_short_floats<Op, tag>, floats, wide_floats>;

/// Calls `function` with a null pointer to each type.
template <class... T, class Function>
void for_each(type_list<T...> /*types*/, Function function) {
  (function(static_cast<T*>(nullptr)), ...);
}

/// For each type of the first operand.
template <class Op, class... T>
void provide_for(type_list<T...> /*types*/) {
  (provide<Op, any_shape<T>>(), ...);
}

template <class... Op>
void provide_untyped() {
  (provide<Op>(), ...);
}

}  // namespace tenon::detail::compiled
