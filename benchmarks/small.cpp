// Work outside a program: products of small static tensors beside Eigen's fixed-size matrices, and normal numbers.

#include "timing.hpp"

namespace {

using namespace tenon;

template <int Side>
struct squares {
  using square = tensor<float, shape<Side, Side>>;
  using matrix = Eigen::Matrix<float, Side, Side>;

  square a = rand<float, shape<Side, Side>>(), b = rand<float, shape<Side, Side>>(), c = matmul(a, b);
  matrix x = to_eigen(a), y = to_eigen(b), z = x * y;
};

template <int Side, bool ByEigen>
timing::workload multiplying() {
  const auto all = std::make_shared<squares<Side>>();
  if (!to_eigen(all->c).isApprox(all->z)) throw std::runtime_error("the product is wrong");
  const auto step = [all] {
    if constexpr (ByEigen) {
      all->z.noalias() = all->x * all->y;
    } else {
      all->c = matmul(all->a, all->b);
    }
  };
  return {step, [] {}, [] { return std::string(); }};
}

template <int... Sides>
bool add_products() {
  static const std::string names[][2] = {
      {"product_" + std::to_string(Sides), "product_" + std::to_string(Sides) + "_by_eigen"}...};
  const auto* next = names;
  return ((timing::add((*next)[0].c_str(), multiplying<Sides, false>) &&
           timing::add((*next++)[1].c_str(), multiplying<Sides, true>)) &&
          ...);
}

timing::workload drawing() {
  const auto draw = [] { return randn<float, shape<1000000>>(); };
  if (!(std::abs(mean(square(draw())).item() - 1) < 0.01F)) throw std::runtime_error("the variance is wrong");
  return {[=] { benchmark::DoNotOptimize(draw()); }, [] {}, [] { return std::string(); }};
}

const bool added = add_products<4, 16, 17, 32, 64, 128>() && timing::add("randn", drawing);

}  // namespace
