// nvcc itself must compile what stores weights in fewer bits, on the host too.

#include "../support/support.hpp"

namespace test {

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
