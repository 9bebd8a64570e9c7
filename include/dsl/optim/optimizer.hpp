#pragma once

#include "../graph/dispatch.hpp"
#include "../ops/derivatives/gradient.hpp"
#include "../ops/elementwise/convert.hpp"
#include "group_options.hpp"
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

template <class Backend, class Rule>
update_actions actions_for(const op::update<Rule>& step) {
  return {erased<Backend>(step), erased<Backend>(op::update_double<Rule>{step})};
}

inline void require_option(bool holds, const char* optimizer_name, const char* rule_broken) {
  if (!holds) fail<error>({optimizer_name, ": ", rule_broken});
}

/// What all optimisers share. Beside what op::update asks of it, a Rule has `options`, `group_options`, `of(options)`,
/// `inputs()` and `list_settings`. As in PyTorch, a parameter that the loss doesn't reach is left alone.
template <class Rule>
class optimizer {
 public:
  using options = typename Rule::options;

  /// `model` is a module, a parameter, or what `parameters` gives.
  template <class Module>  // NOLINTBEGIN(bugprone-forwarding-reference-overload): the constraint prevents that
  requires(!std::derived_from<std::remove_cvref_t<Module>, optimizer>) explicit optimizer(Module&& model,
                                                                                          const options& given = {})
      : defaults_(given) {
    enlist(variables_of(model), lr, given);
  }

  // NOLINTEND(bugprone-forwarding-reference-overload)

  optimizer(const optimizer&) = delete;
  optimizer(optimizer&&) noexcept = default;
  optimizer& operator=(const optimizer&) = delete;
  ~optimizer() = default;

  /// Inside `training`: one step down the gradient of `loss`, plus whatever has been accumulated.
  template <Expression Loss, class Compiled = compiled_backends>
  void minimize(const Loss& loss) {
    with_gradients<Compiled>("minimize", loss, [&]<class Backend>(Backend /*tag*/, vector<edge>& found) {
      const bool pending = contents_.accumulates();
      if (pending) add<Backend>(found);
      update<Backend>(pending ? nullptr : &found);
    });
  }

  /// Inside `training`: adds the gradient of `loss` to those that wait for the next `step` or `minimize`.
  template <Expression Loss, class Compiled = compiled_backends>
  void accumulate(const Loss& loss) {
    with_gradients<Compiled>("accumulate", loss,
                             [&]<class Backend>(Backend /*tag*/, vector<edge>& found) { add<Backend>(found); });
  }

  /// Inside `training`: one step down the accumulated gradients, which are then zero again.
  template <class Compiled = compiled_backends>
  void step() {
    in_program<context<void, stage::free>, stage::training>("step", Compiled{}, [&](auto where) {
      if (contents_.accumulates()) update<typename decltype(where)::backend_type>(nullptr);
    });
  }

  /// Adds parameters with options of their own, and returns their learning rate. What they don't name is as the
  /// optimiser was given it.
  template <class Module>
  state<float>& add_group(Module&& model, const typename Rule::group_options& named = {}) {
    return add_group(model, named.over(defaults_));
  }

  template <class Module, std::same_as<options> All>
  state<float>& add_group(Module&& model, const All& given) {
    const shared<further_rate> added = new further_rate;
    enlist(variables_of(model), added->rate, given);
    return further_rates_.push_back(added)->rate;
  }

  /// From now on each step first scales the gradients down, so that the norm of them all is at most `max_norm`.
  void clip_grad_norm(double max_norm) {
    require_option(max_norm > 0, Rule::name, "max_norm must be more than zero");
    control_.clips = true;
    control_.max_norm = max_norm;
    contents_.revise();
  }

  /// From now on gradients are computed times `loss_scale`, so that small ones survive in `float16`. A step whose
  /// gradients overflow is skipped, and lowers the scale.
  void scale_loss(const optim::loss_scale_options& given = {}) {
    require_option(given.init_scale > 0 && given.growth_factor >= 1 && given.growth_interval >= 1 &&
                       given.backoff_factor > 0 && given.backoff_factor <= 1,
                   Rule::name,
                   "loss scaling needs a positive init_scale, a growth_factor and growth_interval of at least 1, and a "
                   "backoff_factor in (0, 1]");
    require_option(!contents_.has_pending(), Rule::name, "scale_loss can't be called between accumulate and step");
    control_.scales = true;
    control_.scaling = given;
    fill_with(*access::contents(loss_scale), static_cast<float>(given.init_scale));
    contents_.revise();
  }

  /// The first group's learning rate: `lr.set(0.01)` between calls, or `assign(lr, ...)` inside a program.
  state<float> lr;
  /// With clipping or loss scaling: the norm of the last step's gradients, before they were clipped.
  state<float> grad_norm;
  state<float> loss_scale;

 private:
  friend struct access;
  friend struct checkpoint_part;

  static constexpr const char* rule_name = Rule::name;

  struct further_rate final : counted {
    state<float> rate;
  };

  [[TENON_COLD]] void enlist(const vector<named_variable>& variables, state<float>& rate, const options& given) {
    require_option(given.lr >= 0, Rule::name, "lr must be zero or more");
    const Rule rule = Rule::of(given);
    contents_.add_group(variables, access::contents(rate), rule.inputs(), given.lr);
    rate.set(given.lr);
    rules_.push_back(rule);
  }

  /// Lines that must be the same on all ranks.
  [[nodiscard, TENON_COLD]] std::string settings() const {
    std::string lines;
    const auto list = [&](const char* subject, std::initializer_list<double> numbers) {
      lines += text({"\n", subject});
      for (const double number : numbers) {
        char digits[32];
        lines.append(digits, static_cast<size_t>(std::snprintf(digits, sizeof digits, " %.9g", number)));
      }
    };
    for (const Rule& rule : rules_) rule.list_settings(list);
    list("max_norm", {control_.clips ? control_.max_norm : 0});
    const optim::loss_scale_options& scaling = control_.scaling;
    list("loss scaling", {control_.scales ? 1.0 : 0.0, scaling.growth_factor, scaling.backoff_factor,
                          static_cast<double>(scaling.growth_interval)});
    return lines;
  }

  template <class Compiled, class Loss, class Function>
  void with_gradients(const char* user, const Loss& loss, Function function) {
    // A loss over parameters alone, such as a penalty, takes the context of whichever program it is in.
    constexpr bool unbound = context_t<Loss>::phase == stage::free;
    using bound = std::conditional_t<unbound, value_like<context<backend::eigen_t, stage::training>, Loss>, Loss>;
    check_loss<bound>();
    if constexpr (is_trainable<bound>) {
      in_program<context_t<Loss>, stage::training>(user, Compiled{}, [&]<class Context>(Context /*where*/) {
        using backward = context<typename Context::backend_type, stage::inference>;
        value_id seed{};
        if (contents_.peers) {
          const edge root = recording::redeem(lower<Context>(loss));
          seed =
              recording::issue(contents_.peers->seed(root, control_.scales ? access::contents(loss_scale) : nullptr));
        } else if (control_.scales) {
          seed = lower<backward>(as_type<element_t<Loss>>(loss_scale));
        }
        vector<edge> found =
            contents_.pick(gradients_from<Context>(loss, contents_.peers || control_.scales ? &seed : nullptr));
        function(typename Context::backend_type{}, found);
      });
    }
  }

  template <class Backend>
  void add(vector<edge>& found) {
    contents_.record_accumulation(actions_for<Backend>(op::update<accumulation_rule>{{}, {.counts = true}}), found);
    static_cast<void>(contents_.accumulates());  // so that a new group or loss scale reaches this program too
  }

  template <class Backend>
  void update(vector<edge>* found) {
    contents_.record_sums(found);
    if (control_.clips || control_.scales) {
      contents_.record_norm(erased<Backend>(control_), access::contents(grad_norm), access::contents(loss_scale), found,
                            &convert_to<Backend>);
    }
    for (size_t group = 0; group < rules_.size(); ++group) {
      update_inputs inputs = rules_[group].inputs();
      inputs.clears = found == nullptr;
      contents_.record_update(actions_for<Backend>(op::update<Rule>{rules_[group], inputs}), group, found);
    }
  }

  options defaults_;
  vector<Rule> rules_;
  vector<shared<further_rate>> further_rates_;
  op::gradient_norm control_;
  optimizer_ledger contents_;
};

}  // namespace tenon::detail
