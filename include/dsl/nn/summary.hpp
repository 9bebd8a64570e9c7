#pragma once

#include <iosfwd>
#include <vector>

#include "watched_call.hpp"

namespace tenon {

/// What `summary` gives. It prints as a table.
struct model_summary {
  struct layer {
    std::string name;
    std::vector<std::int64_t> output;  ///< the extents; empty if its output was not seen
    std::int64_t parameters = 0;       ///< with those of the layers in it, as are the FLOPs
    std::int64_t flops = 0;
  };

  std::vector<layer> layers;
  std::vector<std::int64_t> output;
  std::int64_t parameters = 0;
  /// Two for each multiplication in a convolution or a product, as PyTorch's FlopCounterMode counts.
  std::int64_t flops = 0;
};

namespace detail {

model_summary summarise(const watched_call& call, span<const region> arguments);

template <class Module, class... X>
model_summary summary_for(const Module& model, span<const region> arguments) {
  return summarise(watch<backend::eigen_t, X...>(model), arguments);
}

}  // namespace detail

/// Each layer's name, output shape, parameters and FLOPs, for a `float` input of this shape. Nothing is computed.
/// Dynamic axes take `extents{...}`, except that a dynamic batch alone is 1.
template <class Module, std::int64_t... Extents>
model_summary summary(const Module& model, shape<Extents...> /*input*/, extents sizes = extents{}) {
  constexpr detail::axes declared = detail::static_extents<shape<Extents...>>;
  if (sizes.rank == 0 && declared[0] == dynamic && declared.product(1, declared.rank) != dynamic) sizes = extents{1};
  const detail::region input{nullptr, detail::laid_out<row_major>(detail::complete_extents(declared, sizes))};
  return detail::summary_for<Module, detail::operand<float, shape<Extents...>>>(model, {&input, 1});
}

/// Likewise for inputs like these tensors.
template <class Module, detail::Stored... X>
model_summary summary(const Module& model, const X&... example) {
  const detail::region inputs[] = {detail::access::contents(example)...};
  return detail::summary_for<Module, detail::operand<detail::element_t<X>, detail::shape_t<X>>...>(model, inputs);
}

std::ostream& operator<<(std::ostream& out, const model_summary& found);

}  // namespace tenon
