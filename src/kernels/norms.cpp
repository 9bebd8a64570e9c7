#include "../provide.hpp"

#include <backend/distributed/batch_norm.hpp>

namespace tenon::detail::compiled {

template <norm_span... Span>
void provide_norms() {
  (provide_for<op::any_norm<Span, false>>(floats{}), ...);
  (provide_for<op::any_norm<Span, true>>(floats{}), ...);
}

[[maybe_unused]] static void provide_norms() {
  provide_norms<norm_span::batch, norm_span::sample, norm_span::last_axes>();
  provide_for<op::folded_norm<false>>(floats{});
  provide_for<op::folded_norm<true>>(floats{});
  provide_for<op::row_norm<false>>(floats{});
  provide_for<op::row_norm<true>>(floats{});
  provide_for<op::row_norm_gradient>(floats{});
  provide_for<op::any_lrn>(wide_floats{});
  provide_untyped<op::running_statistics, op::joint_running_statistics>();
  for_each(floats{}, []<class T>(T* /*type*/) {
    provide<op::joint_batch_norm<false>, T>();
    provide<op::joint_batch_norm<true>, T>();
  });
}

}  // namespace tenon::detail::compiled
