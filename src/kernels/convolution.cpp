#include "../provide.hpp"

namespace tenon::detail::compiled {

[[maybe_unused]] static void provide_convolution() {
  for_each(floats_for<op::conv<>>{}, []<class T>(T* /*type*/) {
    using X = any_shape<T>;
    provide<op::any_conv<conv_pass::forward, true>, X, X>();
    provide<op::any_conv<conv_pass::forward, true>, X, X, X>();
    provide<op::any_conv<conv_pass::input_gradient, true>, X, X>();
    provide<op::any_conv<conv_pass::input_gradient, true>, X, X, X>();
    provide<op::any_conv<conv_pass::input_gradient, false>, X, X, X>();
    provide<op::any_conv<conv_pass::weight_gradient, false>, X, X, X>();
  });
#ifndef __CUDACC__
  provide_untyped<op::paired_conv, op::paired_product<true>, op::paired_product<false>>();
#endif
}

}  // namespace tenon::detail::compiled
