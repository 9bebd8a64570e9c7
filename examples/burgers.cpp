// A physics-informed network solves Burgers' equation, u_t + u u_x = nu u_xx, from u(0, x) = -sin(pi x) with u = 0 at
// x = -1 and 1. There is no data: the loss is the equation's residual, which holds first and second derivatives of the
// network, at points that the program draws itself. An epoch is 1,000 steps.

#include <stb_image_write.h>

#include <iostream>
#include <numbers>
#include <tenon.hpp>

#include "flags.hpp"

using namespace tenon;

namespace {

constexpr double pi = std::numbers::pi;
constexpr double viscosity = 0.01 / pi;
constexpr int width = 400;   // pixels of time
constexpr int height = 256;  // and of space
using column = shape<dynamic, 1>;

struct solution {
  TENON_MODULE(solution, (nn::linear<2, 32>, first), (std::array<nn::linear<32, 32>, 4>, hidden),
               (nn::linear<32, 1>, last));

  /// It meets the initial and boundary conditions whatever the weights are.
  auto operator()(const auto& t, const auto& x) const {
    value h = tanh(first(concat<1>(2 * t - 1, 4 * x)));
    for (const auto& layer : hidden) h = tanh(layer(h));
    return t * (1 - x * x) * 4 * last(h) - sin(pi * x);
  }
};

/// The Cole-Hopf formula, by the midpoint rule.
double exact(double t, double x) {
  double top = 0;
  double bottom = 0;
  for (int step = -200; step < 200; ++step) {
    const double z = (step + 0.5) / 20;
    const double y = x - z * std::sqrt(4 * viscosity * t);
    const double weight = std::exp(-std::cos(pi * y) / (2 * pi * viscosity) - z * z);
    top -= std::sin(pi * y) * weight;
    bottom += weight;
  }
  return top / bottom;
}

/// The network's u above the exact one. Time runs to the right; blue is -1 and red is 1.
void draw(const std::vector<float>& both, const std::filesystem::path& path) {
  std::vector<std::uint8_t> pixels;
  for (const float u : both) {
    for (const float shade : {std::max(-u, 0.F), std::abs(u), std::max(u, 0.F)})
      pixels.push_back(static_cast<std::uint8_t>(255 - 220 * std::min(shade, 1.F)));
  }
  if (stbi_write_png(path.c_str(), width, 2 * height, 3, pixels.data(), 3 * width) == 0)
    throw std::runtime_error("can't write " + path.string());
}

}  // namespace

int main(int count, char** arguments) try {
  const flags given(count, arguments, 20);
  given.prepare_output();
  manual_seed(0);
  solution model;
  for (const auto& each : parameters(model)) {
    if (each.rank() == 2) nn::init::xavier_normal(each);
  }
  optim::adam adam{model};

  auto step = training(backend::best, [&](auto points) {
    value t = rand_like(points);
    value even = 2 * rand_like(points) - 1;
    value x = even * (0.3 + 0.7 * even * even);  // more of them near the shock
    value u = model(t, x);
    value u_x = gradient(sum(u), x);
    value residual = gradient(sum(u), t) + u * u_x - viscosity * gradient(sum(u_x), x);
    auto loss = mean(residual * residual);
    adam.minimize(loss);
    return loss;
  });
  const auto points = to(backend::best, tensor<float, shape<1024, 1>>{});
  auto loss = to(backend::best, tensor<float, shape<>>{});
  for (int epoch = 0; epoch < given.epochs; ++epoch) {
    adam.lr.set(3e-3 * std::pow(0.01, 1.0 * epoch / given.epochs));
    for (int turn = 0; turn < 1000; ++turn) step.into(loss, points);
    std::cout << "epoch " << epoch + 1 << ": mean squared residual " << loss << std::endl;
  }

  tensor<float, column> t{extents{width * height}};
  tensor<float, column> x{extents{width * height}};
  for (int row = 0, cell = 0; row < height; ++row) {
    for (int across = 0; across < width; ++across, ++cell) {
      t(cell, 0) = (static_cast<float>(across) + 0.5F) / width;
      x(cell, 0) = 1 - static_cast<float>(2 * row + 1) / height;
    }
  }
  std::vector<float> both = to_vector(inference(backend::best, [&](auto a, auto b) { return model(a, b); })(t, x));
  double gap = 0;
  double size = 0;
  for (int cell = 0; cell < width * height; ++cell) {
    const double u = exact(t(cell, 0), x(cell, 0));
    gap += std::pow(both[static_cast<std::size_t>(cell)] - u, 2);
    size += u * u;
    both.push_back(static_cast<float>(u));
  }
  draw(both, given.out / "burgers.png");
  std::cout << "relative error against the exact solution: " << std::sqrt(gap / size) << '\n';
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
