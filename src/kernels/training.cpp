#include "../provide.hpp"

#include <backend/distributed/gradients.hpp>
#include <dsl/optim/adam.hpp>
#include <dsl/optim/rmsprop.hpp>
#include <dsl/optim/sgd.hpp>

namespace tenon::detail::compiled {

[[maybe_unused]] static void provide_training() {
  provide_untyped<op::update<sgd_rule>, op::update<adam_rule<optim::adam_options>>,
                  op::update<adam_rule<optim::adamw_options>>, op::update<rmsprop_rule>, op::update<accumulation_rule>,
                  op::gradient_norm, op::scheduled_rate, op::sum_accumulators>();
  provide_untyped<op::keep_mask<false>, op::keep_mask<true>>();
  for_each(floats{}, []<class T>(T* /*type*/) { provide<op::draw<T>>(); });
  provide<op::share_of_batch, float>();
  provide<op::own_gradients, float>();
  provide<op::sum_gradients<false>, float>();
  provide<op::sum_gradients<true>, float>();
}

}  // namespace tenon::detail::compiled
