// The general passes: what they make of a graph, and that the numbers stay.

#include "../support/op_check.hpp"

namespace test {

namespace {

/// The steps that each call runs, once the results are those of the unfused program.
template <class Function, class... X>
std::string fused_steps(Function f, const X&... x) {
  program_options chosen = options();
  const auto run = [&](bool merges) {
    chosen.merge = merges;
    auto step = training(tag{}, f, chosen);
    const auto items = [](const auto&... y) { return std::vector<std::vector<double>>{array_of(y).items...}; };
    const auto found = std::apply(items, std::tuple(step(x...)));
    return std::pair(found, step.describe());
  };
  const auto expected = run(false).first;
  const auto fused = run(true);
  constexpr bool is_short = ((sizeof(typename X::value_type) == 2) || ...);
  for (std::size_t place = 0; place < expected.size(); ++place) {
    CHECK_MESSAGE(distance(fused.first[place], expected[place]) <= (is_short ? 2e-2 : 1e-5), place, " of ",
                  fused.second);
  }
  return fused.second;
}

void check_steps(const std::string& described, int count) {
  CHECK_MESSAGE(occurrences(described, "\n  ") - occurrences(described, "when weights change") == count, described);
}

template <class T = float>
auto matrix(int rows, int columns) {
  return to(tag{}, randn<T, any2>(extents{rows, columns}));
}

}  // namespace

TEST_CASE("regions: a chain with names has the plan of one without") {
  const auto unnamed = [](auto a, auto b) { return tanh(a * b + 1) / (exp(-a) + relu(b)); };
  const auto named = [](auto a, auto b) {
    value product = a * b;
    auto top = tanh(product + 1);
    value decay = exp(-a);
    const auto bottom = decay + relu(b);
    return top / bottom;
  };
  const auto a = matrix(9, 130), b = matrix(9, 130);
  const std::string steps = fused_steps(unnamed, a, b);
  check_steps(steps, 1);
  CHECK(fused_steps(named, a, b) == steps);
}

TEST_CASE_TEMPLATE("regions: a norm and a softmax by hand are one step, and one more with their gradients", T, float,
                   bfloat16) {
  const auto norm = [](auto x, auto gain) {
    value centred = cast<float>(x) - mean<1, keep_dims>(cast<float>(x));
    return cast<T>(centred * rsqrt(mean<1, keep_dims>(centred * centred) + 1e-5) * gain);
  };
  const auto shares = [](auto x) {
    value powers = exp(cast<float>(x) - detach(amax<1, keep_dims>(x)));
    return cast<T>(powers / sum<1, keep_dims>(powers));
  };
  const auto backward = [&](auto x, auto gain, auto dy) {
    auto loss = sum(cast<float>(norm(x, gain)) * dy);
    return std::tuple(gradient(loss, x), gradient(loss, gain));
  };
  for (const auto& [rows, columns] : {std::pair(2, 3), {700, 7}, {33, 768}, {1100, 130}, {5, 4099}, {3, 16384}}) {
    const auto x = matrix<T>(rows, columns);
    check_steps(fused_steps(norm, x, matrix(1, columns)), 1);
    check_steps(fused_steps(shares, x), 1);
    check_steps(fused_steps(backward, x, matrix(1, columns), matrix(rows, columns)), 1);
  }
  fused_steps(shares, matrix<T>(2, 20000));
}

TEST_CASE("regions: slices, joins, pads and transposes are index arithmetic") {
  const auto x = matrix(37, 64);
  check_steps(fused_steps(
                  [](auto in) {
                    const auto [gate, up] = split<1, 32, 32>(in);
                    return silu(gate) * up;
                  },
                  x),
              1);
  check_steps(fused_steps([](auto in) { return concat<1>(-slice<1, 32>(in), slice<1, 0, 32>(in)) * in; }, x), 1);
  check_steps(fused_steps([](auto in) { return exp(pad<1, 2, 3, 0>(in * 2, 0.5)); }, x), 1);
  check_steps(fused_steps([](auto a, auto b) { return tanh(a) + transpose<0, 1>(b * b); }, x, matrix(64, 37)), 1);
}

TEST_CASE("regions: a box that nothing reads takes its producers with it") {
  const auto half = [](auto in) { return slice<1, 0, 64>(concat<1>(softmax<1>(exp(in)), softmax<1>(tanh(in)))) * 2; };
  CHECK(occurrences(fused_steps(half, matrix(37, 64)), "tanh") == 0);
}

TEST_CASE("regions: shifted slices don't double the work at each level") {
  const auto sliding_maximum = [](auto in) {
    for (int level = 0; level < 24; ++level) in = maximum(slice<1, 0, -1>(in), slice<1, 1>(in));
    return in;
  };
  CHECK(occurrences(fused_steps(sliding_maximum, matrix(3, 100)), "\n  ") >= 6);
}

TEST_CASE("regions: an epilogue reads an operand of its product, and a ReLU follows a residual norm") {
  const auto a = matrix(80, 80), b = matrix(80, 80);
  fused_steps([](auto x, auto y) { return matmul(x, y) * y + x; }, a, b);
  nn::linear<80, 80> dense;
  fused_steps([&](auto x) { return dense(x) * dense.weight; }, a);
  nn::layer_norm<80> norm;
  nn::rms_norm<80> rms;
  fused_steps([&](auto x, auto y) { return std::tuple(relu(norm(x + y)), relu6(rms(x - 1 + y))); }, a, b);
}

TEST_CASE("regions: integers, comparisons, doubles and sums of everything") {
  const auto x = matrix(300, 70);
  check_steps(fused_steps([](auto in) { return where(in > 0.5, cast<std::int32_t>(in * 8) * 3 - 1, -7); }, x), 1);
  check_steps(fused_steps([](auto in) { return sum<1>(cast<std::int64_t>((in > 0) & (in < 1))); }, x), on_gpu ? 1 : 2);
  check_steps(fused_steps([](auto in) { return mean(pow(cast<double>(in) - 1, 2)); }, x), 1);
  check_steps(fused_steps([](auto in) { return sum<0>(abs(in)); }, x), 1);
  fused_steps([](auto in) { return sum(abs(in)); }, matrix(0, 5));
}

TEST_CASE("regions: NaN and infinity stay where they were") {
  auto x = randn<float, any2>(extents{6, 40});
  x(1, 39) = nan;
  x(2, 0) = inf;
  x(4, 7) = -inf;
  fused_steps([](auto in) { return std::tuple(in - amax<1, keep_dims>(relu(in)), amin<1>(in * 2), sigmoid(in) + 1); },
              x);
}

TEST_CASE("passes: equal expressions are computed once, but not two draws") {
  const auto x = matrix(3, 8), w = matrix(8, 8);
  CHECK(occurrences(fused_steps([](auto a, auto b) { return linear(a, b) * linear(a, b); }, x, w), "  linear") == 1);
  const auto gap = inference(tag{}, [](auto in) { return max(abs(rand_like(in) - rand_like(in))); })(x);
  CHECK(gap.item() > 0);
}

TEST_CASE("passes: what depends on weights alone is computed when they change") {
  nn::parameter<shape<2>> w(1);
  auto run = inference(
      tag{}, [&](auto x) { return x * softmax<0>(w * 2); }, options());
  const auto x = make<shape<2>>(2, 4);
  CHECK_ITEMS(run(x), 1, 2);
  check_steps(run.describe(), 1);
  w.set(tensor<float, shape<2>>{0, -100});
  CHECK_ITEMS(run(x), 2, 0);
}

TEST_CASE("passes: explain prints the graph after each pass that changes it") {
  program_options chosen = options();
  chosen.merge = true;
  const std::string log = inference(
                              tag{}, [](auto x) { return exp(x) + exp(x); }, chosen)
                              .explain(make<shape<2>>(1, 2));
  CHECK(log.starts_with("# infer_extents\n%0 f32[2] = argument 0\n%1 f32[2] = exp %0\n%2 f32[2] = exp %0\n"));
  CHECK(log.ends_with("# fuse_regions\n%0 f32[2] = argument 0\n%1 f32[2] = exp + add %0\nreturn %1\n"));
}

TEST_CASE("passes: the verifier finds a node that comes before its input") {
  const detail::edge source = detail::make_source(detail::kind_of<float>);
  const detail::edge copy = detail::make_node(detail::erased<void>(detail::op::rearrange{}), {source});
  detail::graph subject({&source, 1}, {&copy, 1}, {});
  detail::verify(subject, "none");
  std::reverse(subject.nodes.begin(), subject.nodes.end());
  CHECK_FAILS(error, "an input must come before its reader", detail::verify(subject, "reversing"));
}

}  // namespace test
