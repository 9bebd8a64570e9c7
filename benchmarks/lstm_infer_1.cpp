// The tagger on one sequence of 128 steps.

#include "tagger.hpp"
#include "timing.hpp"

namespace {

using namespace tenon;

using logits = tensor<float, shape<128, 64>>;

/// The same sums from cells, which share no kernel with the layer but the product.
logits by_cells(const tagger& model, const tensor<float, shape<1, 128, 256>>& x) {
  tensor<float, shape<128, 256>> rows = squeeze<0>(x);
  const auto pass_through = [&](const auto& weights) {
    nn::lstm_cell<256, 256> cell;
    std::tie(cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh) =
        std::tie(weights.weight_ih, weights.weight_hh, weights.bias_ih, weights.bias_hh);
    tensor<float, shape<1, 256>> h, c;
    for (int step = 0; step < rows.extent(0); ++step) {
      auto row = view<shape<1, 256>>(&rows(step, 0));
      std::tie(h, c) = cell(row, h, c);
      row = h;
    }
  };
  pass_through(model.lstm.weights<0>());
  pass_through(model.lstm.weights<1>());
  return model.head(rows);
}

timing::workload make() {
  manual_seed(0);
  const auto model = std::make_shared<tagger>();
  const auto x = randn<float, shape<1, 128, 256>>();
  const auto tag = std::make_shared<program<logits(decltype(x))>>(inference(
      backend::eigen, [model](auto in) { return (*model)(in); }, timing::options));
  timing::check_agree("the logits", (*tag)(x), by_cells(*model, x), 1e-4);

  const auto out = std::make_shared<logits>();
  return {[=] { tag->into(*out, x); }, [] {}, [=] { return tag->measure(x); }};
}

const bool added = timing::add("lstm_infer_1", make);

}  // namespace
