#pragma once

#include "legacy_passes.hpp"

namespace tenon::detail::gpu {

/// One pass of a convolution by one legacy algorithm, with no bias or ReLU.
template <class Algorithm, class Traits>
class legacy_conv final : public launcher {
  using pass = legacy_pass<Algorithm, Traits>;

 public:
  legacy_conv(legacy_operands<Traits> operands, Algorithm algorithm, size_t bytes)
      : on_(std::move(operands)), algorithm_(algorithm) {
    workspace_bytes = bytes;
  }

  void run(const buffers& data) override {
    const cudnn::data_type type = on_.task.x.type;
    const auto [x, w, y] = on_.task.roles(data);
    for (int64_t group = 0; group < on_.rounds; ++group) {
      const conv_problem::addresses at{static_cast<std::byte*>(x) + group * on_.steps[0],
                                       static_cast<std::byte*>(w) + group * on_.steps[1],
                                       static_cast<std::byte*>(y) + group * on_.steps[2]};
      pass::run(
          on_, static_cast<typename pass::raw>(algorithm_),
          {scalar_for(type, true), scalar_for(type, on_.task.epilogue.adds), at, data.workspace, workspace_bytes});
    }
  }

 private:
  legacy_operands<Traits> on_;
  Algorithm algorithm_;
};

/// y = activation(scale * conv(x, w) + side_scale * side + bias), from (x, w, bias[, side]), in one call. Its ReLU
/// turns NaN into 0, so programs use it only on integers.
template <class Traits>
class fused_legacy_conv final : public launcher {
 public:
  /// The only algorithm that takes the identity.
  static constexpr auto algorithm = cudnn::forward_algorithm::implicit_precomp_gemm;

  fused_legacy_conv(legacy_operands<Traits> operands, const cudnn::tensor_descriptor& bias, cudnn::activation_mode mode,
                    size_t bytes, handle_cache& cache, double scale = 1, double side_scale = 0)
      : on_(std::move(operands)),
        bias_(cache(bias)),
        activation_(cache(cudnn::activation_descriptor{mode, 0, false})),
        doubles_{scale, side_scale},
        singles_{static_cast<float>(scale), static_cast<float>(side_scale)} {
    Traits::template require<cudnn::feature::fused_convolution>();
    workspace_bytes = bytes;
  }

  void run([[maybe_unused]] const buffers& data) override {
    if constexpr (Traits::has(cudnn::feature::fused_convolution)) {
      const auto factor = [&](size_t which) {
        return on_.task.x.type == cudnn::data_type::float64 ? static_cast<void*>(&doubles_[which]) : &singles_[which];
      };
      // The side input must be given even when its factor is 0.
      check(cudnnConvolutionBiasActivationForward(on_.library, factor(0), on_.x->get(), data.in[0], on_.w->get(),
                                                  data.in[1], on_.conv->get(), late<Traits>(algorithm), data.workspace,
                                                  workspace_bytes, factor(1), on_.y->get(),
                                                  doubles_[1] != 0 ? data.in[3] : data.out[0], bias_->get(), data.in[2],
                                                  activation_->get(), on_.y->get(), data.out[0]),
            "cudnnConvolutionBiasActivationForward", on_.subject);
    }
  }

 private:
  legacy_operands<Traits> on_;
  handle_cache::entry_for<cudnn::tensor_descriptor> bias_;
  handle_cache::entry_for<cudnn::activation_descriptor> activation_;
  std::array<double, 2> doubles_;
  std::array<float, 2> singles_;
};

/// The algorithms of the version's list that keep each output to its own window, and the one that the user names.
template <class Algorithm, class Traits>
cudnn::algorithm_list<Algorithm> allowed_algorithms(const cudnn::algorithm_wish<Algorithm>& wish, bool deterministic) {
  using kind = typename cudnn::algorithm_wish<Algorithm>::kind;
  cudnn::algorithm_list<Algorithm> listed;
  for (const Algorithm algorithm : legacy_pass<Algorithm, Traits>::sound) {
    if (wish.wanted != kind::pin && !facts_of(algorithm).mixes_windows()) listed.add(algorithm);
  }
  if (wish.wanted != kind::none) {
    const algorithm_facts& facts = facts_of(wish.algorithm);
    if (Traits::number < facts.since) {
      fail<device_error>({"cuDNN ", Traits::major_version, ".", Traits::minor_version,
                          " doesn't implement the algorithm ", facts.name});
    }
    if (wish.wanted == kind::pin && deterministic && !facts.deterministic) {
      fail<device_error>({"options: the pinned algorithm ", facts.name, " is not deterministic"});
    }
    listed.add(wish.algorithm);
  }
  cudnn::algorithm_list<Algorithm> result;
  for (const Algorithm algorithm : listed) {
    if (!deterministic || facts_of(algorithm).deterministic) result.add(algorithm);
  }
  return result;
}

/// `allowed`, with those that cuDNN suggests first.
template <class Algorithm, class Traits>
cudnn::algorithm_list<Algorithm> ranked_algorithms(const legacy_operands<Traits>& on,
                                                   const cudnn::algorithm_list<Algorithm>& allowed, size_t limit) {
  using pass = legacy_pass<Algorithm, Traits>;
  cudnn::algorithm_list<Algorithm> result;
  const auto suggest = [&](typename pass::raw algorithm) {
    if (allowed.contains(static_cast<Algorithm>(algorithm))) result.add(static_cast<Algorithm>(algorithm));
  };
  cudnnStatus_t status{};
  if constexpr (Traits::legacy_query == cudnn::algorithm_query::ranked_v7) {
    std::array<typename pass::ranking, 16> found{};
    int count = 0;
    status = pass::query(on, [&](auto... operands) {
      return pass::ranked(operands..., static_cast<int>(found.size()), &count, found.data());
    });
    for (const auto& entry : std::span(found).first(static_cast<size_t>(count))) {
      if (entry.status == CUDNN_STATUS_SUCCESS) suggest(entry.algo);
    }
  } else {
    constexpr auto specify_workspace_limit = late<Traits>(2);
    typename pass::raw found{};
    status = pass::query(
        on, [&](auto... operands) { return pass::best(operands..., specify_workspace_limit, limit, &found); });
    if (status == CUDNN_STATUS_SUCCESS) suggest(found);
  }
  if (!is_unsupported(status)) check(status, text({pass::name, "Algorithm"}).c_str(), on.subject);
  for (const Algorithm algorithm : allowed) result.add(algorithm);
  return result;
}

/// The workspace of an algorithm, or nothing if it can't do this problem.
template <class Algorithm, class Traits>
std::optional<size_t> workspace_of(const legacy_operands<Traits>& on, Algorithm algorithm) {
  using pass = legacy_pass<Algorithm, Traits>;
  size_t bytes = 0;
  const cudnnStatus_t status = pass::query(on, [&](auto... operands) {
    return pass::workspace(operands..., static_cast<typename pass::raw>(algorithm), &bytes);
  });
  if (is_unsupported(status)) return std::nullopt;
  check(status, text({pass::name, "WorkspaceSize"}).c_str(), on.subject);
  return bytes;
}

template <class Algorithm, class Traits>
candidates legacy_candidates_of(const legacy_operands<Traits>& on, const cudnn::algorithm_wish<Algorithm>& wish,
                                const program_options& options) {
  candidates result;
  for (const Algorithm algorithm : ranked_algorithms(
           on, allowed_algorithms<Algorithm, Traits>(wish, options.deterministic), options.workspace_limit)) {
    result.push_back({text({"legacy ", facts_of(algorithm).name}), [on, algorithm]() -> launcher_ptr {
                        const std::optional<size_t> bytes = workspace_of(on, algorithm);
                        return bytes ? new legacy_conv<Algorithm, Traits>(on, algorithm, *bytes) : nullptr;
                      }});
  }
  return result;
}

/// The legacy algorithms for a problem with equal padding and no tail.
template <class Traits = cudnn::header_traits>
candidates legacy_candidates(cudnnHandle_t library, const conv_problem& task, const program_options& options,
                             handle_cache& cache) {
  const legacy_operands<Traits> on(library, task, options.tf32, cache);
  if (task.pass == conv_pass::forward) return legacy_candidates_of(on, options.conv.forward, options);
  if (task.pass == conv_pass::input_gradient) return legacy_candidates_of(on, options.conv.backward_data, options);
  return legacy_candidates_of(on, options.conv.backward_filter, options);
}

/// The fused call for a problem whose tail is a bias alone, if the version has it.
template <class Traits = cudnn::header_traits>
launcher_ptr fused_legacy_bias([[maybe_unused]] cudnnHandle_t library, [[maybe_unused]] const conv_problem& task,
                               [[maybe_unused]] const program_options& options, [[maybe_unused]] handle_cache& cache) {
  if constexpr (Traits::has(cudnn::feature::identity_activation)) {
    const legacy_operands<Traits> on(library, task, options.tf32, cache);
    const std::optional<size_t> bytes = workspace_of(on, fused_legacy_conv<Traits>::algorithm);
    if (bytes) {
      return new fused_legacy_conv<Traits>(on, task.bias_layout(), cudnn::activation_mode::identity, *bytes, cache);
    }
  }
  return nullptr;
}

}  // namespace tenon::detail::gpu
