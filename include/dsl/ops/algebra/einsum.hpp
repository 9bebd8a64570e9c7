#pragma once

#include "../elementwise/compare.hpp"
#include "../shapes/table.hpp"
#include "matmul.hpp"

// Each axis has a label: its letter, or under an ellipsis its place from the right, counted from 1. The operands are
// multiplied from the left, and a label is summed over as soon as nothing later has it.
namespace tenon {
namespace detail {

TENON_DETAIL_RULE(einsum_syntax, ==,
                  "einsum: an equation has only letters, commas, at most one ... in a term, and at most one ->; the "
                  "first number is the place of the fault");
TENON_DETAIL_RULE(einsum_terms, ==, "einsum: there must be one term for each operand");
TENON_DETAIL_RULE(einsum_rank, ==, "einsum: a term must have one letter for each axis of its operand");
TENON_DETAIL_RULE(einsum_output, ==, "einsum: a letter of the result must be there once, and be in some operand");
TENON_DETAIL_RULE(einsum_labels, <=, "einsum: it takes at most 8 operands, and 8 different axes");
TENON_DETAIL_RULE(einsum_extent, ==, "einsum: the axes of one letter must have the same extent");

/// Those of `labels` that are among `others`, or those that aren't; each once.
constexpr axes labels_in(const axes& labels, const axes& others, bool wanted = true) {
  axes found;
  for (const int64_t label : labels) {
    if ((others.find(label) >= 0) == wanted && found.find(label) < 0) found.push_back(label);
  }
  return found;
}

constexpr axes joined_labels(axes first, const axes& second) {
  for (const int64_t label : labels_in(second, first, false)) first.push_back(label);
  return first;
}

struct equation {
  /// `ranks` are those of the operands.
  constexpr equation(std::string_view text, const axes& ranks, size_t count) {
    const size_t arrow = text.find("->");
    const std::string_view inputs = text.substr(0, arrow);
    size_t commas = 0;
    for (const char letter : inputs) commas += letter == ',' ? 1 : 0;
    outcome.numbers<einsum_labels>(static_cast<int64_t>(count), max_rank);
    outcome.numbers<einsum_terms>(static_cast<int64_t>(commas + 1), static_cast<int64_t>(count));
    for (size_t term = 0, first = 0; term < count && !outcome.failed(); ++term) {
      const size_t end = term < commas ? inputs.find(',', first) : inputs.size();
      terms[term] = read(text, std::exchange(first, end + 1), end, static_cast<int>(ranks[static_cast<int>(term)]));
      for (const int64_t label : terms[term]) ++uses[label];
    }
    int64_t different = 0;
    for (const int times_used : uses) different += times_used > 0 ? 1 : 0;
    if (!outcome.numbers<einsum_labels>(different, max_rank) || outcome.failed()) return;
    if (arrow != std::string_view::npos) result = read(text, arrow + 2, text.size(), -1);
    for (int label = ellipsis_rank; arrow == std::string_view::npos && label > 0; --label) result.push_back(label);
    for (int label = 'A'; arrow == std::string_view::npos && label <= 'z'; ++label) {
      if (uses[label] == 1) result.push_back(label);
    }
    outcome.numbers<einsum_output>(labels_in(result, {}, false).rank, result.rank);
    for (const int64_t label : result) outcome.numbers<einsum_output>(lesser(uses[label], 1), 1);
  }

  /// The labels that the result or an operand from this one on has.
  [[nodiscard]] constexpr axes needed_from(size_t term) const {
    return term < max_rank ? joined_labels(needed_from(term + 1), terms[term]) : result;
  }

  verdict outcome;
  axes terms[max_rank]{};
  axes result;
  int uses['z' + 1]{};
  int ellipsis_rank = 0;

 private:
  /// The result's rank is -1.
  constexpr axes read(std::string_view text, size_t first, size_t end, int rank) {
    const size_t dots = text.substr(0, end).find("...", first);
    const auto is_letter = [](char each) { return (each | ' ') >= 'a' && (each | ' ') <= 'z'; };
    int letters = 0;
    for (size_t place = first; place < end; place += place == dots ? 3 : 1) {
      letters += is_letter(text[place]) ? 1 : 0;
      if (!is_letter(text[place]) && text[place] != ' ' && place != dots)
        outcome.numbers<einsum_syntax>(static_cast<int64_t>(place) + 1, 0);
    }
    const int hidden = dots == std::string_view::npos ? 0
                       : rank < 0                     ? ellipsis_rank
                                                      : static_cast<int>(greater(rank - letters, 0));
    rank < 0 ? outcome.numbers<einsum_labels>(letters + hidden, max_rank)
             : outcome.numbers<einsum_rank>(letters + hidden, rank);
    ellipsis_rank = static_cast<int>(greater(ellipsis_rank, hidden));
    axes labels;
    for (size_t place = first; place < end && !outcome.failed(); ++place) {
      for (int label = hidden; place == dots && label > 0; --label) labels.push_back(label);
      if (is_letter(text[place])) labels.push_back(text[place]);
    }
    return labels;
  }
};

template <spelling Text, int... Ranks>
struct parsed {
  static constexpr equation parts{&Text.letters[0], axes_of(Ranks...), sizeof...(Ranks)};
  static constexpr verdict outcome = parts.outcome;
};

namespace op {

/// The first operand, once all have been found to fit. Axes under an ellipsis that the result keeps may broadcast.
template <class Parsed>
struct einsum_operands : reshaping_by_others {
  static constexpr axes shape(verdict& check, const axes& first, const std::same_as<axes> auto&... rest) {
    const axes operands[] = {first, rest...};
    axes labels;
    axes extents;
    for (size_t term = 0; term <= sizeof...(rest); ++term) {
      for (int axis = 0; axis < operands[term].rank; ++axis) {
        const int64_t label = Parsed::parts.terms[term][axis];
        const int64_t extent = operands[term][axis];
        if (label <= max_rank && Parsed::parts.result.find(label) >= 0) continue;
        if (labels.find(label) < 0) labels.push_back(label), extents.push_back(extent);
        check.sizes<einsum_extent>(extents[labels.find(label)], extent);
        extents[labels.find(label)] = surest(extents[labels.find(label)], extent);
      }
    }
    return first;
  }
};

/// A label that only `To` has is a new axis, and one that only `From` has is dropped; both have extent 1.
template <class From, class To>
struct relabel : op_defaults {
  static constexpr op_traits traits{.name = "permute", .is_view = true};
  static constexpr bool ignores_shapes = true;

  static constexpr axes shape(verdict& /*check*/, const axes& x) {
    axes result;
    for (const int64_t label : named_extents<To>) {
      const int axis = named_extents<From>.find(label);
      result.push_back(axis < 0 ? 1 : x[axis]);
    }
    return result;
  }

  static void view(const geometry& in, geometry& out) {
    verdict unused;
    out.strides = shape(unused, in.strides);
  }

  static void derive(const derivation& task) {
    task.found[0] = make_node(erased<void, true, void, void>(relabel<To, From>{}), {task.dy[0]});
  }
};

/// [batch..., rows..., columns...] as [batch..., rows, columns].
template <int Batch, int Rows>
struct as_matrices : reshaping {
  static constexpr axes shape(verdict& /*check*/, const axes& x) {
    axes y;
    while (y.rank < Batch) y.push_back(x[y.rank]);
    y.push_back(x.product(Batch, Batch + Rows));
    y.push_back(x.product(Batch + Rows, x.rank));
    return y;
  }
};

/// The opposite, for the product of the matrices of a and b.
template <int Batch, int Rows, int Depth>
struct from_matrices : reshaping_by_others {
  static constexpr axes shape(verdict& /*check*/, const axes& product, const axes& a, const axes& b) {
    axes y;
    while (y.rank < Batch + Rows) y.push_back((y.rank < Batch ? product : a)[y.rank]);
    for (int axis = Batch + Depth; axis < b.rank; ++axis) y.push_back(b[axis]);
    return y;
  }
};

}  // namespace op

template <axes Labels>
struct label_list {
  static constexpr axes result = Labels;
  using type = decltype(shape_of_result<label_list>(std::make_index_sequence<result.rank>{}));
};

template <axes From, axes To>
auto relabelled(const auto& x) {
  return detail::apply(op::relabel<typename label_list<From>::type, typename label_list<To>::type>{}, x);
}

/// x with the labels `To`. Of a label that it has twice it takes the diagonal, and it sums over those that aren't
/// wanted.
template <axes From, axes To, class X>
auto reduced_to(const X& x) {
  constexpr int axis = [] {
    int found = From.rank - 1;
    while (found >= 0 && From.find(From[found]) == found && To.find(From[found]) >= 0) --found;
    return found;
  }();
  if constexpr (axis < 0) {
    return relabelled<From, To>(x);
  } else {
    constexpr int twin = From.find(From[axis]);
    constexpr axes rest = [] {
      axes kept;
      for (int other = 0; other < From.rank; ++other) {
        if (other != axis) kept.push_back(From[other]);
      }
      return kept;
    }();
    if constexpr (twin == axis) {
      return reduced_to<rest, To>(tenon::sum<axis>(x));
    } else {
      return reduced_to<rest, To>(
          tenon::sum<axis>(tenon::where(places_along<twin>(x) == places_along<axis>(x), x, element_t<X>{})));
    }
  }
}

/// Multiplies `a`, which stands for the operands before number `Term`, by the others.
template <class Parsed, size_t Term, axes A, class X>
auto contracted(const X& a) {
  return reduced_to<A, Parsed::parts.result>(a);
}

template <class Parsed, size_t Term, axes A, class X, class Y, class... Rest>
auto contracted(const X& a, const Y& b, const Rest&... rest) {
  constexpr axes own = Parsed::parts.terms[Term];
  constexpr axes needed = Parsed::parts.needed_from(Term + 1);
  constexpr axes batch = labels_in(labels_in(A, own), needed);
  constexpr axes depth = labels_in(labels_in(A, own), needed, false);
  constexpr axes rows = joined_labels(batch, labels_in(A, needed));
  constexpr axes kept = joined_labels(rows, labels_in(own, needed));
  if constexpr (depth.rank > 0 && Floating<element_t<X>>) {
    const auto left = reduced_to<A, joined_labels(rows, depth)>(a);
    const auto right = reduced_to<own, joined_labels(joined_labels(batch, depth), labels_in(own, needed))>(b);
    const auto product = tenon::matmul(detail::apply(op::as_matrices<batch.rank, rows.rank - batch.rank>{}, left),
                                       detail::apply(op::as_matrices<batch.rank, depth.rank>{}, right));
    return contracted<Parsed, Term + 1, kept>(
        detail::apply(op::from_matrices<batch.rank, rows.rank - batch.rank, depth.rank>{}, product, left, right),
        rest...);
  } else {
    constexpr axes both = joined_labels(kept, depth);
    return contracted<Parsed, Term + 1, both>(reduced_to<A, both>(a) * reduced_to<own, both>(b), rest...);
  }
}

}  // namespace detail

/// A sum of products in Einstein's notation, as in `einsum<"bij,bjk->bik">(a, b)`.
template <detail::spelling Equation, Expression First, Expression... Rest>
auto einsum(const First& first, const Rest&... rest) {
  using namespace detail;
  using read = parsed<Equation, rank_of<First>, rank_of<Rest>...>;
  if constexpr (read::outcome.failed()) {
    if constexpr (!(is_mistaken<shape_t<First>> || ... || is_mistaken<shape_t<Rest>>))
      broken<read::outcome.left, read::outcome.right>(rule<read::outcome.hash>{});
    return unknown_like<1>(first);
  } else {
    return contracted<read, 1, read::parts.terms[0]>(detail::apply(op::einsum_operands<read>{}, first, rest...),
                                                     rest...);
  }
}

}  // namespace tenon
