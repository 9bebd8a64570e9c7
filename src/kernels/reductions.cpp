#include "../provide.hpp"

namespace tenon::detail::compiled {

[[maybe_unused]] static void provide_reductions() {
  provide_for<op::any_reduction<reducer::sum>>(all_types{});
  provide_for<op::any_reduction<reducer::mean>>(floats{});
  provide_for<op::any_reduction<reducer::variance>>(floats{});
  provide_for<op::any_reduction<reducer::largest>>(all_types{});
  provide_for<op::any_reduction<reducer::smallest>>(all_types{});
  provide_for<op::any_reduction<reducer::argmax>>(all_types{});
  provide_for<op::any_reduction<reducer::argmin>>(all_types{});
  provide_for<op::any_softmax>(floats_for<op::any_softmax>{});
  provide_for<op::any_top_indices>(decltype(wide_floats{} + whole_types{}){});
  for_each(floats{}, []<class T>(T* /*type*/) {
    for_each(index_types{}, []<class Label>(Label* /*type*/) {
      provide<op::cross_entropy<reduction::none, T>, any_shape<T>, any_shape<Label>>();
      provide<op::cross_entropy<reduction::sum, T>, any_shape<T>, any_shape<Label>>();
      provide<op::cross_entropy<reduction::mean, T>, any_shape<T>, any_shape<Label>>();
      provide<op::cross_entropy_gradient<T>, any_shape<computed<T>>, any_shape<Label>>();
    });
  });
}

}  // namespace tenon::detail::compiled
