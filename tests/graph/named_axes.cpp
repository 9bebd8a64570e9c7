#include "../support/op_check.hpp"

namespace test {

namespace {

constexpr auto batch = named<"batch">;
constexpr auto frames = named<"frames">;
constexpr auto width = named<"a name with any letters">;

template <std::int64_t... Extents>
using operand = value<float, shape<Extents...>, in_training>;

template <class X, std::int64_t... Extents>
constexpr bool has = std::is_same_v<typename X::shape_type, shape<Extents...>>;

struct doubled_rows {
  [[maybe_unused]] static constexpr const char* name = "doubled_rows";
  static constexpr extents shape(shape_check& /*check*/, extents x) {
    return extents{x[0], x[1] == dynamic ? dynamic : 2 * x[1]};
  }
};

// Names pass through the ops that keep an axis as it is, and no others.
[[maybe_unused]] void names_pass(const operand<batch, frames, 8>& x, const operand<batch, 8, frames>& turned,
                                 const operand<dynamic, dynamic, 8>& open, const operand<8, 8, 3>& filter) {
  static_assert(has<decltype(open * x + 1), batch, frames, 8>);
  static_assert(has<decltype(matmul(x, turned)), batch, frames, frames>);
  static_assert(has<decltype(sum<1, keep_dims>(softmax<1>(x))), batch, 1, 8>);
  static_assert(has<decltype(flatten<0, 1>(x)), dynamic, 8>);
  static_assert(has<decltype(flatten<0, 1>(unsqueeze<0>(x))), batch, frames, 8>);
  static_assert(has<decltype(reshape<-1, 8>(mean<1>(x))), batch, 8>);
  static_assert(has<decltype(reshape<batch, frames, 2, -1>(x)), batch, frames, 2, 4>);
  static_assert(has<decltype(reshape(x, extent_of<1>(x), extent_of<0>(x) * 2, known<4>)), frames, dynamic, 4>);
  static_assert(has<decltype(concat<2>(open, x)), batch, frames, 16>);
  static_assert(has<decltype(concat<1>(x, x)), batch, dynamic, 8>);
  static_assert(has<decltype(slice<1, 1>(x)), batch, dynamic, 8>);
  static_assert(has<decltype(pad<1, 1, 1, 0>(x)), batch, dynamic, 10>);
  static_assert(has<decltype(conv<padding<1>>(turned, filter)), batch, 8, frames>);
  static_assert(has<decltype(conv(turned, filter)), batch, 8, dynamic>);
  static_assert(has<decltype(conv_transpose<padding<1>>(turned, filter)), batch, 8, frames>);
  static_assert(has<decltype(conv_transpose<stride<2>>(turned, filter)), batch, 8, dynamic>);
  static_assert(has<decltype(max_pool<window<2>>(turned)), batch, 8, dynamic>);
  static_assert(has<decltype(upsample_linear<scale_factor<1.5>>(turned)), batch, 8, dynamic>);
  static_assert(has<decltype(group_norm<2>(batch_norm(turned))), batch, 8, frames>);
  static_assert(has<decltype(nn::multi_head_attention<8, 2>{}(x)), batch, frames, 8>);
  static_assert(has<std::tuple_element_t<0, decltype(nn::lstm<8, 4>{}(x))>, batch, frames, 4>);
  static_assert(has<decltype(rotary(x, positions<1>(x))), batch, frames, 8>);
  static_assert(has<decltype(flip<1>(cumsum<1>(x))), batch, frames, 8>);
  static_assert(has<decltype(einsum<"btc,bcs->bst">(x, turned)), batch, frames, frames>);
  static_assert(has<decltype(rfft(x)), batch, frames, 5, 2>);
  static_assert(has<decltype(expect<shape<width, frames, dynamic>>(open)), width, frames, 8>);
  static_assert(detail::inferred<detail::op::custom<doubled_rows>, shape<batch, frames>>::result ==
                detail::axes_of(batch, dynamic));
}

static_assert(Shaped<operand<batch, 8>, batch, 8> && Shaped<operand<4, dynamic>, batch, 8> &&
              Shaped<operand<batch>, dynamic>);
static_assert(!Shaped<operand<batch, frames>, frames, batch> && !Shaped<operand<3, 4>, batch, batch> &&
              !Shaped<operand<batch, 7>, batch, 8> && !Shaped<operand<batch>, batch, 1> && !Shaped<float>);

}  // namespace

TEST_CASE("named axes: arguments that share a name are checked against each other") {
  auto run = inference(
      tag{}, [](Shaped<batch, frames> auto x, auto scale, auto /*unread*/) { return x * scale; }, options());
  const tensor<float, shape<batch, frames>> x{extents{2, 3}};
  const tensor<float, shape<batch>> two{extents{2}};
  const tensor<float, shape<dynamic, dynamic>> y = run(x, tensor<float, shape<frames>>{extents{3}}, two);
  CHECK(y.size() == 6);
  // Broadcasting alone would let this pass.
  CHECK_FAILS(shape_error, "frames is 3 in argument 1, but 1 in argument 2",
              run(x, tensor<float, shape<frames>>{extents{1}}, two));
  CHECK_FAILS(shape_error, "batch is 2 in argument 1, but 5 in argument 3",
              run(x, 2, tensor<float, shape<batch>>{extents{5}}));
}

TEST_CASE("named axes: a value that is given a name or a number is checked at run time") {
  const tensor<float, shape<batch, frames>> x = full<float, shape<2, 3>>(1);
  const auto halved = [](auto given) { return expect<shape<batch, frames>>(slice<1, 0, to_end, 2>(given)); };
  CHECK_FAILS(shape_error, "frames is 3 in argument 1, but 2 in a value", inference(tag{}, halved)(x));
  const auto looped = [](auto given) { return given = slice<0, 1>(given); };
  CHECK_FAILS(shape_error, "batch is 2 in argument 1, but 1 in a value", inference(tag{}, looped)(x));
  CHECK_FAILS(shape_error, "expect: the value must have the extents of the shape: 3 == 4",
              tensor(expect<shape<batch, 4>>(x)));
  const auto kept = [](auto given) { return expect<shape<batch, frames>>(slice<1, 0, 3>(given)) * 2; };
  CHECK_ITEMS(std::get<1>(with_gradients(kept, x)), 2, 2, 2, 2, 2, 2);
}

TEST_CASE("program: its function may return an array") {
  auto run = inference(
      tag{},
      [](auto x) {
        return std::array<decltype(x), 2>{x + 1, x * 3};
      },
      options());
  auto results = run(make<shape<2>>(1, 2));
  CHECK_ITEMS(results[1], 3, 6);
  run.into(results, make<shape<2>>(5, 6));
  CHECK_ITEMS(results[0], 6, 7);
}

}  // namespace test
