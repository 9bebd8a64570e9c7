// Five layers written by hand beside the built-in ops, forward and backward, and an element-wise chain with and without
// names for its parts. The tensors are [16384, 2048] on the GPU and [2048, 1024] on the CPU.

#include "timing.hpp"

namespace {

using namespace tenon;

constexpr std::int64_t rows = timing::on_gpu ? 16384 : 2048;
constexpr std::int64_t columns = timing::on_gpu ? 2048 : 1024;
using matrix = shape<dynamic, columns>;

// Each layer takes two matrices, a weight and a bias, and need not use them all. As in PyTorch, a norm or a softmax
// that is written by hand widens 16-bit numbers first.

struct rms {
  static auto built_in(auto x, auto /*z*/, auto w, auto /*b*/) { return rms_norm(x, w, {.eps = 1e-6}); }
  template <class X>
  static auto by_hand(X x, auto /*z*/, auto w, auto /*b*/) {
    auto wide = cast<float>(x);
    auto scale = rsqrt(mean<-1, keep_dims>(wide * wide) + 1e-6);
    return cast<typename X::value_type>(wide * scale * w);
  }
};

struct layer {
  static auto built_in(auto x, auto /*z*/, auto w, auto b) { return layer_norm(x, w, b); }
  template <class X>
  static auto by_hand(X x, auto /*z*/, auto w, auto b) {
    auto wide = cast<float>(x);
    auto centred = wide - mean<-1, keep_dims>(wide);
    auto variance = mean<-1, keep_dims>(centred * centred);
    return cast<typename X::value_type>(centred / sqrt(variance + 1e-5) * w + b);
  }
};

struct soft {
  static auto built_in(auto x, auto /*z*/, auto /*w*/, auto /*b*/) { return softmax<-1>(x); }
  template <class X>
  static auto by_hand(X x, auto /*z*/, auto /*w*/, auto /*b*/) {
    auto wide = cast<float>(x);
    auto weights = exp(wide - amax<-1, keep_dims>(wide));
    return cast<typename X::value_type>(weights / sum<-1, keep_dims>(weights));
  }
};

struct smooth {
  static auto built_in(auto x, auto /*z*/, auto /*w*/, auto /*b*/) { return gelu_tanh(x); }
  static auto by_hand(auto x, auto /*z*/, auto /*w*/, auto /*b*/) {
    auto inner = 0.7978845608 * (x + 0.044715 * x * x * x);
    return 0.5 * x * (1 + tanh(inner));
  }
};

struct gated {
  static auto built_in(auto x, auto z, auto /*w*/, auto /*b*/) { return silu(x) * z; }
  static auto by_hand(auto x, auto z, auto /*w*/, auto /*b*/) {
    auto gate = 1 / (1 + exp(-x));
    return x * gate * z;
  }
};

template <class Layer, bool ByHand>
struct both_passes {
  auto operator()(auto dy, auto x, auto z, auto w, auto b) const {
    const auto y = [&] {
      if constexpr (ByHand) {
        return value(Layer::by_hand(x, z, w, b));
      } else {
        return value(Layer::built_in(x, z, w, b));
      }
    }();
    // In a model other layers lie between the two passes. Without this they would be one kernel.
    const value between = softmax<0>(w);
    const auto loss = sum(y * dy);
    if constexpr (std::is_same_v<Layer, gated>) {
      return std::tuple(y, gradient(loss, x), gradient(loss, z), between);
    } else {
      return std::tuple(y, gradient(loss, x), gradient(loss, w), gradient(loss, b), between);
    }
  }
};

/// It reads two matrices and writes one.
template <bool Named>
struct chain {
  auto operator()(auto /*dy*/, auto x, auto z, auto w, auto /*b*/) const {
    if constexpr (Named) {
      auto scaled = x * 0.5;
      auto shifted = scaled + z;
      auto positive = relu(shifted);
      auto weighted = positive * w;
      return std::tuple(weighted - x);
    } else {
      return std::tuple(relu(x * 0.5 + z) * w - x);
    }
  }
};

template <class T, class Function, class Reference>
timing::workload make() {
  manual_seed(0);
  const auto drawn = [](std::int64_t count) { return to(backend::best, randn<T, matrix>(extents{count})); };
  const auto w = to(backend::best, randn<float, shape<columns>>());
  auto made = training(backend::best, Function{}, timing::options);
  const auto timed = std::make_shared<decltype(made)>(std::move(made));

  const auto few = std::tuple(drawn(37), drawn(37), drawn(37), w, w);
  const auto found = std::apply(*timed, few);
  const auto expected = std::apply(training(backend::best, Reference{}, timing::plainly), few);
  [&]<std::size_t... Place>(std::index_sequence<Place...> /*results*/) {
    (timing::check_agree("a result", to(backend::eigen, std::get<Place>(found)),
                         to(backend::eigen, std::get<Place>(expected)), sizeof(T) == 2 ? 3e-2 : 1e-4),
     ...);
  }
  (std::make_index_sequence<std::tuple_size_v<decltype(found)>>{});

  const auto first = drawn(rows);
  const auto in = std::make_shared<std::remove_const_t<decltype(few)>>(first, first, first, w, w);
  const auto out = std::make_shared<std::remove_const_t<decltype(found)>>(std::apply(*timed, *in));
  return {[=] { std::apply([&](const auto&... each) { timed->into(*out, each...); }, *in); },
          [=] { benchmark::DoNotOptimize(sum(slice<0, 0, 1>(std::get<0>(*out))).item()); },
          [=] { return timed->describe(); }};
}

template <class T, class Layer>
bool add_layer(const std::string& name) {
  return timing::add((name + "_built_in").c_str(), make<T, both_passes<Layer, false>, both_passes<Layer, false>>) &&
         timing::add((name + "_by_hand").c_str(), make<T, both_passes<Layer, true>, both_passes<Layer, false>>);
}

template <class T>
bool add_all(const std::string& type) {
  return add_layer<T, rms>(type + "rms_norm") && add_layer<T, layer>(type + "layer_norm") &&
         add_layer<T, soft>(type + "softmax") && add_layer<T, smooth>(type + "gelu") &&
         add_layer<T, gated>(type + "swiglu");
}

#ifdef TENON_CUDNN
const bool added_short = add_all<bfloat16>("bfloat16_");
#endif
const bool added = add_all<float>("") && timing::add("chain_named", make<float, chain<true>, chain<false>>) &&
                   timing::add("chain_unnamed", make<float, chain<false>, chain<false>>);

}  // namespace
