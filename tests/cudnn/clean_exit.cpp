// A global model and program, used once from another thread, and destroyed after main. It prints nothing.
// It uses every kind of kernel, so it is also what is compiled against the older versions of cuDNN.

#include <thread>

#include "../../examples/lenet.hpp"

namespace {

using namespace tenon;
using images = tensor<float, shape<dynamic, 1, 28, 28>>;
using labels = tensor<std::int32_t, shape<dynamic>>;

// NOLINTBEGIN(cert-err58-cpp): globals are the point
lenet model;
nn::lstm<10, 10> lstm;
optim::adam adam{model};
program<tensor<float, shape<>>(images, labels)> step;
// NOLINTEND(cert-err58-cpp)

}  // namespace

int main() try {
  step = training(backend::best, [](auto x, auto y) {
    auto loss = cross_entropy(log_softmax<1>(squeeze<1>(std::get<0>(lstm(unsqueeze<1>(model(x)))))), y);
    adam.minimize(loss);
    return loss;
  });
  float loss = 0;
  std::thread([&] { loss = step(images{extents{4}}, labels{extents{4}}).item(); }).join();
  return loss > 2 && loss < 3 ? 0 : 1;
} catch (const device_error& failure) {
  const bool no_gpu = std::string_view(failure.what()).find("no GPU") != std::string_view::npos;
  if (!no_gpu) std::puts(failure.what());
  return no_gpu ? 77 : 1;
} catch (...) {
  return 1;
}
