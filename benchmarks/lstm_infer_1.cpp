// The tagger on one sequence of 128 steps.

#include "tagger.hpp"
#include "timing.hpp"

namespace {

using namespace tenon;

timing::workload make() {
  manual_seed(0);
  const auto model = std::make_shared<tagger>();
  const auto x = randn<float, shape<1, 128, 256>>();
  using logits = tensor<float, shape<128, 64>>;
  const auto tag = std::make_shared<program<logits(decltype(x))>>(inference(backend::eigen, [model](auto in) { return (*model)(in); }, timing::options));
  // Against the same in double, which the tests hold to PyTorch's.
  timing::check_agree("the logits", (*tag)(x), logits(cast<float>((*model)(cast<double>(x)))), 1e-4);

  const auto out = std::make_shared<logits>();
  return {[=] { tag->into(*out, x); }, [] {}, [=] { return tag->measure(x); }};
}

const bool added = timing::add("lstm_infer_1", make);

}  // namespace
