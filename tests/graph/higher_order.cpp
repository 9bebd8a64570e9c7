// Derivatives of derivatives. Each op's own second derivative is checked by check_op.

#include <numbers>

#include "../support/op_check.hpp"

namespace test {

namespace {

auto wavy_layer(const auto& x, const auto& w) { return softmax<-1>(sin(linear(x, w))); }

std::size_t arena_of(const std::string& described) {
  return std::stoul(described.substr(described.find("arena of ") + std::strlen("arena of ")));
}

}  // namespace

TEST_CASE("higher order: a gradient penalty gives PyTorch's gradients") {
  check_chain<any4, any4, any1, any1, any2>("gradient_penalty", [](auto x, auto w, auto b, auto gain, auto v) {
    value hidden = leaky_relu(group_norm<2>(conv<stride<2>, padding<1>>(x, w, b), gain, b), 0.2);
    value slope = flatten(gradient(sum(tanh(linear(flatten(max_pool<window<2>>(hidden)), v))), x));
    return mean(pow(sqrt(sum<1>(slope * slope)) - 1, 2));
  });
}

TEST_CASE("higher order: the residual of Burgers' equation gives PyTorch's gradients") {
  check_chain<any2, any2, any2, any1, any2, any2>("burgers", [](auto t, auto x, auto w1, auto b1, auto w2, auto w3) {
    value u = linear(tanh(linear(tanh(linear(concat<1>(t, x), w1, b1)), w2)), w3);
    value u_x = gradient(sum(u), x);
    return mean(pow(gradient(sum(u), t) + u * u_x - 0.01 / std::numbers::pi * gradient(sum(u_x), x), 2));
  });
}

TEST_CASE("higher order: jacobian, jvp, recompute and a gradient for an inner value give PyTorch's numbers") {
  check_chain<shape<2, 4>, shape<3, 4>>("jacobian", [](auto x, auto w) { return jacobian(wavy_layer(x, w), x); });
  check_chain<any2, any2, any2>("jvp", [](auto x, auto w, auto along) { return jvp(wavy_layer(x, w), x, along); });
  check_chain<any2, any2>("inner_slope", [](auto x, auto w) {
    auto hidden = linear(x, w);
    return gradient(sum(gelu(hidden) * hidden), hidden);
  });
  check_chain<any2, any2>("recompute", [](auto x, auto w) {
    return recompute([&](auto in) { return wavy_layer(wavy_layer(in, w), w); }, x) + x;
  });
}

TEST_CASE("higher order: the fourth derivative, and one past the last that isn't zero") {
  const auto [fourth, sixth] = training(
      tag{},
      [](auto x) {
        std::vector<decltype(x)> all{x * x * x * x * x};
        while (all.size() < 7) all.emplace_back(gradient(sum(all.back()), x));
        return std::tuple(all[4], all[6]);
      },
      options())(make<shape<2>>(1, -2));
  CHECK_ITEMS(fourth, 120, -240);
  CHECK(array_of(sixth).items == std::vector<double>{0, 0});
}

TEST_CASE("higher order: minimize goes through a gradient, unless that is detached") {
  const auto x = make<shape<2>>(1, 2);
  nn::parameter<shape<>> w(1);
  optim::sgd sgd{w, {.lr = 1}};
  const auto with_gradient = [&](auto use) {
    return training(
        tag{}, [&](auto in) { return use(in, gradient(sum(in * in * in * w), in)); }, options())(x);
  };
  CHECK_ITEMS(with_gradient([](auto in, auto slope) { return gradient(sum(detach(slope) * in), in); }), 3, 12);
  CHECK_ITEMS(with_gradient([](auto in, auto slope) { return gradient(sum(sign(slope) * in), in); }), 1, 1);
  with_gradient([&](auto /*in*/, auto slope) { sgd.minimize(sum(slope * slope)); });
  CHECK_ITEMS(w, 1 - 2 * (9 + 144));
}

TEST_CASE("gradient: it flows through ops over captured tensors and parameters alone, and to a captured tensor") {
  const auto table = make<shape<2, 2>>(1, 2, 3, 4);
  const nn::parameter<shape<2, 2>> w(1);
  const auto [of_weights, of_table] = training(
      tag{},
      [&](auto x) {
        auto loss = sum(x * transpose<0, 1>(matmul(matmul(table, w), table))) + sum(x * table);
        return std::tuple(gradient(loss, w), gradient(sum(x * table), table));
      },
      options())(make<shape<2, 2>>(1, 0, 0, 0));
  CHECK_ITEMS(of_weights, 1, 3, 2, 6);
  CHECK_ITEMS(of_table, 1, 0, 0, 0);
}

TEST_CASE("gradient: one that can't be had is refused, and the way out that is named works") {
  const tensor<float, shape<2, 2>> small{1, 2, 3, 4};
  const tensor<float, any2> on_host = small;
  const auto table = to(tag{}, on_host);
  const auto run = [&](auto f) { return training(tag{}, f, options())(table); };
  const auto cubed = [](const auto& t) { return matmul(matmul(t, t), t); };
  const auto outside = cubed(table);
  const auto viewed = view<shape<2, 2>>(on_host.data());
  CHECK_ITEMS(run([&](auto x) { return gradient(sum(x * cubed(small)), small); }), 117, 219, 191, 363);
  CHECK_ITEMS(run([&](auto x) { return gradient(sum(x * matmul(table, table)), table); }), 15, 25, 25, 45);
  const char* const way_out = "`decltype(x) v = t;`";
  CHECK_FAILS(error, way_out, run([&](auto x) { return gradient(sum(x * cubed(table)), table); }));
  CHECK_FAILS(error, way_out, run([&](auto x) { return gradient(sum(x * cubed(on_host)), on_host); }));
  CHECK_FAILS(error, way_out, run([&](auto x) { return gradient(sum(x * outside), table); }));
  CHECK_FAILS(error, way_out, run([&](auto x) { return gradient(sum(x * viewed * on_host), on_host); }));
  CHECK_ITEMS(run([&](auto x) {
                const decltype(x) v = table;
                return gradient(sum(x * matmul(v, v)), v);
              }),
              15, 25, 25, 45);
  CHECK_FAILS(error, "made inside the program", run([](auto x) {
                const tensor<float, shape<2, 2>> local{};
                return gradient(sum(x * local), local);
              }));
  CHECK_FAILS(error, "must be `double` too", run([](auto x) {
                value slope = gradient(sum(x * cast<float>(cross_entropy(cast<double>(x), argmax<1>(x)))), x);
                return gradient(sum(slope * slope), x);
              }));
}

TEST_CASE("recompute: it keeps only what goes into each part, and repeats the part's dropout") {
  const nn::linear<64, 64> layer;
  const auto run = [&](auto wrap) {
    auto step = training(
        tag{},
        [&](auto x) {
          const auto part = [&](auto in) {
            for (int depth = 0; depth < 6; ++depth) in = tanh(layer(dropout(in, 0.1)));
            return in;
          };
          value h = x;
          for (int count = 0; count < 6; ++count) h = wrap(part, h);
          return gradient(sum(h), layer.weight);
        },
        options());
    manual_seed(1);
    const array slope = array_of(step(randn<float, shape<4096, 64>>()));
    return std::pair(slope.items, arena_of(step.describe()));
  };
  const auto [plain, whole] = run([](auto part, auto h) { return part(h); });
  const auto [again, smaller] = run([](auto part, auto h) { return recompute(part, h); });
  CHECK(distance(again, plain) <= 1e-5);
  CHECK(smaller < whole * (on_gpu ? 0.7 : 0.5));  // cuBLASLt's workspace is in both
}

}  // namespace test
