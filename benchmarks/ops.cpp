// Ops that have a kernel of their own, and as NAME_composed the same work in other ops.

#include "timing.hpp"

namespace {

using namespace tenon;

using grid = shape<dynamic, dynamic>;
using cube = shape<dynamic, dynamic, dynamic>;

template <class Shape>
auto drawn(auto... sizes) {
  return rand<float, Shape>(extents{sizes...});
}

/// They are positive definite.
auto matrices(int count, int side) {
  const auto a = drawn<cube>(count, side, side);
  return tensor(a + transpose(a) + 2 * side * eye(side));
}

timing::workload make(auto function, const auto&... given) {
  const auto timed = std::make_shared<decltype(inference(backend::best, function))>(
      inference(backend::best, function, timing::options));
  const auto in = std::make_shared<decltype(std::tuple(to(backend::best, given)...))>(to(backend::best, given)...);
  const auto out = std::make_shared<decltype(std::apply(*timed, *in))>(std::apply(*timed, *in));
  timing::check_agree("the result", to(backend::eigen, *out),
                      inference(backend::eigen, function, timing::plainly)(given...), 3e-3);
  return {[=] { std::apply([&](const auto&... each) { timed->into(*out, each...); }, *in); },
          [=] { benchmark::DoNotOptimize(to(backend::eigen, tensor(slice<0, 0, 1>(flatten<0, -1>(*out))))); },
          [=] { return timed->describe(); }};
}

constexpr auto running = [](auto x) { return cumsum<1>(x); };
constexpr auto sorting = [](auto x) { return sort(x).first; };
constexpr auto transforming = [](auto x) { return rfft(x); };
constexpr auto inverting = [](auto a) { return inverse(a); };
constexpr auto finding = [](auto sorted, auto x) { return searchsorted(sorted, x); };

namespace composed {

constexpr auto running = [](auto x) {
  const auto step = [](auto total, auto next) { return std::pair(total + next, total + next); };
  return scan<1>(step, full_like(select<1>(x, 0), 0), x).second;
};

constexpr auto sorting = [](auto x) {
  const auto places = arange(extent_of<1>(x));
  const auto is_earlier = (unsqueeze<1>(x) == unsqueeze<2>(x)) & (places < unsqueeze<1>(places));
  return scatter<1>(x, sum<2>((unsqueeze<1>(x) < unsqueeze<2>(x)) | is_earlier), x);
};

constexpr auto finding = [](auto sorted, auto x) {
  value found = cast<std::int64_t>(x != x);
  for (int step = 512; step > 0; step /= 2) {
    const value further = minimum(found + step, extent_of<1>(sorted));
    found = where(gather<1>(sorted, further - 1) < x, further, found);
  }
  return found;
};

/// By a table of sines and cosines.
constexpr auto transforming = [](auto x, auto table) { return matmul(x, table); };

/// Gauss and Jordan's method, without pivoting.
constexpr auto inverting = [](auto a) {
  const auto side = extent_of<1>(a);
  const auto step = [&](auto both, auto place) {
    const value row = narrow<1>(both, place, known<1>);
    const value scaled = row / narrow<2>(row, place, known<1>);
    const auto next =
        where(unsqueeze<1>(arange(side)) == place, scaled, both - narrow<2>(both, place, known<1>) * scaled);
    return std::pair(next, place);
  };
  return narrow<2>(scan(step, concat<2>(a, a * 0 + eye(side)), arange(side)).first, side, side);
};

}  // namespace composed

timing::workload searching(auto function) {
  return make(function, tensor(sorting(drawn<grid>(256, 1000))), drawn<grid>(256, 4000));
}

const std::pair<const char*, timing::workload (*)()> workloads[] = {
    {"cumsum_rows", [] { return make(running, drawn<grid>(4000, 500)); }},
    {"sort_rows", [] { return make(sorting, drawn<grid>(2000, 200)); }},
    {"searchsorted", [] { return searching(finding); }},
    {"rfft_rows", [] { return make(transforming, drawn<grid>(3000, 400)); }},
    {"inverse_4", [] { return make(inverting, matrices(20000, 4)); }},
    {"inverse_100", [] { return make(inverting, matrices(16, 100)); }},
    {"cumsum_rows_composed", [] { return make(composed::running, drawn<grid>(4000, 500)); }},
    {"sort_rows_composed", [] { return make(composed::sorting, drawn<grid>(2000, 200)); }},
    {"searchsorted_composed", [] { return searching(composed::finding); }},
    {"rfft_rows_composed", [] { return make(composed::transforming, drawn<grid>(3000, 400), drawn<grid>(400, 402)); }},
    {"inverse_4_composed", [] { return make(composed::inverting, matrices(20000, 4)); }},
    {"inverse_100_composed", [] { return make(composed::inverting, matrices(16, 100)); }},
};

const bool added = std::all_of(std::begin(workloads), std::end(workloads),
                               [](const auto& each) { return timing::add(each.first, each.second); });

}  // namespace
