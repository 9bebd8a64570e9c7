#pragma once

#include "../ops/elementwise/activation.hpp"
#include "../ops/elementwise/smooth_activation.hpp"
#include "../ops/reductions/softmax.hpp"
#include "module.hpp"
#include "options.hpp"

// The functions of the same names, as layers for a `sequential`.
namespace tenon::nn {

struct identity {
  template <Expression X>
  auto operator()(const X& x) const {
    return observed(*this, detail::hold<detail::context_t<X>>(x));
  }
};

struct relu {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::relu(std::forward<X>(x)));
  }
};

struct relu6 {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::relu6(std::forward<X>(x)));
  }
};

struct sigmoid {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::sigmoid(std::forward<X>(x)));
  }
};

struct tanh {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::tanh(std::forward<X>(x)));
  }
};

struct silu {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::silu(std::forward<X>(x)));
  }
};

struct hardswish {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::hardswish(std::forward<X>(x)));
  }
};

struct hardsigmoid {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::hardsigmoid(std::forward<X>(x)));
  }
};

struct gelu {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::gelu(std::forward<X>(x)));
  }
};

struct gelu_tanh {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::gelu_tanh(std::forward<X>(x)));
  }
};

template <TENON_DETAIL_REAL Slope = 0.01>
struct leaky_relu {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::leaky_relu(std::forward<X>(x), double(Slope)));
  }
};

template <TENON_DETAIL_REAL Ceiling>
struct clipped_relu {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::clipped_relu(std::forward<X>(x), double(Ceiling)));
  }
};

template <TENON_DETAIL_REAL Alpha = 1>
struct elu {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::elu(std::forward<X>(x), double(Alpha)));
  }
};

template <TENON_DETAIL_REAL Beta = 1, TENON_DETAIL_REAL Threshold = 20>
struct softplus {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::softplus(std::forward<X>(x), {double(Beta), double(Threshold)}));
  }
};

template <int Axis>
struct softmax {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::softmax<Axis>(x));
  }
};

template <int Axis>
struct log_softmax {
  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::log_softmax<Axis>(x));
  }
};

/// Its slopes, one for each channel or one for all, are trained. They start at 0.25.
template <std::int64_t Channels = 1>
struct prelu {
  BOOST_HANA_DEFINE_STRUCT(prelu, (parameter<shape<detail::usable_size(Channels)>>, weight));

  prelu() {
    detail::expect<detail::layer_size_known, Channels, 0>();
    detail::fill_with(*detail::access::contents(weight), 0.25F);
  }

  template <Expression X>
  auto operator()(X&& x) const {
    return observed(*this, tenon::prelu(std::forward<X>(x), detail::in_precision_of<X>(weight)));
  }
};

}  // namespace tenon::nn
