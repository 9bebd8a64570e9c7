// What plans, clones and threads have in common.

#include "../support/support.hpp"

namespace test {

TEST_CASE("numbers: one that is an argument may change on each call, under one plan") {
  auto run = training(
      tag{},
      [](auto x, auto scale, auto shift) {
        auto y = x * scale + shift;
        return std::tuple(y, gradient(sum(y), x));
      },
      options());
  const auto x = make<shape<2>>(1, 2);
  for (int call = 1; call < 4; ++call) {
    const auto [y, slope] = run(x, 0.5 * call, call);
    static_assert(std::is_same_v<decltype(y)::value_type, float>);
    CHECK_ITEMS(y, 1.5 * call, 2. * call);
    CHECK_ITEMS(slope, 0.5 * call, 0.5 * call);
  }
  CHECK(occurrences(run.describe(), "plan for") == 1);

  using pair = tensor<float, shape<2>>;
  program<pair(pair, float)> erased = inference(tag{}, [](auto in, auto scale) { return in * scale; });
  CHECK_ITEMS(erased(pair{1, 2}, 3), 3, 6);
}

TEST_CASE("sharing: plans take turns in one arena, as it grows and shrinks") {
  using rows = shape<dynamic, 16>;
  const nn::linear<16, 16> layer;
  const auto model = [&](auto x) { return softmax<1>(layer(softmax<1>(layer(x)))); };
  program_options chosen = options();
  chosen.max_plans = 3;
  auto run = inference(tag{}, model, chosen);
  for (const int count : {2, 30, 2, 900, 30, 2, 3, 4, 2, 900, 3}) {
    const auto x = randn<float, rows>(extents{count});
    CHECK(distance(array_of(run(x)).items, array_of(inference(backend::eigen, model)(x)).items) <= 1e-5);
  }
}

TEST_CASE("sharing: plans, clones and programs use one copy of what is derived from the weights") {
  nn::parameter<shape<4>> w(1);
  const auto forms = [&] { return detail::access::contents(w)->form_count(); };
  const auto model = [&](auto x) { return x * softmax<0>(w); };
  const auto ones = [](int count) { return full<float, shape<dynamic, 4>>(1, extents{count}); };
  {
    auto first = inference(tag{}, model, options());
    auto other = inference(tag{}, model, options());
    CHECK_ITEMS(first(ones(1)), 0.25, 0.25, 0.25, 0.25);
    auto copy = first.clone(tag{});
    first(ones(2));
    copy(ones(3));
    other(ones(4));
    CHECK(forms() == 1);
    w.set(tensor<float, shape<4>>{0, -200, 0, -200});
    CHECK_ITEMS(copy(ones(1)), 0.5, 0, 0.5, 0);
    CHECK_ITEMS(first(ones(1)), 0.5, 0, 0.5, 0);
  }
  CHECK(forms() == 0);
}

}  // namespace test
