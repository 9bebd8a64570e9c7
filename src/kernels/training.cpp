#include "../provide.hpp"

#include <backend/distributed/gradients.hpp>
#include <dsl/optim/adam.hpp>
#include <dsl/optim/rmsprop.hpp>
#include <dsl/optim/sgd.hpp>

namespace tenon::detail::compiled {

[[maybe_unused]] static void provide_training() {
  using rules = type_list<sgd_rule, adam_rule<optim::adam_options>, adam_rule<optim::adamw_options>, rmsprop_rule,
                          accumulation_rule>;
  for_each(rules{}, []<class Rule>(Rule* /*type*/) { provide_untyped<op::update<Rule>, op::update_double<Rule>>(); });
  provide_untyped<op::gradient_norm, op::scheduled_rate, op::sum_accumulators>();
  provide_untyped<op::keep_mask<false>, op::keep_mask<true>>();
  for_each(floats{}, []<class T>(T* /*type*/) { provide<op::draw<T>>(); });
  provide<op::share_of_batch, float>();
  provide<op::own_gradients, float>();
  provide<op::sum_gradients<false>, float>();
  provide<op::sum_gradients<true>, float>();
}

}  // namespace tenon::detail::compiled
