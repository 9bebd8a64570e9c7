#pragma once

#include <array>

#include "product_descriptors.hpp"

namespace tenon::detail::gpu {

struct named_algorithm {
  std::string name;
  cublasLtMatmulHeuristicResult_t found;
};

/// Asks cuBLASLt for the algorithms that can do a product.
class product_algorithms {
 public:
  product_algorithms(const product_descriptors& on, device_context& device)
      : on_(on),
        library_(device.cublas_handle()),
        avoids_fault_(device.has_fault(fault::concurrent_product) ||
                      (on.has_distant_rows && device.has_fault(fault::product_with_distant_rows))) {
    constexpr std::uint64_t useful_workspace = 32 << 20;
    cublasLtMatmulPreference_t made = nullptr;
    check(cublasLtMatmulPreferenceCreate(&made), "cublasLtMatmulPreferenceCreate");
    preference_.reset(made);
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::min(device.options.workspace_limit, useful_workspace));
    // A sum that is split must not be joined in 16 bits.
    prefer<std::uint32_t>(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, size_of(on.type) == 2
                                                                          ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                                                                          : CUBLASLT_REDUCTION_SCHEME_MASK);
  }

  /// Best first. All suggestions may be of the faulty algorithm, so where that is avoided the others are listed too.
  [[nodiscard]] std::vector<named_algorithm> list() {
    std::array<cublasLtMatmulHeuristicResult_t, 8> found{};
    std::vector<named_algorithm> result;
    const size_t count = search(found);
    for (size_t place = 0; place < count; ++place) {
      if (avoids_fault_ && number_of(found[place].algo) == faulty_product_algorithm) continue;
      result.push_back({text({"cuBLASLt suggestion ", place}), found[place]});
    }
    if (avoids_fault_) add_each_algorithm(result);
    return result;
  }

  [[nodiscard]] static int number_of(const cublasLtMatmulAlgo_t& algorithm) {
    int number = 0;
    check(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_ID, &number, sizeof number, nullptr),
          "cublasLtMatmulAlgoConfigGetAttribute");
    return number;
  }

 private:
  template <class T>
  void prefer(cublasLtMatmulPreferenceAttributes_t name, T item) {
    check(cublasLtMatmulPreferenceSetAttribute(preference_.get(), name, &item, sizeof item),
          "cublasLtMatmulPreferenceSetAttribute");
  }

  /// Returns how many it has filled.
  [[nodiscard]] size_t search(std::span<cublasLtMatmulHeuristicResult_t> found) const {
    int count = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        library_, on_.operation.get(), on_.b.get(), on_.a.get(), on_.c.get(), on_.c.get(), preference_.get(),
        static_cast<int>(found.size()), found.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return 0;
    check(status, "cublasLtMatmulAlgoGetHeuristic", on_.subject);
    return static_cast<size_t>(count);
  }

  /// The best configuration of every algorithm but the faulty one.
  void add_each_algorithm(std::vector<named_algorithm>& result) {
    const cudaDataType_t element = on_.element_type();
    std::array<int, 128> numbers{};
    int count = 0;
    check(cublasLtMatmulAlgoGetIds(library_, on_.compute, on_.scalar_type(), element, element, element, element,
                                   numbers.size(), numbers.data(), &count),
          "cublasLtMatmulAlgoGetIds", on_.subject);
    prefer<std::uint32_t>(CUBLASLT_MATMUL_PREF_SEARCH_MODE, CUBLASLT_SEARCH_LIMITED_BY_ALGO_ID);
    for (const int number : std::span(numbers).first(static_cast<size_t>(count))) {
      if (number == faulty_product_algorithm) continue;
      cublasLtMatmulHeuristicResult_t found{};
      check(cublasLtMatmulAlgoInit(library_, on_.compute, on_.scalar_type(), element, element, element, element, number,
                                   &found.algo),
            "cublasLtMatmulAlgoInit", on_.subject);
      if (search({&found, 1}) > 0 && found.state == CUBLAS_STATUS_SUCCESS) {
        result.push_back({text({"cuBLASLt algorithm ", number}), found});
      }
    }
  }

  const product_descriptors& on_;
  cublasLtHandle_t library_;
  bool avoids_fault_;
  owned<cublasLtMatmulPreference_t, &cublasLtMatmulPreferenceDestroy> preference_;
};

}  // namespace tenon::detail::gpu
