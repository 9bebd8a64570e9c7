// What nvcc itself must compile of a language model's weights, on the host too.

#include "../support/support.hpp"

namespace test {

template <std::int64_t Width>
struct tied_and_renamed {
  TENON_MODULE(tied_and_renamed, (nn::linear<Width, 2, no_bias>, first));
  static constexpr nn::tie tied[] = {{"head.weight", "one.weight"}};
  static constexpr nn::stored_as stored[] = {{"first", "one"}};
};

TEST_CASE("module: nvcc sees the ties and the other names of a template") {
  const detail::inventory found = detail::inventory_of(tied_and_renamed<3>{});
  CHECK(found.has_renamed_members);
  CHECK(found.layers[0].ties.size() == 1);
}

TEST_CASE("store_as: without the compiled runtime, the GPU reads groups as they are") {
  nn::linear<64, 24> layer;
  store_as<grouped<4>>(layer);
  const auto x = randn<float, shape<1, 64>>();
  auto run = inference(backend::cudnn, [&](auto in) { return layer(in); });
  const tensor expected = matmul(x, transpose(layer.weight.get())) + layer.bias.get();
  CHECK(distance(array_of(run(x)).items, array_of(expected).items) <= 1e-5);
  CHECK(mentions(run.describe(), "4 bits"));
}

}  // namespace test
