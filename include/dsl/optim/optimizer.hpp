#pragma once

#include "../plan/dispatch.hpp"
#include "../plan/gradient.hpp"
#include "ledger.hpp"

namespace tenon::detail {

/// Adds a gradient to its accumulator, which stands in the place of the weights.
struct accumulation_rule {
  static constexpr const char* name = "accumulate";
  struct factors {};

  [[nodiscard]] TENON_HOST_DEVICE static factors at(float /*rate*/, int64_t /*count*/) { return {}; }
  template <class V>
  TENON_HOST_DEVICE void operator()(const factors& /*now*/, V& total, V gradient, V (&/*moments*/)[max_moments]) const {
    total = total + gradient;
  }
};

inline void require_option(bool holds, const char* optimizer_name, const char* rule_broken) {
  if (!holds) fail<error>({optimizer_name, ": ", rule_broken});
}

/// What all optimisers share. As in PyTorch, a parameter that the loss doesn't reach is left alone.
template <class Rule>
class optimizer {
 public:
  optimizer(const optimizer&) = delete;
  optimizer(optimizer&&) noexcept = default;
  optimizer& operator=(const optimizer&) = delete;
  ~optimizer() = default;

  /// Inside `training`: one step down the gradient of `loss`, plus whatever has been accumulated.
  template <Expression Loss, class Compiled = compiled_backends>
  void minimize(const Loss& loss) {
    with_gradients<Compiled>("minimize", loss, [&]<class Backend>(Backend /*tag*/, const gradients& slopes) {
      const bool pending = ledger_.accumulates();
      if (pending) add<Backend>(slopes);
      update<Backend>(pending ? nullptr : &slopes);
    });
  }

  /// Inside `training`: adds the gradient of `loss` to those that wait for the next `step` or `minimize`.
  template <Expression Loss, class Compiled = compiled_backends>
  void accumulate(const Loss& loss) {
    with_gradients<Compiled>("accumulate", loss,
                             [&]<class Backend>(Backend /*tag*/, const gradients& slopes) { add<Backend>(slopes); });
  }

  /// Inside `training`: one step down the accumulated gradients, which are then zero again.
  template <class Compiled = compiled_backends>
  void step() {
    in_program<context<void, stage::free>, stage::training>("step", Compiled{}, [&](auto where) {
      if (ledger_.accumulates()) update<typename decltype(where)::backend_type>(nullptr);
    });
  }

  /// The learning rate: `lr.set(0.01)` between calls, or `assign(lr, ...)` inside a program.
  state<float> lr;

 protected:
  optimizer(const vector<named_variable>& variables, double rate, const Rule& rule, const update_inputs& inputs)
      : lr(rate), rule_(rule), ledger_(variables, inputs) {
    require_option(rate >= 0, Rule::name, "lr must be zero or more");
  }

 private:
  template <class Compiled, class Loss, class Function>
  void with_gradients(const char* user, const Loss& loss, Function function) {
    // A loss over parameters alone, such as a penalty, takes the context of whichever program it is in.
    constexpr bool unbound = context_t<Loss>::phase == stage::free;
    using bound = std::conditional_t<unbound, value_like<context<backend::eigen_t, stage::training>, Loss>, Loss>;
    check_loss<bound>();
    if constexpr (is_trainable<bound>) {
      in_program<context_t<Loss>, stage::training>(user, Compiled{}, [&]<class Context>(Context /*where*/) {
        const gradients& slopes = gradients_from<Context>(loss);
        ledger_.check_reached(slopes);
        function(typename Context::backend_type{}, slopes);
      });
    }
  }

  template <class Backend>
  void add(const gradients& slopes) {
    ledger_.record_accumulation(new update_step<accumulation_rule, Backend>({{}, {.counts = true}}),
                                access::contents(lr), slopes);
  }

  template <class Backend>
  void update(const gradients* slopes) {
    ledger_.record_update(new update_step<Rule, Backend>({rule_, ledger_.inputs(slopes == nullptr)}),
                          access::contents(lr), slopes);
  }

  Rule rule_;
  optimizer_ledger ledger_;
};

}  // namespace tenon::detail
