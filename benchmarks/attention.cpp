// The attention that Tenon's own kernels do on the GPU, forward and backward: 16 sequences of 1,024 with a padding
// mask, and 12 heads of 64.

#include "timing.hpp"

namespace {

using namespace tenon;

template <class T, int DropoutPercent>
timing::workload attending() {
  using heads = shape<dynamic, 12, dynamic, 64>;
  const auto slopes = [](auto q, auto k, auto v, auto dy, auto kept) {
    const auto y = scaled_dot_product_attention(q, k, v, kept, {.dropout_p = DropoutPercent / 100.0});
    const auto loss = sum(y * dy);
    return std::tuple(gradient(loss, q), gradient(loss, k), gradient(loss, v));
  };
  const auto operands = [](auto tag, int count, int length) {
    manual_seed(0);
    const auto draw = [&] { return to(tag, randn<T, heads>(extents{count, length})); };
    return std::tuple{draw(), draw(), draw(), draw(),
                      to(tag, tensor(rand<float, shape<dynamic, 1, 1, dynamic>>(extents{count, length}) < 0.9))};
  };
  auto made = training(backend::best, slopes, timing::options);
  const auto timed = std::make_shared<decltype(made)>(std::move(made));

  const auto found = std::apply(*timed, operands(backend::eigen, 2, 100));
  const auto expected = std::apply(training(backend::eigen, slopes), operands(backend::eigen, 2, 100));
  timing::check_agree("the keys' gradient", std::get<1>(found), std::get<1>(expected), sizeof(T) == 2 ? 3e-2 : 3e-3);

  const auto in = std::make_shared<decltype(operands(backend::best, 0, 0))>(operands(backend::best, 16, 1024));
  const auto out = std::make_shared<decltype(std::apply(*timed, *in))>(std::apply(*timed, *in));
  return {[=] { std::apply([&](const auto&... each) { timed->into(*out, each...); }, *in); },
          [=] { benchmark::DoNotOptimize(tensor(sum(slice<0, 0, 1>(std::get<0>(*out)))).item()); },
          [=] { return std::apply([&](const auto&... each) { return timed->measure(each...); }, *in); }};
}

const bool added[] = {timing::add("attention_masked", attending<bfloat16, 0>),
                      timing::add("attention_dropout", attending<bfloat16, 10>),
                      timing::add("attention_float", attending<float, 0>)};

}  // namespace
