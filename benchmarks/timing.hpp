#pragma once

#include <benchmark/benchmark.h>

#include <cmath>
#include <functional>
#include <tenon.hpp>

namespace timing {

inline constexpr bool on_gpu = std::is_same_v<tenon::backend::best_t, tenon::backend::cudnn_t>;

/// The defaults, but for TF32 on the GPU, which the peers have too.
inline tenon::program_options options{.tf32 = true};

/// How a result is computed to check another: by the steps that the tests hold to PyTorch's numbers one by one.
inline const tenon::program_options plainly{
    .merge = false, .cuda_graph = false, .conv = {.path = tenon::cudnn::conv_path::graph}, .winograd = false};
inline bool checks = true;

/// A workload that is planned, warm, and has had its output checked.
struct workload {
  std::function<void()> step;
  std::function<void()> wait;  ///< until the steps that were queued are done
  std::function<std::string()> describe;
};

/// Makes a workload known by name. `make` runs only if the name is chosen.
bool add(const char* name, workload (*make)());

/// Throws unless max|a - b| <= tolerance * max|b|.
inline void check_agree(const char* what, const auto& a, const auto& b, double tolerance) {
  double error = 0;
  double scale = 0;
  for (std::size_t place = 0; place < b.span().size(); ++place) {
    const double difference = std::abs(static_cast<double>(a.span()[place]) - b.span()[place]);
    error = difference <= error || std::isnan(error) ? error : difference;
    scale = std::max<double>(scale, std::abs(b.span()[place]));
  }
  if (!(error <= tolerance * scale)) {
    throw std::runtime_error(std::string(what) + " is wrong, by " + std::to_string(error / scale));
  }
}

}  // namespace timing
