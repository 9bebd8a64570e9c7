#pragma once

#include "../../../dsl/graph/graph.hpp"
#include "../../../dsl/ops/norms/norm.hpp"
#include "../../../dsl/ops/norms/row_norm.hpp"
#include "../fusion/generated.hpp"
#include "../legacy/library_call.hpp"
#include "region_ops.hpp"

// A norm's own kernel is closed to what stands around it: casts, sums, dropout, activations, concatenations. As
// element-wise nodes and reductions, it fuses with them.
namespace tenon::detail::gpu {

inline constexpr region_tables layer_norm_parts("layer_norm"), rms_norm_parts("rms_norm"),
    row_gradient_parts("row_norm_gradient"), channel_norm_parts("normalise");

class norm_opener {
 public:
  explicit norm_opener(detail::graph& subject) : graph_(subject), rows_(subject.nodes.size()) {}

  [[TENON_COLD]] void open(node& norm) {
    if (norm.outputs[0].layout.size() == 0 || norm.outputs[0].element.size > 4) return;
    if (norm.is("layer_norm, rms_norm") && norm.inputs.size() > 1) {
      open_rows(norm);
    } else if (norm.is("row_norm_gradient")) {
      open_gradient(norm);
    } else if (norm.is("batch_norm, batch_norm_eval, group_norm, instance_norm") && norm.outputs.size() == 3) {
      if (gains(norm)) open_channels(norm);
    }
  }

 private:
  using symbols = span<const symbol>;

  /// What a row norm's gradient takes from it.
  struct opened_rows {
    edge normalised;
    edge variance;
  };

  static symbol inverse_deviation(symbol variance, double eps) {
    return symbol(1) / math::sqrt(variance + symbol(eps));
  }

  /// In `float` the mean is taken about the largest element, so that it keeps its digits where it dwarfs the spread.
  [[TENON_COLD]] void open_rows(node& norm) {
    const graph_value& y = norm.outputs[0];
    const int64_t columns = y.layout.extents[y.layout.rank() - 1];
    if (columns < 2 || columns > 8192 || columns == y.layout.size()) return;
    const bool centres = norm.is("layer_norm");
    const region_ops make(graph_, norm, centres ? layer_norm_parts : rms_norm_parts);
    edge x = norm.inputs[0];
    const bool adds = norm.outputs.size() > 2;
    if (adds) detail::graph::replace(norm.outputs[2], x = make.map({x, norm.inputs.back()}, &sum_of, y.element));
    if (centres && !y.element.is_short()) x = make.map({x, make.along(-1, reducer::largest, x)}, &difference_of);
    if (centres) x = make.map({x, make.along(-1, reducer::mean, x)}, &difference_of);
    opened_rows& own = rows_[norm.place];
    own.variance = make.along(-1, reducer::mean, make.map({x, x}, &product_of));
    const double eps = norm.op.as<op::row_norm<true>>().eps;
    own.normalised = make.map(
        {x, own.variance}, [](symbols in, double e) { return in[0] * inverse_deviation(in[1], e); }, kind_of<float>,
        eps);
    const bool has_bias = norm.inputs.size() > (adds ? 3 : 2);
    const edge scaled = make.map({own.normalised, norm.inputs[1]}, &product_of, has_bias ? kind_of<float> : y.element);
    detail::graph::replace(norm.outputs[0], has_bias ? make.map({scaled, norm.inputs[2]}, &sum_of, y.element) : scaled);
  }

  /// Its inputs are (x, weight, statistics, dy[, term]).
  [[TENON_COLD]] void open_gradient(node& gradient) {
    const node& norm = *gradient.inputs[2].source;
    if (!norm.is("layer_norm, rms_norm") || !rows_[norm.place].variance) return;
    const auto [normalised, variance] = rows_[norm.place];
    const auto& how = gradient.op.as<op::row_norm_gradient>();
    const region_ops make(graph_, gradient, row_gradient_parts);
    const edge dy = gradient.inputs[3];
    edge slope = make.map({dy, gradient.inputs[1]}, &product_of);
    const edge along = make.along(-1, reducer::mean, make.map({slope, normalised}, &product_of));
    if (how.centres) slope = make.map({slope, make.along(-1, reducer::mean, slope)}, &difference_of);
    const bool adds = gradient.inputs.size() > 4;
    const element_kind element = gradient.outputs[0].element;
    edge dx = make.map(
        {slope, normalised, along, variance},
        [](symbols in, double e) { return (in[0] - in[1] * in[2]) * inverse_deviation(in[3], e); },
        adds ? kind_of<float> : element, how.eps);
    if (adds) dx = make.map({dx, gradient.inputs[4]}, &sum_of, element);
    detail::graph::replace(gradient.outputs[0], dx);
    detail::graph::replace(gradient.outputs[1], make.over_rows(make.map({dy, normalised}, &product_of)));
    detail::graph::replace(gradient.outputs[2], make.over_rows(dy));
  }

  /// Whether a region would do more than the norm's own second pass, or do that more quickly.
  [[nodiscard, TENON_COLD]] bool gains(const node& norm) const {
    const graph_value& y = norm.outputs[0];
    if (norm.is("batch_norm_eval")) return true;
    if (!norm.is("batch_norm"))
      return y.layout.size() > 1 << 19 || y.layout.size() / norm.outputs[1].layout.size() > 1 << 14;
    return y.layout.extents[1] % 8 != 0 || (y.first_read < old_.size() && old_[y.first_read]->traits().is_elementwise);
  }

  /// The statistics of a group or instance norm in 16 bits, for which `float` has digits enough. Small groups go
  /// channel by channel first, so that neighbouring threads read neighbouring cells.
  [[TENON_COLD]] static edge by_reductions(node& norm, const region_ops& make, element_kind element) {
    const axes& x = norm.inputs[0]->layout.extents;
    const double eps = norm.op.as<op::norm<norm_kind::group, false>>().eps;
    const bool is_affine = norm.inputs.size() > 2;
    const int64_t group = x[0] * x[1] / norm.outputs[1].layout.size();
    const int64_t lines = group == x[1] ? 1 : x[1];
    const edge cells = make.part(norm.inputs[0], axes_of(x[0], x.product(1, x.rank) / lines, lines));
    edge variance = make.along(1, reducer::variance, cells);
    edge mean = make.along(1, reducer::mean, cells);
    const auto same = [](symbols in, double) { return in[0]; };
    const auto inverse = [](symbols in, double e) { return inverse_deviation(in[0], e); };
    const axes groups = axes_of(x[0], x[1] / group, lines == 1 ? 1 : group);
    const region_ops small = make.giving(groups);
    if (lines > 1) {
      mean = make.part(mean, groups), variance = make.part(variance, groups);
      if (group > 1) {
        const edge own = std::exchange(mean, make.along(-1, reducer::mean, mean));
        const auto about = [](symbols in, double) { return in[0] + (in[1] - in[2]) * (in[1] - in[2]); };
        variance = make.along(-1, reducer::mean, small.map({variance, own, mean}, about));
      }
    }
    const axes& saved = norm.outputs[1].layout.extents;
    detail::graph::replace(norm.outputs[1], make.giving(saved).map({make.part(mean, saved)}, same, kind_of<double>));
    detail::graph::replace(norm.outputs[2],
                           make.giving(saved).map({make.part(variance, saved)}, same, kind_of<double>));

    const auto spread = [&](const edge& some, int64_t samples) {
      return make.part(some, padded_with(axes_of(samples, some->layout.size() / samples), x.rank, 1));
    };
    const edge centre = spread(lines == 1 ? mean : small.map({mean}, same), x[0]);
    const edge scale = lines == 1 ? make.map({spread(variance, x[0])}, inverse, kind_of<float>, eps)
                                  : spread(small.map({variance}, inverse, kind_of<float>, eps), x[0]);
    const edge standard = make.map(
        {centre, norm.inputs[0], scale}, [](symbols in, double) { return (in[1] - in[0]) * in[2]; },
        is_affine ? kind_of<float> : element);
    if (!is_affine) return standard;
    return make.map(
        {standard, spread(norm.inputs[1], 1), spread(norm.inputs[2], 1)},
        [](symbols in, double) { return in[0] * in[1] + in[2]; }, element);
  }

  /// The norm's kernel stops at its factors, which are constants if its statistics are. Input `term` is added after it.
  [[TENON_COLD]] edge by_factors(node& norm, const region_ops& make, element_kind element, size_t term) {
    const graph_value& y = norm.outputs[0];
    const axes each =
        padded_with(axes_of(norm.is("group_norm, instance_norm") ? y.layout.extents[0] : 1, y.layout.extents[1]),
                    y.layout.rank(), 1);
    const int64_t pitch = round_up(each.product(), 16);
    edge factors{new node(static_cast<const node_data&>(norm))};
    node& statistics = *factors.source;
    if (norm.epilogue.adds) statistics.inputs.erase(term);
    statistics.epilogue = {};
    statistics.fused = {};
    if (term + 2 == norm.inputs.size()) statistics.fused.push_back("given sums");
    statistics.fused.push_back("factors");
    statistics.outputs[0] = {kind_of<float>, laid_out<row_major>(axes_of(3 * pitch))};
    if (norm.is("batch_norm_eval")) {
      (statistics.inputs[0] = make_source(y.element))->layout = norm.inputs[0]->layout;
      statistics.shape_only |= 1;
    }
    graph_.add(factors);
    for (size_t output = 1; output < 3; ++output)
      detail::graph::replace(norm.outputs[output], {factors.source, output});
    return make.map(
        {norm.inputs[0], make.part(factors, each, 0), make.part(factors, each, pitch),
         make.part(factors, each, 2 * pitch)},
        [](symbols in, double) { return (in[0] - in[1]) * in[2] + in[3]; }, element);
  }

  [[TENON_COLD]] void open_channels(node& norm) {
    const graph_value& y = norm.outputs[0];
    const region_ops make(graph_, norm, channel_norm_parts);
    const size_t term = norm.inputs.size() - (norm.title().ends_with("given sums") ? 2 : 1);
    const element_kind element = norm.epilogue != epilogue{} ? kind_of<float> : y.element;
    const bool reduces = norm.is("group_norm, instance_norm") && y.element.is_short() &&
                         y.layout.extents.product(2, y.layout.rank()) > 1;
    edge result = reduces ? by_reductions(norm, make, element) : by_factors(norm, make, element, term);
    if (norm.epilogue.adds) result = make.map({result, norm.inputs[term]}, &sum_of, y.element);
    if (norm.epilogue.clamps()) {
      const auto clamp = [](symbols in, double high) {
        return (in[0] <= symbol(0))
            .select(symbol(0), high < INFINITY ? (symbol(high) < in[0]).select(symbol(high), in[0]) : in[0]);
      };
      result = make.map({result}, clamp, y.element, norm.epilogue.clamp == activation::relu6 ? 6 : INFINITY);
    }
    detail::graph::replace(norm.outputs[0], result);
  }

  static symbol sum_of(symbols in, double /*number*/) { return in[0] + in[1]; }
  static symbol difference_of(symbols in, double /*number*/) { return in[0] - in[1]; }
  static symbol product_of(symbols in, double /*number*/) { return in[0] * in[1]; }

  detail::graph& graph_;
  vector<node_ptr> old_ = graph_.nodes;
  vector<opened_rows> rows_;  ///< by the place of the norm
};

[[TENON_COLD]] inline void open_norms(detail::graph& subject, const planning& context) {
  if (!can_generate(context.device) || takes_legacy_path(context.options)) return;
  norm_opener opener(subject);
  subject.rewrite([&](node& current) { opener.open(current); });
}

}  // namespace tenon::detail::gpu
