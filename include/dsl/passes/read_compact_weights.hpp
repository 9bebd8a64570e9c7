#pragma once

#include "stored_weights.hpp"

namespace tenon::detail {

/// linear(x, w), embedding(w, indices)  ->  kernels that widen w as they read it, if it is stored in fewer bits and the
/// program doesn't write it. Any other op gets a constant that is widened once.
class compact_reading {
 public:
  [[TENON_COLD]] explicit compact_reading(graph& subject) : graph_(subject), sources_(subject) {
    for (size_t place = 0; place < sources_.size(); ++place) found_.push_back({sources_[place]});
    if (!found_.empty()) subject.rewrite([&](node& current) { visit(current); });
  }

 private:
  struct stored : stored_weights::entry {
    edge words{};
    edge widened{};
  };

  /// Null unless the value is a parameter with compact weights.
  [[TENON_COLD]] stored* stored_at(const edge& link) {
    const size_t place = sources_.find(link);
    return place < found_.size() ? &found_[place] : nullptr;
  }

  [[TENON_COLD]] edge words_of(stored& own) {
    if (own.words) return own.words;
    own.words = graph_.add(make_source(kind_of<std::int32_t>, own.weights->holder));
    own.words.source->from.weights = own.parameter;
    return own.words;
  }

  [[TENON_COLD]] edge widened(stored& own, const edge& source) {
    if (own.widened) return own.widened;
    const op::compact_rows<false> widen{own.weights->layout};
    const edge made = make_node({*own.weights->kernels.widen, &widen}, {words_of(own)}, {&kind_of<float>, 1});
    return own.widened = graph_.add(made, source->layout.extents, {source->home, true});
  }

  /// Products that have the same input share it.
  [[TENON_COLD]] edge rounded(const edge& x, const compact_weights& weights, const origin& from) {
    const op::rounded_rows round{weights.layout.format};
    const operation wanted(*weights.kernels.round, &round);
    for (size_t place = rounded_.size(); place-- > 0;) {
      if (rounded_[place].source->inputs[0] == x && rounded_[place].source->op.equals(wanted)) return rounded_[place];
    }
    const edge made = make_node(wanted, {x}, {&kind_of<std::int32_t>, 1});
    infer(*made.source);
    return rounded_.push_back(graph_.add(made, axes(made->layout.extents), from));
  }

  /// The weights of a product. Where it takes 16 bits, they come through a cast to that type and one back, which add
  /// nothing to the rounding that they have had.
  [[TENON_COLD]] stored* factor_at(const edge& link) {
    if (link->element != kind_of<float>) return nullptr;
    if (!link.source->is("cast") || !link.source->inputs[0].source->is("cast")) return stored_at(link);
    const edge& middle = link.source->inputs[0];
    for (stored& own : found_) {
      if (!own.widened || own.widened != middle.source->inputs[0]) continue;
      const weight_format format = own.weights->layout.format;
      const bool is_same = middle->element == (format == weight_format::f16 ? kind_of<float16> : kind_of<bfloat16>);
      return is_same || (is_grouped(format) && middle->element.is_short()) ? &own : nullptr;
    }
    return nullptr;
  }

  [[TENON_COLD]] void visit(node& current) {
    const bool multiplies = current.is("linear");
    const size_t input = multiplies ? 1 : 0;
    stored* own = multiplies ? factor_at(current.inputs[1]) : nullptr;
    if (current.is("embedding")) own = stored_at(current.inputs[0]);
    if (own != nullptr && own->weights->layout.is_matrix()) {
      const op::compact_linear product{own->weights->layout};
      const op::compact_rows<true> lookup{own->weights->layout};
      current.op = multiplies ? operation(*own->weights->kernels.linear, &product)
                              : operation(*own->weights->kernels.embedding, &lookup);
      current.inputs[input] = words_of(*own);
    }
    for (size_t other = 0; other < current.inputs.size(); ++other) {
      edge& link = current.inputs[other];
      if (stored* rest = current.reads(other) ? stored_at(link) : nullptr) link = widened(*rest, link);
    }
    if (multiplies && own != nullptr && is_grouped(own->weights->layout.format))
      current.inputs[0] = rounded(current.inputs[0], *own->weights, current.from);
  }

  graph& graph_;
  stored_weights sources_;
  vector<stored> found_;  ///< for each of those
  vector<edge> rounded_;
};

[[TENON_COLD]] inline void read_compact_weights(graph& subject, const planning& /*context*/) {
  const compact_reading done(subject);
}

}  // namespace tenon::detail
