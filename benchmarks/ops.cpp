// The forward pass of single ops, each on many small problems and on a few large ones. peer_ops.py has their twins.
// Where an op has a kernel of its own, NAME_composed is the same work in other ops.

#include "timing.hpp"

namespace {

using namespace tenon;

using grid = shape<dynamic, dynamic>;
using cube = shape<dynamic, dynamic, dynamic>;
using images = shape<dynamic, dynamic, dynamic, dynamic>;

template <class Shape>
auto drawn(auto... sizes) {
  return rand<float, Shape>(extents{sizes...});
}

/// They are positive definite.
auto matrices(int count, int side) {
  const auto a = drawn<cube>(count, side, side);
  return tensor(a + transpose(a) + 2 * side * eye(side));
}

auto boxes(int count) {
  const auto corners = tensor(drawn<shape<dynamic, 2>>(count) * 32);
  return tensor(concat<1>(corners, corners + 4 + 28 * drawn<shape<dynamic, 2>>(count)));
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
constexpr auto factorising = [](auto a) { return cholesky(a); };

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

timing::workload scattering() {
  return make([](auto x, auto places, auto source) { return index_add<0>(x, places, source); }, drawn<grid>(10000, 64),
              randint<std::int64_t, shape<100000>>(0, 10000), drawn<grid>(100000, 64));
}

timing::workload bagging() {
  return make([](auto places, auto weight) { return embedding_bag(places, weight); },
              randint<std::int64_t, shape<2048, 30>>(0, 100000), drawn<grid>(100000, 64));
}

timing::workload sampling() {
  return make([](auto x, auto points) { return grid_sample(x, points); }, drawn<images>(8, 32, 64, 64),
              tensor(drawn<images>(8, 64, 64, 2) * 2 - 1));
}

timing::workload aligning() {
  return make([](auto x, auto corners) { return roi_align<7>(x, pad<1, 0>(corners)); }, drawn<images>(1, 256, 64, 64),
              boxes(300));
}

timing::workload suppressing() {
  return make([](auto corners, auto scores) { return nms<100>(corners, scores, 0.5).first; }, boxes(2000),
              drawn<shape<dynamic>>(2000));
}

timing::workload recognising() {
  return make([](auto x, auto... rest) { return ctc_loss(log_softmax<2>(x), rest...); }, drawn<cube>(200, 32, 40),
              randint<std::int64_t, shape<32, 30>>(1, 40), tensor(full<std::int64_t>(200, 32)),
              tensor(full<std::int64_t>(30, 32)));
}

timing::workload scanning() {
  const auto step = [](auto h, auto x) { return std::pair(0.9 * h + x, 0.9 * h + x); };
  return make([=](auto x) { return scan(step, full_like(select<0>(x, 0), 0), x).second; }, drawn<cube>(500, 16, 256));
}

const std::pair<const char*, timing::workload (*)()> workloads[] = {
    {"cumsum_rows", [] { return make(running, drawn<grid>(4000, 500)); }},
    {"cumsum_long", [] { return make(running, drawn<grid>(1, 2000000)); }},
    {"sort_rows", [] { return make(sorting, drawn<grid>(2000, 200)); }},
    {"sort_long", [] { return make(sorting, drawn<grid>(1, 500000)); }},
    {"searchsorted", [] { return searching(finding); }},
    {"rfft_rows", [] { return make(transforming, drawn<grid>(3000, 400)); }},
    {"rfft_long", [] { return make(transforming, drawn<grid>(4, 65536)); }},
    {"inverse_4", [] { return make(inverting, matrices(20000, 4)); }},
    {"inverse_100", [] { return make(inverting, matrices(16, 100)); }},
    {"cholesky_4", [] { return make(factorising, matrices(20000, 4)); }},
    {"cholesky_100", [] { return make(factorising, matrices(16, 100)); }},
    {"index_add", scattering},
    {"embedding_bag", bagging},
    {"unfold", [] { return make([](auto x) { return unfold<window<3>>(x); }, drawn<images>(8, 32, 56, 56)); }},
    {"bicubic",
     [] { return make([](auto x) { return upsample_bicubic<scale_factor<2>>(x); }, drawn<images>(8, 3, 200, 200)); }},
    {"grid_sample", sampling},
    {"roi_align", aligning},
    {"nms", suppressing},
    {"ctc_loss", recognising},
    {"scan", scanning},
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
