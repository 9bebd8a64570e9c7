#include "../support/op_check.hpp"

namespace test {

TEST_CASE("norm: PyTorch's numbers") {
  check_op<any4, any1, any1>("batch_norm", [](auto x, auto w, auto b) { return batch_norm(x, w, b, {.eps = 1e-3}); });
  check_op<any5, any1, any1>("batch_norm_relu", [](auto x, auto w, auto b) { return relu(batch_norm(x, w, b)); });
  check_op<any2>("batch_norm_plain", [](auto x) { return batch_norm(x); });
  check_op<any4, any1, any1, any1, any1>("batch_norm_given", [](auto x, auto mean, auto variance, auto w, auto b) {
    return batch_norm(x, mean, variance, w, b);
  });
  check_op<any4, any1, any1>("instance_norm", [](auto x, auto w, auto b) { return instance_norm(x, w, b); });
  check_op<any4, any1, any1>("group_norm", [](auto x, auto w, auto b) { return group_norm<3>(x, w, b); });
  check_op<any4, any1, any1>("group_norm_wide", [](auto x, auto w, auto b) { return group_norm<1>(x, w, b); });
  check_op<any2>("group_norm_plain", [](auto x) { return group_norm<1>(x); });
  check_op<any3, any1, any1>("layer_norm", [](auto x, auto w, auto b) { return layer_norm(x, w, b); });
  check_op<any3, any1>("rms_norm_rows", [](auto x, auto w) { return rms_norm(x, w, {.eps = 1e-6}); });
  check_op<any4>("layer_norm_plain", [](auto x) { return layer_norm<3>(x); });
  check_op<any3, any2>("rms_norm", [](auto x, auto w) { return rms_norm(x, w, {.eps = 1e-6}); });
}

TEST_CASE("norm: it stays accurate when the mean dwarfs the spread") {
  const auto check = [](const std::string& name, auto f) {
    auto run = training(
        tag{},
        [&](auto x, auto dy) {
          auto y = f(x);
          return std::tuple(y, gradient(sum(y * dy), x));
        },
        options());
    const auto [y, dx] = run(tensor_of<float, any4>(reference("far/x")), tensor_of<float, any4>(reference("far/dy")));
    CHECK_REFERENCE(y, "far/" + name + "/y");
    CHECK_REFERENCE(dx, "far/" + name + "/dx");
  };
  check("batch", [](auto x) { return batch_norm(x); });
  check("batch", [](auto x) {
    return batch_norm(x, full<float, shape<dynamic>>(1, extents{20}), full<float, shape<dynamic>>(0, extents{20}));
  });
  check("group", [](auto x) { return group_norm<5>(x); });
  check("layer", [](auto x) { return layer_norm<2>(x); });
  check("rows", [](auto x) { return layer_norm(x, full<float, shape<7>>(2)); });
  check("var", [](auto x) { return var<0, 2, 3, keep_dims>(x) + 0 * x; });
}

TEST_CASE("norm: an outlier in the first place does no harm") {
  auto x = full<float, shape<1 << 20>>(1000);
  x(0) = 0;
  CHECK_ITEMS(var(to(tag{}, x)), 1e6 / (1 << 20));
}

TEST_CASE("norm: an empty batch gives zero gradients") {
  const auto [y, dx, dw, db] =
      with_gradients([](auto x, auto w, auto b) { return group_norm<1>(x, w, b); },
                     to(tag{}, tensor<float, shape<0, 2, 3>>{}), make<shape<2>>(1, 1), make<shape<2>>(1, 1));
  CHECK(dx.size() == 0);
  CHECK_ITEMS(dw, 0, 0);
  CHECK_ITEMS(db, 0, 0);
}

}  // namespace test
