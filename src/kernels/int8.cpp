#include "../provide.hpp"

namespace tenon::detail::compiled {

[[maybe_unused]] static void provide_int8() {
  provide_untyped<op::int8_layer, op::any_int8_product<false>, op::any_int8_product<true>>();
  provide_untyped<op::rescale, op::quantize_weights, op::byte_pool>();
  provide_for<op::any_byte_max_pool>(bytes{});
#ifdef __CUDACC__
  provide_untyped<op::any_int8_blocks<4>, op::any_int8_blocks<32>, op::streamed_compact, op::widened_rows>();
#else
  provide_untyped<op::rounded_rows, op::compact_linear, op::compact_rows<false>, op::compact_rows<true>>();
#endif
}

}  // namespace tenon::detail::compiled
