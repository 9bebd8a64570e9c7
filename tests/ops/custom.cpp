#include "../../examples/own_ops.hpp"
#include "../support/op_check.hpp"

namespace test {

namespace {

struct hypotenuse {
  TENON_HOST_DEVICE auto operator()(auto a, auto b) const { return std::hypot(a, b); }

  template <int Input>
  TENON_HOST_DEVICE auto derivative(auto a, auto b) const {
    return (Input == 0 ? a : b) / std::hypot(a, b);
  }
};

/// Its rule takes no care of `dynamic`, and at `Odd` elements changes in a way that the compiler can't foresee.
template <std::int64_t Odd>
struct joined_zeros {
  static constexpr const char* name = "joined_zeros";

  static constexpr extents shape(shape_check& check, extents a, extents b) {
    check.at_least(a[0], 2);
    return extents{a[0] + b[0], 2 * a[0], a[0] == Odd ? 2 : 1};
  }
  void run(backend::eigen_t /*tag*/, auto y, auto /*a*/, auto /*b*/) const { std::fill_n(y.data(), y.size(), 0); }
};

}  // namespace

TEST_CASE("custom: what a shape rule works out from a dynamic extent is dynamic, or is refused by the op's name") {
  auto run =
      inference(backend::eigen, [](auto a) { return apply_op(joined_zeros<5>{}, a, tensor<float, shape<4>>{}); });
  const auto y = run(tensor<float, any1>{extents{3}});
  static_assert(std::is_same_v<decltype(y), const tensor<float, shape<dynamic, dynamic, 1>>>);
  CHECK(y.size() == 42);
  CHECK_FAILS(shape_error, "the shape rule of joined_zeros gives [9, 10, 2]", run(tensor<float, any1>{extents{5}}));
  CHECK_FAILS(shape_error, "(given [1] and [4] to joined_zeros)", run(tensor<float, any1>{extents{1}}));
}

TEST_CASE("custom: the example's ops, and a functor of two operands, give PyTorch's numbers") {
  check_op<any2>(
      "mish", [](auto x) { return mish(x); }, derivatives::first);
  check_op<any3, any2>(
      "hypot", [](auto a, auto b) { return elementwise(hypotenuse{}, a, b); }, derivatives::first);
  check_op<any2>(
      "cumsum", [](auto x) { return cumsum(x); }, derivatives::first);
}

TEST_CASE("custom: a second derivative of a functor is refused") {
  const auto slope = [](auto x) { return gradient(sum(mish(x)), x); };
  CHECK_FAILS(error, "no derivative there", with_gradients(slope, make<shape<1>>(1)));
}

TEST_CASE("custom: a functor joins the chain around it, and a shape rule runs on dynamic extents") {
  auto run = inference(tag{}, [](auto x) { return mish(x + 1) * 2; });
  CHECK_ITEMS(run(make<shape<1>>(-1)), 0);
  CHECK(mentions(run.describe(), on_gpu ? "3 steps" : "1 steps"));  // NVRTC doesn't have its source
  CHECK_FAILS(shape_error, "at least the second: 0 >= 1 is false",
              tensor(cumsum(to(tag{}, tensor<float, any2>{extents{2, 0}}))));
}

#if !defined(__clang__) && !defined(__CUDACC__)
TEST_CASE("elementwise: GCC rounds a functor's operations as written") {
  const auto tenths = full<float, shape<40>>(0.1);
  CHECK(max(abs(elementwise([](float a, float b) { return a * a - b * b; }, tenths, tenths))).item() == 0);
}
#endif

}  // namespace test
