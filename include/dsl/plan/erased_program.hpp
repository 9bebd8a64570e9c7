#pragma once

#include <memory>

#include "program.hpp"

namespace tenon {

template <class Signature>
class program;

/// A training or inference program under a type that names only its results and arguments. A class can hold one, and
/// only the file that constructs it needs nvcc. `Out` is a tensor, a std::tuple of them, or void.
template <class Out, class... In>
class program<Out(In...)> {
  /// A reference to void can't be formed, even where nothing uses it.
  using target = std::conditional_t<std::is_void_v<Out>, std::tuple<>, Out>;

 public:
  /// Holds nothing, until one is assigned.
  program() = default;

  template <class Context, class Function>
  program(detail::runnable<Context, Function> source)
      : self_(std::make_unique<holder<Context, Function>>(std::move(source))) {}

  explicit operator bool() const { return self_ != nullptr; }

  Out operator()(const In&... in) { return held().call(in...); }
  void into(target& out, const In&... in) { held().into(out, in...); }
  void prepare(const In&... in) { held().prepare(in...); }
  [[nodiscard]] std::string describe() const { return held().describe(); }

  /// A clone for another thread, device or stream. The backend must stay the same: kernels for no other were compiled.
  template <class Backend>
  [[nodiscard]] program clone(Backend tag) const {
    return held().clone(typeid(Backend), &tag);
  }

 private:
  struct callable {
    virtual ~callable() = default;
    virtual Out call(const In&... in) = 0;
    virtual void into(target& out, const In&... in) = 0;
    virtual void prepare(const In&... in) = 0;
    [[nodiscard]] virtual std::string describe() const = 0;
    virtual program clone(const std::type_info& backend_type, const void* tag) const = 0;
  };

  template <class Context, class Function>
  struct holder final : callable {
    explicit holder(detail::runnable<Context, Function> source) : inner(std::move(source)) {}

    Out call(const In&... in) override { return inner(in...); }
    void into(target& out, const In&... in) override { inner.into(out, in...); }
    void prepare(const In&... in) override { inner.prepare(in...); }
    [[nodiscard]] std::string describe() const override { return inner.describe(); }

    program clone(const std::type_info& backend_type, const void* tag) const override {
      using own = typename Context::backend_type;
      if (backend_type != typeid(own)) detail::fail<error>({"clone: a program<...> can't change its backend"});
      if constexpr (std::is_copy_constructible_v<Function>) {
        return inner.clone(*static_cast<const own*>(tag));
      } else {
        detail::fail<error>({"clone: the program's function can't be copied"});
      }
    }

    detail::runnable<Context, Function> inner;
  };

  [[nodiscard]] callable& held() const {
    if (!self_) detail::fail<error>({"program: it is empty; assign one made by training or inference"});
    return *self_;
  }

  std::unique_ptr<callable> self_;
};

}  // namespace tenon
