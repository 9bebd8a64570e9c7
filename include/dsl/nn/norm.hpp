#pragma once

#include "../graph/effect.hpp"
#include "../ops/norms/norm.hpp"
#include "../ops/random/dropout.hpp"
#include "conv.hpp"
#include "mode.hpp"

namespace tenon {
namespace detail {

TENON_DETAIL_RULE(
    norm_layer_options, ==,
    "norm layer: its options are eps, and affine or no_affine; batch_norm has momentum too, and layer_norm no_bias");

namespace op {

/// Its inputs are the running mean, variance and count, which it writes, a batch's mean and variance, and the batch.
struct running_statistics {
  static constexpr op_traits traits{.name = "running_statistics", .shape_only = 0b100000};
  double momentum;
};

}  // namespace op

/// The options of a norm layer. `Extra` is the one that only it has.
template <int64_t Size, bool AffineByDefault, class Extra, class... Options>
struct norm_settings {
  using given = option_set<Options...>;
  static constexpr bool is_affine =
      AffineByDefault ? !given::template has<nn::no_affine> : given::template has<nn::affine>;
  static constexpr norm_options options{real_option<nn::eps<1e-5>, Options...>};

  template <class Shape = shape<usable_size(Size)>, bool Present = true>
  using weights = std::conditional_t<is_affine && Present, nn::parameter<Shape>, absent>;

  static constexpr verdict outcome = [] {
    verdict check;
    check.numbers<layer_size_known>(Size, 0);
    check.numbers<norm_layer_options>(given::template unknown<nn::eps<0>, nn::affine, nn::no_affine, Extra>, 0);
    check.numbers<option_once>(
        greater(given::most_repeats(), given::template count<nn::affine> + given::template count<nn::no_affine>), 1);
    return check;
  }();

  template <class Weight>
  static void start(Weight& weight) {
    report<norm_settings>();
    if constexpr (Expression<Weight>) fill_with(*access::contents(weight), 1);
  }
};

/// Without weights, nothing else would tell a layer that its input has other sizes than its own.
template <int64_t Channels>
struct has_channels : op::reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    if (x.rank > 1) check.sizes<norm_channels>(x[1], Channels);
    return x;
  }
};

template <int64_t... Sizes>
struct ends_with : op::reshaping {
  static constexpr axes shape(verdict& check, const axes& x) {
    op::matching<norm_features, true>::shape(check, axes_of(Sizes...), x);
    return x;
  }
};

template <norm_kind Kind, int64_t Groups, int64_t Channels, class... Options>
struct channel_norm_layer {
  using settings = norm_settings<Channels, Kind == norm_kind::group, void, Options...>;

  BOOST_HANA_DEFINE_STRUCT(channel_norm_layer, (typename settings::template weights<>, weight),
                           (typename settings::template weights<>, bias));

  channel_norm_layer() {
    settings::start(weight);
    expect<norm_groups, usable_size(Channels) % greater(Groups, 1), 0>();
  }

  auto operator()(const Expression auto& x) const {
    if constexpr (settings::outcome.failed()) {
      return detach(x);
    } else if constexpr (settings::is_affine) {
      return observed(*this, apply_norm<Kind, true, Groups>(settings::options.eps, x, weight, bias));
    } else {
      return observed(*this,
                      apply_norm<Kind, false, Groups>(settings::options.eps, apply(has_channels<Channels>{}, x)));
    }
  }
};

template <norm_kind Kind, auto Size, class... Options>
struct last_axes_norm_layer {
  static constexpr bool centres = Kind == norm_kind::layer;
  using settings = norm_settings<lesser(dims(Size)[0], lesser(dims(Size)[1], dims(Size)[dims(Size).count() - 1])), true,
                                 std::conditional_t<centres, no_bias, void>, Options...>;
  using spanned = typename weight_shape<shape<>, Size, std::make_integer_sequence<int, dims(Size).count()>>::type;
  static constexpr bool has_bias = centres && !settings::given::template has<no_bias>;

  BOOST_HANA_DEFINE_STRUCT(last_axes_norm_layer, (typename settings::template weights<spanned>, weight),
                           (typename settings::template weights<spanned, has_bias>, bias));

  last_axes_norm_layer() { settings::start(weight); }

  template <Expression X>
  auto operator()(const X& x) const {
    const double eps = centres || settings::given::template has<nn::eps<0>> ? settings::options.eps : eps_for<X>({});
    if constexpr (settings::outcome.failed()) {
      return detach(x);
    } else if constexpr (!settings::is_affine) {
      return observed(*this, apply_norm<Kind, false, dims(Size).count()>(eps, ending_with(spanned{}, x)));
    } else if constexpr (has_bias) {
      return observed(*this, over_last_axes<Kind>(eps, x, weight, bias));
    } else {
      return observed(*this, over_last_axes<Kind>(eps, x, weight));
    }
  }

 private:
  template <int64_t... Sizes>
  static auto ending_with(shape<Sizes...> /*sizes*/, const auto& x) {
    return apply(ends_with<Sizes...>{}, x);
  }
};

/// The other ranks, for a batch norm that takes its statistics over their samples too.
class norm_peers : public counted {
 public:
  /// Puts such a norm in the place of the one behind the value_id, and records the blending of its statistics.
  virtual void replace(value_id normalised, double eps, double momentum, span<const variable_ptr> running) const = 0;
};

[[TENON_COLD]] TENON_LINKED void record_blend(const operation& action, span<const variable_ptr> running,
                                              const edge& norm, const edge& last_input) {
  effect blend(action);
  blend.write(running[0]);
  blend.write(running[1]);
  blend.write(running[2], kind_of<int64_t>);
  blend.read(edge{norm.source, 1});
  blend.read(edge{norm.source, 2});
  blend.read(last_input);
  blend.record();
}

template <class Backend>
[[TENON_COLD]] void record_running_statistics(double eps, double momentum, span<const variable_ptr> running,
                                              value_id normalised) {
  check_not_moved(running[0]);
  if (running[0]->peers)
    return static_cast<norm_peers&>(*running[0]->peers).replace(normalised, eps, momentum, running);
  const edge norm = recording::redeem(normalised);
  record_blend(erased<Backend>(op::running_statistics{momentum}), running, norm, norm.source->inputs[0]);
}

}  // namespace detail

namespace nn {

/// Over x [N, Channels, ...]. In a `training` program, unless `set_mode` says otherwise, it takes the batch's
/// statistics and blends them into the running ones. Anywhere else it takes those. Its options are `eps`, `momentum`
/// and `no_affine`.
template <std::int64_t Channels, class... Options>
struct batch_norm {
 private:
  using settings = detail::norm_settings<Channels, true, momentum<0>, Options...>;
  using statistic = state<float, shape<detail::usable_size(Channels)>>;
  static constexpr double share = detail::real_option<momentum<0.1>, Options...>;
  static_assert(share >= 0 && share <= 1, "batch_norm: the momentum must be between 0 and 1");

 public:
  BOOST_HANA_DEFINE_STRUCT(batch_norm, (typename settings::template weights<>, weight),
                           (typename settings::template weights<>, bias), (statistic, running_mean),
                           (statistic, running_var), (state<std::int64_t>, num_batches_tracked),
                           (detail::mode_flag, in_mode));

  batch_norm() {
    settings::start(weight);
    detail::fill_with(*detail::access::contents(running_var), 1);
  }

  template <Expression X>
  auto operator()(const X& x) const {
    using detail::access, detail::norm_kind;
    using context = detail::context_t<X>;
    if constexpr (settings::outcome.failed()) {
      return detach(x);
    } else if constexpr (context::phase == detail::stage::training) {
      using result = detail::value_like<context, X>;
      if (!in_mode.trains()) {
        return observed(*this, result(normalise<norm_kind::given_statistics>(x, running_mean, running_var)));
      }
      const result y = normalise<norm_kind::batch>(x);
      const detail::variable_ptr running[] = {access::contents(running_mean), access::contents(running_var),
                                              access::contents(num_batches_tracked)};
      detail::record_running_statistics<typename context::backend_type>(settings::options.eps, share, running,
                                                                        access::contents(y));
      return observed(*this, y);
    } else {
      if (in_mode.trains()) detail::refuse_unbound("batch_norm");
      return observed(*this, normalise<norm_kind::given_statistics>(x, running_mean, running_var));
    }
  }

 private:
  template <detail::norm_kind Kind>
  auto normalise(const auto& x, const auto&... statistics) const {
    if constexpr (settings::is_affine) {
      return detail::apply_norm<Kind, true>(settings::options.eps, x, weight, bias, statistics...);
    } else {
      return detail::apply_norm<Kind, false>(settings::options.eps, detail::apply(detail::has_channels<Channels>{}, x),
                                             statistics...);
    }
  }
};

/// As in PyTorch, it has weights only with the option `affine`.
template <std::int64_t Channels, class... Options>
using instance_norm = detail::channel_norm_layer<detail::norm_kind::instance, 1, Channels, Options...>;

template <std::int64_t Groups, std::int64_t Channels, class... Options>
using group_norm = detail::channel_norm_layer<detail::norm_kind::group, Groups, Channels, Options...>;

/// `Size` is the extent of the last axis, or `dims{...}` of the last two or three.
template <auto Size, class... Options>
struct layer_norm : detail::last_axes_norm_layer<detail::norm_kind::layer, Size, Options...> {};

template <auto Size, class... Options>
struct rms_norm : detail::last_axes_norm_layer<detail::norm_kind::rms, Size, Options...> {};

}  // namespace nn
}  // namespace tenon
