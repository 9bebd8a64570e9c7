#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>
#include <vector>

/// Chooses the next token. It works on the host because k comes from the command line, and `top_k` takes its K as a
/// template argument.
class sampler {
 public:
  /// A temperature of 0 takes the likeliest token, and a `top_k` of 0 leaves none out.
  sampler(double temperature, std::size_t top_k, std::uint64_t seed)
      : temperature_(temperature), top_k_(top_k), random_(seed) {}

  std::int32_t operator()(std::span<const float> logits) {
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
      throw std::runtime_error("the model gives NaN or infinity; its weights are damaged");
    }
    const auto likeliest = std::ranges::max_element(logits);
    if (temperature_ == 0) return static_cast<std::int32_t>(likeliest - logits.begin());

    std::vector<std::size_t> kept(logits.size());
    std::iota(kept.begin(), kept.end(), 0);
    if (top_k_ > 0 && top_k_ < kept.size()) {
      std::ranges::partial_sort(kept, kept.begin() + static_cast<std::ptrdiff_t>(top_k_), std::greater{},
                                [&](std::size_t token) { return logits[token]; });
      kept.resize(top_k_);
    }
    std::vector<double> odds(kept.size());
    std::ranges::transform(kept, odds.begin(),
                           [&](std::size_t token) { return std::exp((logits[token] - *likeliest) / temperature_); });
    return static_cast<std::int32_t>(kept[std::discrete_distribution<std::size_t>(odds.begin(), odds.end())(random_)]);
  }

 private:
  double temperature_;
  std::size_t top_k_;
  std::mt19937_64 random_;
};
