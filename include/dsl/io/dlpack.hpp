#pragma once

#if !__has_include(<dlpack/dlpack.h>)
#error "<dsl/dlpack.hpp> needs DLPack: install libdlpack-dev"
#endif
#include <dlpack/dlpack.h>

#include <memory>

#include "../core/view.hpp"

namespace tenon {
namespace detail {

/// DLPack has had the second of its two structs since 1.0.
template <class Managed>
concept Versioned = requires(Managed tensor) {
  tensor.version.major;
};

inline constexpr std::uint64_t dlpack_read_only = 1;
/// Older headers have no name for it.
inline constexpr std::uint8_t dlpack_bool = 6;

template <class T>
inline constexpr DLDataType dlpack_type{std::is_same_v<T, bool>       ? dlpack_bool
                                        : std::is_same_v<T, bfloat16> ? std::uint8_t{kDLBfloat}
                                        : Floating<T>                 ? std::uint8_t{kDLFloat}
                                        : std::is_signed_v<T>         ? std::uint8_t{kDLInt}
                                                                      : std::uint8_t{kDLUInt},
                                        8 * sizeof(T), 1};

[[TENON_COLD]] inline std::string spelled(DLDataType type) {
  constexpr const char* kinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  return text({type.code < std::size(kinds) ? kinds[type.code] : text({"type ", int{type.code}, ", "}), int{type.bits},
               type.lanes == 1 ? "" : text({" in vectors of ", int{type.lanes}})});
}

template <class Managed>
struct dlpack_releaser {
  void operator()(Managed* tensor) const {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

template <class Managed>
struct dlpack_lender final : counted {
  std::unique_ptr<Managed, dlpack_releaser<Managed>> tensor;
};

/// The elements of a tensor that has this type, and extents that `declared` allows.
[[TENON_COLD]] inline region dlpack_elements(const DLTensor& given, DLDataType wanted, const axes& declared) {
  if (given.dtype.code != wanted.code || given.dtype.bits != wanted.bits || given.dtype.lanes != wanted.lanes)
    fail<data_error>({"from_dlpack: the tensor holds ", spelled(given.dtype), ", not ", spelled(wanted)});
  if (given.ndim != declared.rank)
    fail<shape_error>({"from_dlpack: the tensor has ", given.ndim, " axes, but the shape is ", declared});
  axes sizes;
  for (int axis = 0; axis < given.ndim; ++axis) sizes.push_back(given.shape[axis]);
  check_extents(sizes);
  if (assignable(declared, sizes).failed())
    fail<shape_error>({"from_dlpack: the tensor is ", sizes, ", not ", declared});
  // Producers give any stride to an axis along which nothing moves.
  strides steps(laid_out<row_major>(sizes).strides);
  for (int axis = 0; given.strides != nullptr && sizes.product() > 0 && axis < given.ndim; ++axis) {
    if (sizes[axis] > 1) steps[axis] = given.strides[axis];
  }
  const int size = wanted.bits / 8;
  void* const first = given.data != nullptr ? static_cast<std::byte*>(given.data) + given.byte_offset : nullptr;
  if (sizes.product() > 0 &&
      (first == nullptr || reinterpret_cast<std::uintptr_t>(first) % static_cast<size_t>(size) != 0))
    fail<data_error>({"from_dlpack: the tensor's address is null, or no multiple of ", size});
  return {first, view_layout(declared, sizes, steps), size};
}

inline location dlpack_location(DLDevice device, backend::eigen_t /*tag*/) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return host;
  fail<device_error>(
      {"from_dlpack: the tensor is on a device of DLPack's type ", int{device.device_type}, ", not on the host"});
}

template <std::same_as<backend::cudnn_t> Tag>
location dlpack_location(DLDevice device, Tag tag) {
  if (device.device_type != kDLCUDA)
    fail<device_error>(
        {"from_dlpack: the tensor is on a device of DLPack's type ", int{device.device_type}, ", not on a CUDA GPU"});
  if (tag.ordinal >= 0 && tag.ordinal != device.device_id)
    fail<device_error>({"from_dlpack: the tensor is on GPU ", device.device_id, ", not on GPU ", tag.ordinal});
  return locator<Tag>::find(tag.device(device.device_id));
}

template <class Managed>
struct dlpack_export {
  Managed tensor{};
  region elements;
};

}  // namespace detail

/// A view of a `DLManagedTensor` or a `DLManagedTensorVersioned`, which it takes over: the deleter is called once, when
/// the view and all that uses it are gone, or at once if this throws. A read-only tensor needs a const T.
template <class T, class Shape, class Managed, class Backend = backend::eigen_t>
requires Element<std::remove_const_t<T>> tensor_view<T, Shape, Backend> from_dlpack(Managed* given, Backend tag = {}) {
  using namespace detail;
  if (given == nullptr) fail<data_error>({"from_dlpack: the pointer is null"});
  std::unique_ptr<Managed, dlpack_releaser<Managed>> own(given);
  if constexpr (Versioned<Managed>) {
    if (given->version.major != 1)
      fail<data_error>({"from_dlpack: the tensor is of version ", given->version.major, ", not 1"});
    if (!std::is_const_v<T> && (given->flags & dlpack_read_only) != 0)
      fail<data_error>({"from_dlpack: the tensor is read-only; ask for a const element type"});
  }
  region elements = dlpack_elements(given->dl_tensor, dlpack_type<std::remove_const_t<T>>, static_extents<Shape>);
  elements.where = dlpack_location(given->dl_tensor.device, tag);
  const shared<dlpack_lender<Managed>> lender = new dlpack_lender<Managed>;
  lender->tensor = std::move(own);
  elements.owner = new block(elements.data, elements.bytes(), elements.where, lender);
  return access::make<tensor_view<T, Shape, Backend>>(elements);
}

/// Shares the elements of a tensor until the result's deleter is called, even if the tensor goes first. On the GPU it
/// waits for the program that wrote them, so any stream may read them. A view's memory is yours to keep alive.
template <class Managed = DLManagedTensor, detail::Stored X>
Managed* to_dlpack(X&& source) {
  using namespace detail;
  constexpr bool is_read_only = std::is_const_v<std::remove_pointer_t<decltype(std::declval<X&>().data())>>;
  static_assert(!is_read_only || Versioned<Managed>,
                "to_dlpack: only a DLManagedTensorVersioned can say that a tensor is read-only");
  const region& elements = access::contents(std::as_const(source));
  elements.check_not_captured();
  elements.settle();
  if (elements.owner && !is_read_only) elements.owner->is_exposed = true;
  auto* const made = new dlpack_export<Managed>{{}, elements};
  geometry& layout = made->elements.layout;
  made->tensor.dl_tensor = {elements.data,
                            elements.where.on_host() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, elements.where.device},
                            layout.rank(),
                            dlpack_type<element_t<X>>,
                            &layout.extents[0],
                            &layout.strides[0],
                            0};
  made->tensor.manager_ctx = made;
  made->tensor.deleter = [](Managed* tensor) { delete static_cast<dlpack_export<Managed>*>(tensor->manager_ctx); };
  if constexpr (Versioned<Managed>) {
    made->tensor.version = {1, 0};
    made->tensor.flags = is_read_only ? dlpack_read_only : 0;
  }
  return &made->tensor;
}

}  // namespace tenon
