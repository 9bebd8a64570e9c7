#pragma once

#include <filesystem>

#include "../core/foreign.hpp"
#include "../core/tensor.hpp"
#include "../ops/elementwise/elementwise.hpp"

namespace tenon {
namespace detail {

region read_npy(const std::filesystem::path& path, const std::type_info& element, const axes& declared);
void write_npy(const region& elements, const std::type_info& element, const std::filesystem::path& path);

}  // namespace detail

/// Reads NumPy's file of one array, in either storage order and byte order. Elements are converted to T if they fit,
/// but floating ones never to integers.
template <Element T, class Shape>
tensor<T, Shape> load_npy(const std::filesystem::path& path) {
  return detail::access::make<tensor<T, Shape>>(detail::read_npy(path, typeid(T), detail::static_extents<Shape>));
}

/// Writes one. NumPy has no `bfloat16`, so that becomes `float`.
template <Expression X>
void save_npy(const X& x, const std::filesystem::path& path) {
  using T = std::conditional_t<std::is_same_v<detail::element_t<X>, bfloat16>, float, detail::element_t<X>>;
  detail::write_npy(detail::row_major_on_host(detail::as_type<T>(x)), typeid(T), path);
}

}  // namespace tenon
