#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "setters.hpp"

namespace tenon {
namespace cudnn {

/// Owns cuDNN's object for a descriptor, and converts to it: `cudnnTensorDescriptor_t` for a tensor_descriptor, and so
/// on. The object is made once; `set` fills it again when an extent changes.
template <class Descriptor, class Traits = header_traits>
class descriptor_handle {
  using calls = detail::gpu::setter<Descriptor, Traits>;

 public:
  using raw_type = typename calls::raw;

  explicit descriptor_handle(const Descriptor& descriptor, const handle_options& options = {}) : options_(options) {
    check_library<Traits>();
    raw_type made = nullptr;
    const auto [status, call] = calls::create(&made);
    detail::gpu::check(status, call);
    detail::gpu::exit_watch::start();
    raw_.reset(made);
    set(descriptor);
  }

  /// Calls cuDNN only if the descriptor differs from the one held. What the version can't take throws.
  void set(const Descriptor& descriptor) {
    if (held_ == descriptor) return;
    const detail::verdict check = detail::verdict_on(Traits::number, descriptor);
    if (check.failed()) check.raise({" (for ", to_string(descriptor), ")"});
    held_.reset();
    const auto [status, call] = calls::set(raw_.get(), descriptor, options_);
    if (status != CUDNN_STATUS_SUCCESS) detail::gpu::check(status, call, to_string(descriptor));
    held_ = descriptor;
  }

  [[nodiscard]] raw_type get() const { return raw_.get(); }
  operator raw_type() const { return get(); }

  friend std::string to_string(const descriptor_handle& handle) {
    return handle.held_ ? to_string(*handle.held_) : "nothing valid";
  }

  [[nodiscard]] bool holds(const Descriptor& descriptor, const handle_options& options = {}) const {
    return held_ == descriptor && options_ == options;
  }

 private:
  struct release {
    void operator()(raw_type raw) const {
      if (!detail::gpu::exit_watch::exiting()) calls::destroy(raw);
    }
  };

  std::unique_ptr<std::remove_pointer_t<raw_type>, release> raw_;
  handle_options options_;
  std::optional<Descriptor> held_;
};

template <class Descriptor>
descriptor_handle(const Descriptor&) -> descriptor_handle<Descriptor>;
template <class Descriptor>
descriptor_handle(const Descriptor&, const handle_options&) -> descriptor_handle<Descriptor>;

/// The handle of a `static constexpr` descriptor. What the version can't take stops the build.
template <const auto& Descriptor, class Traits = header_traits>
auto make_handle(const handle_options& options = {}) {
  Traits::template require_support<Descriptor>();
  return descriptor_handle<std::remove_cvref_t<decltype(Descriptor)>, Traits>(Descriptor, options);
}

}  // namespace cudnn

namespace detail::gpu {

/// The handles that a program's plans share. A plan for new extents makes only those that these extents change.
class handle_cache {
 public:
  template <class Descriptor>
  using entry_for = std::shared_ptr<const cudnn::descriptor_handle<Descriptor>>;

  template <class Descriptor>
  entry_for<Descriptor> operator()(const Descriptor& descriptor, const cudnn::handle_options& options = {}) {
    using handle = cudnn::descriptor_handle<Descriptor>;
    std::erase_if(entries_, [](const entry& known) { return known.handle.expired(); });
    for (const entry& known : entries_) {
      if (*known.type != typeid(Descriptor)) continue;
      auto found = std::static_pointer_cast<const handle>(known.handle.lock());
      if (found->holds(descriptor, options)) return found;
    }
    auto made = std::make_shared<const handle>(descriptor, options);
    entries_.push_back({&typeid(Descriptor), made});
    return made;
  }

 private:
  struct entry {
    const std::type_info* type;
    std::weak_ptr<const void> handle;
  };
  std::vector<entry> entries_;
};

}  // namespace detail::gpu
}  // namespace tenon
