#include <dsl/ops/sequences/recurrent_stack.hpp>

#include "../provide.hpp"

namespace tenon::detail::compiled {

[[maybe_unused]] static void provide_sequences() {
  for_each(floats_for<op::linear>{}, []<class T>(T* /*type*/) {
    using X = any_shape<T>;
    provide<op::matmul, X, X>();
    provide<op::linear, X, X>();
    provide<op::linear, X, X, X>();
    if constexpr (Streams<tag, T>) {
      provide<op::streamed_linear, X>();
      provide<op::attend_newest<T>>();
    }
    for_each(type_list<void, bool, computed<T>>{}, []<class Mask>(Mask* /*type*/) {
      provide<op::attention<Mask>, X>();
      provide<op::attention_gradient<Mask>, X>();
    });
  });
  for_each(floats{}, []<class T>(T* /*type*/) {
    provide<op::cache_append<T>>();
    provide<op::rotary, any_shape<T>>();
    if constexpr (recurrent_route<tag>::whole_stacks) {
      provide<op::pack_stack, T>();
      provide<op::recurrent_stack, T>();
      provide<op::stack_gradient, T>();
    }
  });
  provide_for<op::rotary_angles<float>>(index_types{});
  provide_for<op::rotary_angles<double>>(index_types{});
}

}  // namespace tenon::detail::compiled
