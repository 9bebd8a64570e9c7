#pragma once

#include <filesystem>
#include <iosfwd>

#include "../nn/watched_call.hpp"

namespace tenon {

/// What `compare_activations` gives. It prints as a few lines that name the first layer that differs.
struct activation_report {
  struct layer {
    std::string name;
    /// max|a - b| / max|b|, where b is the file's. It is infinite if the shapes, or the places of NaN, differ.
    double error;
    std::string remark;
  };

  /// Null if all agree to `tolerance`.
  [[nodiscard]] const layer* first_difference() const {
    for (const layer& compared : layers) {
      if (compared.error > tolerance) return &compared;
    }
    return nullptr;
  }

  std::vector<layer> layers;           ///< in the order in which they finish, from "(input)" to "(output)"
  std::vector<std::string> unmatched;  ///< keys of the file for which the model noted nothing
  double tolerance = 1e-4;
};

namespace detail {

/// `inputs` are the arguments' element types.
activation_report compare_call(const watched_call& call, const shared<executor>& device, span<const region> arguments,
                               span<const std::type_info* const> inputs, const std::filesystem::path& path);

}  // namespace detail

/// Runs `model(x...)` in evaluation mode on the backend of x, and compares the output of each layer with the array of
/// its name in a file that scripts/dump_activations.py wrote.
template <class Module, Expression First, Expression... Rest>
activation_report compare_activations(const Module& model, const std::filesystem::path& path, const First& x,
                                      const Rest&... more) {
  using namespace detail;
  using tag = backend_t<First>;
  const region arguments[] = {row_major_on_host(x), row_major_on_host(more)...};
  const std::type_info* const inputs[] = {&typeid(element_t<First>), &typeid(element_t<Rest>)...};
  return compare_call(
      watch<tag, operand<element_t<First>, shape_t<First>>, operand<element_t<Rest>, shape_t<Rest>>...>(model),
      start_executor<tag>(locator<tag>::find({}), for_one_call()), arguments, inputs, path);
}

std::ostream& operator<<(std::ostream& out, const activation_report& report);

}  // namespace tenon
