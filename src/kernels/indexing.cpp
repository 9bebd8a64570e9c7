#include "../provide.hpp"

namespace tenon::detail::compiled {

[[maybe_unused]] static void provide_indexing() {
  provide_for<op::any_max_pool<false>>(floats{});
  provide_for<op::any_max_pool<true>>(floats_for<op::any_max_pool<true>>{});
  provide_for<op::any_adaptive_max_pool>(wide_floats{});
  provide_for<op::adaptive_max_pool_gradient>(wide_floats{});
  provide_for<op::any_resample<true>>(floats_for<op::any_resample<true>>{});
  provide_for<op::any_resample<false>>(decltype(floats_for<op::any_resample<false>>{} + whole_types{}){});
  provide_for<op::checked_indices>(index_types{});
  provide_for<op::any_gather>(all_types{});
  provide_for<op::gather_gradient<false>>(decltype(wide_floats{} + type_list<int64_t>{}){});
  provide_for<op::gather_gradient<true>>(wide_floats{});
  provide_untyped<op::take_chosen, op::any_one_hot, op::any_length, op::any_count>();
}

}  // namespace tenon::detail::compiled
